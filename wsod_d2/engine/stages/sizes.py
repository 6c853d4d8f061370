"""Estimated object sizes."""

from collections.abc import Callable

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor

from wsod_d2.data.cache import Store
from wsod_d2.data.records import Record, class_names
from wsod_d2.engine.stages.base import Sample, Stage, data_key
from wsod_d2.engine.stages.image import FeatureStage
from wsod_d2.errors import InputError


def check_size_set(cfg: CfgNode, sized: list[Record], used: list[Record]) -> None:
    """Refuse a size set that shares an image with `used`, or has too few examples of a class."""
    name = cfg.DATASETS.SIZES
    files = {record["digest"]: record["file_name"] for record in used}
    for record in sized:
        if record["digest"] in files:
            raise InputError(
                f"{record['file_name']} of the size set '{name}' is the same image as "
                f"{files[record['digest']]}; sizes must come from other images"
            )
    for index, class_name in enumerate(class_names([*cfg.DATASETS.TRAIN, name])):
        if sum(index in record["areas"] for record in sized) < 2:
            raise InputError(f"the size set '{name}' has fewer than 2 images of '{class_name}'")


def _whole_image(features: Store, record: Record) -> np.ndarray:
    return features.load(record)["features"].float().mean((0, 1)).numpy()


class SizeStage(Stage):
    """Learns from `sized`, whose features `prepare` computes, and estimates every class's size."""

    name = "sizes"

    def __init__(
        self, cfg: CfgNode, sized: list[Record], features: FeatureStage, prepare: Callable[[], None]
    ) -> None:
        settings = cfg.MODEL.SIZE.ROOT, cfg.MODEL.ROI_HEADS.NUM_CLASSES
        super().__init__(cfg, settings, features.key, data_key(sized))
        self.sized = sized
        self.features = features.store
        self.prepare = prepare

    def fit(self) -> None:
        from wsod_d2.size.estimator import SizeEstimator  # scikit-learn is slow to import

        self.prepare()
        vectors = np.stack([_whole_image(self.features, record) for record in self.sized])
        self.estimators = []
        for index in range(self.cfg.MODEL.ROI_HEADS.NUM_CLASSES):
            areas = np.array([record["areas"].get(index, np.nan) for record in self.sized])
            known = ~np.isnan(areas)
            sizes = areas[known] ** (1 / self.cfg.MODEL.SIZE.ROOT)
            self.estimators.append(SizeEstimator(vectors[known], sizes))

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        vector = _whole_image(self.features, sample.record)[None]
        return {
            "sizes": torch.tensor([float(e.predict(vector)[0]) for e in self.estimators]),
            "size_errors": torch.tensor([e.error for e in self.estimators]),
        }
