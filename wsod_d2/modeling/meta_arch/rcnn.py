"""The detector: image -> features -> proposals -> ROI heads."""

from typing import Any

from detectron2.config import CfgNode, configurable
from detectron2.modeling import (
    META_ARCH_REGISTRY,
    build_proposal_generator,
    build_roi_heads,
    detector_postprocess,
)
from detectron2.structures import Instances
from torch import Tensor

from wsod_d2.errors import InputError
from wsod_d2.modeling.meta_arch.base import BackboneModel
from wsod_d2.modeling.proposal_generators import ProposalGenerator
from wsod_d2.modeling.roi_heads.base import RegionHeads


@META_ARCH_REGISTRY.register()
class WeaklySupervisedRCNN(BackboneModel):
    """A region-based detector that learns from tags."""

    @configurable
    def __init__(
        self, *, proposal_generator: ProposalGenerator | None, roi_heads: RegionHeads, **base: Any
    ) -> None:
        super().__init__(**base)
        self.proposal_generator = proposal_generator
        self.roi_heads = roi_heads

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        base = super().from_config(cfg)
        shapes = base["backbone"].output_shape()
        return {
            **base,
            "proposal_generator": build_proposal_generator(cfg, shapes),
            "roi_heads": build_roi_heads(cfg, shapes),
        }

    def regions(self, inputs: dict[str, Any]) -> tuple[Tensor, Instances]:
        """One image's feature map and proposals, each as given or else computed."""
        if "features" in inputs:
            return inputs["features"].to(self.device), inputs["proposals"].to(self.device)
        maps = self.extract(inputs["image"])
        if "proposals" in inputs:
            proposals = inputs["proposals"]
        elif self.proposal_generator is not None:
            proposals = self.proposal_generator(inputs["image"], maps)
        else:
            raise InputError("this model has no proposal generator, so it must be given proposals")
        return self.head_features(maps), proposals.to(self.device)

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
        features, proposals = zip(*map(self.regions, batched_inputs), strict=True)
        if self.training:
            tags = [x["tags"].to(self.device) for x in batched_inputs]
            seeds = [x["seeds"].to(self.device) for x in batched_inputs if "seeds" in x]
            return self.roi_heads.losses(features, proposals, tags, seeds)

        results = []
        for inputs, feature_map, regions in zip(batched_inputs, features, proposals, strict=True):
            height = inputs.get("height", regions.image_size[0])
            width = inputs.get("width", regions.image_size[1])
            found = self.roi_heads.detect(feature_map, regions)
            results.append({k: detector_postprocess(v, height, width) for k, v in found.items()})
        return results
