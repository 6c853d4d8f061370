"""A frozen vision transformer."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from timm.layers import Attention
from timm.models import VisionTransformer
from torch import Tensor

from wsod_d2.modeling.backbone.base import TimmBackbone, create_model
from wsod_d2.modeling.precision import compute_dtype


class _HeadByHeadAttention(Attention):
    """On a CPU, PyTorch's fused attention is no faster in bfloat16, but plain products are. Taking
    one head at a time keeps their results in the cache."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not x.is_cpu or x.dtype != torch.bfloat16:
            return super().forward(x, *args, **kwargs)
        q, k, v = self.qkv(x).unflatten(2, (3, self.num_heads, -1)).permute(2, 3, 0, 1, 4)
        q, k = self.q_norm(q) * self.scale, self.k_norm(k)
        heads = [(q[i] @ k[i].mT).softmax(2) @ v[i] for i in range(self.num_heads)]
        return self.proj(self.norm(torch.cat(heads, 2)))


class FrozenViT(TimmBackbone):
    """A vision transformer's patch tokens: "middle" at three quarters of its depth, and "last".

    Args:
        patches: about how many patches every image is given, whatever its size and shape.
    """

    def __init__(self, model: VisionTransformer, patches: int, dtype: torch.dtype) -> None:
        super().__init__(model.pretrained_cfg)
        self.model = model.requires_grad_(False).eval().to(dtype)
        self.patches = patches
        self.dtype = dtype
        self.patch_size = model.patch_embed.patch_size[0]
        self._out_features = ["middle", "last"]
        self._out_feature_channels = dict.fromkeys(self._out_features, model.embed_dim)
        self._out_feature_strides = dict.fromkeys(self._out_features)  # it varies with the image

    def train(self, mode: bool = True) -> "FrozenViT":
        return super().train(False)

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        scale = (self.patches / (height * width)) ** 0.5
        rows, columns = (min(max(round(n * scale), 1), self.patches) for n in (height, width))
        return rows * self.patch_size, columns * self.patch_size

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        depth = len(self.model.blocks)
        maps: Any = self.model.forward_intermediates(
            self.normalize(images).to(self.dtype),
            indices=[depth * 3 // 4 - 1, depth - 1],
            norm=True,
            intermediates_only=True,
        )
        return dict(zip(self._out_features, maps, strict=True))


@BACKBONE_REGISTRY.register()
def build_timm_vit_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FrozenViT:
    model = create_model(
        cfg, VisionTransformer, dynamic_img_size=True, attn_layer=_HeadByHeadAttention
    )
    return FrozenViT(model, cfg.MODEL.TIMM.PATCHES, compute_dtype(cfg))
