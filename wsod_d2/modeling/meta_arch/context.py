"""CAP's context classifier (Kosugi et al., section 3.1)."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Instances
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.modeling.meta_arch.base import BackboneModel
from wsod_d2.modeling.pooling import context_means, to_cells
from wsod_d2.modeling.precision import autocast
from wsod_d2.modeling.roi_heads.losses import multi_hot


@META_ARCH_REGISTRY.register()
class ContextClassifier(BackboneModel):
    """Predicts the tags from what lies outside a box, and so fails if the box hides the object."""

    @configurable
    def __init__(self, *, num_classes: int, **base: Any) -> None:
        super().__init__(**base)
        channels = self.backbone.output_shape()[self.in_feature].channels
        self.conv = nn.Conv2d(channels, 1024, 3, padding=2, dilation=2)
        self.classifier = nn.Linear(1024, num_classes)
        for name, parameter in [*self.conv.named_parameters(), *self.classifier.named_parameters()]:
            nn.init.normal_(parameter, std=0.01 if name == "weight" else 0)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {**super().from_config(cfg), "num_classes": cfg.MODEL.ROI_HEADS.NUM_CLASSES}

    def logits(self, features: Tensor, proposals: Instances) -> Tensor:
        """The (R, C) logits of each class outside each proposal."""
        with autocast(self.device, self.dtype):
            hidden = self.conv(features[None])[0].relu()
        # The classifier is linear, so it can come first and leave C maps to pool, not 1,024.
        maps = torch.einsum("cd,dhw->chw", self.classifier.weight, hidden.float())
        cells = to_cells(
            proposals.proposal_boxes.tensor.to(self.device), maps, proposals.image_size
        )
        return context_means(maps, cells) + self.classifier.bias

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Return the loss (Eq. 8) in training, and otherwise each image's (R, C) probabilities."""
        logits = []
        for x in batched_inputs:
            features = (
                x["features"] if "features" in x else self.head_features(self.extract(x["image"]))
            )
            logits.append(self.logits(features.to(self.device), x["proposals"]))
        if not self.training:
            return [scores.sigmoid() for scores in logits]
        tags = multi_hot([x["tags"] for x in batched_inputs], self.classifier.out_features)
        losses = [
            F.binary_cross_entropy_with_logits(scores, row.expand_as(scores), reduction="sum")
            / max(len(scores), 1)
            for scores, row in zip(logits, tags.to(self.device), strict=True)
        ]
        return {"loss_context": torch.stack(losses).mean()}
