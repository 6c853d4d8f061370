"""A second patch classifier, from the first one's maps.

The first learns whatever tells a tagged image from the others, such as the water under boats. This
one compares a class with the rest of its own images, where the water is background.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

_SHRINKAGE = 6  # in mean variances


def prototype_weights(
    images: Iterable[tuple[Tensor, list[int], Tensor]], fallback: Tensor
) -> Tensor:
    """Linear discriminants, as (C, D) unit vectors.

    Args:
        images: for each, its (P, D) features, its T tags, and (T, P) masks of their patches.
        fallback: (C, D), for classes that no image shows beside a background.
    """
    contrasts = torch.zeros_like(fallback)
    scatter = fallback.new_zeros(fallback.shape[1], fallback.shape[1])
    for features, tags, masks in images:
        centred = features.float() - features.float().mean(0)
        scatter += centred.T @ centred / len(centred)
        background = ~masks.any(0, keepdim=True)
        means = F.normalize(torch.cat([masks, background]).float(), 1) @ centred
        contrasts[tags] += (means[:-1] - means[-1]) * (
            masks.any(1, keepdim=True) & background.any()
        )
    scatter.diagonal().add_(_SHRINKAGE * scatter.diagonal().mean() + 1e-12)
    weights = torch.linalg.solve(scatter, contrasts.T).T
    return F.normalize(weights.where(contrasts.any(1, keepdim=True), fallback))
