"""Detecting again, at a higher resolution, in windows around small detections."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, box_iou, nms

from wsod_d2.labeling.zoom import SMALL, crop_window, zoom_window

_MIN_SCORE = 0.15  # for a detection to get a window
_SAME_OBJECT = 0.4  # IoU
_RIM = 0.25  # cells; a box this near a window's edge may go on beyond it
_NEAR_BOX_WEIGHT = 3

# From a (3, H, W) crop and the number of patches to give it to (R, 4) boxes and (R, C) scores.
Detect = Callable[[Tensor, int], tuple[Tensor, Tensor]]


def _within(boxes: Tensor, window: Tensor) -> Tensor:
    return ((boxes[:, :2] >= window[:2]) & (boxes[:, 2:] <= window[2:])).all(1)


def merge_looks(
    boxes: Tensor, scores: Tensor, seen: Tensor, near_boxes: Tensor, near_scores: Tensor
) -> tuple[Tensor, Tensor]:
    """Join a first look's (R, 4) boxes and (R, C) scores with a second's, which follow them.

    A box that was `seen` again gets the mean of its score and its best match's, and moves towards
    that match. So what only one look finds counts half.
    """
    rows = seen.nonzero()[:, 0]
    own, classes = scores[rows].max(1)
    support = near_scores.T[classes] * (box_iou(boxes[rows], near_boxes) > _SAME_OBJECT)
    near, match = F.pad(support, (0, 1)).max(1)  # the added column stands for no match
    pull = _NEAR_BOX_WEIGHT * near / (_NEAR_BOX_WEIGHT * near + own)
    moved = boxes[rows].lerp(F.pad(near_boxes, (0, 0, 0, 1))[match], pull[:, None])
    means = (scores[rows] / 2).scatter(1, classes[:, None], (own + near)[:, None] / 2)
    return (
        torch.cat([boxes.index_put((rows,), moved), near_boxes]),
        torch.cat([scores.index_put((rows,), means), near_scores / 2]),
    )


def look_again(
    image: Tensor, grid: tuple[int, int], boxes: Tensor, scores: Tensor, detect: Detect, most: int
) -> tuple[Tensor, Tensor]:
    """Improve the (R, 4) boxes and (R, C) scores that were found in a (3, H, W) image's `grid` of
    patches, from at `most` this many windows. The rows keep their order, and more may follow."""
    limits = boxes.new_tensor(image.shape[:0:-1] * 2)
    cell, boxes = limits / boxes.new_tensor(grid[::-1] * 2), boxes.clamp(0 * limits, limits)
    best = scores.amax(1)
    likely = (best >= _MIN_SCORE).nonzero()[:, 0]
    seen = torch.zeros_like(best).bool()
    found: list[tuple[Tensor, Tensor]] = []
    for row in likely[nms(boxes[likely], best[likely], _SAME_OBJECT)]:
        if seen[row] or len(found) == most or not (view := zoom_window(boxes[row] / cell, grid)):
            continue
        crop, window = crop_window(image, view[0] * cell)
        near_boxes, near_scores = detect(crop, view[1])
        near_boxes = (near_boxes + window[:2].repeat(2)).clamp(0 * limits, limits)
        inner = window + _RIM * cell * cell.new_tensor([1, 1, -1, -1])
        inner = inner.where((window > 0) & (window < limits), window)
        whole = _within(near_boxes, inner) & near_scores.any(1)
        found.append((near_boxes[whole], near_scores[whole]))
        seen |= _within(boxes, inner) & (box_area(boxes / cell) < 1.5 * SMALL) & (best > 0)
    if not found:
        return boxes, scores
    return merge_looks(boxes, scores, seen, *map(torch.cat, zip(*found, strict=True)))
