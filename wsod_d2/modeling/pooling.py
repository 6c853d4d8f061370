"""Region features from integral images, at a cost that does not depend on a box's size."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area

# The box, its four inner edge strips and its four outer ones, as fractions of the box.
_STRIP = 0.25
STRIPS = (
    (0, 0, 1, 1),
    (0, 0, _STRIP, 1),
    (0, 0, 1, _STRIP),
    (1 - _STRIP, 0, 1, 1),
    (0, 1 - _STRIP, 1, 1),
    (-_STRIP, 0, 0, 1),
    (0, -_STRIP, 1, 0),
    (1, 0, 1 + _STRIP, 1),
    (0, 1, 1, 1 + _STRIP),
)
_RING, _RING_WEIGHT = 2, 0.6  # the first in cells


def _taps(low: Tensor, high: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Four indices and weights that read `cumsum(high) - cumsum(low)` at fractional positions."""
    ends = torch.stack([low, high], 1).clamp(0, size)
    cell = ends.floor().clamp(max=size - 1)
    sign = ends.new_tensor([-1, 1])
    fraction = ends - cell
    index = torch.cat([cell, cell + 1], 1).long()
    return index, torch.cat([(1 - fraction) * sign, fraction * sign], 1)


def box_sums(features: Tensor, boxes: Tensor, weights: Tensor | None = None) -> Tensor:
    """Sum a map over boxes, exactly: a cell counts by the share of it that is covered.

    Args:
        features: (D, H, W). The map is zero outside its bounds.
        boxes: (R, 4) XYXY, in cells.
        weights: (R,) factors on the sums.

    Returns:
        (R, D) float32.
    """
    depth, height, width = features.shape
    integral = F.pad(features.permute(1, 2, 0), (0, 0, 1, 0, 1, 0)).float()
    integral = integral.cumsum_(1).cumsum_(0).reshape(-1, depth)
    columns, column_weights = _taps(boxes[:, 0], boxes[:, 2], width)
    rows, row_weights = _taps(boxes[:, 1], boxes[:, 3], height)
    if weights is not None:
        row_weights = row_weights * weights[:, None]
    index = (rows[:, :, None] * (width + 1) + columns[:, None]).flatten(1)
    taps = (row_weights[:, :, None] * column_weights[:, None]).flatten(1)
    return F.embedding_bag(index, integral, per_sample_weights=taps, mode="sum")


def to_cells(boxes: Tensor, features: Tensor, image_size: tuple[int, int]) -> Tensor:
    """Convert (R, 4) boxes from pixels to the cells of a (D, H, W) map that covers the image."""
    height, width = features.shape[1:]
    return boxes * boxes.new_tensor([width / image_size[1], height / image_size[0]] * 2)


def strip_means(
    features: Tensor, boxes: Tensor, parts: Sequence[Sequence[float]] = STRIPS
) -> Tensor:
    """Describe (R, 4) boxes, in cells, by the (R, N * D) means over N `parts` of each.

    The contrast between inner and outer strips tells a whole object from a part of one.
    """
    origin = boxes[:, None, :2].repeat(1, 1, 2)
    extent = (boxes[:, None, 2:] - boxes[:, None, :2]).repeat(1, 1, 2)
    strips = (origin + extent * boxes.new_tensor(parts)).flatten(0, 1)
    areas = box_area(strips).clamp(min=1e-2)
    return box_sums(features, strips, 1 / areas).view(len(boxes), len(parts) * len(features))


def contrast_means(features: Tensor, boxes: Tensor) -> Tensor:
    """Describe (R, 4) boxes, in cells, by their (R, D) means less part of their surroundings'.

    A linear model then marks down a box that cuts through an object, with no example of one.
    """
    limits = boxes.new_tensor(features.shape[:0:-1]).repeat(2)
    grown = (boxes + boxes.new_tensor([-_RING, -_RING, _RING, _RING])).clamp(0 * limits, limits)
    both = torch.cat([boxes, grown])
    inner, outer = box_sums(features, both).tensor_split(2)
    area, outer_area = (both[:, 2:] - both[:, :2]).prod(1, keepdim=True).tensor_split(2)
    # The ring counts one cell more, so that it fades out as a box fills the image.
    ring_weight = _RING_WEIGHT / (outer_area - area + 1)
    return (inner * (1 / area.clamp(min=1e-2) + ring_weight)).addcmul_(outer, -ring_weight)


def context_means(features: Tensor, boxes: Tensor) -> Tensor:
    """The (R, D) means of the whole map with each box, in cells, set to zero."""
    return (features.float().sum((1, 2)) - box_sums(features, boxes)) / features[0].numel()
