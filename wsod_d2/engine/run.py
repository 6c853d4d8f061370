"""One config's run: its data, model and stages, to train or to evaluate."""

import math
from functools import partial
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer
from detectron2.utils import comm

from wsod_d2.engine.checkpoint import Checkpointer, last_checkpoint
from wsod_d2.engine.datasets import Datasets, load_datasets
from wsod_d2.engine.evaluate import evaluate
from wsod_d2.engine.loop import build_seeded_model, run_training
from wsod_d2.engine.pipeline import Pipeline
from wsod_d2.engine.sgd import SGDTrainer
from wsod_d2.errors import InputError


def _settle(cfg: CfgNode, data: Datasets) -> CfgNode:
    """Fill in the settings that follow from the data, and freeze the config."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(data.class_names)
    if cfg.SEED < 0:
        cfg.SEED = int(comm.shared_random_seed())
    solver = cfg.SOLVER
    if solver.IMS_PER_BATCH < 1 or solver.IMS_PER_BATCH % comm.get_world_size():
        raise InputError(
            f"SOLVER.IMS_PER_BATCH must be a positive multiple of {comm.get_world_size()}"
        )
    if cfg.MODEL.ROI_HEADS.NAME == "SVMROIHeads":
        rounds = 1 + cfg.MODEL.MIL.BATCHES * cfg.MODEL.MIL.ROUNDS
        solver.MAX_ITER = min(solver.MAX_ITER or rounds, rounds)
    elif not solver.MAX_ITER:
        iterations = math.ceil(solver.EPOCHS * len(data.train) / solver.IMS_PER_BATCH)
        solver.MAX_ITER = max(iterations, solver.MIN_ITER)
    cfg = DefaultTrainer.auto_scale_workers(cfg, comm.get_world_size())
    cfg.freeze()
    return cfg


class Run:
    """Reads and checks the data of `cfg` at once. `self.cfg` is the config as it will be used.

    Example:
        >>> results = Run(load_config("voc2007/fast")).train()
        >>> results["voc_2007_test"]["bbox"]["AP50"]
    """

    def __init__(self, cfg: CfgNode, eval_only: bool = False) -> None:
        self.data = load_datasets(cfg, training=not eval_only)
        self.cfg = _settle(cfg, self.data)
        self.results: dict[str, Any] = {}

    def _build(self, cfg: CfgNode) -> None:
        self.model = build_seeded_model(cfg)
        self.pipeline = Pipeline(self.cfg, self.model)

    def _evaluate(self) -> dict[str, Any]:
        self.results = evaluate(self.pipeline, self.data)
        return self.results

    def train(self, resume: bool = False, progress_bar: bool = False) -> dict[str, Any]:
        """Compute missing stages, train, and return the final metrics by data set."""
        self._build(self.cfg)
        trainer_class: Any = SGDTrainer
        if self.cfg.MODEL.ROI_HEADS.NAME == "SVMROIHeads":
            from wsod_d2.engine.mil import MILTrainer  # scikit-learn is slow to import

            trainer_class = MILTrainer
        run_training(
            self.cfg,
            trainer_class(self.cfg, self.model, partial(self.pipeline.for_training, self.data)),
            self.data.class_names,
            resume=resume,
            evaluate=self._evaluate if self.data.evaluation else None,
            progress_title="detector" if progress_bar else "",
        )
        return self.results

    def evaluate(self, resume: bool = False) -> dict[str, Any]:
        """Score `MODEL.WEIGHTS`, or with `resume` the last checkpoint in `OUTPUT_DIR`."""
        cfg = self.cfg.clone()
        cfg.defrost()
        if resume:
            cfg.MODEL.WEIGHTS = last_checkpoint(cfg.OUTPUT_DIR) or cfg.MODEL.WEIGHTS
        if not cfg.MODEL.WEIGHTS:
            raise InputError(
                "nothing to evaluate: give MODEL.WEIGHTS, or --resume in a trained run"
            )
        self._build(cfg)
        loaded = Checkpointer(self.model, "", {}).load(cfg.MODEL.WEIGHTS)
        if "wsod" in loaded and loaded["wsod"]["class_names"] != self.data.class_names:
            raise InputError(f"{cfg.MODEL.WEIGHTS}: its classes are not those of the data sets")
        return self._evaluate()
