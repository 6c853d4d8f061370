"""A second estimate of each box: the bounds of a mask of the patches that belong with it.

Regression moves a box by what its surroundings look like on average. A mask ends where the object
does. It is learnt from boxes alone, through its projections on the axes (Tian et al. 2021).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.modeling.backbone.attention import ATTENTION_DIM

_KEY_DIM = 32
_FALLOFF = 0.25  # of a box's side
_WINDOW_SHARPNESS = 6
# A mask's logit is a sum of terms, whose factors start here and which each box adjusts: likeness
# in attention, likeness in features, distance outside the box, and a constant.
_FACTORS, _FACTOR_RANGES = (8.0, 5.0, -1.5, 0.5), (4.0, 4.0, -1.0, 1.0)
_TYPICAL_ATTENTION, _TYPICAL_LOOKS = 0.7, 0.6
_SMALL_SIDE = 3  # cells; keeps the smallest boxes from ruling the loss


def _outside(low: Tensor, high: Tensor, size: int) -> Tensor:
    """How far each of `size` cells is outside each of (R, 1) intervals, smoothly."""
    centres = torch.arange(size, device=low.device) + 0.5
    distance = torch.maximum(low - centres, centres - high)
    return F.softplus(distance / (_FALLOFF * (high - low) + 0.5), 2)


def _covered(low: Tensor, high: Tensor, size: int) -> Tensor:
    """The share of each of `size` cells that each of (R, 1) intervals covers."""
    starts = torch.arange(size, device=low.device)
    return (high - starts).clamp(0, 1) - (low - starts).clamp(0, 1)


def half_maximum(profiles: Tensor) -> tuple[Tensor, Tensor]:
    """Where (R, N) positive profiles first reach half their peak, and where they last leave it."""

    def start(values: Tensor) -> Tensor:
        level = values.amax(1, keepdim=True) / 2
        first = (values >= level).byte().argmax(1, keepdim=True)
        inner, outer = values.gather(1, first), values.gather(1, (first - 1).clamp(min=0))
        crossing = first + 0.5 - (inner - level) / (inner - outer).clamp(min=1e-12)
        return crossing.where(first > 0, 0)[:, 0]

    return start(profiles), profiles.shape[1] - start(profiles.flip(1))


def mask_boxes(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The (R, 4) bounds in cells of (R, H, W) masks, and how sure each is, from 0 to 1."""
    masks = logits.sigmoid()
    (left, right), (top, bottom) = half_maximum(masks.amax(1)), half_maximum(masks.amax(2))
    certainty = masks.square().sum((1, 2)) / masks.sum((1, 2)).clamp(min=1e-12)
    return torch.stack([left, top, right, bottom], 1), certainty


def projection_loss(logits: Tensor, boxes: Tensor) -> Tensor:
    """The (R,) losses of (R, H, W) masks for not spanning exactly their boxes, in cells."""
    losses = logits.new_zeros(len(logits))
    for axis, profiles in enumerate((logits.amax(1), logits.amax(2))):
        wanted = _covered(boxes[:, axis, None], boxes[:, axis + 2, None], profiles.shape[1])
        errors = F.binary_cross_entropy_with_logits(profiles, wanted, reduction="none")
        losses = losses + errors.sum(1) / (wanted.sum(1) + _SMALL_SIDE)
    return losses


class ExtentHead(nn.Module):
    """`depth` is that of the features without attention, and `dim` that of a description."""

    def __init__(self, depth: int, dim: int) -> None:
        super().__init__()
        self.keys = nn.Linear(depth, _KEY_DIM)
        self.queries = nn.Linear(dim, _KEY_DIM + len(_FACTORS))
        nn.init.normal_(self.queries.weight, std=0.003)
        nn.init.zeros_(self.queries.bias)

    def forward(self, features: Tensor, boxes: Tensor, descriptions: Tensor) -> Tensor:
        """The (R, H, W) mask logits of (R, 4) boxes in the cells of a map with attention."""
        depth, height, width = features.shape
        patches, attention = features.flatten(1).T.split([depth - ATTENTION_DIM, ATTENTION_DIM], 1)
        left, top, right, bottom = boxes.split(1, 1)
        distance = _outside(top, bottom, height)[:, :, None] + _outside(left, right, width)[:, None]
        window = (-_WINDOW_SHARPNESS * distance.flatten(1)).softmax(1)

        def likeness(rows: Tensor) -> Tensor:
            centres = F.normalize((window @ rows).float())
            return (centres @ rows.T).float() / rows.norm(dim=1).clamp(min=1e-6)

        queries, changes = self.queries(descriptions).split([_KEY_DIM, len(_FACTORS)], 1)
        factors = boxes.new_tensor(_FACTORS) + boxes.new_tensor(_FACTOR_RANGES) * changes
        terms = (
            likeness(attention) - _TYPICAL_ATTENTION,
            likeness(patches) - _TYPICAL_LOOKS,
            distance.flatten(1),
            1,
        )
        logits = (queries @ self.keys(patches).T).float()
        for factor, term in zip(factors.split(1, 1), terms, strict=True):
            logits = logits + factor * term
        return logits.view(-1, height, width)
