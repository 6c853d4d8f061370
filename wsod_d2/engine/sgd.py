"""Training by gradient descent."""

import time
from contextlib import nullcontext

import torch
from detectron2.config import CfgNode
from detectron2.engine import SimpleTrainer, hooks
from detectron2.engine.defaults import create_ddp_model
from detectron2.solver import build_lr_scheduler, get_default_optimizer_params
from detectron2.solver.build import maybe_add_gradient_clipping
from torch import Tensor, nn

from wsod_d2.config import choose
from wsod_d2.data.loader import train_batches
from wsod_d2.data.samplers import ShuffledSampler, SizeCurriculumSampler
from wsod_d2.engine.loop import TrainingData


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    solver = cfg.SOLVER
    names = {parameter: name for name, parameter in model.named_parameters()}
    groups = []
    for group in get_default_optimizer_params(
        model,
        base_lr=solver.BASE_LR,
        weight_decay_norm=solver.WEIGHT_DECAY_NORM,
        bias_lr_factor=solver.BIAS_LR_FACTOR,
        weight_decay_bias=solver.WEIGHT_DECAY_BIAS,
    ):
        for refines, factor in ((False, 1), (True, solver.REFINEMENT_LR_FACTOR)):
            if chosen := [p for p in group["params"] if (".classifiers." in names[p]) == refines]:
                groups.append({**group, "params": chosen, "lr": group["lr"] * factor})
    kinds = {
        "SGD": (torch.optim.SGD, {"momentum": solver.MOMENTUM, "nesterov": solver.NESTEROV}),
        "AdamW": (torch.optim.AdamW, {"fused": True}),
    }
    kind, options = choose(kinds, "SOLVER.OPTIMIZER", solver.OPTIMIZER)
    optimizer = maybe_add_gradient_clipping(cfg, kind)
    return optimizer(groups, lr=solver.BASE_LR, weight_decay=solver.WEIGHT_DECAY, **options)


class SGDTrainer(SimpleTrainer):
    def __init__(self, cfg: CfgNode, model: nn.Module, data: TrainingData) -> None:
        self.cfg = cfg
        self.data = data
        optimizer = build_optimizer(cfg, model)
        devices = {"device_ids": None} if cfg.MODEL.DEVICE == "cpu" else {}
        wrapped = create_ddp_model(model, broadcast_buffers=False, **devices)
        super().__init__(wrapped, (), optimizer)
        self.register_hooks([hooks.LRScheduler(optimizer, build_lr_scheduler(cfg, optimizer))])

    def prepare(self, start_iter: int) -> None:
        records, mapper, sizes = self.data()
        solver, curriculum = self.cfg.SOLVER, self.cfg.MODEL.CURRICULUM
        sampler = ShuffledSampler(len(records), self.cfg.SEED)
        if sizes is not None:
            ramp = round(curriculum.RAMP * solver.MAX_ITER * solver.IMS_PER_BATCH)
            sampler = SizeCurriculumSampler(sizes, ramp, curriculum.BATCHES, self.cfg.SEED)
        self._stream = train_batches(
            records,
            mapper,
            sampler,
            batch_size=solver.IMS_PER_BATCH,
            start_iter=start_iter,
            workers=self.cfg.DATALOADER.NUM_WORKERS,
        )

    def run_step(self) -> None:
        """One update, from gradients summed over passes of `SOLVER.IMS_PER_PASS` images."""
        start = time.perf_counter()
        batch = next(self._stream)
        data_time = time.perf_counter() - start

        self.optimizer.zero_grad()
        size = self.cfg.SOLVER.IMS_PER_PASS or len(batch)
        no_sync = getattr(self.model, "no_sync", nullcontext)
        totals: dict[str, Tensor] = {}
        for first in range(0, len(batch), size):
            part = batch[first : first + size]
            with no_sync() if first + size < len(batch) else nullcontext():
                losses = {k: v * (len(part) / len(batch)) for k, v in self.model(part).items()}
                sum(losses.values()).backward()
            totals = {k: v.detach() + totals.get(k, 0) for k, v in losses.items()}
        self._write_metrics(totals, data_time)
        self.optimizer.step()
