"""Box arithmetic on padded batches."""

import torch
from torch import Tensor

_SHIFT, _MAX_SHIFT = 0.12, 0.4  # of a side


def overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """For (B, R, 4) and (B, S, 4) XYXY boxes, the (B, R, S) IoU and share of each box inside."""
    a, b = boxes[:, :, None].unbind(3), others[:, None].unbind(3)
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp(min=0)
    height = (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp(min=0)
    shared = width * height
    area = ((a[2] - a[0]) * (a[3] - a[1])).clamp(min=1e-9)
    return shared / (area + (b[2] - b[0]) * (b[3] - b[1]) - shared), shared / area


def with_shifted_copies(boxes: Tensor, copies: int) -> Tensor:
    """Follow (B, S, 4) XYXY boxes with `copies` rounds of them, each edge moved at random."""
    repeated = boxes.repeat(1, copies, 1)
    sides = (repeated[:, :, 2:] - repeated[:, :, :2]).repeat(1, 1, 2)
    shifts = (_SHIFT * torch.randn_like(repeated)).clamp(-_MAX_SHIFT, _MAX_SHIFT)
    return torch.cat([boxes, repeated + sides * shifts], 1)
