"""The config keys that wsod_d2 adds, and reading config files."""

from collections.abc import Sequence
from pathlib import Path

import torch
import yaml
from detectron2.config import CfgNode, get_cfg

from wsod_d2.errors import InputError
from wsod_d2.files import StrPath

# An installed package holds the configs; in a checkout they lie beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def add_wsod_config(cfg: CfgNode) -> None:
    """Add wsod_d2's keys to a Detectron2 config. docs/configuration.md explains each."""
    if not torch.cuda.is_available():
        cfg.MODEL.DEVICE = "cpu"
    cfg.CACHE = CfgNode({"DIR": "", "FEATURES": False})

    cfg.DATASETS.CORLOC = ()
    cfg.DATASETS.SIZES = ""
    cfg.DATASETS.TAG_TABLE = CfgNode({"FILE": "", "IMAGES": ""})

    model = cfg.MODEL
    model.PRECISION = "auto"
    model.TIMM = CfgNode({"NAME": "", "PRETRAINED": True, "PATCHES": 972})
    model.PROPOSAL_GENERATOR.TOPK = 4000
    model.CLASS_MAPS = CfgNode({"ENABLED": False, "ITERS": 800, "THRESHOLD": 0.65, "MIN_MASS": 0.5})
    model.REFINEMENT = CfgNode(
        {"NUM_HEADS": 3, "SAMPLE_SIZE": 0, "ABSENT_WEIGHT": 0.0, "BOX_REGRESSION": False}
    )
    model.SRN = CfgNode({"ENABLED": False, "IOU": 0.1, "INSIDE": 0.0})
    model.CAP = CfgNode({"ENABLED": False, "THRESHOLD": 0.5, "ITERS": 10000, "LR": 0.001})
    model.MIL = CfgNode({"BATCHES": 3, "ROUNDS": 3, "SVM_C": 1.0, "MAX_NEGATIVES": 2000})
    model.SIZE = CfgNode({"ORDER": False, "WEIGHT": False, "ROOT": 3, "STEEPNESS": 3.0})

    cfg.SOLVER.OPTIMIZER = "SGD"
    cfg.SOLVER.EPOCHS = 0
    cfg.SOLVER.MIN_ITER = 1
    cfg.SOLVER.REFINEMENT_LR_FACTOR = 1.0


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_wsod_config(cfg)
    return cfg


def load_config(config: StrPath, overrides: Sequence[str] = ()) -> CfgNode:
    """Read a YAML file, or a shipped config such as "voc2007/fast", then KEY VALUE `overrides`."""
    path = Path(config) if Path(config).is_file() else CONFIGS / f"{config}.yaml"
    if not path.is_file():
        raise InputError(f"{config}: no such config file")
    cfg = default_config()
    # yacs reports bad keys and values in all these ways.
    bad_setting = (AssertionError, AttributeError, KeyError, TypeError, ValueError)
    try:
        cfg.merge_from_file(str(path), allow_unsafe=False)
    except (yaml.YAMLError, *bad_setting) as error:
        raise InputError(f"{path}: {error}") from error
    try:
        cfg.merge_from_list(list(overrides))
    except bad_setting as error:
        raise InputError(f"the KEY VALUE settings: {error}") from error
    if not torch.cuda.is_available() and cfg.MODEL.DEVICE.startswith("cuda"):
        cfg.MODEL.DEVICE = "cpu"
    return cfg
