"""Stages that depend on the image alone."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.data.transforms import ResizeTransform
from detectron2.structures import Instances
from safetensors.torch import save
from torch import Tensor, nn

from wsod_d2.data.cache import Store, with_results
from wsod_d2.data.images import to_array, to_tensor
from wsod_d2.data.mapper import stored_proposals
from wsod_d2.data.transforms import keep_only, move_boxes
from wsod_d2.engine.stages.base import Sample, Stage
from wsod_d2.errors import InputError
from wsod_d2.files import digest
from wsod_d2.labeling.saliency import foreground
from wsod_d2.modeling import WeaklySupervisedRCNN
from wsod_d2.modeling.meta_arch.base import BackboneModel
from wsod_d2.modeling.precision import precision_key
from wsod_d2.modeling.proposal_generators import ProposalGenerator


def _state_key(module: nn.Module) -> str:
    return digest(save({name: w.cpu().contiguous() for name, w in module.state_dict().items()}))


def _frozen_key(module: nn.Module, complaint: str) -> str:
    if any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(complaint)
    return _state_key(module)


def _feature_settings(cfg: CfgNode, model: BackboneModel) -> list[Any]:
    complaint = (
        "caching features or regions needs a frozen backbone; raise MODEL.BACKBONE.FREEZE_AT"
    )
    return [
        _frozen_key(model.backbone, complaint),
        [cfg.MODEL.BACKBONE.NAME, cfg.MODEL.TIMM.NAME, cfg.MODEL.TIMM.PATCHES, cfg.MODEL.RESNETS],
        [model.in_features[0], getattr(model.backbone, "object_head", -1)],
        [precision_key(cfg), cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD],
        [cfg.INPUT.FORMAT, cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST],
    ]


def _sizes(sample: Sample) -> dict[str, Tensor]:
    return {
        "image_size": torch.tensor(sample.image.shape[1:]),
        "input_size": torch.tensor(sample.resized.shape[1:]),
    }


def stored_maps(model: BackboneModel, maps: dict[str, Tensor]) -> dict[str, Tensor]:
    """The (h, w, D) `features` that the heads read, and any `attention`."""
    names = {"features": model.in_features[0], "attention": "attention"}
    return {key: maps[n].to(model.dtype).permute(1, 2, 0) for key, n in names.items() if n in maps}


class FeatureStage(Stage):
    name = "features"

    def __init__(self, cfg: CfgNode, model: BackboneModel, *settings: Any) -> None:
        super().__init__(cfg, *_feature_settings(cfg, model), *settings)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        return {**stored_maps(sample.model, sample.maps), **_sizes(sample)}


class ForegroundFeatureStage(FeatureStage):
    """The features of the image with its background hidden."""

    name = "foreground-features"
    fields = ("digest", "saliency_digest")

    def __init__(self, cfg: CfgNode, model: BackboneModel, saliency: Stage) -> None:
        super().__init__(cfg, model, saliency.key)
        self.saliency = saliency.store

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        mask = foreground(self.saliency.load(sample.record)["saliency"].numpy())
        image = to_tensor(keep_only(to_array(sample.image), mask, self.cfg.INPUT.FORMAT))
        return super().compute(Sample(sample.record, self.cfg, sample.model, image))


class ProposalStage(Stage):
    name = "proposals"

    def __init__(
        self, cfg: CfgNode, generator: ProposalGenerator, features: FeatureStage | None
    ) -> None:
        """`features` is None for a generator that uses none."""
        settings = {**cfg.MODEL.PROPOSAL_GENERATOR, "EDGE_MODEL": _state_key(generator)}
        super().__init__(cfg, settings, features and features.key)
        self.generator = generator

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        maps = sample.maps if self.generator.uses_features else {}
        proposals = self.generator(sample.image, maps)
        return {
            "proposal_boxes": proposals.proposal_boxes.tensor,
            "proposal_objectness_logits": proposals.objectness_logits,
        }


class RegionStage(Stage):
    """The box head's description of each proposal, from the record or else from `proposals`."""

    name = "regions"
    fields = ("digest", "proposal_digest")

    def __init__(self, cfg: CfgNode, model: WeaklySupervisedRCNN, proposals: list[Store]) -> None:
        self.encoder, head = model.roi_heads.encoder, cfg.MODEL.ROI_BOX_HEAD
        super().__init__(
            cfg,
            _feature_settings(cfg, model),
            _frozen_key(self.encoder, "CACHE.REGIONS needs MODEL.ROI_BOX_HEAD.FREEZE"),
            model.in_features,
            [head.NAME, head.POOLER_TYPE, head.POOLER_RESOLUTION, head.POOLER_SAMPLING_RATIO],
            [store.folder.name for store in proposals],
        )
        self.proposals = proposals

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        model, sizes = sample.model, _sizes(sample)
        original, size = (tuple(value.tolist()) for value in sizes.values())
        stored = stored_proposals(with_results(sample.record, self.proposals), original)
        boxes = move_boxes(stored.proposal_boxes.tensor, ResizeTransform(*original, *size), size)
        proposals = Instances(size, proposal_boxes=boxes.to(model.device))
        descriptions = self.encoder([model.head_features(sample.maps)], [proposals])
        return {"descriptions": descriptions.to(model.dtype), **sizes}
