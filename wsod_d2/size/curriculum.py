"""The order in which images enter training (Shi and Ferrari, section 3.2)."""

import torch
from torch import Tensor


def curriculum_batches(ease: Tensor, present: Tensor, batches: int) -> Tensor:
    """Split each class's images into equal batches, the easiest first.

    Args:
        ease: (N, C) estimated object sizes, or random numbers for the baseline.
        present: (N, C) whether each image has each tag.

    Returns:
        (N, C) batch numbers from 0; `batches` where the tag is absent.
    """
    order = ease.masked_fill(~present, -torch.inf).argsort(dim=0, descending=True, stable=True)
    batch = order.argsort(0) * batches // present.sum(0).clamp(min=1)
    return batch.masked_fill(~present, batches)
