"""The config keys that wsod_d2 adds, and reading config files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import yaml
from detectron2.config import CfgNode, get_cfg

from wsod_d2.errors import InputError
from wsod_d2.files import StrPath

# An installed package holds the configs; in a checkout they lie beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# yacs reports bad keys and values in all these ways.
_BAD_SETTING = (AssertionError, AttributeError, KeyError, TypeError, ValueError)

Choice = TypeVar("Choice")


def add_wsod_config(cfg: CfgNode) -> None:
    """Add wsod_d2's keys to a Detectron2 config. docs/configuration.md explains each."""
    if not torch.cuda.is_available():
        cfg.MODEL.DEVICE = "cpu"
    cfg.CACHE = CfgNode({"DIR": "", "FEATURES": False, "REGIONS": False})

    cfg.DATASETS.CORLOC = ()
    cfg.DATASETS.PROPOSAL_GRID = 0
    cfg.DATASETS.SALIENCY_MAPS = ""
    cfg.DATASETS.SIZES = ""
    cfg.DATASETS.SIZE_TABLE = CfgNode({"FILE": "", "IMAGES": ""})
    cfg.DATASETS.TAG_TABLE = CfgNode({"FILE": "", "IMAGES": ""})

    model = cfg.MODEL
    model.PRECISION = "auto"
    model.TIMM = CfgNode(
        {"NAME": "", "PRETRAINED": True, "PATCHES": 972, "ATTENTION": False, "OBJECT_HEAD": -1}
    )
    model.PROPOSAL_GENERATOR.TOPK = 4000
    model.PROPOSAL_GENERATOR.EDGE_MODEL = ""
    model.ROI_BOX_HEAD.FREEZE = False
    model.ROI_HEADS.SOFT_NMS_SIGMA = 0.0
    model.CLASS_MAPS = CfgNode(
        {
            "ENABLED": False,
            "ITERS": 800,
            "PROTOTYPES": False,
            "THRESHOLD": 0.65,
            "MIN_MASS": 0.5,
            "INSTANCES": False,
            "ZOOMS": 0,
        }
    )
    model.REFINEMENT = CfgNode(
        {
            "NUM_HEADS": 3,
            "SEEDS": "top",
            "CLUSTER_LOSS": False,
            "SAMPLE_SIZE": 0,
            "SEED_COPIES": 0,
            "ABSENT_WEIGHT": 0.0,
            "BOX_REGRESSION": False,
        }
    )
    model.SRN = CfgNode({"ENABLED": False, "IOU": 0.1, "INSIDE": 0.0})
    model.CAP = CfgNode(
        {
            "ENABLED": False,
            "THRESHOLD": 0.5,
            "SIMPLE_MASK_OUT": False,
            "GAIN": 1.0,
            "ITERS": 10000,
            "LR": 0.001,
            "OVERRIDES": [],
            "WEIGHTS": "",
        }
    )
    model.SALIENCY = CfgNode(
        {
            "ENABLED": False,
            "NAME": "vit_small_patch14_reg4_dinov2.lvd142m",
            "PRETRAINED": True,
            "PATCHES": 432,
        }
    )
    model.TEACHER = CfgNode(
        {
            "ENABLED": False,
            "BOXES": "top",
            "ROUNDS": 1,
            "CONFIG": "",
            "OVERRIDES": [],
            "WEIGHTS": "",
        }
    )
    model.MIL = CfgNode({"ROUNDS": 3, "SVM_C": 1.0, "MAX_NEGATIVES": 0, "OBJECTNESS": 1.0})
    model.CURRICULUM = CfgNode({"BATCHES": 3, "RAMP": 0.5})
    model.SIZE = CfgNode(
        {
            "ORDER": False,
            "WEIGHT": False,
            "ROOT": 3,
            "STEEPNESS": 3.0,
            "ESTIMATOR": "shared",
            "GROUP": [],
            "SAMPLES": 0,
            "NETWORK": "",
            "CLASS_MAPS": False,
        }
    )

    cfg.TEST.ZOOMS = 0

    cfg.SOLVER.OPTIMIZER = "SGD"
    cfg.SOLVER.IMS_PER_PASS = 0
    cfg.SOLVER.EPOCHS = 0
    cfg.SOLVER.MIN_ITER = 1
    cfg.SOLVER.REFINEMENT_LR_FACTOR = 1.0


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_wsod_config(cfg)
    return cfg


def override(cfg: CfgNode, settings: Sequence[Any], source: str) -> None:
    """Apply KEY VALUE `settings`. An error names their `source`."""
    try:
        cfg.merge_from_list(list(settings))
    except _BAD_SETTING as error:
        raise InputError(f"{source}: {error}") from error


def choose(options: Mapping[str, Choice], key: str, value: str) -> Choice:
    """What the `value` of the config's `key` stands for."""
    if value not in options:
        raise InputError(f"{key} must be one of {', '.join(options)}, not '{value}'")
    return options[value]


def load_config(config: StrPath, overrides: Sequence[str] = ()) -> CfgNode:
    """Read a YAML file or a shipped config, then KEY VALUE `overrides`.

    A shipped config is named as in "coco/fast", and "voc2007/" may be left out.
    """
    places = Path(config), CONFIGS / f"{config}.yaml", CONFIGS / f"voc2007/{config}.yaml"
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise InputError(f"{config}: no such config file")
    cfg = default_config()
    try:
        cfg.merge_from_file(str(path), allow_unsafe=False)
    except (yaml.YAMLError, *_BAD_SETTING) as error:
        raise InputError(f"{path}: {error}") from error
    override(cfg, overrides, "the KEY VALUE settings")
    if not torch.cuda.is_available() and cfg.MODEL.DEVICE.startswith("cuda"):
        cfg.MODEL.DEVICE = "cpu"
    return cfg
