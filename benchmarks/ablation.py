"""Train variants of the default recipe on VOC 2007 train, and score them on val.

Usage: ablation.py OUTPUT_FOLDER [VARIANT ...]. Finished variants are only printed again.
"""

import json
import sys
from pathlib import Path

from wsod_d2 import load_config
from wsod_d2.engine.run import Run

NO_MASKS = "MODEL.ROI_HEADS.NAME RefinementROIHeads"
PLAIN_HEAD = (
    f"{NO_MASKS} MODEL.ROI_HEADS.IN_FEATURES ['last'] MODEL.ROI_BOX_HEAD.POOLER_TYPE StripMeans "
    "MODEL.REFINEMENT.SEED_COPIES 0"
)
NO_ZOOM = f"{PLAIN_HEAD} MODEL.CLASS_MAPS.ZOOMS 0"
NO_PROTOTYPES = f"{NO_ZOOM} MODEL.CLASS_MAPS.PROTOTYPES False"
WIDE_HEAD = "MODEL.ROI_BOX_HEAD.FC_DIM 512 SOLVER.EPOCHS 10"
SOFT_NMS = "MODEL.ROI_HEADS.NMS_THRESH_TEST 0.7 MODEL.ROI_HEADS.SOFT_NMS_SIGMA 0.5"
TWO_HEADS = "MODEL.REFINEMENT.NUM_HEADS 2"
SIZES = "DATASETS.SIZES voc_2012_trainval"
VARIANTS = {
    # Each adds a part to the one before.
    "components": f"{NO_PROTOTYPES} MODEL.CLASS_MAPS.INSTANCES False MODEL.CLASS_MAPS.MIN_MASS 0.5",
    "instances": NO_PROTOTYPES,
    "prototypes": NO_ZOOM,
    "zoom": PLAIN_HEAD,
    "object-pooler": NO_MASKS,
    "default": "",
    "wide-head": WIDE_HEAD,
    "best": f"{WIDE_HEAD} {SOFT_NMS} TEST.ZOOMS 5",
    # Each changes the default.
    "seed-1": "SEED 1",
    "seed-2": "SEED 2",
    "soft-nms": SOFT_NMS,
    "no-srn": "MODEL.SRN.ENABLED False",
    "two-heads": TWO_HEADS,
    "two-heads-cap": f"{TWO_HEADS} MODEL.CAP.ENABLED True MODEL.CAP.ITERS 2400 MODEL.CAP.LR 0.005",
    "size-order": f"{SIZES} MODEL.SIZE.ORDER True",
    "size-weight": f"{SIZES} MODEL.SIZE.WEIGHT True",
}


def main(output: str, *names: str) -> None:
    for name in names or VARIANTS:
        cfg = load_config("voc2007/fast", VARIANTS[name].split())
        cfg.DATASETS.TRAIN = ("voc_2007_train",)
        cfg.DATASETS.TEST = cfg.DATASETS.CORLOC = ("voc_2007_val",)
        cfg.OUTPUT_DIR = str(Path(output, name))
        path = Path(cfg.OUTPUT_DIR, "results.json")
        if not path.exists():
            Run(cfg).train(resume=True, progress_bar=True)
        results = json.loads(path.read_text())["voc_2007_val"]
        box, corloc = results["bbox"], results["corloc"]["CorLoc"]
        print(f"| {name} | {box['AP50']:.1f} | {box['AP75']:.1f} | {corloc:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
