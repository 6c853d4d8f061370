"""Stages that depend on the image alone."""

import torch
from detectron2.config import CfgNode
from safetensors.torch import save
from torch import Tensor

from wsod_d2.engine.stages.base import Sample, Stage
from wsod_d2.errors import InputError
from wsod_d2.files import digest
from wsod_d2.modeling import WeaklySupervisedRCNN


class FeatureStage(Stage):
    name = "features"

    def __init__(self, cfg: CfgNode, model: WeaklySupervisedRCNN) -> None:
        if any(parameter.requires_grad for parameter in model.backbone.parameters()):
            raise InputError(
                "CACHE.FEATURES needs a frozen backbone; raise MODEL.BACKBONE.FREEZE_AT"
            )
        weights = {name: w.cpu().contiguous() for name, w in model.backbone.state_dict().items()}
        super().__init__(
            cfg,
            digest(save(weights)),
            [
                cfg.MODEL.BACKBONE.NAME,
                cfg.MODEL.TIMM.NAME,
                cfg.MODEL.TIMM.PATCHES,
                cfg.MODEL.RESNETS,
            ],
            [model.in_feature, str(model.dtype), cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD],
            [cfg.INPUT.FORMAT, cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST],
        )

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        features = sample.model.head_features(sample.maps)
        return {
            "features": features.permute(1, 2, 0),
            "image_size": torch.tensor(sample.image.shape[1:]),
            "input_size": torch.tensor(sample.resized.shape[1:]),
        }


class ProposalStage(Stage):
    name = "proposals"

    def __init__(self, cfg: CfgNode, features: FeatureStage | None) -> None:
        """`features` is None for a generator that uses none."""
        super().__init__(cfg, cfg.MODEL.PROPOSAL_GENERATOR, features and features.key)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        generator = sample.model.proposal_generator
        assert generator is not None
        proposals = generator(sample.image, sample.maps if generator.uses_features else {})
        return {
            "proposal_boxes": proposals.proposal_boxes.tensor,
            "proposal_objectness_logits": proposals.objectness_logits,
        }
