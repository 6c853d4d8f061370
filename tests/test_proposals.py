import os
import pickle

import numpy as np
import pytest
import torch
from detectron2.structures import BoxMode
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import ward_tree
from sklearn.feature_extraction.image import grid_to_graph
from torchvision.ops import box_iou

from wsod_d2 import InputError
from wsod_d2.proposals.feature_tree import feature_tree, grow_tree
from wsod_d2.proposals.files import attach_proposals
from wsod_d2.proposals.selective_search import selective_search


@given(st.integers(2, 7), st.integers(1, 7), st.integers(0, 1000))
def test_the_ward_tree_equals_scikit_learns(height, width, seed):
    features = np.random.default_rng(seed).normal(size=(height, width, 4)).astype(np.float32)
    merges = ward_tree(features.reshape(-1, 4), connectivity=grid_to_graph(height, width))[0]
    expected = [(x, y, x + 1, y + 1) for y in range(height) for x in range(width)]
    for a, b in merges:
        pair = np.array([expected[a], expected[b]])
        expected.append((*pair[:, :2].min(0), *pair[:, 2:].max(0)))
    np.testing.assert_array_equal(grow_tree(features, 1.0)[0], expected)


def test_a_distinct_region_is_the_best_proposal():
    torch.manual_seed(0)
    features = 0.05 * torch.randn(2, 8, 10)
    features[0] += 1
    features[:, 2:5, 3:9] += torch.tensor([-1.0, 1])[:, None, None]
    boxes, objectness = feature_tree([features], (160, 100))
    assert [30, 40, 90, 100] in boxes[:2].tolist()
    assert len(boxes.unique(dim=0)) == len(boxes)
    assert (objectness.diff() <= 0).all() and objectness[-1] > 0


@pytest.mark.parametrize("grid", [(1, 1), (1, 5), (3, 3)])
def test_a_blank_image_of_any_shape_has_proposals(grid):
    assert [0, 0, 15, 15] in feature_tree([torch.zeros(4, *grid)], (15, 15))[0].tolist()


def test_selective_search_is_repeatable_and_in_the_images_own_pixels():
    image = np.zeros((400, 1000, 3), np.uint8)
    image[100:300, 600:900] = (0, 0, 255)
    boxes = selective_search(image)
    assert box_iou(boxes, torch.tensor([[600, 100, 900, 300]])).max() > 0.9
    assert torch.equal(boxes, selective_search(image))


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("keys", [("ids", "objectness_logits"), ("indexes", "scores")])
def test_proposal_files(tmp_path, keys, protocol):
    content = {
        keys[0]: [np.int64(5)],
        keys[1]: [np.array([0.1, 0.9])],
        "boxes": [np.array([[1, 2, 3, 4], [5, 6, 7, 8]], np.uint16)],
        "bbox_mode": BoxMode.XYWH_ABS,
    }
    (tmp_path / "p.pkl").write_bytes(pickle.dumps(content, protocol))
    records = [{"image_id": "000005"}]
    attach_proposals(records, str(tmp_path / "p.pkl"))
    assert records[0]["proposal_boxes"].tolist() == [[5, 6, 12, 14], [1, 2, 4, 6]]
    with pytest.raises(InputError, match="no proposals for the image '000006'"):
        attach_proposals([{"image_id": "000006"}], str(tmp_path / "p.pkl"))


def test_a_proposal_file_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "p.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(InputError, match="mkdir"):
        attach_proposals([], str(tmp_path / "p.pkl"))
    assert not (tmp_path / "made").exists()
