"""The settings that follow from the data and the number of devices."""

import math

from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer

from wsod_d2.errors import InputError


def settle_schedule(cfg: CfgNode, images: int, processes: int) -> CfgNode:
    """Fill in `SOLVER.MAX_ITER`, and scale to `processes` where there are more than a batch has
    images: each then takes one, at a higher rate for fewer iterations."""
    cfg = cfg.clone()
    solver = cfg.SOLVER
    if solver.IMS_PER_BATCH < 1 or solver.IMS_PER_PASS < 0:
        raise InputError("SOLVER.IMS_PER_BATCH must be positive, and IMS_PER_PASS not negative")
    if cfg.MODEL.ROI_HEADS.NAME == "SVMROIHeads":
        if min(cfg.MODEL.CURRICULUM.BATCHES, cfg.MODEL.MIL.ROUNDS) < 1:
            raise InputError("SVMROIHeads needs positive MODEL.CURRICULUM.BATCHES and MIL.ROUNDS")
        rounds = 1 + cfg.MODEL.CURRICULUM.BATCHES * cfg.MODEL.MIL.ROUNDS
        solver.MAX_ITER = min(solver.MAX_ITER or rounds, rounds)
        return cfg
    if cfg.MODEL.CURRICULUM.BATCHES < 0 or not 0 <= cfg.MODEL.CURRICULUM.RAMP <= 1:
        raise InputError("MODEL.CURRICULUM.BATCHES cannot be negative, and RAMP runs from 0 to 1")
    if not solver.MAX_ITER:
        iterations = math.ceil(solver.EPOCHS * images / solver.IMS_PER_BATCH)
        solver.MAX_ITER = max(iterations, solver.MIN_ITER)
    if not solver.REFERENCE_WORLD_SIZE and processes > solver.IMS_PER_BATCH:
        solver.REFERENCE_WORLD_SIZE = solver.IMS_PER_BATCH
    cfg = DefaultTrainer.auto_scale_workers(cfg, processes)
    cfg.SOLVER.MAX_ITER = max(cfg.SOLVER.MAX_ITER, 1)
    if cfg.SOLVER.IMS_PER_BATCH % processes:
        raise InputError(f"SOLVER.IMS_PER_BATCH must be a multiple of {processes}")
    return cfg
