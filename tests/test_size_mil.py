"""Algorithm 1 of Shi and Ferrari, and deep MIL."""

import json
import math
import shutil

import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.svm import LinearSVC

from wsod_d2 import Detector, InputError, load_config
from wsod_d2.engine.mil import platt_scaling
from wsod_d2.engine.run import Run

from conftest import same_weights, tiny_config, tiny_settings, weights


def test_platt_scaling_equals_scikit_learns():
    labels = np.arange(60) < 15
    samples = np.random.default_rng(0).normal(size=(60, 2)) + labels[:, None]
    svm = LinearSVC().fit(samples, labels)
    expected = (
        CalibratedClassifierCV(FrozenEstimator(svm)).fit(samples, labels).predict_proba(samples)
    )
    margins = svm.decision_function(samples)
    slope, intercept = platt_scaling(margins, labels)
    np.testing.assert_allclose(
        1 / (1 + np.exp(-slope * margins - intercept)), expected[:, 1], atol=1e-3
    )


def test_negatives_are_capped_and_from_images_without_the_class(trained):
    run = trained("size_mil")
    held = torch.load(f"{run.cfg.OUTPUT_DIR}/model_final.pth")["trainer"]["negatives"]
    assert held[:, 1].bincount().max() == 9
    assert not any(
        category in run.data.train[image]["tags"] for image, category, _ in held.tolist()
    )


@torch.no_grad()
def test_the_trainer_follows_algorithm_1(scenes, tmp_path):
    run = Run(tiny_config("size_mil", tmp_path, "MODEL.MIL.MAX_NEGATIVES", 1000))
    run.train()
    records, mapper, sizes = run.pipeline.for_training()
    heads, category = run.model.roi_heads, 1
    sigma = float(mapper.stores[-1].load(records[0])["size_errors"][category])
    bags = []
    for inputs in map(mapper, records):
        found = inputs["proposals"]
        boxes = Boxes.cat([found.proposal_boxes, Boxes(torch.tensor([[0, 0, 128, 96]]))])
        rows = heads.describe(inputs["features"], Instances((96, 128), proposal_boxes=boxes))
        extents = (found.proposal_boxes.area() / (96 * 128)) ** (1 / 3)
        bags.append((rows.numpy(), extents.numpy(), found.objectness_logits.sigmoid().numpy()))
    tagged = [i for i, record in enumerate(records) if category in record["tags"]]
    tagged.sort(key=lambda i: -sizes[i, category])
    negatives = {(i, -1) for i in range(len(records)) if i not in tagged}

    def fit(chosen):
        samples = np.stack([bags[i][0][row] for i, row in sorted(chosen) + sorted(negatives)])
        labels = np.arange(len(samples)) < len(chosen)
        svm = LinearSVC(class_weight="balanced", tol=1e-8).fit(samples, labels)
        return svm, platt_scaling(svm.decision_function(samples), labels)

    def localise(i):
        (rows, extents, objectness), estimate = bags[i], sizes[i, category]
        appearance = 1 / (1 + np.exp(-slope * svm.decision_function(rows[:-1]) - intercept))
        below, above = estimate - 3 * sigma - extents, extents - estimate - 3 * sigma
        weight = np.minimum(1 / (1 + np.exp(3 * below)), 1 / (1 + np.exp(3 * above)))
        return i, (appearance * objectness**0.1 * weight).argmax()

    svm, (slope, intercept) = fit([(i, -1) for i in tagged[: math.ceil(len(tagged) / 3)]])
    for batch in (1, 1, 2, 2, 3, 3):
        chosen = [localise(i) for i in tagged[: math.ceil(len(tagged) * batch / 3)]]
        negatives |= {(i, svm.decision_function(bags[i][0][:-1]).argmax()) for i, _ in negatives}
        svm, (slope, intercept) = fit(chosen)
    np.testing.assert_allclose(heads.weight[category], svm.coef_[0], atol=2e-3)


@torch.no_grad()
def test_sizes_steer_the_localisation_and_not_the_detections(trained):
    run = trained("size_mil")
    records, moved = run.data.train, 0
    plain, weighted = run.pipeline.for_inference(records), run.pipeline.for_localising(records)
    for record in records:
        first, second = run.model.eval()([plain(record), weighted(record)])
        assert torch.equal(first["instances"].scores, second["instances"].scores)
        changed = first["best_per_class"].scores != second["best_per_class"].scores
        assert set(changed.nonzero()[:, 0].tolist()) <= set(record["tags"])
        moved += changed.sum()
    assert moved


def test_each_deep_round_learns_from_the_round_before(trained, tmp_path):
    teacher = f"{trained('size_mil').cfg.OUTPUT_DIR}/model_final.pth"
    for number in "123":
        cfg = tiny_config("size_deep", tmp_path / number)
        cfg.MODEL.TEACHER.update(ROUNDS=1, WEIGHTS=teacher)
        if number != "1":
            words = tiny_settings("size_deep")
            cfg.MODEL.TEACHER.update(CONFIG="voc2007/size_deep", OVERRIDES=words)
        Run(cfg).train()
        teacher = f"{cfg.OUTPUT_DIR}/model_final.pth"
    assert same_weights(tmp_path / "3", trained("size_deep").cfg.OUTPUT_DIR)


def test_deep_rounds_follow_a_teacher_whose_file_is_replaced(trained, tmp_path):
    other = Run(tiny_config("size_mil", tmp_path / "other", "MODEL.SIZE.WEIGHT", False))
    other.train()
    for name, teacher in {"first": trained("size_mil"), "second": other}.items():
        path = shutil.copy(f"{teacher.cfg.OUTPUT_DIR}/model_final.pth", tmp_path / "teacher.pth")
        Run(tiny_config("size_deep", tmp_path / name, "MODEL.TEACHER.WEIGHTS", str(path))).train()
    assert not same_weights(tmp_path / "first", tmp_path / "second")


@torch.no_grad()
def test_deep_mil_moves_no_box(trained):
    run = trained("size_deep")
    inputs = run.pipeline.for_inference(run.data.train)(run.data.train[0])
    boxes = run.model.eval().score_regions(inputs)[0]
    assert torch.equal(boxes, inputs["proposals"].proposal_boxes.tensor)


def test_the_published_configs_train_on_random_weights(scenes, tmp_path):
    small = [
        *("MODEL.TIMM.PRETRAINED", False, "MODEL.PROPOSAL_GENERATOR.TOPK", 3),
        *("DATASETS.SIZES", "scenes_sizes", "DATASETS.TRAIN", ("scenes_train",)),
        *("DATASETS.TEST", (), "DATASETS.CORLOC", ("scenes_train",), "SOLVER.MAX_ITER", 2),
    ]
    mil = Run(load_config("voc2007/size_mil_alexnet", [*small, "OUTPUT_DIR", str(tmp_path)]))
    assert mil.train()["scenes_train"]["sizes"]["MSE"] < 0.1
    assert weights(tmp_path)["roi_heads.weight"].shape == (3, 4096)
    photo = mil.data.train[0]["file_name"]
    assert len(Detector.load(tmp_path)(photo))

    cfg = load_config("voc2007/size_deep_alexnet", [*small, "DATALOADER.NUM_WORKERS", 0])
    cfg.MODEL.TEACHER.update(ROUNDS=1, WEIGHTS=str(tmp_path / "model_final.pth"), OVERRIDES=small)
    cfg.INPUT.update(MIN_SIZE_TRAIN=(96,), MIN_SIZE_TEST=96)
    cfg.OUTPUT_DIR = str(tmp_path / "deep")
    Run(cfg).train()
    seeds = json.loads((tmp_path / "deep/pseudo_boxes.json").read_text())["annotations"]
    assert len(seeds) == sum(len(record["tags"]) for record in mil.data.train)
    assert len(Detector.load(tmp_path / "deep")(photo))


@pytest.mark.parametrize(
    "recipe, settings, cause",
    [
        ("size_mil", "DATASETS.SIZES scenes_train", "same image"),
        ("size_mil", "DATASETS.TEST ('scenes_sizes',)", "same image"),
        ("size_deep", "DATASETS.TEST ('scenes_sizes',)", "same image"),
        ("size_mil", "DATASETS.SIZES ''", "need sizes"),
        ("size_mil", "DATASETS.SIZE_TABLE.FILE a.csv", "not both"),
        ("size_mil", "MODEL.SIZE.ESTIMATOR best", "one of specific"),
        ("size_mil", "MODEL.SIZE.ESTIMATOR across MODEL.SIZE.GROUP ['bicycle']", "not 'bicycle'"),
        ("size_mil", "MODEL.SIZE.SAMPLES 1", "'ball' 1 sizes"),
        ("size_mil", "MODEL.SIZE.ROOT 0", "ROOT"),
        ("size_mil", "MODEL.CURRICULUM.BATCHES 0", "positive"),
        ("fast", "MODEL.CURRICULUM.RAMP 2.0", "RAMP"),
    ],
)
def test_bad_size_settings_are_named_at_once(recipe, settings, cause, scenes, tmp_path):
    with pytest.raises(InputError, match=cause):
        Run(tiny_config(recipe, tmp_path, *settings.split()))
