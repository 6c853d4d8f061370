"""CAP's context classifier, its saliency and its losses by coverage."""

import math
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog
from detectron2.modeling import build_model
from detectron2.structures import Boxes, BoxMode, Instances

from wsod_d2 import Detector, InputError
from wsod_d2.engine.run import Run
from wsod_d2.evaluation import CoverageLossEvaluator
from wsod_d2.labeling.saliency import border_saliency, segments

from conftest import ROOT, same_weights, tiny_config

RECIPE = "oicr_cap_srn_vgg16"
MEAN_PIXEL = torch.tensor([124, 116, 104], dtype=torch.uint8)[:, None, None]


def classifier(*settings):
    torch.manual_seed(0)
    exact = "MODEL.ROI_HEADS.NUM_CLASSES", 3, "MODEL.PRECISION", "fp32"
    model = build_model(tiny_config("context_vgg16", "", *exact, *settings))
    model.classifier.weight.data *= 20
    model.classifier.bias.data.normal_()
    return model


def proposals_of(boxes, size):
    return Instances(size, proposal_boxes=Boxes(torch.tensor(boxes).reshape(-1, 4)))


@pytest.mark.parametrize("simple", [False, True])
@pytest.mark.parametrize("tags", [[], [0, 2]])
@pytest.mark.parametrize("cells", [[], [[0, 0, 5, 4], [1, 1, 3, 4], [4, 0, 5, 1]]])
@torch.no_grad()
def test_loss_and_probabilities_follow_equations_8_and_14(simple, tags, cells):
    model = classifier("MODEL.CAP.SIMPLE_MASK_OUT", simple, "MODEL.CAP.GAIN", 4.0)
    features = torch.rand(512, 4, 5) / 4
    hidden, layer = model.conv(4 * features).relu().double(), model.classifier

    def probabilities(x1, y1, x2, y2):
        masked = hidden.clone()
        masked[:, y1:y2, x1:x2] = 0
        return (layer.weight.double() @ masked.mean((1, 2)) + layer.bias).sigmoid().tolist()

    outside = [probabilities(*box) for box in cells]
    trained_on = [probabilities(0, 0, 0, 0)] if simple else outside
    terms = [-math.log(p if c in tags else 1 - p) for row in trained_on for c, p in enumerate(row)]
    inputs = {
        "features": features,
        "proposals": proposals_of([[8 * n for n in box] for box in cells], (32, 40)),
        "tags": torch.tensor(tags).long(),
    }
    loss = model([inputs])["loss_context"].item()
    assert loss == pytest.approx(sum(terms) / max(len(terms), 1), rel=1e-4)
    found = model.eval()([inputs])[0]["context_probs"]
    torch.testing.assert_close(found, torch.tensor(outside).reshape(-1, 3))


def two_objects():
    saliency = np.full((60, 160), 16, np.uint8)
    saliency[:5] = 15
    saliency[20:40, 20:40] = saliency[20:30, 120:140] = 129
    saliency[50:55, 80:85] = 255  # under a tenth of the largest
    return saliency


def test_segments():
    saliency = two_objects()
    first, second = segments(saliency)
    # A kernel of 24 reaches 11 pixels one way and 12 the other.
    assert first.sum() == first[9:52, 9:52].sum() == 43 * 43
    assert second.sum() == second[9:42, 109:152].sum() == 33 * 43
    assert segments(saliency[:, :100]).tolist() == [(saliency[:, :100] > 15).tolist()]
    assert segments(saliency.clip(max=128)).tolist() == [np.zeros((60, 160), bool).tolist()]


@torch.no_grad()
def test_each_box_is_judged_with_its_own_segment_alone():
    model = classifier("TEST.AUG.ENABLED", True).eval()
    image, saliency = torch.randint(256, (3, 60, 160), dtype=torch.uint8), two_objects()
    boxes = [[110, 10, 130, 30], [0, 0, 120, 60], [45, 0, 160, 60]]
    inputs = {"image": image, "proposals": proposals_of(boxes, (60, 160))}
    found = model([{**inputs, "saliency": torch.from_numpy(saliency)}])[0]["context_probs"]
    alone = [
        model([{**inputs, "image": image.where(mask, MEAN_PIXEL)}])[0]["context_probs"]
        for mask in torch.from_numpy(segments(saliency))
    ]
    assert not torch.allclose(*alone)
    torch.testing.assert_close(found, torch.stack([alone[1][0], alone[0][1], alone[1][2]]))


def test_what_differs_from_the_border_is_salient():
    features = torch.zeros(2, 6, 8)
    features[0] = 1
    features[:, 2:6, 3:5] = torch.tensor([0.0, 1])[:, None, None]  # it even touches the border
    torch.testing.assert_close(border_saliency(features), features[1], atol=1e-3, rtol=0)
    assert not border_saliency(torch.ones(2, 1, 1)).any()


@pytest.fixture
def maps(scenes, tmp_path):
    """Maps of another size than the images, with only the left half salient."""
    saliency = np.zeros((10, 64), np.uint8)
    saliency[:, :32] = 255
    (tmp_path / "maps").mkdir()
    for image in (scenes / "train/images").iterdir():
        cv2.imwrite(str(tmp_path / f"maps/{image.stem}.png"), saliency)
    return tmp_path / "maps"


def test_the_classifier_trains_on_the_foreground_of_the_users_maps(maps, tmp_path):
    settings = "DATASETS.SALIENCY_MAPS", str(maps), "INPUT.RANDOM_FLIP", "none"
    run = Run(tiny_config("context_vgg16", tmp_path, *settings, "INPUT.MIN_SIZE_TRAIN", (0,)))
    run.train()

    def hidden_columns():
        records, mapper, _ = run.pipeline.for_training()
        return (mapper(records[0])["image"] == MEAN_PIXEL).all(0).all(0)

    assert hidden_columns()[65:].all() and not hidden_columns()[:64].any()
    cv2.imwrite(str(maps / "0001.png"), np.full((5, 5), 255, np.uint8))
    run.pipeline.data = Run(run.cfg).data
    assert not hidden_columns().any()


def test_bad_maps_are_refused_at_once(maps, tmp_path):
    cfg = tiny_config(RECIPE, tmp_path, "DATASETS.SALIENCY_MAPS", str(maps))
    for path in maps.iterdir():
        cv2.imwrite(str(path), np.ones((5, 5), np.uint8))
    with pytest.raises(InputError, match="from 0 to 255"):
        Run(cfg)
    (maps / "0003.png").unlink()
    with pytest.raises(InputError, match=r"0003\.png: not found"):
        Run(cfg)


def test_losses_by_coverage_follow_equations_12_and_13():
    def box(category, bbox, **more):
        return {"category_id": category, "bbox": bbox, "bbox_mode": BoxMode.XYWH_ABS, **more}

    objects = [box(1, [0, 0, 10, 10]), box(1, [20, 0, 10, 10]), box(0, [0, 0, 9, 9], difficult=1)]
    DatasetCatalog.register("coverage", lambda: [{"image_id": 7, "annotations": objects}])
    # At twice the size. They cover 0, 0.2 (in two bins), 0.5 of the second object, and 1.
    boxes = [[22, 0, 38, 20], [0, 0, 4, 20], [18, 0, 50, 20], [0, 0, 22, 20]]
    inputs = {"image_id": 7, "height": 10, "width": 30, "proposals": proposals_of(boxes, (20, 60))}
    probs = (-torch.tensor([[9.0, 1], [9, 2], [9, 3], [9, 4]])).exp()
    evaluator = CoverageLossEvaluator("coverage")
    evaluator.process([inputs], [{"context_probs": probs}])
    expected = {"loss1": 1.5, "loss2": 2, "loss3": 3, "loss5": 4}
    assert evaluator.evaluate()["coverage"] == pytest.approx(expected)


def test_a_classifier_trained_alone_is_plotted_and_serves_cap(trained, tmp_path):
    folder = tmp_path / "classifier"
    solver = "SOLVER.MAX_ITER 2 SOLVER.BASE_LR 0.5 SOLVER.WARMUP_ITERS 0 SOLVER.STEPS ()"
    scoring = "TEST.EVAL_PERIOD", 1, "DATASETS.TEST", ("scenes_test",)
    Run(tiny_config("context_vgg16", folder, *solver.split(), *scoring)).train()
    plot = [sys.executable, ROOT / "tools/plot_coverage.py", folder, tmp_path / "plot.svg"]
    subprocess.run(plot, check=True)
    assert "80% to 100%" in (tmp_path / "plot.svg").read_text()
    with pytest.raises(InputError, match="not a detector"):
        Detector.load(folder)

    given = "MODEL.CAP.WEIGHTS", str(folder / "model_final.pth"), "MODEL.CAP.ITERS", 10**6
    Run(tiny_config(RECIPE, tmp_path, *given)).train()
    assert same_weights(tmp_path, trained(RECIPE).cfg.OUTPUT_DIR)
    assert str(tmp_path) not in torch.load(tmp_path / "model_final.pth")["wsod"]["config"]


def test_the_classifier_must_see_the_detectors_proposals(scenes, tmp_path):
    other = "MODEL.CAP.OVERRIDES", ["MODEL.PROPOSAL_GENERATOR.MIN_SIZE", 30]
    with pytest.raises(InputError, match="leave the proposals"):
        Run(tiny_config(RECIPE, tmp_path, *other)).train()
