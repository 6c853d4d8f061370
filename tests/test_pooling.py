import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wsod_d2.modeling.pooling import box_sums, context_means, contrast_means, strip_means, to_cells

FEATURES = torch.randn(3, 5, 6, generator=torch.Generator().manual_seed(0))


@given(st.floats(-3, 8), st.floats(-3, 8), st.floats(0, 9), st.floats(0, 9))
def test_box_sums_weigh_each_cell_by_its_covered_share(x, y, width, height):
    expected = sum(
        FEATURES[:, v, u]
        * max(0, min(x + width, u + 1) - max(x, u))
        * max(0, min(y + height, v + 1) - max(y, v))
        for v in range(5)
        for u in range(6)
    )
    found = box_sums(FEATURES, torch.tensor([[x, y, x + width, y + height]]))
    torch.testing.assert_close(found[0], expected, atol=1e-4, rtol=0)


def test_strips_are_the_box_its_edges_and_its_surround():
    means = strip_means(FEATURES, torch.tensor([[1.0, 1, 5, 5]])).view(9, 3)
    cells = [(1, 1, 5, 5), (1, 1, 2, 5), (1, 1, 5, 2), (4, 1, 5, 5), (1, 4, 5, 5)]
    cells += [(0, 1, 1, 5), (1, 0, 5, 1), (5, 1, 6, 5)]
    expected = [FEATURES[:, y1:y2, x1:x2].mean((1, 2)) for x1, y1, x2, y2 in cells]
    torch.testing.assert_close(means, torch.stack([*expected, torch.zeros(3)]))


def test_contrast_is_the_box_against_the_part_of_its_ring_that_is_in_the_image():
    ring = torch.zeros(5, 6, dtype=torch.bool)
    ring[:4, :5], ring[1:2, 1:3] = True, False
    part = FEATURES[:, 1, 1:3].mean(1) - 0.6 * FEATURES[:, ring].sum(1) / (18 + 1)
    found = contrast_means(FEATURES, torch.tensor([[1.0, 1, 3, 2], [0, 0, 6, 5]]))
    torch.testing.assert_close(found, torch.stack([part, FEATURES.mean((1, 2))]))


def test_context_is_the_average_after_masking_out():
    masked = FEATURES.clone()
    masked[:, 1:3, 2:6] = 0
    cells = to_cells(torch.tensor([[20.0, 20, 60, 60]]), FEATURES, (100, 60))
    torch.testing.assert_close(context_means(FEATURES, cells)[0], masked.mean((1, 2)))


@pytest.mark.parametrize("pool", [box_sums, strip_means, contrast_means])
def test_no_boxes(pool):
    assert len(pool(FEATURES, torch.zeros(0, 4))) == 0
