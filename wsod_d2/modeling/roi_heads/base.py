"""What all ROI heads share: describing regions, and turning their scores into detections."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_box_head
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.roi_heads.fast_rcnn import fast_rcnn_inference_single_image
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from wsod_d2.errors import InputError
from wsod_d2.modeling.pooling import STRIPS, strip_means, to_cells
from wsod_d2.modeling.precision import autocast, compute_dtype


class RegionEncoder(nn.Module):
    """Pooling and a box head: from one image's map and boxes to `dim` numbers a box."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        super().__init__()
        head = cfg.MODEL.ROI_BOX_HEAD
        if head.POOLER_TYPE == "StripMeans":
            self.pooler = None
            pooled = ShapeSpec(channels=input_shape.channels, height=len(STRIPS), width=1)
        elif input_shape.stride.bit_count() > 1:
            raise InputError(
                f"{head.POOLER_TYPE} needs a backbone whose stride is a power of 2; "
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
        self.dtype = compute_dtype(cfg)

    def _pool(self, features: Tensor, boxes: Tensor, image_size: tuple[int, int]) -> Tensor:
        if self.pooler is None:
            return strip_means(features, to_cells(boxes, features, image_size))
        # The CPU poolers refuse bfloat16.
        return self.pooler([features[None].float().contiguous()], [Boxes(boxes)])

    def forward(
        self, features: Sequence[Tensor], boxes: Sequence[Tensor], sizes: Sequence[tuple[int, int]]
    ) -> Tensor:
        """Describe every image's (R, 4) boxes, in pixels of its size, as a (sum R, dim) tensor."""
        pooled = torch.cat(
            [self._pool(*image) for image in zip(features, boxes, sizes, strict=True)]
        )
        with autocast(pooled.device, self.dtype):
            return self.box_head(pooled).float()


class RegionHeads(nn.Module):
    """Base class of the ROI heads. Subclasses score regions; this class selects the detections."""

    def __init__(
        self,
        *,
        encoder: RegionEncoder,
        num_classes: int,
        score_threshold: float,
        nms_threshold: float,
        detections_per_image: int,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.num_classes = num_classes
        self.score_threshold = score_threshold
        self.nms_threshold = nms_threshold
        self.detections_per_image = detections_per_image

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        heads = cfg.MODEL.ROI_HEADS
        return {
            "encoder": RegionEncoder(cfg, input_shape[heads.IN_FEATURES[0]]),
            "num_classes": heads.NUM_CLASSES,
            "score_threshold": heads.SCORE_THRESH_TEST,
            "nms_threshold": heads.NMS_THRESH_TEST,
            "detections_per_image": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    def describe(self, features: Tensor, proposals: Instances) -> Tensor:
        """The (R, dim) descriptions of one image's proposals."""
        return self.encoder([features], [proposals.proposal_boxes.tensor], [proposals.image_size])

    def score(self, descriptions: Tensor, proposals: Instances) -> tuple[Tensor, Tensor]:
        """Return one image's final (R, 4) boxes and their (R, C) class scores."""
        raise NotImplementedError

    def losses(
        self,
        features: Sequence[Tensor],
        proposals: Sequence[Instances],
        tags: list[Tensor],
        seeds: list[Instances],
    ) -> dict[str, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} is not trained by gradient descent")

    def detect(self, features: Tensor, proposals: Instances) -> dict[str, Instances]:
        boxes, scores = self.score(self.describe(features, proposals), proposals)
        instances, _ = fast_rcnn_inference_single_image(
            boxes,
            nn.functional.pad(scores, (0, 1)),  # it expects a background column
            proposals.image_size,
            self.score_threshold,
            self.nms_threshold,
            self.detections_per_image,
        )
        rows = scores.argmax(0) if len(scores) else scores.new_zeros(0).long()
        classes = torch.arange(len(rows), device=rows.device)
        best = Instances(
            proposals.image_size,
            pred_boxes=Boxes(boxes[rows]),
            scores=scores[rows, classes],
            pred_classes=classes,
        )
        return {"instances": instances, "best_per_class": best}
