"""What the meta-architectures share: a backbone, and the way from an image to its features."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import Backbone, build_backbone
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.errors import InputError
from wsod_d2.modeling.backbone import TimmBackbone
from wsod_d2.modeling.precision import autocast, compute_dtype


class BackboneModel(nn.Module):
    """Images pass the backbone one by one: without padding, features do not depend on the batch."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        *,
        backbone: Backbone,
        in_feature: str,
        pixel_mean: list[float],
        pixel_std: list[float],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.in_feature = in_feature
        self.dtype = dtype
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone = build_backbone(cfg)
        names, available = cfg.MODEL.ROI_HEADS.IN_FEATURES, list(backbone.output_shape())
        if len(names) != 1 or names[0] not in available:
            raise InputError(f"MODEL.ROI_HEADS.IN_FEATURES must list exactly one of {available}")
        return {
            "backbone": backbone,
            "in_feature": names[0],
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "dtype": compute_dtype(cfg),
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def extract(self, image: Tensor) -> dict[str, Tensor]:
        """Compute the backbone's (D, h, w) maps of a (3, H, W) image with values from 0 to 255."""
        batch = image[None]
        if isinstance(self.backbone, TimmBackbone):
            size = self.backbone.input_size(*image.shape[1:])
            if size != image.shape[1:]:
                # As bytes, which is fast on large photos and the same for every caller.
                batch = batch.byte().cpu().contiguous(memory_format=torch.channels_last)
                batch = F.interpolate(batch, size, mode="bicubic", antialias=True)
        batch = (batch.to(self.device) - self.pixel_mean) / self.pixel_std
        with autocast(self.device, self.dtype):
            return {name: maps[0] for name, maps in self.backbone(batch).items()}

    def head_features(self, maps: dict[str, Tensor]) -> Tensor:
        """The map that the heads read, in one number format whether it is cached or not."""
        return maps[self.in_feature].to(self.dtype)
