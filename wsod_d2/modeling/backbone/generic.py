"""Any timm model that gives feature maps."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from timm.layers import Format
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.modeling.backbone.base import TimmBackbone, create_model


class FrozenTimm(TimmBackbone):
    """The model's last two maps, frozen, on the finer one's grid: "middle" and "last"."""

    def __init__(self, model: Any) -> None:
        super().__init__(model.pretrained_cfg)
        self.model = model.requires_grad_(False).eval()
        settings, info = model.pretrained_cfg, model.feature_info
        self.size = settings["input_size"][1:] if settings.get("fixed_input_size") else None
        self.channels_last = getattr(model, "output_fmt", None) == Format.NHWC
        self._out_features = names = ["middle", "last"]
        self._out_feature_channels = dict(zip(names, info.channels(), strict=True))
        self._out_feature_strides = dict.fromkeys(names, None if self.size else info.reduction()[0])

    def train(self, mode: bool = True) -> "FrozenTimm":
        return super().train(False)

    def input_size(self, height: int, width: int, patches: int = 0) -> tuple[int, int]:
        return tuple(self.size) if self.size else (height, width)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.model(self.normalize(images))
        if self.channels_last:
            maps = [found.permute(0, 3, 1, 2) for found in maps]
        middle, last = maps
        return {"middle": middle, "last": F.interpolate(last, middle.shape[2:], mode="bilinear")}


@BACKBONE_REGISTRY.register()
def build_timm_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FrozenTimm:
    return FrozenTimm(create_model(cfg, nn.Module, features_only=True, out_indices=(-2, -1)))
