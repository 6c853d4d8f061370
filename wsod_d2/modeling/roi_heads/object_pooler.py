"""The default recipe's description of a box."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.modeling.backbone.attention import ATTENTION_DIM
from wsod_d2.modeling.pooling import STRIPS, strip_means
from wsod_d2.modeling.precision import autocast

_CORE = (0.25, 0.25, 0.75, 0.75)
_PARTS = (*STRIPS, _CORE)
_PROJECTED = 128
_AT_BORDER = 0.3  # cells


class ObjectPooler(nn.Module):
    """Describes a box by its mean features, the means of a learnt projection over its strips, how
    each strip's attention agrees with the box's, its size, and the image borders that it touches.

    Args:
        depth: of the features, without attention.
    """

    def __init__(self, depth: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.projection = nn.Linear(depth, _PROJECTED)
        self.dim = depth + len(_PARTS) * (_PROJECTED + 2) + 6

    def forward(self, features: Tensor, boxes: Tensor) -> Tensor:
        """From a (D, H, W) map with attention and (R, 4) boxes in its cells to (R, dim)."""
        patches, attention = features[:-ATTENTION_DIM], features[-ATTENTION_DIM:]
        with autocast(features.device, self.dtype):
            projected = self.projection(patches.permute(1, 2, 0)).relu().permute(2, 0, 1)
        looks = strip_means(patches, boxes, (_PARTS[0], _CORE)).unflatten(1, (2, -1)).mean(1)
        strips = strip_means(attention, boxes, _PARTS).unflatten(1, (len(_PARTS), -1))
        centre = strips[:, :1] + strips[:, -1:]
        agreement, unity = F.cosine_similarity(strips, centre, 2, 1e-3), strips.norm(dim=2)
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.1)
        margins = torch.cat(
            [boxes[:, :2], boxes.new_tensor(patches.shape[:0:-1]) - boxes[:, 2:]], 1
        )
        # Each cue is brought to about the spread of the features.
        cues = (agreement - 0.7) * 8, (unity - 0.8) * 4, sides.log() - 2, margins < _AT_BORDER
        return torch.cat([strip_means(projected, boxes, _PARTS), looks, *cues], 1)
