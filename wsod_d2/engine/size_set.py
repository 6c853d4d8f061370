"""The images that the size estimator learns from, read and checked before any long work."""

from collections import Counter

import numpy as np
from detectron2.config import CfgNode

from wsod_d2.config import choose
from wsod_d2.data.records import Record, class_names, load_sized
from wsod_d2.data.size_table import load_size_table
from wsod_d2.errors import InputError
from wsod_d2.size.estimator import source_classes

MAX_SIZES = 20_000  # for one regressor, whose memory grows with the square of this
_VARIANTS = {name: name for name in ("specific", "generic", "across", "shared")}


def uses_sizes(cfg: CfgNode) -> bool:
    return cfg.MODEL.SIZE.ORDER or cfg.MODEL.SIZE.WEIGHT


def has_size_supervision(cfg: CfgNode) -> bool:
    """Whether sizes reach the model, by itself or through a teacher."""
    given = cfg.DATASETS.SIZES or cfg.DATASETS.SIZE_TABLE.FILE
    return uses_sizes(cfg) or bool(given and cfg.MODEL.TEACHER.ENABLED)


def estimator_sources(cfg: CfgNode, names: list[str]) -> list[tuple[int, ...]]:
    settings = cfg.MODEL.SIZE
    variant = choose(_VARIANTS, "MODEL.SIZE.ESTIMATOR", settings.ESTIMATOR)
    group = settings.GROUP if variant == "across" else ()
    indices = {name: index for index, name in enumerate(names)}
    chosen = [choose(indices, "each of MODEL.SIZE.GROUP", name) for name in group]
    return source_classes(variant, len(names), chosen or range(0, len(names), 2))


def read_size_set(cfg: CfgNode, names: list[str]) -> list[Record]:
    """The size table or data set, if any. A table is always read, as its images are held out."""
    dataset, table = cfg.DATASETS.SIZES, cfg.DATASETS.SIZE_TABLE
    if dataset and table.FILE:
        raise InputError("give DATASETS.SIZES or DATASETS.SIZE_TABLE, not both")
    if table.FILE:
        if not table.IMAGES:
            raise InputError("DATASETS.SIZE_TABLE.IMAGES must name the table's image folder")
        return load_size_table(table.FILE, table.IMAGES, names)
    if not has_size_supervision(cfg):
        return []
    if not dataset:
        raise InputError(
            "size order and weighting need sizes: set DATASETS.SIZES or DATASETS.SIZE_TABLE, "
            "or give wsod train --sizes"
        )
    records = load_sized(dataset)
    if class_names([dataset]) != names:
        raise InputError(f"the size set '{dataset}' has other classes than the training images")
    return records


def _limit(records: list[Record], per_class: int) -> list[Record]:
    """Draw by a fixed order, so that a larger sample holds every smaller one."""
    taken: Counter[int] = Counter()
    kept = []
    for index in np.random.default_rng(0).permutation(len(records)):
        areas = {c: area for c, area in records[index]["areas"].items() if taken[c] < per_class}
        taken.update(areas.keys())
        kept.append({**records[index], "areas": areas})
    return kept


def check_disjoint(sized: list[Record], used: list[Record]) -> None:
    files = {record["digest"]: record["file_name"] for record in used}
    for record in sized:
        if record["digest"] in files:
            raise InputError(
                f"{record['file_name']} of the size set is the same image as "
                f"{files[record['digest']]}; sizes must come from other images"
            )


def usable_sizes(cfg: CfgNode, sized: list[Record], names: list[str]) -> list[Record]:
    """The records that the config's estimator learns from."""
    source, settings = cfg.DATASETS.SIZES or cfg.DATASETS.SIZE_TABLE.FILE, cfg.MODEL.SIZE
    if settings.ROOT < 1 or settings.SAMPLES < 0 or settings.STEEPNESS < 0:
        raise InputError("MODEL.SIZE: ROOT must be at least 1, SAMPLES and STEEPNESS at least 0")
    if settings.SAMPLES:
        sized = _limit(sized, settings.SAMPLES)
    counts = Counter(category for record in sized for category in record["areas"])
    for name, classes in zip(names, estimator_sources(cfg, names), strict=True):
        count = sum(counts[category] for category in classes)
        if not 2 <= count <= MAX_SIZES:
            raise InputError(
                f"the size set '{source}' gives the {settings.ESTIMATOR} estimator of '{name}' "
                f"{count} sizes; it needs 2 to {MAX_SIZES:,} (MODEL.SIZE.SAMPLES takes fewer)"
            )
    return [record for record in sized if record["areas"]]
