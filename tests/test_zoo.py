import os
from pathlib import Path

import pytest
import timm
import torch

from wsod_d2 import Detector, InputError, load_config
from wsod_d2.data.voc import register_voc
from wsod_d2.engine import zoo
from wsod_d2.engine.analyse import analyse
from wsod_d2.engine.run import Run

from conftest import tiny_config


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the hub, with weights that depend on `hub["seed"]`."""
    state, create = {"seed": 0}, timm.create_model

    def create_model(name, pretrained, **options):
        with torch.random.fork_rng():
            torch.manual_seed(state["seed"] if pretrained else -1)
            return create(name, **options)

    monkeypatch.setattr(timm, "create_model", create_model)
    return state


@pytest.fixture
def run(hub, scenes, tmp_path, monkeypatch):
    Run(tiny_config("fast", tmp_path / "run", "MODEL.TIMM.PRETRAINED", True)).train()
    monkeypatch.setattr(zoo, "ZOO", tmp_path / "zoo")
    zoo.save_head(tmp_path / "run/model_final.pth", tmp_path / "zoo/toy/fast.pth")
    return tmp_path / "run"


def test_a_head_is_found_by_name_and_detects_as_its_run_does(run, scenes):
    head, photo = zoo.shipped_detectors()["toy/fast"], scenes / "test/images/0001.jpg"
    assert not [key for key in torch.load(head)["model"] if key.startswith("backbone")]
    found, expected = (Detector.load(name)(photo) for name in ("toy/fast", run))
    assert len(found) and torch.equal(found.pred_boxes.tensor, expected.pred_boxes.tensor)
    Run(tiny_config("fast", run)).load(str(head))
    with pytest.raises(InputError, match=r"shipped detector \(toy/fast\)"):
        Detector.load("toy/slow")


def test_a_folder_of_that_name_comes_first(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy/fast").mkdir(parents=True)
    with pytest.raises(InputError, match="pth: not found"):
        Detector.load("toy/fast")


def test_a_head_on_another_backbone_is_refused(run, hub):
    hub["seed"] = 1
    with pytest.raises(InputError, match="differs from the hub's"):
        zoo.save_head(run / "model_final.pth", run / "head.pth")


def test_a_config_needs_no_folder_name():
    assert load_config("best") == load_config("voc2007/best") != load_config("fast")


def test_shipped_heads_are_small():
    sizes = {name: path.stat().st_size for name, path in zoo.shipped_detectors().items()}
    assert "voc2007/fast" in sizes and max(sizes.values()) < 5e6


@pytest.mark.skipif(not os.getenv("WSOD_TEST_DATA"), reason="WSOD_TEST_DATA is not set")
def test_the_shipped_detector_finds_real_objects():
    folder = Path(os.environ["WSOD_TEST_DATA"], "VOC2007-mini")
    register_voc("zoo_sample", folder, "test", part=slice(0, 40))
    assert analyse("voc2007/fast", "zoo_sample")["all"]["CorLoc"] > 70
