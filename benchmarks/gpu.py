"""Time a training step and a detection on the GPU, in float32 and in the default precision.

Usage: gpu.py. Weights, pixels and proposals are random, so nothing is downloaded. Inputs are ready
in the host's memory: loading is not timed.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage

from wsod_d2 import load_config
from wsod_d2.engine.loop import build_seeded_model
from wsod_d2.engine.sgd import build_optimizer

IMAGE_SIZES = {"fast": (375, 500), "oicr_vgg16": (688, 917)}
PROPOSALS, WARM_UP, REPEATS = 2000, 5, 30


def milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(WARM_UP + REPEATS):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[WARM_UP:])


def random_input(size: tuple[int, int]) -> dict[str, Any]:
    corners = torch.rand(PROPOSALS, 2, 2).sort(1).values * torch.tensor(size[::-1])
    boxes, tags = Boxes(corners.flatten(1)), torch.tensor([3, 7])
    return {
        "image": torch.randint(256, (3, *size), dtype=torch.uint8),
        "proposals": Instances(size, proposal_boxes=boxes),
        "tags": tags,
        "seeds": Instances(size, boxes=boxes[: len(tags)], classes=tags),
    }


def measure(recipe: str, precision: str) -> str:
    cfg = load_config(recipe, ["MODEL.PRECISION", precision, "MODEL.TIMM.PRETRAINED", "False"])
    cfg.TEST.AUG.ENABLED = False
    cfg.SOLVER.BASE_LR = 0.0  # random weights would diverge
    model = build_seeded_model(cfg)
    optimizer = build_optimizer(cfg, model)
    batch = [random_input(IMAGE_SIZES[recipe]) for _ in range(cfg.SOLVER.IMS_PER_BATCH)]
    with torch.no_grad():
        detection = milliseconds(lambda: model.eval()(batch[:1]))
        if cfg.CACHE.FEATURES:
            for inputs in batch:
                inputs["features"] = model.head_features(model.extract(inputs.pop("image"))).cpu()

    def step() -> None:
        optimizer.zero_grad()
        sum(model(batch).values()).backward()
        optimizer.step()

    model.train()
    with EventStorage():
        training = milliseconds(step)
    return f"| `{recipe}` | {precision} | {len(batch)} | {training:.1f} | {detection:.1f} |"


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("There is no GPU.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print("| Config | Precision | Images a step | Step, ms | Detection, ms |")
    for name in IMAGE_SIZES:
        for number_format in ("fp32", "auto"):
            print(measure(name, number_format), flush=True)
