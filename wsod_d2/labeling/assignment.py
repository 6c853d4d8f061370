"""From seeds to a label and a loss weight for every proposal."""

from typing import NamedTuple

import torch
from torch import Tensor

from wsod_d2.labeling.geometry import overlaps
from wsod_d2.labeling.seeds import Seeds


class Labels(NamedTuple):
    classes: Tensor  # (B, R); the number of classes stands for background
    weights: Tensor  # (B, R); zero for padding and for proposals with no label
    seed_index: Tensor  # (B, R) the seed that each proposal overlaps most
    seed_boxes: Tensor  # (B, R, 4) that seed's box


def assign_labels(
    boxes: Tensor,
    valid: Tensor,
    seeds: Seeds,
    num_classes: int,
    positive_iou: float = 0.5,
    srn_iou: float = 0.0,
    srn_inside: float = 0.0,
) -> Labels:
    """Label proposals by the seed that they overlap most (Kosugi et al., Eq. 4 to 6 and 10).

    Args:
        boxes: (B, R, 4) proposals.
        valid: (B, R), false for padding.
        positive_iou: from this overlap on, a proposal takes the seed's class.
        srn_iou: below this overlap it gets no weight, as it may show another object. 0 is OICR.
        srn_inside: a proposal with this share of its area inside a seed keeps its weight all the
            same, as it shows a part of that object. 0 turns this off, as in the paper.
    """
    iou, inside = (x.masked_fill(~seeds.valid[:, None], -1) for x in overlaps(boxes, seeds.boxes))
    overlap, nearest = iou.max(2)
    near = overlap >= srn_iou
    if srn_inside:
        near |= inside.amax(2) >= srn_inside
    return Labels(
        torch.where(overlap >= positive_iou, seeds.classes.gather(1, nearest), num_classes),
        seeds.weights.gather(1, nearest) * (valid & near),
        nearest,
        seeds.boxes.take_along_dim(nearest[:, :, None], 1),
    )


def sample_proposals(labels: Labels, valid: Tensor, num_classes: int, count: int) -> Tensor:
    """Draw at most `count` proposals an image: a quarter positive, a quarter unlabelled, half
    background. A kind that runs short leaves its places to the others.

    An image with no labels teaches what else is no object of any class, so there the first
    proposals, which are the likeliest objects, are preferred.

    Returns:
        (B, min(count, R)) indices, those of padding last.
    """
    positive, unlabelled = labels.classes < num_classes, labels.weights == 0
    kind = torch.where(positive, 0, torch.where(unlabelled, 1, 2))
    ranks = torch.arange(1, valid.shape[1] + 1, device=valid.device)
    lots = torch.rand(valid.shape, device=valid.device)
    shuffle = lots.mul(ranks).where(unlabelled.all(1, keepdim=True), lots).argsort(1)
    kind = kind.masked_fill(~valid, 3).gather(1, shuffle)
    # A proposal's turn is its rank within its kind over that kind's share.
    turn = torch.full(kind.shape, torch.inf, device=kind.device)
    for value, share in enumerate((1, 1, 2)):
        turn = torch.where(kind == value, (kind == value).cumsum(1) / share, turn)
    # Kinds tie, and only a stable sort settles that alike on every device.
    return shuffle.gather(1, turn.argsort(dim=1, stable=True)[:, :count])
