"""Detectron2 checkpoints that are written atomically, run no code, and describe their own model."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
from detectron2.modeling import Backbone
from detectron2.utils.file_io import PathManager

from wsod_d2.config import default_config
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath, atomic_path, read_pickle
from wsod_d2.modeling.backbone import AlexNetBoxHead, CropNetwork, ResNetBoxHead, VGGBoxHead
from wsod_d2.modeling.backbone.vit import pretrained_state

FORMAT_VERSION = 1
FINAL_CHECKPOINT = "model_final.pth"
BACKBONE_PREFIX = "backbone.model."


def describe_model(cfg: CfgNode, class_names: Sequence[str]) -> dict[str, Any]:
    """What a checkpoint needs, beside weights, to predict. It holds none of the user's paths."""
    settings = CfgNode({key: cfg[key].clone() for key in ("MODEL", "INPUT", "TEST")})
    del settings.MODEL["WEIGHTS"], settings.MODEL["DEVICE"], settings.MODEL.TEACHER["CONFIG"]
    del settings.MODEL.PROPOSAL_GENERATOR["EDGE_MODEL"]
    for helper in (settings.MODEL.CAP, settings.MODEL.TEACHER):
        del helper["WEIGHTS"], helper["OVERRIDES"]
    return {
        "format_version": FORMAT_VERSION,
        "class_names": list(class_names),
        "config": settings.dump(),
    }


def stored_config(checkpoint: dict[str, Any], path: StrPath) -> CfgNode:
    """The config that `describe_model` left in the `checkpoint` read from `path`."""
    if "wsod" not in checkpoint:
        raise InputError(f"{path}: not a checkpoint of wsod_d2")
    cfg = default_config()
    # Keys differ between versions of Detectron2, and the checkpoint may be from another.
    cfg.set_new_allowed(True)
    cfg.merge_from_other_cfg(CfgNode(yaml.safe_load(checkpoint["wsod"]["config"])))
    return cfg


def read_checkpoint(path: StrPath) -> dict[str, Any]:
    """Read a `.pth` checkpoint, or a `.pkl` of Detectron2's model zoo. A head that was saved alone
    gets its backbone from the hub."""
    if str(path).endswith(".pkl"):
        data = read_pickle(path)
        if "model" in data and "__author__" in data:
            return data
        blobs = {k: v for k, v in data.get("blobs", data).items() if not k.endswith("_momentum")}
        return {"model": blobs, "__author__": "Caffe2", "matching_heuristics": True}
    with open(path, "rb") as file:
        try:
            data = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, EOFError, LookupError, OSError, RuntimeError) as error:
            raise InputError(f"{path}: damaged, or not a checkpoint of plain data") from error
    if not isinstance(data, dict):
        raise InputError(f"{path}: not a checkpoint")
    if data.get("wsod", {}).get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer wsod_d2; upgrade to open it")
    if data.get("wsod", {}).pop("head_only", False):
        backbone = pretrained_state(stored_config(data, path))
        data["model"].update({BACKBONE_PREFIX + name: value for name, value in backbone.items()})
    return data if "model" in data else {"model": data}


def last_checkpoint(folder: StrPath) -> str:
    """The path of a run's latest checkpoint, or "" if it has none."""
    marker = Path(folder, "last_checkpoint")
    return str(marker.with_name(marker.read_text().strip())) if marker.exists() else ""


class Checkpointer(DetectionCheckpointer):
    """Saves `description`, from `describe_model`, in every checkpoint under the key "wsod".

    Args:
        whole_model: whether a checkpoint must hold every weight, not only the pretrained ones.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        folder: str,
        description: dict[str, Any],
        whole_model: bool = False,
        **checkpointables: Any,
    ) -> None:
        super().__init__(model, folder, **checkpointables)
        self.description = description
        self.whole_model = whole_model

    def save(self, name: str, **extra: Any) -> None:
        if not self.save_to_disk:
            return
        states = {key: item.state_dict() for key, item in self.checkpointables.items()}
        target = Path(self.save_dir, f"{name}.pth")
        self.logger.info(f"Saving checkpoint to {target}")
        with atomic_path(target) as path, path.open("wb") as file:
            model = self.model.state_dict()
            torch.save({"model": model, "wsod": self.description, **states, **extra}, file)
        with atomic_path(target.with_name("last_checkpoint")) as path:
            path.write_text(target.name)

    def load(self, path: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if path and not Path(PathManager.get_local_path(path)).is_file():
            raise InputError(f"{path}: no such checkpoint")
        return super().load(path, *args, **kwargs)

    def _load_file(self, filename: str) -> dict[str, Any]:
        return read_checkpoint(filename)

    def _load_model(self, checkpoint: dict[str, Any]) -> Any:
        incompatible = super()._load_model(checkpoint)
        unset = [*incompatible.missing_keys, *(key for key, *_ in incompatible.incorrect_shapes)]
        # Given a checkpoint, these parts are built without their pretrained weights.
        pretrained = tuple(
            f"{name}."
            for name, module in self.model.named_modules()
            if isinstance(
                module, Backbone | CropNetwork | AlexNetBoxHead | VGGBoxHead | ResNetBoxHead
            )
        )
        if unset := [key for key in unset if self.whole_model or key.startswith(pretrained)]:
            raise InputError(f"the checkpoint does not fit this config's model, as in {unset[0]}")
        return incompatible
