"""Pseudo boxes for retraining, from one class's (R, 4) boxes and (R,) scores in one image."""

import torch
from torch import Tensor
from torchvision.ops import box_area, nms

from wsod_d2.labeling.geometry import overlaps

_NMS_IOU, _MIN_SCORE, _MERGE_SHARE = 0.3, 0.2, 0.4


def top_box(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    best = scores.argsort(descending=True, stable=True)[:1]
    return boxes[best], scores[best]


def excavate(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """An approximation of Pseudo Ground-truth Excavation (Zhang et al. 2018).

    Of the confident boxes left by NMS, the largest absorbs those that lie partly inside it, and so
    on down. The top box always takes part. A merged box has the best score of its parts.
    """
    kept = nms(boxes.float(), scores.float(), _NMS_IOU)
    kept = kept[: max(int((scores[kept] > _MIN_SCORE).sum()), 1)]
    kept = kept[box_area(boxes[kept]).argsort(descending=True, stable=True)]
    merged, merged_scores = [boxes[:0]], [scores[:0]]
    while len(kept):
        joins = overlaps(boxes[None, kept], boxes[None, kept[:1]])[1][0, :, 0] > _MERGE_SHARE
        joins[0] = True
        group, kept = kept[joins], kept[~joins]
        merged.append(torch.cat([boxes[group, :2].amin(0), boxes[group, 2:].amax(0)])[None])
        merged_scores.append(scores[group].amax(0, keepdim=True))
    return torch.cat(merged), torch.cat(merged_scores)
