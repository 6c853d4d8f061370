"""The detectors that ship with the package. Each is a checkpoint without its frozen backbone."""

from pathlib import Path

import torch

from wsod_d2.engine.checkpoint import BACKBONE_PREFIX, read_checkpoint, stored_config
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath, atomic_path
from wsod_d2.modeling.backbone.vit import pretrained_state

ZOO = Path(__file__).parents[1] / "zoo"


def shipped_detectors() -> dict[str, Path]:
    """By names such as "voc2007/fast"."""
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(ZOO.glob("*/*.pth"))}


def save_head(source: StrPath, target: StrPath) -> None:
    """Copy a checkpoint without its training state and its backbone, which must be the hub's."""
    checkpoint = read_checkpoint(source)
    head = dict(checkpoint["model"])
    for name, weight in pretrained_state(stored_config(checkpoint, source)).items():
        stored = head.pop(BACKBONE_PREFIX + name)
        if not torch.equal(stored, weight.to(stored.dtype)):
            raise InputError(f"{source}: its backbone differs from the hub's, as in {name}")
    with atomic_path(target) as path, path.open("wb") as file:
        torch.save({"model": head, "wsod": {**checkpoint["wsod"], "head_only": True}}, file)
