"""What every way of training shares: seeding, checkpoints, resuming, metrics and evaluation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase, TrainerBase, default_writers, hooks
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.events import JSONWriter

from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import Record
from wsod_d2.engine.checkpoint import Checkpointer, describe_model
from wsod_d2.engine.parallel import progress
from wsod_d2.errors import InputError


class TrainingSet(NamedTuple):
    records: list[Record]
    mapper: WSODDatasetMapper
    sizes: np.ndarray | None  # (N, C) estimates to order them by, NaN for absent tags


# Called once the weights are loaded, and only if there is training left to do.
TrainingData = Callable[[], TrainingSet]


def build_seeded_model(cfg: CfgNode) -> Any:
    torch.manual_seed(cfg.SEED)
    return build_model(cfg)


class _Reseed(HookBase):
    """Makes each step's random numbers depend on the seed and the iteration alone."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def before_step(self) -> None:
        entropy = np.random.SeedSequence([self.seed, 2, self.trainer.iter, comm.get_rank()])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


class _ProgressBar(HookBase):
    def __init__(self, title: str) -> None:
        self.title = title

    def before_train(self) -> None:
        self.bar = progress(
            None, self.title, initial=self.trainer.iter, total=self.trainer.max_iter
        )

    def after_step(self) -> None:
        self.bar.update()

    def after_train(self) -> None:
        self.bar.close()


def run_training(
    cfg: CfgNode,
    trainer: TrainerBase,
    class_names: list[str],
    *,
    resume: bool,
    evaluate: Callable[[], dict[str, Any]] | None = None,
    progress_title: str = "",
    keep_last: bool = False,
) -> None:
    """Train to `SOLVER.MAX_ITER`, calling `evaluate` every `TEST.EVAL_PERIOD` and at the end.

    Args:
        trainer: has a `model`, and a method `prepare(start_iter)` to call before its first step.
        progress_title: if given, show a progress bar instead of Detectron2's log lines.
        keep_last: delete each periodic checkpoint once there is a later one.
    """
    max_iter, folder = cfg.SOLVER.MAX_ITER, Path(cfg.OUTPUT_DIR)
    folder.mkdir(parents=True, exist_ok=True)
    description = describe_model(cfg, class_names)
    checkpointer = Checkpointer(trainer.model, str(folder), description, trainer=trainer)
    loaded = checkpointer.resume_or_load(cfg.MODEL.WEIGHTS, resume=resume)
    start_iter = 0
    if resume and checkpointer.has_checkpoint():
        if loaded.get("wsod", description)["class_names"] != class_names:
            raise InputError(f"{folder}: cannot resume, as that run has other classes")
        start_iter = trainer.iter + 1
    if start_iter >= max_iter:
        if evaluate:
            evaluate()
        return
    trainer.prepare(start_iter)

    trainer.register_hooks([_Reseed(cfg.SEED)])
    trainer.register_hooks(
        [_ProgressBar(progress_title) if progress_title else hooks.IterationTimer()]
    )
    if comm.is_main_process():
        period, kept = cfg.SOLVER.CHECKPOINT_PERIOD, 1 if keep_last else None
        trainer.register_hooks([hooks.PeriodicCheckpointer(checkpointer, period, max_to_keep=kept)])
    if evaluate:
        trainer.register_hooks([hooks.EvalHook(cfg.TEST.EVAL_PERIOD, evaluate)])
    if comm.is_main_process():
        if progress_title:
            writers = [JSONWriter(str(folder / "metrics.json"))]
        else:
            writers = default_writers(str(folder), max_iter)
        trainer.register_hooks([hooks.PeriodicWriter(writers, period=20)])
    trainer.train(start_iter, max_iter)
    if keep_last and comm.is_main_process():
        for path in folder.glob("model_[0-9]*.pth"):
            path.unlink(missing_ok=True)
