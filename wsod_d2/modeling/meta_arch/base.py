"""What the meta-architectures share: the way from an image to its features and proposals."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import cat
from detectron2.modeling import Backbone, build_backbone, build_proposal_generator
from detectron2.structures import Instances
from torch import Tensor, nn

from wsod_d2.errors import InputError
from wsod_d2.modeling.backbone import TimmBackbone
from wsod_d2.modeling.precision import autocast, compute_dtype
from wsod_d2.modeling.proposal_generators import ProposalGenerator
from wsod_d2.modeling.views import Views


class BackboneModel(nn.Module):
    """Images pass the backbone one by one: without padding, features do not depend on the batch."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        *,
        backbone: Backbone,
        proposal_generator: ProposalGenerator | None,
        views: Views | None,
        in_features: list[str],
        pixel_mean: list[float],
        pixel_std: list[float],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.proposal_generator = proposal_generator
        self.views = views
        self.in_features = in_features
        self.dtype = dtype
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone = build_backbone(cfg)
        names, available = list(cfg.MODEL.ROI_HEADS.IN_FEATURES), list(backbone.output_shape())
        if not names or not set(names) <= set(available) or names[1:] not in ([], ["attention"]):
            raise InputError(
                f"MODEL.ROI_HEADS.IN_FEATURES must list one of {available}. Only 'attention' may "
                "follow it, which needs MODEL.TIMM.ATTENTION"
            )
        return {
            "backbone": backbone,
            "proposal_generator": build_proposal_generator(cfg, backbone.output_shape()),
            "views": Views.from_config(cfg),
            "in_features": names,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "dtype": compute_dtype(cfg),
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def extract(self, image: Tensor, patches: int = 0) -> dict[str, Tensor]:
        """Compute the backbone's (D, h, w) maps of a (3, H, W) image with values from 0 to 255.

        Args:
            patches: for a vision transformer, a number in the place of `MODEL.TIMM.PATCHES`.
        """
        batch = image[None]
        if isinstance(self.backbone, TimmBackbone):
            batch = self.backbone.resample(batch, patches)
        batch = (batch.to(self.device) - self.pixel_mean) / self.pixel_std
        with autocast(self.device, self.dtype):
            return {name: maps[0] for name, maps in self.backbone(batch).items()}

    def head_features(self, maps: dict[str, Tensor]) -> Tensor:
        """The maps that the heads read, joined, in one number format whether cached or not."""
        return cat([maps[name].to(self.dtype) for name in self.in_features])

    def propose(self, image: Tensor, maps: dict[str, Tensor]) -> Instances:
        """The model's own proposals. Empty `maps` are computed if the generator needs them."""
        generator = self.proposal_generator
        if generator is None:
            raise InputError("this model has no proposal generator, so it must be given proposals")
        return generator(image, maps or (self.extract(image) if generator.uses_features else {}))

    def regions(self, inputs: dict[str, Any]) -> tuple[Tensor | None, Instances]:
        """One image's feature map and proposals, each as given or else computed.

        Proposals that bring their cached `descriptions` need no map.
        """
        if "features" in inputs or "image" not in inputs:
            features = inputs["features"].to(self.device) if "features" in inputs else None
            return features, inputs["proposals"].to(self.device)
        maps = self.extract(inputs["image"])
        proposals = (
            inputs["proposals"] if "proposals" in inputs else self.propose(inputs["image"], maps)
        )
        return self.head_features(maps), proposals.to(self.device)
