"""The order in which images enter training (Shi and Ferrari, sections 3.2 and 5)."""

import numpy as np


def batch_numbers(ease: np.ndarray, batches: int) -> np.ndarray:
    """Split (N,) images into equal batches, numbered from 0, the easiest first."""
    return (-ease).argsort(kind="stable").argsort() * batches // max(len(ease), 1)


def class_batches(ease: np.ndarray, present: np.ndarray, batches: int) -> np.ndarray:
    """Split each class's images on their own.

    Args:
        ease: (N, C) estimated object sizes, or random numbers for the baseline.
        present: (N, C) whether each image has each tag.

    Returns:
        (N, C) batch numbers from 0; `batches` where the tag is absent.
    """
    numbers = np.full(present.shape, batches)
    for column, rows in enumerate(present.T):
        numbers[rows, column] = batch_numbers(ease[rows, column], batches)
    return numbers


def image_order(sizes: np.ndarray) -> np.ndarray:
    """One order for a model that learns all classes at once: (N,) indices, large objects first.

    Sizes are ranked within their class, so that classes of small objects start as early as the
    others. An image has the mean rank of its tags, and those with none are spread evenly.

    Args:
        sizes: (N, C) estimates, NaN where the tag is absent.
    """
    from scipy.stats import rankdata  # slow to import

    present = ~np.isnan(sizes)
    ranks = (rankdata(-sizes, axis=0, nan_policy="omit") - 0.5) / present.sum(0).clip(min=1)
    turns = np.nansum(ranks, 1) / present.sum(1).clip(min=1)
    untagged = ~present.any(1)
    turns[untagged] = (np.arange(untagged.sum()) + 0.5) / max(int(untagged.sum()), 1)
    return turns.argsort(kind="stable")
