"""Priors: factors on proposals' scores that steer which one becomes the seed."""

from dataclasses import dataclass

import torch
from torch import Tensor


def context_prior(context_probs: Tensor, valid: Tensor, threshold: float) -> Tensor:
    """CAP (Kosugi et al., Eq. 9): allow the boxes outside which the class is no longer seen.

    The box with the lowest probability is always allowed, as in the authors' code.

    Args:
        context_probs: (B, R, C) probability of each class outside each box.
        valid: (B, R), false for padding.

    Returns:
        (B, R, C) zeros and ones.
    """
    probs = context_probs.masked_fill(~valid[:, :, None], torch.inf)
    allowed = (probs <= threshold).scatter(1, probs.argmin(1, keepdim=True), True)
    return (allowed & valid[:, :, None]).float()


@dataclass(frozen=True)
class SizeWeight:
    """Size weighting (Shi and Ferrari, Eq. 1): fade out sizes beyond 3 sigma of the estimate.

    Args:
        root: a size is this root of a box's share of the image.
        steepness: the paper's delta.
    """

    root: int
    steepness: float

    def __call__(self, shares: Tensor, estimates: Tensor, errors: Tensor) -> Tensor:
        """Weigh boxes by estimated sizes and their standard deviations. The three broadcast.

        Where an estimate is NaN, the weight is 1.
        """
        distance = (shares ** (1 / self.root) - estimates).abs()
        return torch.sigmoid(self.steepness * (3 * errors - distance)).nan_to_num(1)
