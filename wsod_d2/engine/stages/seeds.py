"""Seeds from class maps."""

from functools import partial

import torch
from detectron2.config import CfgNode
from torch import Tensor

from wsod_d2.engine.stages.base import Sample, Stage
from wsod_d2.engine.stages.class_maps import ClassMaps
from wsod_d2.labeling.class_maps import component_boxes, sized_component_boxes
from wsod_d2.labeling.priors import SizeWeight


class SeedStage(Stage):
    """With `sizes`, a stage that has run before, the size weight chooses where each map is cut."""

    name = "seeds"
    fields = ("digest", "tags")

    def __init__(self, cfg: CfgNode, class_maps: ClassMaps, sizes: Stage | None) -> None:
        self.weight = SizeWeight(cfg.MODEL.SIZE.ROOT, cfg.MODEL.SIZE.STEEPNESS)
        weighting = sizes and [sizes.key, self.weight.steepness]
        super().__init__(cfg, cfg.MODEL.CLASS_MAPS, class_maps.key, weighting)
        self.class_maps = class_maps
        self.sizes = sizes

    def fit(self) -> None:
        self.class_maps.fit()

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        record, settings = sample.record, self.cfg.MODEL.CLASS_MAPS
        if not record["tags"]:
            return {"seed_boxes": torch.zeros(0, 4), "seed_classes": torch.zeros(0).long()}
        maps, cut = self.class_maps(record), (settings.THRESHOLD, settings.MIN_MASS)
        if self.sizes is None:
            boxes = [component_boxes(class_map, *cut) for class_map in maps]
        else:
            stored = self.sizes.store.load(record)
            priors = (
                partial(self.weight, estimates=stored["sizes"][t], errors=stored["size_errors"][t])
                for t in record["tags"]
            )
            boxes = [sized_component_boxes(m, *cut, p) for m, p in zip(maps, priors, strict=True)]
        image_size = self.class_maps.features.load(record)["image_size"]
        cell_size = (image_size / torch.tensor(maps.shape[1:])).flip(0).repeat(2)
        counts = torch.tensor([len(found) for found in boxes])
        return {
            "seed_boxes": torch.cat(boxes) * cell_size,
            "seed_classes": torch.tensor(record["tags"]).repeat_interleave(counts),
        }
