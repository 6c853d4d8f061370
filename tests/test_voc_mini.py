"""Real images and pretrained weights. WSOD_TEST_DATA names the folder that holds VOC2007-mini."""

import json
import os
import re

import pytest

from conftest import ROOT, train_net

DATA = os.getenv("WSOD_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="WSOD_TEST_DATA is not set")


def results_of(recipe, output, *settings):
    config = ROOT / f"configs/voc2007_mini/{recipe}.yaml"
    done = train_net("--config-file", config, "OUTPUT_DIR", output, *settings, datasets=DATA)
    assert done.returncode == 0, done.stderr
    return json.loads((output / "results.json").read_text())


@pytest.mark.parametrize("recipe", ["fast", "size_mil"])
def test_map_is_within_5_points_of_the_documented_one(recipe, tmp_path):
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    [documented] = re.findall(rf"\| `voc2007_mini/{recipe}` \| ([\d.]+) \|", page)
    found = results_of(recipe, tmp_path)["voc_2007_mini_test"]["bbox"]["AP50"]
    assert found == pytest.approx(float(documented), abs=5)


def test_the_vgg16_recipe_trains_and_detects(tmp_path):
    shorter = "SOLVER.MAX_ITER 40 SOLVER.WARMUP_ITERS 5 MODEL.CAP.ITERS 10 DATASETS.CORLOC ()"
    fewer = "DATASETS.TRAIN ('voc_2007_mini_even',) MODEL.PROPOSAL_GENERATOR.TOPK 100"
    results = results_of("oicr_cap_srn_vgg16", tmp_path, *shorter.split(), *fewer.split())
    assert results["voc_2007_mini_test"]["bbox"]["AP50"] > 0
    rows = [json.loads(line) for line in (tmp_path / "metrics.json").read_text().splitlines()]
    last = [row for row in rows if "loss_mil" in row][-1]
    assert last["loss_mil"] < 0.5 and last["loss_refine3"] > 0
