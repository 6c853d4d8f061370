import math

import pytest
import torch
from detectron2.structures import Boxes, Instances

from wsod_d2.engine.run import Run
from wsod_d2.modeling.soft_nms import soften

from conftest import tiny_config


def test_a_score_falls_for_each_better_box_of_its_class():
    boxes = [[0, 0, 10, 10], [0, 0, 10, 5], [0, 0, 10, 4], [0, 0, 10, 10], [20, 0, 30, 10]]
    found = Instances(
        (10, 30),
        pred_boxes=Boxes(torch.tensor(boxes)),
        scores=torch.tensor([0.9, 0.8, 0.7, 0.6, 0.5]),
        pred_classes=torch.tensor([0, 0, 0, 1, 0]),
    )
    softened = soften(found, 0.5)
    half, last = 0.8 * math.exp(-2 * 0.5**2), 0.7 * math.exp(-2 * (0.4**2 + 0.8**2))
    assert softened.scores.tolist() == pytest.approx([0.9, 0.6, 0.5, half, last])
    assert softened.pred_boxes.tensor.tolist() == [boxes[row] for row in (0, 3, 4, 1, 2)]
    assert softened.pred_classes.tolist() == [0, 1, 0, 0, 0]
    assert not len(soften(found[:0], 0.5))


@pytest.mark.parametrize("recipe, scores", [("fast", [0.9]), ("best", [0.9, 0.8 / math.e**0.5])])
def test_only_the_best_recipe_keeps_a_box_that_half_overlaps_a_better_one(recipe, scores, scenes):
    run = Run(tiny_config(recipe, ""))
    run.build()
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5], [0, 5, 10, 10]])
    given = torch.zeros(3, len(run.data.class_names))
    given[:, 0] = torch.tensor([0.9, 0.8, 0.0011])  # the last falls below the score threshold
    found = run.model.roi_heads.detect(boxes, given, (10, 10), given)["instances"]
    assert found.scores.tolist() == pytest.approx(scores)
