"""The default recipe's heads: instance classifiers whose best boxes are checked against masks."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.structures import Instances
from torch import Tensor

from wsod_d2.errors import InputError
from wsod_d2.labeling import Labels
from wsod_d2.labeling.geometry import overlaps
from wsod_d2.modeling.pooling import to_cells
from wsod_d2.modeling.precision import autocast, compute_dtype
from wsod_d2.modeling.roi_heads.extent import ExtentHead, mask_boxes, projection_loss
from wsod_d2.modeling.roi_heads.refinement import RefinementROIHeads

_MASKS_IN_TRAINING, _MASKS_IN_INFERENCE = 10, 300  # for each image
_MIN_IOU = 0.25  # with a seed, for a box to learn its mask
_LOSS_WEIGHT = 0.2


def _paired_iou(boxes: Tensor, others: Tensor) -> Tensor:
    return overlaps(boxes[:, None], others[:, None])[0][:, 0, 0]


@ROI_HEADS_REGISTRY.register()
class ObjectROIHeads(RefinementROIHeads):
    """A detection's box is the mean of the regressed one and its mask's. Its score falls as the
    two disagree and as the mask is unsure."""

    @configurable
    def __init__(self, *, depth: int, dtype: torch.dtype, **base: Any) -> None:
        super().__init__(**base)
        self.extent = ExtentHead(depth, self.encoder.dim)
        self.dtype = dtype

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        name, *others = cfg.MODEL.ROI_HEADS.IN_FEATURES
        if not others or cfg.CACHE.REGIONS or cfg.MODEL.REFINEMENT.NUM_HEADS < 1:
            raise InputError(
                "ObjectROIHeads needs 'attention' in MODEL.ROI_HEADS.IN_FEATURES, "
                "MODEL.REFINEMENT.NUM_HEADS >= 1, and CACHE.REGIONS off"
            )
        return {
            **super().from_config(cfg, input_shape),
            "depth": input_shape[name].channels,
            "dtype": compute_dtype(cfg),
        }

    def _masks(self, features: Tensor, cells: Tensor, descriptions: Tensor) -> Tensor:
        with autocast(features.device, self.dtype):
            return self.extent(features, cells, descriptions)

    def _further_losses(
        self,
        features: Sequence[Tensor | None],
        proposals: Sequence[Instances],
        descriptions: Tensor,
        labels: Labels,
        valid: Tensor,
    ) -> dict[str, Tensor]:
        counts, losses = [len(image) for image in proposals], []
        columns = descriptions, labels.seed_boxes[valid], labels.weights[valid]
        for grid, image, rows, seeds, weights in zip(
            features, proposals, *(column.split(counts) for column in columns), strict=True
        ):
            assert grid is not None
            boxes, seeds = (
                to_cells(x, grid, image.image_size) for x in (image.proposal_boxes.tensor, seeds)
            )
            weights = weights * (_paired_iou(boxes, seeds) >= _MIN_IOU)
            lots = (weights > 0) + torch.rand_like(weights)
            drawn = lots.topk(min(_MASKS_IN_TRAINING, len(lots))).indices
            errors = projection_loss(self._masks(grid, boxes[drawn], rows[drawn]), seeds[drawn])
            losses.append((errors * weights[drawn]).sum() / _MASKS_IN_TRAINING)
        return {"loss_extent": _LOSS_WEIGHT * torch.stack(losses).mean()}

    def predict(self, features: Tensor | None, proposals: Instances) -> tuple[Tensor, Tensor]:
        """Only the best proposals, and each class's best, get masks. The others score 0."""
        descriptions = self.describe(features, proposals)
        boxes, scores = self.score(descriptions, proposals)
        if not len(boxes):
            return boxes, scores
        assert features is not None
        best = scores.amax(1).topk(min(_MASKS_IN_INFERENCE, len(scores))).indices
        rows = torch.cat([best, scores.argmax(0)]).unique()
        per_pixel = to_cells(boxes.new_ones(4), features, proposals.image_size)
        cells = proposals.proposal_boxes.tensor[rows] * per_pixel
        bounds, certainty = mask_boxes(self._masks(features, cells, descriptions[rows]))
        limits = boxes.new_tensor(proposals.image_size[::-1] * 2)
        bounds, regressed = bounds / per_pixel, boxes[rows].clamp(0 * limits, limits)
        trust = boxes.new_zeros(len(boxes)).index_put(
            (rows,), certainty * _paired_iou(bounds, regressed)
        )
        return boxes.index_put((rows,), (bounds + regressed) / 2), scores * trust[:, None]
