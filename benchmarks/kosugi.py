"""Tables 3 to 5 and Figure 4 of Kosugi et al. on VOC 2007, scaled down to fit a CPU.

Usage: kosugi.py OUTPUT_FOLDER [HEAD/VARIANT ...]. Finished runs are only scored again.
"""

import sys
from pathlib import Path

import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import Boxes, Instances

from wsod_d2 import load_config
from wsod_d2.engine.checkpoint import FINAL_CHECKPOINT
from wsod_d2.engine.run import Run
from wsod_d2.evaluation import CorLocEvaluator

from subsets import register_subsets

SUBSETS = {"train": ("trainval", 5), "test": ("test", 10), "curve": ("trainval", 50)}

FROZEN = (
    "MODEL.BACKBONE.FREEZE_AT 5 MODEL.PROPOSAL_GENERATOR.MIN_SIZE 20 TEST.AUG.ENABLED False "
    "DATALOADER.NUM_WORKERS 0 SOLVER.IMS_PER_PASS 0 SOLVER.CHECKPOINT_PERIOD 100000"
)
DETECTOR = (
    f"{FROZEN} MODEL.ROI_BOX_HEAD.FREEZE True CACHE.REGIONS True "
    "INPUT.MIN_SIZE_TEST 480 DATASETS.PROPOSAL_GRID 16"
)
HEADS = {"fc7": "", "conv5": "MODEL.ROI_BOX_HEAD.NAME '' MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION 2"}
# Without fast biases, a short run leaves each class at 1/21 on the boxes with the weakest features.
SCHEDULE = (
    "SOLVER.OPTIMIZER AdamW SOLVER.BASE_LR 0.0002 SOLVER.BIAS_LR_FACTOR 400.0 "
    "SOLVER.REFINEMENT_LR_FACTOR 0.3 "
    "SOLVER.MAX_ITER 2500 SOLVER.STEPS 2000, SOLVER.WARMUP_ITERS 250"
)
CLASSIFIER = "INPUT.MIN_SIZE_TEST 288 DATASETS.PROPOSAL_GRID 8"
CLASSIFIER_SCHEDULE = (
    "SOLVER.OPTIMIZER AdamW SOLVER.BASE_LR 0.0002 SOLVER.MAX_ITER 2000 SOLVER.STEPS 1600,"
)

VARIANTS = {
    "wsddn": "wsddn_vgg16",
    "oicr": "oicr_vgg16",
    "cap": "oicr_cap_vgg16",
    "srn": "oicr_srn_vgg16",
    "cap-srn": "oicr_cap_srn_vgg16",
    "cap-srn-inside": "oicr_cap_srn_vgg16 MODEL.SRN.INSIDE 0.8",
    "mask-out": "oicr_maskout_srn_vgg16",
    "frcnn": "frcnn_vgg16",
    "frcnn-pge": "frcnn_pge_vgg16",
}


def whole_image_corloc() -> float:
    evaluator = CorLocEvaluator("train")
    classes = torch.arange(len(MetadataCatalog.get("train").thing_classes))
    for record in DatasetCatalog.get("train"):
        height, width = record["height"], record["width"]
        boxes = Boxes(torch.tensor([[0, 0, width, height]]).repeat(len(classes), 1))
        found = Instances((height, width), pred_boxes=boxes, pred_classes=classes, scores=classes)
        evaluator.process([record], [{"instances": found}])
    return (evaluator.evaluate() or {})["corloc"]["CorLoc"]


def train_classifier(output: Path, simple: bool) -> str:
    """Train CAP's classifier in a run of its own, which keeps the losses of Figure 4."""
    folder = output / ("plain-classifier" if simple else "context-classifier")
    if not (folder / FINAL_CHECKPOINT).exists():
        settings = f"{FROZEN} {CLASSIFIER} {CLASSIFIER_SCHEDULE} CACHE.FEATURES True"
        cfg = load_config("voc2007/context_vgg16", settings.split())
        cfg.MODEL.CAP.SIMPLE_MASK_OUT = simple
        cfg.DATASETS.update(TRAIN=("train",), TEST=("curve",))
        cfg.TEST.EVAL_PERIOD = 0 if simple else 400
        cfg.OUTPUT_DIR = str(folder)
        Run(cfg).train(progress_bar=True)
    return str(folder / FINAL_CHECKPOINT)


def variant_config(output: Path, name: str) -> CfgNode:
    head, variant = name.split("/")
    config, *changes = VARIANTS[variant].split()
    detector = f"{DETECTOR} {HEADS[head]}".split()
    cfg = load_config(f"voc2007/{config}", [*detector, *SCHEDULE.split(), *changes])
    cfg.DATASETS.update(TRAIN=("train",), TEST=("test",), CORLOC=("train",))
    cfg.OUTPUT_DIR = str(output / name)
    if cfg.MODEL.CAP.ENABLED:
        cfg.MODEL.CAP.WEIGHTS = train_classifier(output, cfg.MODEL.CAP.SIMPLE_MASK_OUT)
        cfg.MODEL.CAP.OVERRIDES = CLASSIFIER.split()
    if cfg.MODEL.TEACHER.ENABLED:
        cfg.MODEL.TEACHER.WEIGHTS = str(output / head / "cap-srn" / FINAL_CHECKPOINT)
        cfg.MODEL.TEACHER.OVERRIDES = detector
    return cfg


def main(output: Path, names: list[str]) -> None:
    register_subsets(output, SUBSETS)
    print(f"| whole image | | {whole_image_corloc():.1f} |", flush=True)
    for name in names or [f"{head}/{variant}" for head in HEADS for variant in VARIANTS]:
        results = Run(variant_config(output, name)).train(resume=True, progress_bar=True)
        box, corloc = results["test"]["bbox"], results["train"]["corloc"]
        print(f"| {name} | {box['AP50']:.1f} | {corloc['CorLoc']:.1f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
