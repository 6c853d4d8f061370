"""Instance classifiers trained on seeds: WSDDN, OICR, CAP, SRN, PCL and MIST."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from wsod_d2.config import choose
from wsod_d2.errors import InputError
from wsod_d2.labeling import (
    Labels,
    Seeds,
    assign_labels,
    cluster_seeds,
    context_prior,
    mist_seeds,
    sample_proposals,
    top_seeds,
)
from wsod_d2.labeling.geometry import with_shifted_copies
from wsod_d2.labeling.padding import pad, valid_mask
from wsod_d2.modeling.roi_heads import losses as L
from wsod_d2.modeling.roi_heads.base import (
    RegionHeads,
    assignment_settings,
    given_seeds,
    has_seed_stage,
)

SeedRule = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor | None], Seeds]
_SEED_RULES: dict[str, SeedRule] = {"top": top_seeds, "clusters": cluster_seeds, "mist": mist_seeds}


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
        seed_rule: picks a classifier's seeds from the scores before it, as `top_seeds` does.
        cluster_loss: whether the positives around a seed are judged together, as in PCL.
        assignment: the thresholds of `assign_labels`.
        cap_threshold: the threshold of `context_prior`, or None for no CAP.
        absent_weight: the factor on `absent_loss`.
        box_transform: the coding of each classifier's class-agnostic regression, or None.
        sample_size: how many proposals an image to train on, or 0 for all. Needs given seeds.
        seed_copies: how many shifted copies of each given seed join the proposals.
    """

    @configurable
    def __init__(
        self,
        *,
        use_wsddn: bool,
        num_heads: int,
        seed_rule: SeedRule,
        cluster_loss: bool,
        assignment: dict[str, float],
        cap_threshold: float | None,
        absent_weight: float,
        box_transform: Box2BoxTransform | None,
        sample_size: int,
        seed_copies: int,
        **base: Any,
    ) -> None:
        super().__init__(**base)
        if not num_heads and (box_transform or not use_wsddn):
            raise InputError("given seeds and box regression need MODEL.REFINEMENT.NUM_HEADS >= 1")
        dim, classes = self.encoder.dim, self.num_classes
        self.wsddn = _linear(dim, 2 * classes) if use_wsddn else None
        self.classifiers = nn.ModuleList(_linear(dim, classes + 1) for _ in range(num_heads))
        self.regressors = nn.ModuleList(
            _linear(dim, 4, std=0.001) for _ in range(num_heads if box_transform else 0)
        )
        self.seed_rule = seed_rule
        self.cluster_loss = cluster_loss
        self.box_transform = box_transform
        self.assignment = assignment
        self.cap_threshold = cap_threshold
        self.absent_weight = absent_weight
        self.sample_size = sample_size
        self.seed_copies = seed_copies

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        model, refinement = cfg.MODEL, cfg.MODEL.REFINEMENT
        if cfg.CACHE.REGIONS and has_seed_stage(cfg):
            raise InputError("with CACHE.REGIONS, only FastRCNNROIHeads can learn from given seeds")
        transform = Box2BoxTransform(model.ROI_BOX_HEAD.BBOX_REG_WEIGHTS)
        return {
            **super().from_config(cfg, input_shape),
            "use_wsddn": not has_seed_stage(cfg),
            "num_heads": refinement.NUM_HEADS,
            "seed_rule": choose(_SEED_RULES, "MODEL.REFINEMENT.SEEDS", refinement.SEEDS),
            "cluster_loss": refinement.CLUSTER_LOSS,
            "assignment": assignment_settings(cfg),
            "cap_threshold": model.CAP.THRESHOLD if model.CAP.ENABLED else None,
            "absent_weight": refinement.ABSENT_WEIGHT,
            "box_transform": transform if refinement.BOX_REGRESSION else None,
            "sample_size": refinement.SAMPLE_SIZE,
            "seed_copies": refinement.SEED_COPIES,
        }

    def _assign(self, boxes: Tensor, valid: Tensor, seeds: Seeds) -> Labels:
        return assign_labels(boxes, valid, seeds, self.num_classes, **self.assignment)

    def _outputs(self, descriptions: Tensor, valid: Tensor) -> dict[nn.Module, Tensor]:
        """Every output layer's padded (B, R, N) result, from one product with (sum R, dim) rows."""
        layers = [x for x in (self.wsddn, *self.classifiers, *self.regressors) if x is not None]
        weight = torch.cat([layer.weight for layer in layers]).to(descriptions.dtype)
        flat = descriptions @ weight.T + torch.cat([layer.bias for layer in layers])
        padded = flat.new_zeros(*valid.shape, flat.shape[1]).index_put((valid,), flat)
        widths = [layer.out_features for layer in layers]
        return dict(zip(layers, padded.split(widths, 2), strict=True))

    def losses(
        self,
        features: Sequence[Tensor | None],
        proposals: Sequence[Instances],
        tags: list[Tensor],
        seeds: list[Instances],
    ) -> dict[str, Tensor]:
        rows = [p.proposal_boxes.tensor for p in proposals]
        boxes, valid, prior = pad(rows), valid_mask(rows), None
        if self.cap_threshold is not None:
            probs = pad([p.context_probs for p in proposals]).float()
            prior = context_prior(probs, valid, self.cap_threshold)
        if proposals[0].has("size_weights"):
            weights = pad([p.size_weights for p in proposals])
            prior = weights if prior is None else prior * weights
        if self.wsddn is None:
            current = given_seeds(seeds)
            boxes, valid, prior = self._training_proposals(boxes, valid, prior, current)
            proposals = [
                Instances(p.image_size, proposal_boxes=Boxes(row[keep]))
                for p, row, keep in zip(proposals, boxes, valid, strict=True)
            ]
        descriptions = self.encoder(features, proposals)
        outputs = self._outputs(descriptions, valid)
        present, padded_tags = L.multi_hot(tags, self.num_classes), pad(tags, -1)

        losses, scores = {}, None
        if self.wsddn is not None:
            scores = L.wsddn_scores(outputs[self.wsddn], valid)
            losses["loss_mil"] = L.mil_loss(scores, present)
        for number, classifier in enumerate(self.classifiers, 1):
            if scores is not None:
                current = self.seed_rule(boxes, valid, scores.detach(), padded_tags, prior)
            labels = self._assign(boxes, valid, current)
            log_probs = outputs[classifier].log_softmax(2)
            loss = L.cluster_loss if self.cluster_loss else L.refinement_loss
            losses[f"loss_refine{number}"] = loss(log_probs, labels)
            if self.absent_weight:
                absent = L.absent_loss(log_probs, present, valid & (labels.weights == 0))
                losses[f"loss_absent{number}"] = self.absent_weight * absent
            if self.regressors:
                deltas = outputs[self.regressors[number - 1]]
                losses[f"loss_box_reg{number}"] = self._box_loss(deltas, boxes, labels)
            scores = log_probs[:, :, :-1].exp()
        if self.classifiers:
            losses |= self._further_losses(features, proposals, descriptions, labels, valid)
        return losses

    def _further_losses(
        self,
        features: Sequence[Tensor | None],
        proposals: Sequence[Instances],
        descriptions: Tensor,
        labels: Labels,
        valid: Tensor,
    ) -> dict[str, Tensor]:
        """For subclasses: more losses on the last classifier's labels."""
        return {}

    def _training_proposals(
        self, boxes: Tensor, valid: Tensor, prior: Tensor | None, seeds: Seeds
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Add the given seeds to the proposals, so that each has a positive, and sample."""
        added = with_shifted_copies(seeds.boxes, self.seed_copies)
        boxes = torch.cat([boxes, added], 1)
        valid = torch.cat([valid, seeds.valid.repeat(1, 1 + self.seed_copies)], 1)
        if prior is not None:
            prior = nn.functional.pad(prior, (0, 0, 0, added.shape[1]), value=1)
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
        if self.box_transform is not None:
            deltas = torch.stack([regressor(descriptions) for regressor in self.regressors])
            boxes = self.box_transform.apply_deltas(deltas.mean(0), boxes)
        if self.classifiers:
            probs = torch.stack(
                [classifier(descriptions).softmax(1) for classifier in self.classifiers]
            )
            return boxes, probs.mean(0)[:, :-1]
        assert self.wsddn is not None
        valid = boxes.new_ones(1, len(boxes), dtype=torch.bool)
        return boxes, L.wsddn_scores(self.wsddn(descriptions[None]), valid)[0]
