"""Seeds: the boxes that stand in for true ones."""

from typing import NamedTuple

import torch
from torch import Tensor


class Seeds(NamedTuple):
    """Up to S seeds for each of B images. Slots that are not `valid` are padding."""

    boxes: Tensor  # (B, S, 4) XYXY
    classes: Tensor  # (B, S)
    weights: Tensor  # (B, S)
    valid: Tensor  # (B, S)


def best_proposals(scores: Tensor, prior: Tensor) -> Tensor:
    """Index the best of `scores * prior` along dimension 1. The first wins a tie.

    A zero prior rules a proposal out, also where every score is zero.
    """
    return torch.where(prior > 0, scores * prior, -1).argmax(1)


def top_seeds(
    boxes: Tensor, valid: Tensor, scores: Tensor, tags: Tensor, prior: Tensor | None = None
) -> Seeds:
    """Pick one proposal for each tag, weighted by its score (Kosugi et al., Eq. 3, 6 and 9).

    As in OICR's code, tags pick in order and pass over what an earlier one took. Where that leaves
    the prior nothing to allow, the prior gives way.

    Args:
        boxes: (B, R, 4) proposals, R >= 1.
        valid: (B, R), false for padding.
        scores: (B, R, C), not negative.
        tags: (B, S) classes, padded with -1, S >= 1.
        prior: (B, R, C) factors on the scores for picking.
    """
    classes = tags.clamp(min=0)
    by_tag = classes[:, None].expand(-1, scores.shape[1], -1)
    scores = scores.gather(2, by_tag)
    prior = torch.ones_like(scores) if prior is None else prior.gather(2, by_tag)
    free = valid
    picks, found = [], []
    for slot in range(tags.shape[1]):
        allowed = prior[:, :, slot] * free
        allowed = torch.where((allowed > 0).any(1, keepdim=True), allowed, free)
        picks.append(best_proposals(scores[:, :, slot], allowed))
        found.append(free.any(1) & (tags[:, slot] >= 0))
        free = free & (torch.arange(free.shape[1], device=free.device) != picks[-1][:, None])
    index = torch.stack(picks, 1)
    return Seeds(
        boxes.take_along_dim(index[:, :, None], 1),
        classes,
        scores.gather(1, index[:, None])[:, 0],
        torch.stack(found, 1),
    )
