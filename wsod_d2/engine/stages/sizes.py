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
from wsod_d2.errors import InputError
from wsod_d2.labeling.class_maps import component_boxes, largest_share, map_extents
from wsod_d2.modeling.backbone import CropNetwork
from wsod_d2.modeling.precision import precision_key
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
        if not model.TIMM.NAME:
            raise InputError("MODEL.SIZE.NETWORK must name the timm model for size estimates")
        super().__init__(cfg, model.TIMM, precision_key(cfg))

    def fit(self) -> None:
        torch.manual_seed(0)  # matters only without pretrained weights
        self.network = CropNetwork(self.network_cfg).to(self.cfg.MODEL.DEVICE)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        image = sample.rgb.to(self.cfg.MODEL.DEVICE) / 255
        whole = image.new_tensor([[0, 0, image.shape[2], image.shape[1]]])
        return {"features": self.network(image, whole)[None]}


class SizeStage(Stage):
    """Learns from the size set, and estimates the size of each tag. Other classes get NaN.

    Args:
        class_maps: if given, their extents are features too, and the regression corrects the size
            of their seed. Few sizes then leave seeds as they are, not pull them to the mean.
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
        maps = class_maps and [class_maps.key, cfg.MODEL.CLASS_MAPS]
        keys = features.key, maps, data_key(data.sized)
        super().__init__(cfg, size.ROOT, size.ESTIMATOR, self.sources, keys)
        self.sized = data.sized
        self.features = features.store
        self.class_maps = class_maps
        self.prepare = prepare

    @torch.no_grad()
    def _describe(self, record: Record, classes: list[int]) -> tuple[np.ndarray, ...]:
        """A first guess and each kind of feature, with a row for each of some tags."""
        mean = F.normalize(self.features.load(record)["features"].float().mean((0, 1)), dim=0)
        whole_image = mean.repeat(len(classes), 1).numpy()
        if not self.class_maps:
            return np.zeros(len(classes)), whole_image
        cut, root = self.cfg.MODEL.CLASS_MAPS, self.settings.ROOT
        maps = self.class_maps(record)[[record["tags"].index(c) for c in classes]]
        seeds = [largest_share(component_boxes(m, cut.THRESHOLD, cut.MIN_MASS), m) for m in maps]
        extents = torch.stack([map_extents(class_map) for class_map in maps])
        return np.array(seeds) ** (1 / root), whole_image, extents.numpy() ** (1 / root)

    def fit(self) -> None:
        self.prepare(self.sized)
        if self.class_maps:
            self.class_maps.fit()
        rows = [self._describe(record, list(record["areas"])) for record in self.sized]
        guesses, *blocks = map(np.concatenate, zip(*rows, strict=True))
        pairs = (pair for record in self.sized for pair in record["areas"].items())
        classes, areas = map(np.array, zip(*pairs, strict=True))
        corrections = areas ** (1 / self.settings.ROOT) - guesses
        shared = self.settings.ESTIMATOR == "shared"
        self.estimator = SizeEstimator(blocks, classes, corrections, self.sources, shared)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        sizes = np.full(len(self.sources), np.nan)
        if tags := sample.record["tags"]:
            guesses, *blocks = self._describe(sample.record, tags)
            sizes[tags] = (guesses + self.estimator.predict(blocks, np.array(tags))).clip(0, 1)
        errors = self.estimator.errors
        return {"sizes": torch.tensor(sizes).float(), "size_errors": torch.tensor(errors).float()}
