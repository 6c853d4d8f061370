"""The detector: image -> features -> proposals -> ROI heads."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, build_roi_heads, detector_postprocess
from torch import Tensor
from torch.nn import functional as F

from wsod_d2.errors import InputError
from wsod_d2.modeling.meta_arch.base import BackboneModel
from wsod_d2.modeling.roi_heads.base import RegionHeads
from wsod_d2.modeling.roi_heads.objects import ObjectROIHeads
from wsod_d2.modeling.second_look import look_again


def weigh_by_size(scores: Tensor, inputs: dict[str, Any]) -> Tensor:
    """An image's (R, C) scores times its proposals' size weights, if they have any."""
    weights = getattr(inputs.get("proposals"), "size_weights", None)
    if weights is None:
        return scores
    # Rows from a second look have no proposal, and so no weight.
    return scores * F.pad(weights, (0, 0, 0, len(scores) - len(weights))).to(scores.device)


@META_ARCH_REGISTRY.register()
class WeaklySupervisedRCNN(BackboneModel):
    """A region-based detector that learns from tags."""

    @configurable
    def __init__(self, *, roi_heads: RegionHeads, zooms: int, **base: Any) -> None:
        super().__init__(**base)
        self.roi_heads = roi_heads
        self.zooms = zooms

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        base = super().from_config(cfg)
        heads = build_roi_heads(cfg, base["backbone"].output_shape())
        if cfg.TEST.ZOOMS and (cfg.TEST.AUG.ENABLED or not isinstance(heads, ObjectROIHeads)):
            raise InputError("TEST.ZOOMS needs ObjectROIHeads, and TEST.AUG off")
        return {**base, "roi_heads": heads, "zooms": cfg.TEST.ZOOMS}

    def _score_crop(self, crop: Tensor, patches: int) -> tuple[Tensor, Tensor]:
        maps = self.extract(crop, patches)
        proposals = self.propose(crop, maps).to(self.device)
        return self.roi_heads.predict(self.head_features(maps), proposals)

    def _score_view(self, inputs: dict[str, Any]) -> tuple[Tensor, Tensor, tuple[int, int]]:
        features, proposals = self.regions(inputs)
        boxes, scores = self.roi_heads.predict(features, proposals)
        if self.zooms and features is not None:
            grid = features.shape[1], features.shape[2]
            boxes, scores = look_again(
                inputs["image"], grid, boxes, scores, self._score_crop, self.zooms
            )
        return boxes, scores, proposals.image_size

    def score_regions(self, inputs: dict[str, Any]) -> tuple[Tensor, Tensor, tuple[int, int]]:
        """One image's results before NMS, as the mean over the views of `TEST.AUG`.

        Returns:
            (R, 4) or (R, 4 * C) boxes, (R, C) scores, and the image size that the boxes refer to.
        """
        if self.views is None or "image" not in inputs:
            return self._score_view(inputs)
        image = inputs["image"]
        proposals = inputs["proposals"] if "proposals" in inputs else self.propose(image, {})
        boxes, scores = [], []
        for view in self.views(image, proposals):
            found = self._score_view({"image": view.image, "proposals": view.proposals})
            boxes.append(view.restore(found[0]))
            scores.append(found[1])
        return torch.stack(boxes).mean(0), torch.stack(scores).mean(0), proposals.image_size

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """
        Args:
            batched_inputs: for each image, `image` (3, H, W) and optionally `proposals`, or cached
                `features` and `proposals`; `TEST.ZOOMS` needs the image too. Training needs `tags`,
                a tensor of classes, and takes `seeds`. Results are scaled to any `height` and
                `width`.

        Returns:
            In training, the losses. Otherwise for each image `instances`, the detections, and
            `best_per_class`, each class's top box however low its score.
        """
        if self.training:
            features, proposals = zip(*map(self.regions, batched_inputs), strict=True)
            tags = [x["tags"].to(self.device) for x in batched_inputs]
            seeds = [x["seeds"].to(self.device) for x in batched_inputs if "seeds" in x]
            return self.roi_heads.losses(features, proposals, tags, seeds)

        results = []
        for inputs in batched_inputs:
            boxes, scores, size = self.score_regions(inputs)
            height, width = inputs.get("height", size[0]), inputs.get("width", size[1])
            found = self.roi_heads.detect(boxes, scores, size, weigh_by_size(scores, inputs))
            results.append({k: detector_postprocess(v, height, width) for k, v in found.items()})
        return results
