"""The detector: image -> features -> proposals -> ROI heads."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, build_roi_heads, detector_postprocess
from torch import Tensor

from wsod_d2.modeling.meta_arch.base import BackboneModel
from wsod_d2.modeling.roi_heads.base import RegionHeads


def weigh_by_size(scores: Tensor, inputs: dict[str, Any]) -> Tensor:
    """An image's (R, C) scores times its proposals' size weights, if they have any."""
    weights = getattr(inputs.get("proposals"), "size_weights", None)
    return scores if weights is None else scores * weights.to(scores.device)


@META_ARCH_REGISTRY.register()
class WeaklySupervisedRCNN(BackboneModel):
    """A region-based detector that learns from tags."""

    @configurable
    def __init__(self, *, roi_heads: RegionHeads, **base: Any) -> None:
        super().__init__(**base)
        self.roi_heads = roi_heads

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        base = super().from_config(cfg)
        return {**base, "roi_heads": build_roi_heads(cfg, base["backbone"].output_shape())}

    def _score_view(self, inputs: dict[str, Any]) -> tuple[Tensor, Tensor, tuple[int, int]]:
        features, proposals = self.regions(inputs)
        return *self.roi_heads.predict(features, proposals), proposals.image_size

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
                `features` and `proposals`. Training needs `tags`, a tensor of classes, and takes
                `seeds`. Results are scaled to `height` and `width` where those are given.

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
