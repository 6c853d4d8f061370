"""Seeds from class maps."""

from functools import partial

import torch
from detectron2.config import CfgNode
from detectron2.layers import nms
from torch import Tensor
from torchvision.ops import box_area

from wsod_d2.engine.stages.base import Sample, Stage
from wsod_d2.engine.stages.class_maps import ClassMaps, Patches
from wsod_d2.engine.stages.image import stored_maps
from wsod_d2.errors import InputError
from wsod_d2.labeling.class_maps import component_boxes, sized_threshold
from wsod_d2.labeling.instances import instance_boxes
from wsod_d2.labeling.priors import SizeWeight
from wsod_d2.labeling.zoom import crop_window, replacements, zoom_window

_PEAK_QUANTILE = 0.995
_SAME_OBJECT = 0.5  # IoU


class SeedStage(Stage):
    """With `sizes`, a stage that has run before, the size weight chooses where each map is cut."""

    name = "seeds"
    fields = ("digest", "tags")

    def __init__(self, cfg: CfgNode, class_maps: ClassMaps, sizes: Stage | None) -> None:
        self.settings = cfg.MODEL.CLASS_MAPS
        if self.settings.INSTANCES and not cfg.MODEL.TIMM.ATTENTION:
            raise InputError("MODEL.CLASS_MAPS.INSTANCES needs MODEL.TIMM.ATTENTION")
        self.weight = SizeWeight(cfg.MODEL.SIZE.ROOT, cfg.MODEL.SIZE.STEEPNESS)
        weighting = sizes and [sizes.key, self.weight.steepness]
        super().__init__(cfg, self.settings, class_maps.key, weighting)
        self.class_maps = class_maps
        self.sizes = sizes

    def fit(self) -> None:
        self.class_maps.fit()

    def _threshold(self, sample: Sample, class_map: Tensor, tag: int) -> float:
        if self.sizes is None:
            return self.settings.THRESHOLD
        stored = self.sizes.store.load(sample.record)
        prior = partial(
            self.weight, estimates=stored["sizes"][tag], errors=stored["size_errors"][tag]
        )
        return sized_threshold(class_map, self.settings.THRESHOLD, self.settings.MIN_MASS, prior)

    def _boxes(self, patches: Patches, class_map: Tensor, threshold: float) -> Tensor:
        cut = threshold, self.settings.MIN_MASS
        if patches.attention is None or not self.settings.INSTANCES:
            return component_boxes(class_map, *cut)
        return instance_boxes(class_map, patches.features, patches.attention, *cut)

    def _zoom(
        self,
        sample: Sample,
        whole: Patches,
        slot: int,
        window: Tensor,
        count: int,
        threshold: float,
    ) -> Tensor:
        """The boxes of the record's tag number `slot` in a `window`, seen with `count` patches.
        Both are in the cells of the `whole` image."""
        cell, tags = whole.cell_size(sample.image.shape[1:]), sample.record["tags"]
        crop, window = crop_window(sample.image, window * cell)
        near = Patches.of(stored_maps(sample.model, sample.model.extract(crop, count)), self.cfg)
        # The other tags may have nothing in the window, so their maps keep the image's scale.
        peaks = self.class_maps.logits(whole, tags).quantile(_PEAK_QUANTILE, 0)
        peaks[slot] = -torch.inf
        boxes = self._boxes(near, self.class_maps.of(near, tags, peaks)[slot], threshold)
        return (boxes * near.cell_size(crop.shape[1:]) + window[:2].repeat(2)) / cell

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        tags = sample.record["tags"]
        if not tags:
            return {"seed_boxes": torch.zeros(0, 4), "seed_classes": torch.zeros(0).long()}
        stored = self.class_maps.features.load(sample.record)
        whole, found = Patches.of(stored, self.cfg), []
        for slot, class_map in enumerate(self.class_maps.of(whole, tags)):
            threshold = self._threshold(sample, class_map, tags[slot])
            boxes, zooms = [], self.settings.ZOOMS
            for box in self._boxes(whole, class_map, threshold):
                if zooms > 0 and (view := zoom_window(box, whole.grid)):
                    boxes.append(
                        replacements(box, self._zoom(sample, whole, slot, *view, threshold))
                    )
                    zooms -= 1
                else:
                    boxes.append(box[None])
            seeds = torch.cat(boxes)
            found.append(seeds[nms(seeds, box_area(seeds), _SAME_OBJECT)])
        counts = torch.tensor([len(seeds) for seeds in found])
        return {
            "seed_boxes": torch.cat(found) * whole.cell_size(stored["image_size"].tolist()),
            "seed_classes": torch.tensor(tags).repeat_interleave(counts),
        }
