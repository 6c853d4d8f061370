"""CAP's context probabilities."""

from copy import deepcopy
from typing import Any

from detectron2.config import CfgNode
from torch import Tensor

from wsod_d2.config import default_config, override
from wsod_d2.engine.stages.base import Sample
from wsod_d2.engine.stages.helper import HelperStage, share_data
from wsod_d2.errors import InputError

_SHARED_WITH_DETECTOR = (
    *("BACKBONE", "TIMM", "RESNETS", "FPN", "WEIGHTS", "PIXEL_MEAN", "PIXEL_STD"),
    *("PROPOSAL_GENERATOR", "SALIENCY"),
)


def _proposal_settings(cfg: CfgNode) -> list[Any]:
    model, data = cfg.MODEL, cfg.DATASETS
    settings = [
        model.PROPOSAL_GENERATOR,
        data.PROPOSAL_FILES_TRAIN,
        data.PRECOMPUTED_PROPOSAL_TOPK_TEST,
    ]
    if model.PROPOSAL_GENERATOR.NAME == "FeatureTree":
        settings += [model.BACKBONE, model.TIMM, model.WEIGHTS, model.PRECISION, cfg.INPUT]
    return deepcopy(settings)


def classifier_config(detector: CfgNode) -> CfgNode:
    """The detector's backbone and inputs with the paper's solver. It takes nothing else from
    `detector`, so that detectors which differ in their heads share one classifier."""
    cfg, detector, cap = default_config(), detector.clone(), detector.MODEL.CAP
    detector.defrost()
    share_data(cfg, detector)
    cfg.MODEL.update({key: detector.MODEL[key] for key in _SHARED_WITH_DETECTOR})
    cfg.MODEL.META_ARCHITECTURE = "ContextClassifier"
    cfg.MODEL.ROI_HEADS.IN_FEATURES = detector.MODEL.ROI_HEADS.IN_FEATURES[:1]
    cfg.MODEL.CAP.update(SIMPLE_MASK_OUT=cap.SIMPLE_MASK_OUT, GAIN=cap.GAIN)
    cfg.INPUT, cfg.TEST.AUG = detector.INPUT, detector.TEST.AUG
    cfg.CACHE.FEATURES = detector.CACHE.FEATURES or detector.CACHE.REGIONS
    topk = detector.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN
    cfg.DATASETS.update(
        PRECOMPUTED_PROPOSAL_TOPK_TRAIN=topk,
        PRECOMPUTED_PROPOSAL_TOPK_TEST=topk,
        PROPOSAL_GRID=detector.DATASETS.PROPOSAL_GRID,
    )
    cfg.SOLVER.update(
        IMS_PER_BATCH=2,
        IMS_PER_PASS=detector.SOLVER.IMS_PER_PASS,
        BASE_LR=cap.LR,
        MAX_ITER=cap.ITERS,
        STEPS=(),
        WARMUP_ITERS=0,
        WEIGHT_DECAY=0.0005,
        BIAS_LR_FACTOR=2.0,
        WEIGHT_DECAY_BIAS=0.0,
    )
    proposals = _proposal_settings(cfg)
    override(cfg, cap.OVERRIDES, "MODEL.CAP.OVERRIDES")
    if _proposal_settings(cfg) != proposals:
        raise InputError("MODEL.CAP.OVERRIDES must leave the proposals as the detector has them")
    return cfg


class ContextStage(HelperStage):
    name = "context"
    title = "context classifier"

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        [output] = self.model([self.inputs(sample)])
        return {"context_probs": output["context_probs"].half()}
