"""Estimated object sizes."""

from collections.abc import Callable

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from wsod_d2.config import default_config
from wsod_d2.data.records import Record
from wsod_d2.engine.datasets import Datasets
from wsod_d2.engine.size_set import estimator_sources
from wsod_d2.engine.stages.base import Sample, Stage, data_key
from wsod_d2.engine.stages.class_maps import ClassMaps
from wsod_d2.labeling.class_maps import map_extents
from wsod_d2.modeling.backbone import CropNetwork
from wsod_d2.modeling.precision import compute_dtype
from wsod_d2.size.estimator import SizeEstimator


class WholeImageStage(Stage):
    """A pretrained network's second-last layer on the whole image, as a map of one cell."""

    name = "whole-image"

    def __init__(self, cfg: CfgNode) -> None:
        self.network_cfg = default_config()
        model = self.network_cfg.MODEL
        model.update(DEVICE=cfg.MODEL.DEVICE, PRECISION=cfg.MODEL.PRECISION)
        model.TIMM.NAME = cfg.MODEL.SIZE.NETWORK or cfg.MODEL.TIMM.NAME
        model.TIMM.PRETRAINED = cfg.MODEL.TIMM.PRETRAINED
        super().__init__(cfg, model.TIMM, str(compute_dtype(cfg)))

    def fit(self) -> None:
        torch.manual_seed(0)  # matters only without pretrained weights
        self.network = CropNetwork(self.network_cfg).to(self.cfg.MODEL.DEVICE)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        image = sample.image if self.cfg.INPUT.FORMAT == "RGB" else sample.image.flip(0)
        image = image.to(self.cfg.MODEL.DEVICE) / 255
        whole = image.new_tensor([[0, 0, image.shape[2], image.shape[1]]])
        return {"features": self.network(image, whole)[None]}


class SizeStage(Stage):
    """Learns from the size set, and estimates the size of each tag. Other classes get NaN.

    Args:
        class_maps: if given, how far they extend is a feature too.
        prepare: computes `features` for some records.
    """

    name = "sizes"
    fields = ("digest", "tags")

    def __init__(
        self,
        cfg: CfgNode,
        data: Datasets,
        features: Stage,
        class_maps: ClassMaps | None,
        prepare: Callable[[list[Record]], None],
    ) -> None:
        self.settings = size = cfg.MODEL.SIZE
        self.sources = estimator_sources(cfg, data.class_names)
        keys = features.key, class_maps and class_maps.key, data_key(data.sized)
        super().__init__(cfg, size.ROOT, size.ESTIMATOR, self.sources, keys)
        self.sized = data.sized
        self.features = features.store
        self.class_maps = class_maps
        self.prepare = prepare

    @torch.no_grad()
    def _describe(self, record: Record, classes: list[int]) -> list[np.ndarray]:
        """Each kind of feature, with a row for each of `classes`, which are among the tags."""
        mean = F.normalize(self.features.load(record)["features"].float().mean((0, 1)), dim=0)
        blocks = [mean.repeat(len(classes), 1)]
        if self.class_maps:
            maps = dict(zip(record["tags"], self.class_maps(record), strict=True))
            extents = torch.stack([map_extents(maps[category]) for category in classes])
            blocks.append(extents ** (1 / self.settings.ROOT))
        return [block.numpy() for block in blocks]

    def fit(self) -> None:
        self.prepare(self.sized)
        if self.class_maps:
            self.class_maps.fit()
        rows = [self._describe(record, list(record["areas"])) for record in self.sized]
        classes, areas = zip(
            *(pair for r in self.sized for pair in r["areas"].items()), strict=True
        )
        self.estimator = SizeEstimator(
            [np.concatenate(block) for block in zip(*rows, strict=True)],
            np.array(classes),
            np.array(areas) ** (1 / self.settings.ROOT),
            self.sources,
            tell_class=self.settings.ESTIMATOR == "shared",
        )

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        sizes = np.full(len(self.sources), np.nan)
        if tags := sample.record["tags"]:
            sizes[tags] = self.estimator.predict(
                self._describe(sample.record, tags), np.array(tags)
            )
        errors = self.estimator.errors
        return {"sizes": torch.tensor(sizes).float(), "size_errors": torch.tensor(errors).float()}
