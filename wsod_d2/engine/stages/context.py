"""CAP's context probabilities."""

from pathlib import Path

import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances
from detectron2.utils.file_io import PathManager
from torch import Tensor

from wsod_d2.data.cache import Store, with_results
from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import Record
from wsod_d2.engine.loop import build_seeded_model, run_training
from wsod_d2.engine.sgd import SGDTrainer
from wsod_d2.engine.stages.base import Sample, Stage, data_key
from wsod_d2.files import digest
from wsod_d2.modeling.precision import compute_dtype


def _classifier_config(detector_cfg: CfgNode) -> CfgNode:
    """The detector's backbone and inputs, with plain SGD at a constant rate."""
    cfg = detector_cfg.clone()
    cfg.defrost()
    cfg.MODEL.META_ARCHITECTURE = "ContextClassifier"
    cfg.SOLVER.update(
        OPTIMIZER="SGD",
        BASE_LR=cfg.MODEL.CAP.LR,
        MAX_ITER=cfg.MODEL.CAP.ITERS,
        LR_SCHEDULER_NAME="WarmupMultiStepLR",
        STEPS=(),
        WARMUP_ITERS=0,
        REFINEMENT_LR_FACTOR=1.0,
    )
    return cfg


class ContextStage(Stage):
    name = "context"
    fields = ("digest", "proposal_digest")

    def __init__(self, cfg: CfgNode, records: list[Record], stores: list[Store]) -> None:
        cfg = _classifier_config(cfg)
        model, weights = cfg.MODEL, cfg.MODEL.WEIGHTS
        super().__init__(
            cfg,
            weights and digest(Path(PathManager.get_local_path(weights)).read_bytes()),
            [model.BACKBONE, model.TIMM, model.RESNETS, model.PIXEL_MEAN, model.PIXEL_STD],
            [model.ROI_HEADS.IN_FEATURES, model.ROI_HEADS.NUM_CLASSES, str(compute_dtype(cfg))],
            [cfg.INPUT, cfg.SOLVER, cfg.SEED, cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN],
            [store.folder.name for store in stores],
            data_key(records),
        )
        cfg.OUTPUT_DIR = str(self.store.folder / "classifier")
        self.records = records
        self.stores = stores

    def fit(self) -> None:
        self.classifier = build_seeded_model(self.cfg)
        mapper = WSODDatasetMapper(self.cfg, True, stores=self.stores)
        trainer = SGDTrainer(self.cfg, self.classifier, lambda: (self.records, mapper))
        run_training(self.cfg, trainer, [], resume=True, progress_title="context classifier")
        self.classifier.eval()

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        data = with_results(sample.record, self.stores)
        # Every stored proposal, in its order: the mapper selects from both together.
        boxes = Boxes(torch.as_tensor(data["proposal_boxes"]))
        if "features" in data:
            inputs, size = (
                {"features": data["features"].permute(2, 0, 1)},
                data["image_size"].tolist(),
            )
        else:
            inputs, size = {"image": sample.resized}, sample.image.shape[1:]
        [probs] = self.classifier([{**inputs, "proposals": Instances(size, proposal_boxes=boxes)}])
        return {"context_probs": probs.half()}
