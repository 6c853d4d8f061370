"""CAP's context classifier (Kosugi et al., section 3.1)."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Instances
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.data.images import to_array, to_tensor
from wsod_d2.data.transforms import keep_only
from wsod_d2.labeling.saliency import segments
from wsod_d2.modeling.meta_arch.base import BackboneModel
from wsod_d2.modeling.pooling import box_sums, context_means, to_cells
from wsod_d2.modeling.precision import autocast
from wsod_d2.modeling.roi_heads.losses import multi_hot
from wsod_d2.modeling.views import Views


def main_segments(masks: Tensor, proposals: Instances) -> Tensor:
    """For each proposal, which of the (N, h, w) masks over its image has most area inside it."""
    cells = to_cells(proposals.proposal_boxes.tensor.cpu(), masks, proposals.image_size)
    return box_sums(masks, cells.round()).argmax(1)


@META_ARCH_REGISTRY.register()
class ContextClassifier(BackboneModel):
    """Predicts the tags from what lies outside a box, and so fails if the box hides the object.

    Args:
        simple_mask_out: learn from whole images (Eq. 14), not from the boxes' contexts (Eq. 8).
        gain: a factor on the features, whose scale sets how fast SGD trains the new layers.
    """

    @configurable
    def __init__(
        self,
        *,
        num_classes: int,
        simple_mask_out: bool,
        gain: float,
        channel_order: str,
        **base: Any,
    ) -> None:
        super().__init__(**base)
        channels = self.backbone.output_shape()[self.in_features[0]].channels
        self.conv = nn.Conv2d(channels, 1024, 3, padding=2, dilation=2)
        self.classifier = nn.Linear(1024, num_classes)
        for name, parameter in [*self.conv.named_parameters(), *self.classifier.named_parameters()]:
            nn.init.normal_(parameter, std=0.01 if name == "weight" else 0)
        self.simple_mask_out = simple_mask_out
        self.gain = gain
        self.channel_order = channel_order

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            **super().from_config(cfg),
            "views": Views.from_config(cfg, on_long_edge=True),  # as in the authors' code
            "num_classes": cfg.MODEL.ROI_HEADS.NUM_CLASSES,
            "simple_mask_out": cfg.MODEL.CAP.SIMPLE_MASK_OUT,
            "gain": cfg.MODEL.CAP.GAIN,
            "channel_order": cfg.INPUT.FORMAT,
        }

    def _logits(self, inputs: dict[str, Any]) -> Tensor:
        """The (R, C) logits of each class outside each proposal."""
        features, proposals = self.regions(inputs)
        assert features is not None
        with autocast(self.device, self.dtype):
            hidden = self.conv(self.gain * features[None])[0].relu()
        # The classifier is linear, so it can come first and leave C maps to pool, not 1,024.
        maps = torch.einsum("cd,dhw->chw", self.classifier.weight, hidden.float())
        if self.training and self.simple_mask_out:
            return maps.mean((1, 2))[None] + self.classifier.bias
        cells = to_cells(proposals.proposal_boxes.tensor, maps, proposals.image_size)
        return context_means(maps, cells) + self.classifier.bias

    def _probabilities(self, inputs: dict[str, Any]) -> Tensor:
        if self.views is None or "image" not in inputs:
            return self._logits(inputs).sigmoid()
        views = self.views(inputs["image"], inputs["proposals"])
        logits = [self._logits({"image": v.image, "proposals": v.proposals}) for v in views]
        return torch.stack(logits).sigmoid().mean(0)

    def _by_segment(self, inputs: dict[str, Any]) -> Tensor:
        """Judge each proposal with only its own salient segment left in the image."""
        image, proposals = to_array(inputs["image"]), inputs["proposals"]
        masks = segments(inputs["saliency"].numpy())
        owners = main_segments(torch.from_numpy(masks), proposals)
        probs = torch.empty(len(proposals), self.classifier.out_features, device=self.device)
        for index in owners.unique().tolist():
            visible = to_tensor(keep_only(image, masks[index], self.channel_order))
            rows = owners == index
            probs[rows] = self._probabilities({"image": visible, "proposals": proposals[rows]})
        return probs

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """
        Args:
            batched_inputs: as for `WeaklySupervisedRCNN`, always with `proposals`. Outside
                training, a `saliency` map splits the image into segments.

        Returns:
            In training, the loss. Otherwise for each image `context_probs`, (R, C).
        """
        if not self.training:
            return [
                {"context_probs": (self._by_segment if "saliency" in x else self._probabilities)(x)}
                for x in batched_inputs
            ]
        tags = multi_hot([x["tags"] for x in batched_inputs], self.classifier.out_features)
        losses = [
            F.binary_cross_entropy_with_logits(logits, row.expand_as(logits), reduction="sum")
            / max(logits.numel(), 1)
            for logits, row in zip(
                map(self._logits, batched_inputs), tags.to(self.device), strict=True
            )
        ]
        return {"loss_context": torch.stack(losses).mean()}
