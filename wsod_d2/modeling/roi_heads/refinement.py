"""Instance classifiers trained on seeds: WSDDN, OICR, CAP, SRN and the default recipe's head."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.structures import Instances
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from wsod_d2.errors import InputError
from wsod_d2.labeling import (
    Labels,
    Seeds,
    assign_labels,
    context_prior,
    sample_proposals,
    top_seeds,
)
from wsod_d2.modeling.roi_heads import losses as L
from wsod_d2.modeling.roi_heads.base import RegionHeads


def _pad(rows: Sequence[Tensor], value: float = 0) -> Tensor:
    """Stack along a new batch dimension, padded to the longest row and to at least length 1."""
    filler = rows[0].new_zeros(1, *rows[0].shape[1:])
    return pad_sequence([*rows, filler], batch_first=True, padding_value=value)[:-1]


def _valid(rows: Sequence[Tensor]) -> Tensor:
    return _pad([row.new_ones(len(row), dtype=torch.bool) for row in rows])


def _linear(inputs: int, outputs: int, std: float = 0.01) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


@ROI_HEADS_REGISTRY.register()
class RefinementROIHeads(RegionHeads):
    """A chain of classifiers, each labelled from the last one's best boxes (Tang et al. 2017).

    Args:
        use_wsddn: whether a WSDDN head seeds the first classifier. If not, the inputs bring seeds.
        num_heads: the number of classifiers. Their mean is the score; with none, WSDDN's is.
        assignment: the thresholds of `assign_labels`.
        cap_threshold: the threshold of `context_prior`, or None for no CAP.
        absent_weight: the factor on `absent_loss`.
        box_transform: the coding of a class-agnostic regression to the last seeds, or None.
        sample_size: how many proposals an image to train on, or 0 for all. Needs given seeds.
    """

    @configurable
    def __init__(
        self,
        *,
        use_wsddn: bool,
        num_heads: int,
        assignment: dict[str, float],
        cap_threshold: float | None,
        absent_weight: float,
        box_transform: Box2BoxTransform | None,
        sample_size: int,
        **base: Any,
    ) -> None:
        super().__init__(**base)
        if not num_heads and (box_transform or not use_wsddn):
            raise InputError(
                "class-map seeds and box regression need MODEL.REFINEMENT.NUM_HEADS >= 1"
            )
        dim, classes = self.encoder.dim, self.num_classes
        self.wsddn = _linear(dim, 2 * classes) if use_wsddn else None
        self.classifiers = nn.ModuleList(_linear(dim, classes + 1) for _ in range(num_heads))
        self.regressor = _linear(dim, 4, std=0.001) if box_transform else None
        self.box_transform = box_transform
        self.assignment = assignment
        self.cap_threshold = cap_threshold
        self.absent_weight = absent_weight
        self.sample_size = sample_size

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        model, refinement = cfg.MODEL, cfg.MODEL.REFINEMENT
        transform = Box2BoxTransform(model.ROI_BOX_HEAD.BBOX_REG_WEIGHTS)
        return {
            **super().from_config(cfg, input_shape),
            "use_wsddn": not model.CLASS_MAPS.ENABLED,
            "num_heads": refinement.NUM_HEADS,
            "assignment": {
                "positive_iou": model.ROI_HEADS.IOU_THRESHOLDS[0],
                "srn_iou": model.SRN.IOU if model.SRN.ENABLED else 0,
                "srn_inside": model.SRN.INSIDE,
            },
            "cap_threshold": model.CAP.THRESHOLD if model.CAP.ENABLED else None,
            "absent_weight": refinement.ABSENT_WEIGHT,
            "box_transform": transform if refinement.BOX_REGRESSION else None,
            "sample_size": refinement.SAMPLE_SIZE,
        }

    def _assign(self, boxes: Tensor, valid: Tensor, seeds: Seeds) -> Labels:
        return assign_labels(boxes, valid, seeds, self.num_classes, **self.assignment)

    def losses(
        self,
        features: Sequence[Tensor],
        proposals: Sequence[Instances],
        tags: list[Tensor],
        seeds: list[Instances],
    ) -> dict[str, Tensor]:
        rows = [p.proposal_boxes.tensor for p in proposals]
        boxes, valid, prior = _pad(rows), _valid(rows), None
        if self.cap_threshold is not None:
            prior = context_prior(
                _pad([p.context_probs for p in proposals]), valid, self.cap_threshold
            )
        if self.wsddn is None:
            given = _valid([s.classes for s in seeds])
            seed_boxes, classes = (
                _pad([s.boxes.tensor for s in seeds]),
                _pad([s.classes for s in seeds]),
            )
            current = Seeds(seed_boxes, classes, given.float(), given)
            boxes, valid, prior = self._training_proposals(boxes, valid, prior, current)

        rows = [row[keep] for row, keep in zip(boxes, valid, strict=True)]
        flat = self.encoder(features, rows, [p.image_size for p in proposals])
        descriptions = flat.new_zeros(*valid.shape, flat.shape[1]).index_put((valid,), flat)
        present, padded_tags = L.multi_hot(tags, self.num_classes), _pad(tags, -1)

        losses, scores = {}, None
        if self.wsddn is not None:
            scores = L.wsddn_scores(self.wsddn(descriptions), valid)
            losses["loss_mil"] = L.mil_loss(scores, present)
        for number, classifier in enumerate(self.classifiers, 1):
            if scores is not None:
                current = top_seeds(boxes, valid, scores.detach(), padded_tags, prior)
            labels = self._assign(boxes, valid, current)
            log_probs = classifier(descriptions).log_softmax(2)
            losses[f"loss_refine{number}"] = L.refinement_loss(log_probs, labels)
            if self.absent_weight:
                absent = L.absent_loss(log_probs, present, valid & (labels.weights == 0))
                losses[f"loss_absent{number}"] = self.absent_weight * absent
            scores = log_probs[:, :, :-1].exp()
        if self.regressor is not None:
            losses["loss_box_reg"] = self._box_loss(self.regressor(descriptions), boxes, labels)
        return losses

    def _training_proposals(
        self, boxes: Tensor, valid: Tensor, prior: Tensor | None, seeds: Seeds
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Add the given seeds to the proposals, so that each has a positive, and sample."""
        boxes, valid = torch.cat([boxes, seeds.boxes], 1), torch.cat([valid, seeds.valid], 1)
        if prior is not None:
            prior = nn.functional.pad(prior, (0, 0, 0, seeds.valid.shape[1]), value=1)
        if not self.sample_size:
            return boxes, valid, prior
        labels = self._assign(boxes, valid, seeds)
        index = sample_proposals(labels, valid, self.num_classes, self.sample_size)
        if prior is not None:
            prior = prior.take_along_dim(index[:, :, None], 1)
        return boxes.take_along_dim(index[:, :, None], 1), valid.gather(1, index), prior

    def _box_loss(self, deltas: Tensor, boxes: Tensor, labels: Labels) -> Tensor:
        assert self.box_transform is not None
        positive = (labels.classes < self.num_classes) & (labels.weights > 0)
        targets = self.box_transform.get_deltas(boxes[positive], labels.seed_boxes[positive])
        errors = (deltas[positive] - targets).abs().sum(1)
        errors = torch.zeros_like(labels.weights).index_put((positive,), errors)
        return L.weighted_mean(errors, labels.weights)

    def score(self, descriptions: Tensor, proposals: Instances) -> tuple[Tensor, Tensor]:
        boxes = proposals.proposal_boxes.tensor
        if self.regressor is not None and self.box_transform is not None:
            boxes = self.box_transform.apply_deltas(self.regressor(descriptions), boxes)
        if self.classifiers:
            probs = torch.stack(
                [classifier(descriptions).softmax(1) for classifier in self.classifiers]
            )
            return boxes, probs.mean(0)[:, :-1]
        assert self.wsddn is not None
        valid = boxes.new_ones(1, len(boxes), dtype=torch.bool)
        return boxes, L.wsddn_scores(self.wsddn(descriptions[None]), valid)[0]
