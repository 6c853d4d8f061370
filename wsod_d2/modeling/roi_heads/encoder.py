"""From a feature map and boxes to a vector for each box."""

from collections.abc import Callable, Sequence

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec, cat
from detectron2.modeling import build_box_head
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Instances
from torch import Tensor, nn

from wsod_d2.errors import InputError
from wsod_d2.modeling.backbone import CropNetwork
from wsod_d2.modeling.pooling import STRIPS, contrast_means, strip_means, to_cells
from wsod_d2.modeling.precision import autocast, compute_dtype
from wsod_d2.modeling.roi_heads.object_pooler import ObjectPooler

_MEANS = {"StripMeans": (strip_means, len(STRIPS)), "ContrastMeans": (contrast_means, 1)}
_CROP_CONTEXT = 16 / 227  # as in R-CNN


class RegionEncoder(nn.Module):
    """Pooling and a box head: from one image's map and boxes to `dim` numbers a box."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        super().__init__()
        head = cfg.MODEL.ROI_BOX_HEAD
        self.dtype = compute_dtype(cfg)
        self.means: Callable[[Tensor, Tensor], Tensor]
        if (head.POOLER_TYPE == "Objects") != ("attention" in cfg.MODEL.ROI_HEADS.IN_FEATURES[1:]):
            raise InputError(
                "MODEL.ROI_BOX_HEAD.POOLER_TYPE Objects goes with 'attention' as the second of "
                "MODEL.ROI_HEADS.IN_FEATURES; set both or neither"
            )
        if head.POOLER_TYPE == "Objects":
            self.pooler, self.means = None, ObjectPooler(input_shape.channels, self.dtype)
            pooled = ShapeSpec(channels=self.means.dim, height=1, width=1)
        elif head.POOLER_TYPE in _MEANS:
            self.pooler, (self.means, count) = None, _MEANS[head.POOLER_TYPE]
            pooled = ShapeSpec(channels=input_shape.channels, height=count, width=1)
        elif not input_shape.stride or input_shape.stride.bit_count() > 1:
            raise InputError(
                f"{head.POOLER_TYPE} needs a backbone whose stride is a fixed power of 2; "
                "set MODEL.ROI_BOX_HEAD.POOLER_TYPE to StripMeans"
            )
        else:
            size, scales = head.POOLER_RESOLUTION, [1 / input_shape.stride]
            self.pooler = ROIPooler(size, scales, head.POOLER_SAMPLING_RATIO, head.POOLER_TYPE)
            pooled = ShapeSpec(channels=input_shape.channels, height=size, width=size)
        if head.NAME:
            self.box_head = build_box_head(cfg, pooled)
            self.dim = self.box_head.output_shape.channels
        else:
            self.box_head = nn.Flatten()
            self.dim = pooled.channels * pooled.height * pooled.width
        self.frozen = head.FREEZE
        if self.frozen:
            self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "RegionEncoder":
        return super().train(mode and not self.frozen)

    def _pool(self, features: Tensor | None, proposals: Instances) -> Tensor:
        assert features is not None
        boxes = proposals.proposal_boxes
        if self.pooler is None:
            return self.means(features, to_cells(boxes.tensor, features, proposals.image_size))
        # The CPU poolers refuse bfloat16.
        return self.pooler([features[None].float().contiguous()], [boxes])

    def forward(self, features: Sequence[Tensor | None], proposals: Sequence[Instances]) -> Tensor:
        """Describe all images' proposals as a (sum R, dim) tensor: float32, or else as cached."""
        if proposals[0].has("descriptions"):
            return cat([image.descriptions for image in proposals])
        pooled = cat([self._pool(*image) for image in zip(features, proposals, strict=True)])
        with autocast(pooled.device, self.dtype):
            return self.box_head(pooled).float()


class CropEncoder(nn.Module):
    """As `RegionEncoder`, from a pass of a frozen network over each box's pixels."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        if cfg.CACHE.FEATURES or cfg.CACHE.REGIONS:
            raise InputError("crops are not cached; turn off CACHE.FEATURES and CACHE.REGIONS")
        self.network = CropNetwork(cfg, _CROP_CONTEXT)
        self.dim = self.network.dim

    def forward(self, images: Sequence[Tensor], proposals: Sequence[Instances]) -> Tensor:
        boxes = (image.proposal_boxes.tensor for image in proposals)
        return cat([self.network(*image) for image in zip(images, boxes, strict=True)])


def build_encoder(cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> RegionEncoder | CropEncoder:
    name = cfg.MODEL.ROI_HEADS.IN_FEATURES[0]
    return CropEncoder(cfg) if name == "pixels" else RegionEncoder(cfg, input_shape[name])
