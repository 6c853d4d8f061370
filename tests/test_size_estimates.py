"""The size estimator, its metrics and the curriculum."""

from collections import Counter
from itertools import combinations, islice

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, build_detection_train_loader
from detectron2.structures import BoxMode
from hypothesis import given
from hypothesis import strategies as st

from wsod_d2.data import SizeCurriculumSampler
from wsod_d2.data.records import load_sized
from wsod_d2.engine.run import Run
from wsod_d2.evaluation import SizeEvaluator
from wsod_d2.size.curriculum import class_batches, image_order
from wsod_d2.size.estimator import SizeEstimator, SizeRegressor, source_classes
from wsod_d2.size.metrics import size_metrics

from conftest import tiny_config


def test_the_regressor_is_kernel_ridge_with_seven_folds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(35, 3)) * 50
    y = 0.5 + 0.2 * np.sin(x[:, 0] / 50) + rng.normal(0, 0.02, 35)
    distances = ((x[:, None] - x) ** 2).sum(2)

    def predict(known, asked, alpha, gamma):
        kernel = np.exp(-gamma * distances / distances.mean())[:, known]
        dual = np.linalg.solve(kernel[known] + alpha * np.eye(len(known)), y[known] - y.mean())
        return kernel[asked] @ dual + y.mean()

    every, folds = np.arange(35), np.random.RandomState(0).permutation(35).reshape(7, 5)
    error, *best = min(
        (np.mean([(predict(np.delete(every, f), f, a, g) - y[f]) ** 2 for f in folds]), a, g)
        for a in (0.01, 0.03, 0.1, 1.0)
        for g in (0.1, 0.3, 1.0)
    )
    regressor = SizeRegressor([x], y)
    assert regressor.error == pytest.approx(error**0.5)
    np.testing.assert_allclose(regressor.predict([x]), predict(every, every, *best))


@pytest.mark.parametrize(
    "variant, expected",
    [
        ("specific", [0.2, 0.8]),
        ("generic", [0.5, 0.5]),
        ("across", [0.8, 0.2]),
        ("shared", [0.2, 0.8]),
    ],
)
def test_each_variant_learns_from_its_own_classes(variant, expected):
    classes, features = np.arange(40) % 2, np.ones((40, 3))
    sources = source_classes(variant, 2, [0])
    estimator = SizeEstimator(
        [features], classes, 0.2 + 0.6 * classes, sources, variant == "shared"
    )
    assert estimator.predict([features[:2]], classes[:2]) == pytest.approx(expected, abs=0.01)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_metrics_follow_their_definitions(seed, third):
    found, true = np.random.default_rng(seed).random((2, 3 * third))
    pairs = combinations(range(3 * third), 2)
    tau = np.mean([np.sign((found[i] - found[j]) * (true[i] - true[j])) for i, j in pairs])
    expected = {"MSE": sum((found - true) ** 2) / len(true), "tau": tau}
    for k in (1, 2):
        first, second = (set(np.argsort(-x)[: k * third]) for x in (found, true))
        expected[f"recall-{k}"] = len(first & second) / len(second)
    assert size_metrics(found, true, 3) == pytest.approx(expected)


def test_true_sizes_score_perfectly(scenes):
    evaluator = SizeEvaluator("scenes_train", root=2)
    for record in DatasetCatalog.get("scenes_train"):
        sizes = np.full(3, np.nan)
        for item in sorted(record["annotations"], key=lambda item: np.prod(item["bbox"][2:])):
            sizes[item["category_id"]] = (np.prod(item["bbox"][2:]) / (96 * 128)) ** 0.5
        evaluator.process([record | {"sizes": sizes}])
    found = evaluator.evaluate()["sizes"]
    assert found == pytest.approx({"MSE": 0, "tau": 1, "recall-1": 1, "recall-2": 1})


def test_a_size_is_that_of_the_largest_single_object(scenes):
    objects = [
        {"category_id": 0, "bbox": [0, 0, width, 48], "bbox_mode": BoxMode.XYWH_ABS, **flags}
        for width, flags in [(32, {}), (64, {}), (100, {"iscrowd": 1}), (128, {"difficult": True})]
    ]
    record = DatasetCatalog.get("scenes_sizes")[0] | {"annotations": objects}
    DatasetCatalog.register("one_scene", lambda: [record])
    assert load_sized("one_scene")[0]["areas"] == {0: 0.25}


def test_a_smaller_sample_is_part_of_a_larger_one(scenes):
    def sample(count):
        sized = Run(tiny_config("size_mil", "", "MODEL.SIZE.SAMPLES", count)).data.sized
        return {(record["digest"], category) for record in sized for category in record["areas"]}

    assert sample(2) < sample(3) < sample(0)
    assert Counter(category for _, category in sample(3)) == {0: 3, 1: 3, 2: 3}


def test_batches_take_each_class_from_large_to_small():
    sizes = np.array([[0.1, 0.9, 0], [0.9, 0.1, 0], [0.5, 0.5, 0], [1.0, 0.2, 0]])
    present = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0]], bool)
    assert class_batches(sizes, present, 3).T.tolist() == [[2, 0, 1, 3], [0, 3, 3, 3], [3] * 4]


def test_small_classes_and_untagged_images_start_early_too():
    n = np.nan
    sizes = np.array([[0.8, n], [0.9, n], [n, 0.1], [n, 0.2], [n, n], [n, n]])
    assert image_order(sizes).tolist() == [1, 3, 4, 0, 2, 5]


@pytest.mark.parametrize("batches, joined", [(3, [2, 4]), (0, [1, 2, 3, 4, 5]), (1, [6])])
def test_the_sampler_adds_smaller_objects_and_ends_in_epochs(batches, joined):
    sampler = SizeCurriculumSampler(np.arange(6.0, 0, -1)[:, None], 600, batches)
    shown = np.array(list(islice(sampler, 606)))
    for stage, count in zip(np.split(shown[:600], len(joined)), joined, strict=True):
        assert set(stage) == set(range(count))
    assert sorted(shown[600:]) == list(range(6))
    assert [sampler.index(position) for position in (599, 3)] == shown[[599, 3]].tolist()


def test_the_sampler_feeds_detectron2s_own_loader():
    sampler = SizeCurriculumSampler(np.array([[0.1], [0.9], [0.5]]), ramp=8)
    loader = build_detection_train_loader(
        [{"id": i} for i in range(3)],
        mapper=lambda record: record["id"],
        sampler=sampler,
        total_batch_size=4,
        aspect_ratio_grouping=False,
    )
    assert next(iter(loader)) == [1] * 4
