import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from detectron2.data.datasets import register_coco_instances
from hypothesis import settings

from wsod_d2 import load_config
from wsod_d2.cli import main
from wsod_d2.data.scenes import write_scenes
from wsod_d2.engine.run import Run

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# Each recipe on a small backbone with random weights, so that nothing is downloaded.
TINY_VIT = "MODEL.TIMM.NAME test_vit MODEL.TIMM.PRETRAINED False MODEL.TIMM.PATCHES 48"
TINY = {
    "fast": (
        f"{TINY_VIT} MODEL.TIMM.OBJECT_HEAD 0 MODEL.CLASS_MAPS.ITERS 10 MODEL.CLASS_MAPS.ZOOMS 1 "
        "SOLVER.MAX_ITER 6 SOLVER.WARMUP_ITERS 2"
    ),
    "size_mil": (
        f"{TINY_VIT} DATASETS.SIZES scenes_sizes MODEL.MIL.MAX_NEGATIVES 9 MODEL.MIL.ROUNDS 2"
    ),
    "oicr_cap_srn_vgg16": (
        "MODEL.TIMM.NAME vgg11 MODEL.TIMM.PRETRAINED False MODEL.CAP.ITERS 2 "
        "MODEL.ROI_BOX_HEAD.NAME FastRCNNConvFCHead MODEL.ROI_BOX_HEAD.NUM_FC 1 "
        "MODEL.ROI_BOX_HEAD.FC_DIM 16 MODEL.PROPOSAL_GENERATOR.TOPK 20 INPUT.MIN_SIZE_TRAIN 48,64 "
        "INPUT.MIN_SIZE_TEST 64 SOLVER.MAX_ITER 6 SOLVER.WARMUP_ITERS 2 SOLVER.STEPS 4, "
        "DATALOADER.NUM_WORKERS 0 TEST.AUG.MIN_SIZES 48,64 MODEL.SALIENCY.NAME test_vit "
        # An untrained classifier says 0.5. At 0, each seed is the box that it rates lowest.
        "MODEL.SALIENCY.PATCHES 48 MODEL.CAP.THRESHOLD 0.0 MODEL.CAP.LR 0.5 "
        "MODEL.SALIENCY.PRETRAINED False MODEL.CAP.GAIN 1.0"
    ),
}
TINY["best"] = f"{TINY['fast']} TEST.ZOOMS 2"
TINY["size_deep"] = f"{TINY['size_mil']} SOLVER.MAX_ITER 6 SOLVER.WARMUP_ITERS 2"
TINY["frcnn_pge_vgg16"] = TINY["oicr_cap_srn_vgg16"]


def tiny_settings(recipe):
    """Every other config is on VGG, and shrinks as the main one does."""
    words = TINY.get(recipe, TINY["oicr_cap_srn_vgg16"]).split()
    teacher = TINY["size_mil"].split() if recipe == "size_deep" else words
    return [*words, "MODEL.TEACHER.OVERRIDES", teacher]


def tiny_config(recipe, output, *overrides):
    cfg = load_config(f"voc2007/{recipe}", tiny_settings(recipe))
    cfg.DATASETS.update(TRAIN=("scenes_train",), TEST=(), CORLOC=())
    cfg.OUTPUT_DIR = str(output)
    cfg.merge_from_list(list(overrides))
    return cfg


def weights(run_folder):
    return torch.load(Path(run_folder, "model_final.pth"))["model"]


def same_weights(first, second):
    a, b = weights(first), weights(second)
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def wsod(*arguments):
    main([*map(str, arguments)])


def wsod_train(data, output, *extra):
    words = TINY["fast"].split()
    settings = [word for i in range(0, len(words), 2) for word in ("--set", *words[i : i + 2])]
    wsod(
        "train", data / "images", "--tags", data / "tags.csv", "--output", output, *settings, *extra
    )


def train_net(*arguments, datasets):
    return subprocess.run(
        [sys.executable, ROOT / "tools/train_net.py", *map(str, arguments)],
        env={**os.environ, "DETECTRON2_DATASETS": str(datasets), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=1800,
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WSOD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def hidden_gpu():
    """Only a CPU repeats its results bit for bit. test_cuda.py uses the GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        yield


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for seed, (split, count) in enumerate({"train": 14, "test": 4, "sizes": 12}.items()):
        write_scenes(root / split, count, seed, side=96)
        boxes, images = str(root / split / "boxes.json"), str(root / split / "images")
        register_coco_instances(f"scenes_{split}", {}, boxes, images)
    return root


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """Gives a recipe's finished run, with a checkpoint from halfway."""
    runs = {}

    def get(recipe):
        if recipe not in runs:
            folder = tmp_path_factory.mktemp(recipe)
            runs[recipe] = Run(tiny_config(recipe, folder, "SOLVER.CHECKPOINT_PERIOD", 3))
            runs[recipe].train()
        return runs[recipe]

    return get
