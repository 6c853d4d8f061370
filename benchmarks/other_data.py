"""The default recipe, unchanged, on other kinds of data than fully tagged VOC.

Usage: other_data.py OUTPUT_FOLDER [CASE ...]. Finished cases are only printed again. The aerial
case needs NWPU VHR-10 as datasets/README.md describes.
"""

import json
import os
import random
import sys
from collections.abc import Callable
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from wsod_d2 import load_config
from wsod_d2.data.coco import register_coco
from wsod_d2.data.records import class_names, register, tags_of
from wsod_d2.engine.analyse import analyse, format_results
from wsod_d2.engine.run import Run

Retag = Callable[[list[int], random.Random], list[int]]
ONE_CLASS = "dog"


def retagged(retag: Retag, classes: list[str] | None = None) -> tuple[str, str]:
    """VOC 2007 train with other tags, and val."""
    rng = random.Random(0)
    records = [r | {"tags": retag(tags_of(r), rng)} for r in DatasetCatalog.get("voc_2007_train")]
    register("retagged", lambda: records, thing_classes=classes or class_names(["voc_2007_train"]))
    return "retagged", "voc_2007_val"


def one_class() -> tuple[str, str]:
    number = MetadataCatalog.get("voc_2007_train").thing_classes.index(ONE_CLASS)
    return retagged(lambda tags, _: [0] * (number in tags), [ONE_CLASS])


def aerial() -> tuple[str, str]:
    root = Path(os.getenv("DETECTRON2_DATASETS", "datasets"), "NWPU-VHR-10")
    for split in ("train", "val"):
        register_coco(f"nwpu_{split}", root / f"instances_{split}2017.json", root / "images")
    return "nwpu_train", "nwpu_val"


CASES = {
    "one-tag": lambda: retagged(lambda tags, rng: rng.sample(tags, 1)),
    "tags-missing": lambda: retagged(lambda tags, rng: [t for t in tags if rng.random() >= 0.2]),
    "one-class": one_class,
    "aerial": aerial,
}


def main(output: str, *names: str) -> None:
    for name in names or CASES:
        path = Path(output, name, "analysis.json")
        if not path.exists():
            train, test = CASES[name]()
            cfg = load_config("voc2007/fast", ["OUTPUT_DIR", str(path.parent)])
            cfg.DATASETS.update(TRAIN=(train,), TEST=(), CORLOC=())
            Run(cfg).train(resume=True, progress_bar=True)
            path.write_text(json.dumps(analyse(path.parent, test)))
        print(f"\n{name}\n{format_results(json.loads(path.read_text()))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
