"""A GPU gives what the CPU gives. Every other test hides the GPU."""

import numpy as np
import pytest
import torch
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from torchvision.ops import box_iou

from wsod_d2 import Detector
from wsod_d2.data.images import read_image, to_tensor
from wsod_d2.engine.run import Run

from conftest import tiny_config, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

SGD_RECIPES = [
    "fast",
    "best",
    "size_deep",
    "wsddn_vgg16",
    "oicr_cap_srn_vgg16",
    "pcl_vgg16",
    "mist_vgg16",
    "frcnn_pge_vgg16",
]
RECIPES = [*SGD_RECIPES, "size_mil"]
# These proposals need no contrib build of OpenCV, which GPU images seldom have.
PROPOSALS = ["MODEL.PROPOSAL_GENERATOR.NAME", "FeatureTree"]
STORED = ["MODEL.BACKBONE.FREEZE_AT", "5", "CACHE.FEATURES", "True"]  # CAP scores fixed proposals


@pytest.fixture(scope="module", autouse=True)
def gpu_in_full_precision():
    with pytest.MonkeyPatch.context() as patch, torch.backends.cudnn.flags(True, allow_tf32=False):
        patch.setattr(torch.cuda, "is_available", lambda: True)
        yield


def config(recipe, output, device, precision="fp32"):
    cfg = tiny_config(recipe, output, *PROPOSALS, "CACHE.DIR", str(output / "cache"))
    cfg.MODEL.update(DEVICE=device, PRECISION=precision)
    if recipe == "oicr_cap_srn_vgg16":
        cfg.merge_from_list(STORED)
    if recipe == "frcnn_pge_vgg16":
        cfg.MODEL.TEACHER.OVERRIDES += PROPOSALS + STORED
    return cfg


def draw_on_the_cpu(monkeypatch):
    """Each device has its own random numbers."""
    rand, randn = torch.rand, torch.randn
    monkeypatch.setattr(torch, "rand", lambda shape, device: rand(shape).to(device))
    monkeypatch.setattr(torch, "rand_like", lambda x: rand(x.shape).to(x))
    monkeypatch.setattr(torch, "randn_like", lambda x: randn(x.shape).to(x))


def assert_near(found, expected, tolerance):
    assert (found.cpu().float() - expected).norm() <= tolerance * expected.norm() + 1e-6


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_run_trains_and_scores_and_then_opens_on_the_cpu(recipe, scenes, tmp_path):
    cfg = config(recipe, tmp_path, "cuda", "auto")
    cfg.DATASETS.update(TEST=("scenes_test",), CORLOC=("scenes_train",))
    run = Run(cfg)
    results = run.train()
    assert run.model.device.type == "cuda"
    assert "AP50" in results["scenes_test"]["bbox"] and "corloc" in results["scenes_train"]
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())
    assert len(Detector.load(tmp_path, "cpu")(run.data.train[0]["file_name"])) > 0


@pytest.mark.parametrize("recipe", RECIPES)
def test_detections_equal_the_cpus(recipe, scenes, tmp_path):
    Run(config(recipe, tmp_path, "cpu")).train()
    image = scenes / "test/images/0001.jpg"
    expected, found = (Detector.load(tmp_path, device)(image) for device in ("cpu", "cuda"))
    # Near ties may swap places, so each of the best is looked for among all.
    best = expected[:5]
    same = box_iou(best.pred_boxes.tensor, found.pred_boxes.tensor) > 0.99
    same &= best.pred_classes[:, None] == found.pred_classes
    same &= torch.isclose(best.scores[:, None], found.scores, rtol=1e-2)
    assert len(best) > 0 and same.any(1).all()


@pytest.mark.parametrize("recipe", SGD_RECIPES)
def test_losses_and_gradients_equal_the_cpus(recipe, scenes, tmp_path, monkeypatch):
    run = Run(config(recipe, tmp_path, "cpu"))
    run.build()
    records, mapper, _ = run.pipeline.for_training()
    batch = [mapper(record, np.random.default_rng(0)) for record in records[:3]]
    draw_on_the_cpu(monkeypatch)

    def step(model):
        torch.manual_seed(0)
        with EventStorage():
            losses = model.train()(batch)
        sum(losses.values()).backward()
        gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
        return torch.stack(list(losses.values())).detach(), torch.cat(gradients)

    expected = step(run.model)
    run.model.zero_grad()
    for value, reference in zip(step(run.model.cuda()), expected, strict=True):
        assert_near(value, reference, 1e-2)


def test_seeds_equal_the_cpus(scenes, tmp_path):
    def seeds(device):
        run = Run(config("fast", tmp_path / device, device))
        run.build()
        records, mapper, _ = run.pipeline.for_training()
        return [mapper(record)["seeds"].boxes.tensor for record in records]

    pairs = zip(seeds("cpu"), seeds("cuda"), strict=True)
    same = [a.shape == b.shape and torch.allclose(a, b, atol=0.1) for a, b in pairs]
    assert sum(same) >= len(same) - 1  # a patch may lie on the threshold


@pytest.mark.parametrize("recipe", ["fast", "oicr_vgg16"])
def test_mixed_precision_features_are_near_the_cpus(recipe, scenes, tmp_path):
    image = to_tensor(read_image(scenes / "test/images/0001.jpg", "RGB"))
    exact = build_model(config(recipe, tmp_path, "cpu")).eval()
    mixed = build_model(config(recipe, tmp_path, "cuda", "bf16")).eval()
    mixed.load_state_dict(exact.state_dict())
    name = exact.in_features[0]
    with torch.no_grad():
        assert_near(mixed.extract(image)[name], exact.extract(image)[name], 3e-2)
