import numpy as np
import pytest
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.svm import LinearSVC

from wsod_d2 import InputError
from wsod_d2.engine.mil import platt_scaling
from wsod_d2.engine.run import Run
from wsod_d2.size.estimator import SizeEstimator

from conftest import tiny_config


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


def test_the_size_estimator_generalises_and_knows_its_error():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(0.2, 0.8, 400)
    features = np.stack([sizes, 1 - sizes], 1)
    estimator = SizeEstimator(features[:200], sizes[:200] + rng.normal(0, 0.05, 200))
    assert np.abs(estimator.predict(features[200:]) - sizes[200:]).max() < 0.03
    assert estimator.error == pytest.approx(0.05, rel=0.2)


def test_sizes_must_come_from_other_images(scenes, tmp_path):
    with pytest.raises(InputError, match="same image"):
        Run(tiny_config("size_mil", tmp_path, "DATASETS.SIZES", "scenes_train"))


def test_negatives_are_capped_and_from_images_without_the_class(trained):
    run = trained("size_mil")
    held = torch.load(f"{run.cfg.OUTPUT_DIR}/model_final.pth")["trainer"]["negatives"]
    assert held[:, 1].bincount().max() == 9
    assert not any(
        category in run.data.train[image]["tags"] for image, category, _ in held.tolist()
    )
