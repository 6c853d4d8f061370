"""Linear SVMs as a layer, so that the result of alternating MIL is a detector like any other."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.structures import Instances
from torch import Tensor
from torch.nn import functional as F

from wsod_d2.modeling.roi_heads.base import RegionHeads


@ROI_HEADS_REGISTRY.register()
class SVMROIHeads(RegionHeads):
    """One SVM for each class, on unit-length descriptions, with Platt scaling. See `MILTrainer`.

    Args:
        objectness_power: the exponent on a proposal's objectness, as a factor on its scores.
    """

    weight: Tensor  # (C, dim)
    bias: Tensor  # (C,)
    platt: Tensor  # (2, C) slope and intercept

    @configurable
    def __init__(self, *, objectness_power: float, **base: Any) -> None:
        super().__init__(**base)
        self.objectness_power = objectness_power
        self.register_buffer("weight", torch.zeros(self.num_classes, self.encoder.dim))
        self.register_buffer("bias", torch.zeros(self.num_classes))
        self.register_buffer("platt", torch.zeros(2, self.num_classes))
        self.platt[1] = -20  # a class that is never trained is never detected

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        base = super().from_config(cfg, input_shape)
        return {**base, "objectness_power": cfg.MODEL.MIL.OBJECTNESS}

    def describe(self, features: Tensor | None, proposals: Instances) -> Tensor:
        return F.normalize(super().describe(features, proposals))

    def margins(self, descriptions: Tensor) -> Tensor:
        return F.linear(descriptions, self.weight, self.bias)

    def probabilities(self, margins: Tensor, proposals: Instances) -> Tensor:
        """The (R, C) product of each SVM's probability and the proposal's objectness."""
        objectness = proposals.objectness_logits.sigmoid()[:, None] ** self.objectness_power
        return torch.sigmoid(margins * self.platt[0] + self.platt[1]) * objectness

    def score(self, descriptions: Tensor, proposals: Instances) -> tuple[Tensor, Tensor]:
        return proposals.proposal_boxes.tensor, self.probabilities(
            self.margins(descriptions), proposals
        )
