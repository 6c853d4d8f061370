"""What all ROI heads share: reading seeds, and turning scores into detections."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling.roi_heads.fast_rcnn import fast_rcnn_inference_single_image
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from wsod_d2.labeling import Seeds
from wsod_d2.labeling.padding import pad, valid_mask
from wsod_d2.modeling.roi_heads.encoder import CropEncoder, RegionEncoder, build_encoder
from wsod_d2.modeling.soft_nms import soften


def has_seed_stage(cfg: CfgNode) -> bool:
    """Whether the training inputs bring seeds."""
    return cfg.MODEL.CLASS_MAPS.ENABLED or cfg.MODEL.TEACHER.ENABLED


def given_seeds(seeds: Sequence[Instances]) -> Seeds:
    classes = [image.classes for image in seeds]
    valid = valid_mask(classes)
    return Seeds(pad([image.boxes.tensor for image in seeds]), pad(classes), valid.float(), valid)


def assignment_settings(cfg: CfgNode) -> dict[str, float]:
    """The thresholds of `assign_labels`."""
    return {
        "positive_iou": cfg.MODEL.ROI_HEADS.IOU_THRESHOLDS[0],
        "srn_iou": cfg.MODEL.SRN.IOU if cfg.MODEL.SRN.ENABLED else 0,
        "srn_inside": cfg.MODEL.SRN.INSIDE,
    }


def boxes_by_class(boxes: Tensor, num_classes: int) -> Tensor:
    """View (R, 4) or (R, 4 * C) boxes as (R, C, 4)."""
    return boxes.unflatten(1, (-1, 4)).expand(-1, num_classes, -1)


class RegionHeads(nn.Module):
    """Base class of the ROI heads. Subclasses score regions; this class selects the detections."""

    def __init__(
        self,
        *,
        encoder: RegionEncoder | CropEncoder,
        num_classes: int,
        score_threshold: float,
        nms_threshold: float,
        soft_nms_sigma: float,
        detections_per_image: int,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.num_classes = num_classes
        self.score_threshold = score_threshold
        self.nms_threshold = nms_threshold
        self.soft_nms_sigma = soft_nms_sigma
        self.detections_per_image = detections_per_image

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        heads = cfg.MODEL.ROI_HEADS
        return {
            "encoder": build_encoder(cfg, input_shape),
            "num_classes": heads.NUM_CLASSES,
            "score_threshold": heads.SCORE_THRESH_TEST,
            "nms_threshold": heads.NMS_THRESH_TEST,
            "soft_nms_sigma": heads.SOFT_NMS_SIGMA,
            "detections_per_image": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    def describe(self, features: Tensor | None, proposals: Instances) -> Tensor:
        """The (R, dim) descriptions of one image's proposals."""
        return self.encoder([features], [proposals]).float()

    def score(self, descriptions: Tensor, proposals: Instances) -> tuple[Tensor, Tensor]:
        """Return one image's final (R, 4) or (R, 4 * C) boxes and their (R, C) class scores."""
        raise NotImplementedError

    def predict(self, features: Tensor | None, proposals: Instances) -> tuple[Tensor, Tensor]:
        """As `score`, from one image's map."""
        return self.score(self.describe(features, proposals), proposals)

    def losses(
        self,
        features: Sequence[Tensor | None],
        proposals: Sequence[Instances],
        tags: list[Tensor],
        seeds: list[Instances],
    ) -> dict[str, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} is not trained by gradient descent")

    def detect(
        self, boxes: Tensor, scores: Tensor, size: tuple[int, int], ranking: Tensor
    ) -> dict[str, Instances]:
        """The (R, C) `ranking` picks the best box of each class, and never the detections."""
        instances, _ = fast_rcnn_inference_single_image(
            boxes,
            nn.functional.pad(scores, (0, 1)),  # it expects a background column
            size,
            self.score_threshold,
            self.nms_threshold,
            self.detections_per_image,
        )
        if self.soft_nms_sigma > 0:
            instances = soften(instances, self.soft_nms_sigma)
            instances = instances[instances.scores > self.score_threshold]
        rows = ranking.argmax(0) if len(scores) else scores.new_zeros(0).long()
        classes = torch.arange(len(rows), device=rows.device)
        best = Instances(
            size,
            pred_boxes=Boxes(boxes_by_class(boxes, self.num_classes)[rows, classes]),
            scores=scores[rows, classes],
            pred_classes=classes,
        )
        return {"instances": instances, "best_per_class": best}
