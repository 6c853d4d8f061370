"""Fast R-CNN (Girshick 2015), with seeds in the place of true boxes."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, FastRCNNOutputLayers
from detectron2.modeling.sampling import subsample_labels
from detectron2.structures import Boxes, Instances
from torch import Tensor

from wsod_d2.errors import InputError
from wsod_d2.labeling import assign_labels
from wsod_d2.labeling.padding import pad, valid_mask
from wsod_d2.modeling.roi_heads.base import (
    RegionHeads,
    assignment_settings,
    given_seeds,
    has_seed_stage,
)

_IGNORED = -1


@ROI_HEADS_REGISTRY.register()
class FastRCNNROIHeads(RegionHeads):
    """Detectron2's sampling and output layers on the shared labelling.

    Args:
        assignment: the thresholds of `assign_labels`. SRN's is Fast R-CNN's lower bound for
            background.
        append_seeds: whether the seeds themselves join the proposals.
        regress: whether to move the proposals, or only to score them.
    """

    @configurable
    def __init__(
        self,
        *,
        predictor: FastRCNNOutputLayers,
        assignment: dict[str, float],
        sample_size: int,
        positive_fraction: float,
        append_seeds: bool,
        regress: bool,
        **base: Any,
    ) -> None:
        super().__init__(**base)
        self.predictor = predictor
        self.assignment = assignment
        self.sample_size = sample_size
        self.positive_fraction = positive_fraction
        self.append_seeds = append_seeds
        self.regress = regress
        predictor.bbox_pred.requires_grad_(regress)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        if not has_seed_stage(cfg):
            raise InputError("FastRCNNROIHeads needs MODEL.TEACHER or MODEL.CLASS_MAPS enabled")
        base, heads = super().from_config(cfg, input_shape), cfg.MODEL.ROI_HEADS
        return {
            **base,
            "predictor": FastRCNNOutputLayers(cfg, ShapeSpec(channels=base["encoder"].dim)),
            "assignment": assignment_settings(cfg),
            "sample_size": heads.BATCH_SIZE_PER_IMAGE,
            "positive_fraction": heads.POSITIVE_FRACTION,
            # Cached regions hold no description of a seed.
            "append_seeds": heads.PROPOSAL_APPEND_GT and not cfg.CACHE.REGIONS,
            "regress": cfg.MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT > 0,
        }

    def _sample(self, proposals: Instances, seeds: Instances) -> Instances:
        if self.append_seeds:
            boxes = Boxes.cat([proposals.proposal_boxes, seeds.boxes])
            proposals = Instances(proposals.image_size, proposal_boxes=boxes)
        rows = [proposals.proposal_boxes.tensor]
        valid = valid_mask(rows)
        labels = assign_labels(
            pad(rows), valid, given_seeds([seeds]), self.num_classes, **self.assignment
        )
        # In an image with no tags, everything is background.
        usable = labels.weights[0] > 0 if len(seeds) else valid[0]
        classes = labels.classes[0].where(usable, _IGNORED)
        index = torch.cat(
            subsample_labels(classes, self.sample_size, self.positive_fraction, self.num_classes)
        )
        sampled = proposals[index]
        sampled.gt_classes, sampled.gt_boxes = classes[index], Boxes(labels.seed_boxes[0, index])
        return sampled

    def losses(
        self,
        features: Sequence[Tensor | None],
        proposals: Sequence[Instances],
        tags: list[Tensor],
        seeds: list[Instances],
    ) -> dict[str, Tensor]:
        sampled = [self._sample(*image) for image in zip(proposals, seeds, strict=True)]
        descriptions = self.encoder(features, sampled).float()
        return self.predictor.losses(self.predictor(descriptions), sampled)

    def score(self, descriptions: Tensor, proposals: Instances) -> tuple[Tensor, Tensor]:
        logits, deltas = self.predictor(descriptions)
        boxes = proposals.proposal_boxes.tensor
        if self.regress:
            boxes = self.predictor.box2box_transform.apply_deltas(deltas, boxes)
        return boxes, logits.softmax(1)[:, :-1]
