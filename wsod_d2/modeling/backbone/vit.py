"""A frozen vision transformer."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from timm.layers import Attention
from timm.models import VisionTransformer
from torch import Tensor

from wsod_d2.errors import InputError
from wsod_d2.modeling.backbone.attention import (
    ATTENTION_DIM,
    OBJECT_HEADS,
    attention_codes,
    head_logits,
)
from wsod_d2.modeling.backbone.base import TimmBackbone, create_model
from wsod_d2.modeling.backbone.int8 import use_int8
from wsod_d2.modeling.backbone.kernels import softmax_product_
from wsod_d2.modeling.precision import compute_dtype, has_int8_layers


class _HeadByHeadAttention(Attention):
    """On a CPU, PyTorch's fused attention is no faster in bfloat16, but plain products are. Taking
    one head at a time keeps their results in the cache."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not x.is_cpu or x.dtype != torch.bfloat16:
            return super().forward(x, *args, **kwargs)
        q, k, v = self.qkv(x).unflatten(2, (3, self.num_heads, -1)).permute(2, 3, 0, 1, 4)
        q, k = self.q_norm(q) * self.scale, self.k_norm(k)
        heads = [softmax_product_(q[i] @ k[i].mT, v[i]) for i in range(self.num_heads)]
        return self.proj(self.norm(torch.cat(heads, 2)))


class FrozenViT(TimmBackbone):
    """A vision transformer's patch tokens: "middle" at three quarters of its depth, and "last".

    Args:
        patches: about how many patches every image is given, whatever its size and shape.
        object_head: if not negative, this head of the last block gives a third map, "attention".
    """

    def __init__(
        self, model: VisionTransformer, patches: int, dtype: torch.dtype, object_head: int = -1
    ) -> None:
        super().__init__(model.pretrained_cfg)
        self.model = model.requires_grad_(False).eval().to(dtype)
        self.patches = patches
        self.dtype = dtype
        self.patch_size = model.patch_embed.patch_size[0]
        self.object_head = object_head
        self._out_feature_channels = dict.fromkeys(("middle", "last"), model.embed_dim)
        if object_head >= 0:
            if object_head >= (heads := self._last_block.attn.num_heads):
                raise InputError(f"MODEL.TIMM.OBJECT_HEAD must be below {heads} for this model")
            self._out_feature_channels["attention"] = ATTENTION_DIM
        self._out_features = list(self._out_feature_channels)
        self._out_feature_strides = dict.fromkeys(self._out_features)  # it varies with the image

    @property
    def _last_block(self) -> Any:
        return self.model.blocks[-1]

    def train(self, mode: bool = True) -> "FrozenViT":
        return super().train(False)

    def input_size(self, height: int, width: int, patches: int = 0) -> tuple[int, int]:
        patches = patches or self.patches
        scale = (patches / (height * width)) ** 0.5
        rows, columns = (min(max(round(n * scale), 1), patches) for n in (height, width))
        return rows * self.patch_size, columns * self.patch_size

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        depth = len(self.model.blocks)
        blocks = {"middle": depth * 3 // 4 - 1, "before last": depth - 2, "last": depth - 1}
        indices = sorted(set(blocks.values()))
        outputs: Any = self.model.forward_intermediates(
            self.normalize(images).to(self.dtype),
            indices=indices,
            output_fmt="NLC",
            intermediates_only=True,
        )
        tokens = {name: outputs[indices.index(block)] for name, block in blocks.items()}
        maps = {name: self.model.norm(tokens[name]) for name in ("middle", "last")}
        if self.object_head >= 0:
            inputs = self._last_block.norm1(tokens["before last"])
            logits = head_logits(self._last_block.attn, inputs, self.object_head)
            maps["attention"] = attention_codes(logits)
        grid = [n // self.patch_size for n in images.shape[2:]]
        return {name: rows.mT.unflatten(2, grid) for name, rows in maps.items()}


def pretrained_state(cfg: CfgNode) -> dict[str, Tensor]:
    """The hub's weights for the `model` of this config's `FrozenViT`."""
    return create_model(cfg, VisionTransformer).state_dict()


def _object_head(settings: CfgNode) -> int:
    if not settings.ATTENTION:
        return -1
    if settings.OBJECT_HEAD >= 0:
        return settings.OBJECT_HEAD
    if settings.NAME not in OBJECT_HEADS:
        raise InputError(
            f"set MODEL.TIMM.OBJECT_HEAD for '{settings.NAME}'; benchmarks/object_head.py finds it"
        )
    return OBJECT_HEADS[settings.NAME]


@BACKBONE_REGISTRY.register()
def build_timm_vit_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FrozenViT:
    model = create_model(
        cfg, VisionTransformer, dynamic_img_size=True, attn_layer=_HeadByHeadAttention
    )
    if has_int8_layers(cfg):
        use_int8(model.blocks)
    return FrozenViT(
        model, cfg.MODEL.TIMM.PATCHES, compute_dtype(cfg), _object_head(cfg.MODEL.TIMM)
    )
