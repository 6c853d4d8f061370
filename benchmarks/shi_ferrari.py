"""Shi and Ferrari's tables and figures on VOC 2007, on DINOv2 features, with sizes from VOC 2012.

Usage: shi_ferrari.py OUTPUT_FOLDER [PART ...]. Runs resume, and finished ones are only read.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from wsod_d2 import load_config
from wsod_d2.engine.checkpoint import FINAL_CHECKPOINT
from wsod_d2.engine.run import Run
from wsod_d2.evaluation import SizeEvaluator

from subsets import register_subsets

SUBSETS = {"fifth": ("trainval", 5), "tenth": ("test", 10)}
SPLITS = {
    "full": ("voc_2007_trainval", "voc_2007_test"),
    "subset": ("fifth", "tenth"),
}
# The paper's first group of classes for the across-class estimator.
GROUP = (
    "'bicycle','bottle','car','chair','diningtable','dog','horse','motorbike','person','tvmonitor'"
)
ESTIMATORS = {
    "specific": "",
    "n40": "MODEL.SIZE.SAMPLES 40",
    "n30": "MODEL.SIZE.SAMPLES 30",
    "generic": "MODEL.SIZE.ESTIMATOR generic",
    "across": f"MODEL.SIZE.ESTIMATOR across MODEL.SIZE.GROUP {GROUP}",
}
ROOTS = {f"r{root}": f"MODEL.SIZE.ROOT {root}" for root in (1, 2, 4, 5)}
EXTENSIONS = {
    "shared": "MODEL.SIZE.ESTIMATOR shared",
    "shared-maps": "MODEL.SIZE.ESTIMATOR shared MODEL.SIZE.CLASS_MAPS True",
    "shared-maps-n2": "MODEL.SIZE.ESTIMATOR shared MODEL.SIZE.CLASS_MAPS True MODEL.SIZE.SAMPLES 2",
}
FIGURE_5 = ("chair", "diningtable", "motorbike")
BASELINE = "MODEL.SIZE.ORDER False MODEL.SIZE.WEIGHT False DATASETS.SIZES ''"
ORDER_ONLY = "MODEL.SIZE.WEIGHT False"


def row(*cells: Any, digits: int = 1) -> None:
    texts = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def configure(folder: Path, config: str, split: str, settings: str) -> CfgNode:
    words = ["DATASETS.SIZES", "voc_2012_trainval", *settings.split()]
    cfg, (train, test) = load_config(f"voc2007/{config}", words), SPLITS[split]
    cfg.DATASETS.update(TRAIN=(train,), CORLOC=(train,), TEST=(test,))
    cfg.OUTPUT_DIR = str(folder)
    return cfg


def measure(output: Path, split: str, name: str, config: str, settings: str = "") -> None:
    """Deep MIL starts from the run that `name` is without its ending "-deep"."""
    folder = output / split / name
    cfg, start = configure(folder, config, split, settings), time.perf_counter()
    if cfg.MODEL.TEACHER.ENABLED:
        teacher = folder.with_name(name.removesuffix("-deep")) / FINAL_CHECKPOINT
        cfg.MODEL.TEACHER.update(WEIGHTS=str(teacher), OVERRIDES=settings.split())
    if not (folder / "results.json").exists():
        Run(cfg).train(resume=True, progress_bar=True)
    results, (train, test) = json.loads((folder / "results.json").read_text()), SPLITS[split]
    box, minutes = results[test]["bbox"], (time.perf_counter() - start) / 60
    row(name, results[train]["corloc"]["CorLoc"], box["AP50"], box["AP75"], minutes)


def estimates(output: Path) -> None:
    """Table 1 and Figure 5."""
    row("Estimator", "MSE", "tau", "Recall 1", "Recall 2", *FIGURE_5)
    for name, settings in (ESTIMATORS | ROOTS | EXTENSIONS).items():
        run = Run(configure(output, "size_mil", "full", settings))
        run.build()
        sizes = run.pipeline.estimate_sizes(run.data.train).store
        evaluator = SizeEvaluator(run.cfg.DATASETS.TRAIN[0], run.cfg.MODEL.SIZE.ROOT)
        for record in run.data.train:
            evaluator.process([record | sizes.load(record)])
        by_class = evaluator.by_class()
        shown = (by_class[run.data.class_names.index(title)] for title in FIGURE_5)
        curves = (f"{found['recall-1']:.2f}, {found['recall-2']:.2f}" for found in shown)
        row(name, *(evaluator.evaluate() or {})["sizes"].values(), *curves, digits=3)


def baselines(output: Path) -> None:
    """Table 2, without sizes."""
    for seed in range(3):
        measure(output, "full", f"baseline-{seed}", "size_mil", f"{BASELINE} SEED {seed}")
    measure(output, "full", "baseline-0-deep", "size_deep", BASELINE)


def _add_sizes(output: Path, split: str, name: str) -> None:
    settings = ESTIMATORS[name]
    measure(output, split, f"{name}-order", "size_mil", f"{settings} {ORDER_ONLY}")
    measure(output, split, f"{name}-weight", "size_mil", settings)
    measure(output, split, f"{name}-weight-deep", "size_deep", settings)


def with_sizes(output: Path) -> None:
    """Table 2, with sizes."""
    _add_sizes(output, "full", "specific")


def estimators(output: Path) -> None:
    """Table 4 and Figure 6, and the steep reading of Eq. 1: sizes in units of sigma."""
    measure(output, "subset", "baseline", "size_mil", BASELINE)
    for name in ESTIMATORS:
        _add_sizes(output, "subset", name)
    measure(output, "subset", "steep", "size_mil", "MODEL.SIZE.STEEPNESS 30.0")


PARTS = {f.__name__: f for f in (estimates, baselines, with_sizes, estimators)}


def main(output: Path, names: list[str]) -> None:
    register_subsets(output, SUBSETS)
    for name in names or PARTS:
        print(f"\n{name}")
        if name != "estimates":
            row("Run", "CorLoc", "mAP", "AP75", "Minutes")
        PARTS[name](output)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
