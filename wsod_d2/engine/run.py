"""One config's run: its data, model and stages, to train or to evaluate."""

from functools import cached_property
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm

from wsod_d2.engine.checkpoint import Checkpointer, last_checkpoint
from wsod_d2.engine.datasets import Datasets, load_datasets
from wsod_d2.engine.evaluate import evaluate
from wsod_d2.engine.loop import build_seeded_model, run_training
from wsod_d2.engine.pipeline import Pipeline
from wsod_d2.engine.schedule import settle_schedule
from wsod_d2.engine.sgd import SGDTrainer
from wsod_d2.engine.stages.pseudo_boxes import teacher_config
from wsod_d2.errors import InputError


def _settle(cfg: CfgNode, data: Datasets) -> CfgNode:
    """Fill in the settings that follow from the data, and freeze the config."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(data.class_names)
    if cfg.SEED < 0:
        cfg.SEED = int(comm.shared_random_seed())
    cfg = settle_schedule(cfg, len(data.train), comm.get_world_size())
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

    @cached_property
    def teacher(self) -> "Run":
        return Run(teacher_config(self.cfg))

    def build(self, cfg: CfgNode | None = None) -> None:
        """Make an untrained `self.model`, by default of the run's own config, and its pipeline."""
        self.model = build_seeded_model(cfg or self.cfg)
        self.pipeline = Pipeline(self)

    def _evaluate(self) -> dict[str, Any]:
        self.results = evaluate(self.pipeline, self.data)
        return self.results

    def _fit(self, cfg: CfgNode, **options: Any) -> None:
        self.build(cfg)
        trainer_class: Any = SGDTrainer
        if cfg.MODEL.ROI_HEADS.NAME == "SVMROIHeads":
            from wsod_d2.engine.mil import MILTrainer  # scikit-learn is slow to import

            trainer_class = MILTrainer
        trainer = trainer_class(cfg, self.model, self.pipeline.for_training)
        run_training(cfg, trainer, self.data.class_names, **options)

    def train(self, resume: bool = False, progress_bar: bool = False) -> dict[str, Any]:
        """Compute missing stages, train, and return the final metrics by data set."""
        self._fit(
            self.cfg,
            resume=resume,
            evaluate=self._evaluate if self.data.evaluation else None,
            progress_title="detector" if progress_bar else "",
        )
        return self.results

    def train_in(self, folder: Path, title: str) -> None:
        """Train, or go on training, in a `folder` for this model alone, with one checkpoint."""
        cfg = self.cfg.clone()
        cfg.update(OUTPUT_DIR=str(folder))
        self._fit(cfg, resume=True, progress_title=title, keep_last=True)

    def load(self, weights: str) -> None:
        """Make `self.model` the trained model of this config that the file `weights` holds."""
        cfg = self.cfg.clone()
        cfg.MODEL.update(WEIGHTS=weights)
        self.build(cfg)
        loaded = Checkpointer(self.model, "", {}, whole_model=True).load(weights)
        if "wsod" in loaded and loaded["wsod"]["class_names"] != self.data.class_names:
            raise InputError(f"{weights}: its classes are not those of the data sets")

    def evaluate(self, resume: bool = False) -> dict[str, Any]:
        """Score `MODEL.WEIGHTS`, or with `resume` the last checkpoint in `OUTPUT_DIR`."""
        weights = (resume and last_checkpoint(self.cfg.OUTPUT_DIR)) or self.cfg.MODEL.WEIGHTS
        if not weights:
            raise InputError(
                "nothing to evaluate: give MODEL.WEIGHTS, or --resume in a trained run"
            )
        self.load(weights)
        return self._evaluate()
