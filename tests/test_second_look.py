import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wsod_d2 import Detector, InputError
from wsod_d2.engine.run import Run
from wsod_d2.modeling.second_look import look_again, merge_looks

from conftest import tiny_config

IMAGE, GRID = torch.zeros(3, 200, 300), (20, 30)


def tensors(*rows):
    """Each row is a box and its two classes' scores."""
    return torch.tensor(rows).float().reshape(-1, 6).split([4, 2], 1)


def test_a_match_moves_a_box_and_what_one_look_finds_counts_half():
    first = tensors([0, 0, 10, 10, 0.6, 0.2], [20, 0, 30, 10, 0.8, 0], [50, 0, 90, 40, 0.9, 0])
    second = tensors([2, 0, 12, 10, 0.2, 0], [20, 0, 30, 10, 0, 0.4])
    merged = merge_looks(*first, torch.tensor([True, True, False]), *second)
    expected = tensors(
        [1, 0, 11, 10, 0.4, 0.1],
        [20, 0, 30, 10, 0.4, 0],
        [50, 0, 90, 40, 0.9, 0],
        [2, 0, 12, 10, 0.1, 0],
        [20, 0, 30, 10, 0, 0.2],
    )
    torch.testing.assert_close(merged, expected)


def test_a_window_is_cut_around_a_small_box_and_its_boxes_return_to_the_image():
    image = IMAGE.clone()
    image[:, 52:92, 102:142] = 1

    def detect(crop, patches):
        assert patches > 2 * crop[0].numel() / 100
        (top, left), (bottom, right) = crop[0].nonzero().aminmax(dim=0)
        cut_by_the_window = [0, 20, 30, 40, 0, 1]
        return tensors([left, top, right + 1, bottom + 1, 0.6, 0], cut_by_the_window)

    merged = look_again(image, GRID, *tensors([106, 56, 146, 96, 0.6, 0]), detect, 1)
    expected = tensors([103, 53, 143, 93, 0.6, 0], [102, 52, 142, 92, 0.3, 0])
    torch.testing.assert_close(merged, expected)


@pytest.mark.parametrize("most, windows", [(1, 1), (9, 2)])
def test_large_unlikely_and_already_seen_boxes_get_no_window(most, windows):
    calls = []
    first = tensors(
        [0, 0, 200, 150, 1, 0],
        [10, 10, 50, 50, 0.9, 0],
        [45, 45, 60, 60, 0, 0.8],
        [250, 160, 300, 200, 0.7, 0],
        [150, 10, 190, 50, 0.1, 0],
    )
    look_again(IMAGE, GRID, *first, lambda *_: calls.append(1) or tensors(), most)
    assert len(calls) == windows


@given(st.integers(0, 999), st.integers(0, 9), st.integers(0, 9))
def test_any_boxes_end_inside_the_image(seed, count, near_count):
    torch.manual_seed(seed)

    def draw(count, spread):
        corners = (torch.rand(count, 2) * 1.4 - 0.2) * spread
        sides = torch.rand(count, 2).round(decimals=1) * 60
        return torch.cat([corners, corners + sides], 1), torch.rand(count, 2).round(decimals=1)

    boxes, scores = look_again(IMAGE, GRID, *draw(count, 300), lambda *_: draw(near_count, 60), 5)
    assert len(boxes) == len(scores) >= count and ((scores >= 0) & (scores <= 1)).all()
    assert ((boxes >= 0) & (boxes <= torch.tensor([300, 200] * 2))).all()


def test_cached_and_live_features_get_the_same_second_look(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("wsod_d2.modeling.second_look._MIN_SCORE", 1e-3)
    run = Run(tiny_config("best", tmp_path))
    run.train()
    record, detector = run.data.train[0], Detector.load(tmp_path)
    with torch.no_grad():
        [cached] = detector.model([run.pipeline.for_inference([record])(record)])
    live = detector(record["file_name"])
    torch.testing.assert_close(cached["instances"].scores.cpu(), live.scores)
    torch.testing.assert_close(cached["instances"].pred_boxes.tensor.cpu(), live.pred_boxes.tensor)
    detector.model.zooms = 0
    assert not torch.equal(detector(record["file_name"]).scores, live.scores)


@pytest.mark.parametrize(
    "recipe, extra", [("oicr_vgg16", []), ("best", ["TEST.AUG.ENABLED", True])]
)
def test_zooms_need_masks_and_no_other_views(recipe, extra, scenes):
    with pytest.raises(InputError, match="ZOOMS needs"):
        Run(tiny_config(recipe, "", "TEST.ZOOMS", 1, *extra)).build()
