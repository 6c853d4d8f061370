"""timm models as Detectron2 backbones. They take RGB images with values from 0 to 1."""

from typing import Any

import timm
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, ROI_BOX_HEAD_REGISTRY, Backbone
from timm.layers import Attention
from timm.models import VGG, VisionTransformer
from torch import Tensor, nn

from wsod_d2.errors import InputError
from wsod_d2.modeling.precision import compute_dtype


def _create(cfg: CfgNode, kind: type[nn.Module], **options: Any) -> Any:
    name = cfg.MODEL.TIMM.NAME
    if not timm.is_model(name):
        raise InputError(f"MODEL.TIMM.NAME: timm has no model '{name}'")
    # A checkpoint holds the backbone too, so using one needs no network.
    pretrained = cfg.MODEL.TIMM.PRETRAINED and not cfg.MODEL.WEIGHTS
    try:
        model = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except TypeError:  # another kind of model, which does not know the options
        model = None
    except OSError as error:
        raise InputError(f"the weights of '{name}' could not be downloaded: {error}") from error
    if not isinstance(model, kind):
        raise InputError(f"MODEL.TIMM.NAME: '{name}' is not a {kind.__name__}")
    return model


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


class TimmBackbone(Backbone):
    def __init__(self, pretrained_cfg: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(pretrained_cfg[name]).view(3, 1, 1), False)

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        """The size that an image must be resampled to."""
        return height, width

    def normalize(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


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
        self._out_feature_strides = dict.fromkeys(self._out_features, self.patch_size)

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


class DilatedVGG(TimmBackbone):
    """OICR's trunk: VGG without pool4 and pool5 and with conv5 dilated, so "conv5" has stride 8.

    Args:
        freeze_at: how many of the five stages are frozen.
    """

    def __init__(self, model: VGG, freeze_at: int) -> None:
        super().__init__(model.pretrained_cfg)
        self.layers = nn.Sequential()
        stage = 1
        for layer in model.features:
            if isinstance(layer, nn.MaxPool2d):
                stage += 1
                if stage > 4:
                    continue
                layer.ceil_mode = True  # as in Caffe: the map covers the whole image
            elif isinstance(layer, nn.Conv2d) and stage == 5:
                layer.dilation = layer.padding = (2, 2)
            self.layers.append(layer.requires_grad_(stage > freeze_at))
        self._out_features = ["conv5"]
        self._out_feature_channels = {"conv5": model.num_features}
        self._out_feature_strides = {"conv5": 8}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = self.normalize(images).contiguous(memory_format=torch.channels_last)
        return {"conv5": self.layers(images)}


@BACKBONE_REGISTRY.register()
def build_timm_vit_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FrozenViT:
    model = _create(cfg, VisionTransformer, dynamic_img_size=True, attn_layer=_HeadByHeadAttention)
    return FrozenViT(model, cfg.MODEL.TIMM.PATCHES, compute_dtype(cfg))


@BACKBONE_REGISTRY.register()
def build_timm_vgg_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> DilatedVGG:
    return DilatedVGG(_create(cfg, VGG), cfg.MODEL.BACKBONE.FREEZE_AT)


@ROI_BOX_HEAD_REGISTRY.register()
class VGGBoxHead(nn.Sequential):
    """VGG's own fc6 and fc7 with dropout, on 7x7 regions."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        super().__init__(nn.Flatten())
        source = _create(cfg, VGG).pre_logits
        for conv in (source.fc1, source.fc2):  # timm stores them as convolutions
            linear = nn.Linear(conv.weight[0].numel(), conv.out_channels, device="meta")
            linear.weight, linear.bias = nn.Parameter(conv.weight.flatten(1)), conv.bias
            self.extend([linear, nn.ReLU(), nn.Dropout(0.5)])
        self.output_shape = ShapeSpec(channels=source.fc2.out_channels)
