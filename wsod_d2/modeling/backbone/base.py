"""What the timm backbones share."""

from typing import Any

import timm
import torch
import torchvision
from detectron2.config import CfgNode
from detectron2.modeling import Backbone
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.errors import InputError


def _alexnet(name: str, pretrained: bool, num_classes: int) -> nn.Module:
    """torchvision's AlexNet up to fc7, made to look like a model of timm, which has none."""
    model = torchvision.models.alexnet(weights="IMAGENET1K_V1" if pretrained else None)
    model.head_hidden_size = model.classifier.pop(-1).in_features
    model.pretrained_cfg = timm.models.PretrainedCfg().to_dict()  # ImageNet's, at 224 pixels
    return model


def create_model(cfg: CfgNode, kind: type[nn.Module], **options: Any) -> Any:
    name = cfg.MODEL.TIMM.NAME
    create: Any = _alexnet if name == "alexnet" else timm.create_model
    if create is not _alexnet and not timm.is_model(name):
        raise InputError(f"MODEL.TIMM.NAME: timm has no model '{name}'")
    # A checkpoint holds the backbone too, so using one needs no network.
    pretrained = cfg.MODEL.TIMM.PRETRAINED and not cfg.MODEL.WEIGHTS
    try:
        model = create(name, pretrained=pretrained, num_classes=0, **options)
    except TypeError:  # another kind of model, which does not know the options
        model = None
    except OSError as error:
        raise InputError(f"the weights of '{name}' could not be downloaded: {error}") from error
    if not isinstance(model, kind):
        raise InputError(f"MODEL.TIMM.NAME: '{name}' does not suit {cfg.MODEL.BACKBONE.NAME}")
    return model


class TimmBackbone(Backbone):
    def __init__(self, pretrained_cfg: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(pretrained_cfg[name]).view(3, 1, 1), False)

    def input_size(self, height: int, width: int, patches: int = 0) -> tuple[int, int]:
        """The size that an image must be resampled to. `patches` overrides a ViT's number."""
        return height, width

    def resample(self, images: Tensor, patches: int = 0) -> Tensor:
        """Bring (B, 3, H, W) images with values from 0 to 255 to their `input_size`."""
        size = self.input_size(images.shape[2], images.shape[3], patches)
        if size == images.shape[2:]:
            return images
        # As bytes, which is fast on large photos and the same for every caller.
        images = images.byte().cpu().contiguous(memory_format=torch.channels_last)
        return F.interpolate(images, size, mode="bicubic", antialias=True)

    def normalize(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
