"""R-CNN's features (Girshick et al. 2014): a whole frozen network on each region's warped crop."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torchvision.ops import roi_align

from wsod_d2.modeling.backbone.base import create_model
from wsod_d2.modeling.precision import autocast, compute_dtype

_PIXELS_AT_ONCE = 32 * 224 * 224


class Pixels(Backbone):
    """Passes the image on as "pixels", for `CropNetwork`."""

    def __init__(self) -> None:
        super().__init__()
        self._out_features = ["pixels"]
        self._out_feature_channels = {"pixels": 3}
        self._out_feature_strides = {"pixels": 1}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"pixels": images}


@BACKBONE_REGISTRY.register()
def build_pixel_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Pixels:
    return Pixels()


class CropNetwork(nn.Module):
    """The second-last layer of any `MODEL.TIMM.NAME`, which has `dim` numbers.

    Args:
        context: the share of a crop, on each side, that shows the box's surroundings.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, cfg: CfgNode, context: float = 0) -> None:
        super().__init__()
        self.model = create_model(cfg, nn.Module).requires_grad_(False).eval()
        settings = self.model.pretrained_cfg
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(settings[name]).view(3, 1, 1), False)
        self.size = tuple(settings["input_size"][1:])
        self.dim = self.model.head_hidden_size
        self.margin = context / (1 - 2 * context)
        self.dtype = compute_dtype(cfg)

    def train(self, mode: bool = True) -> "CropNetwork":
        return super().train(False)

    def forward(self, image: Tensor, boxes: Tensor) -> Tensor:
        """Describe (R, 4) boxes in a (3, H, W) RGB image with values from 0 to 1, as (R, dim)."""
        # Normalised first, so that what lies outside the image is the mean colour.
        pixels = ((image.float() - self.mean) / self.std)[None].contiguous()
        margins = (boxes[:, 2:] - boxes[:, :2]) * self.margin
        boxes = boxes + torch.cat([-margins, margins], 1)
        found = [boxes.new_zeros(0, self.dim)]
        step = max(_PIXELS_AT_ONCE // (self.size[0] * self.size[1]), 1)
        for start in range(0, len(boxes), step):
            crops = roi_align(pixels, [boxes[start : start + step]], self.size, aligned=True)
            with autocast(crops.device, self.dtype):
                found.append(self.model(crops).float())
        return torch.cat(found)
