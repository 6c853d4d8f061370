"""Which patches a vision transformer treats as one object.

Two sheep have the same features. But in one head of DINOv2's last block, each sheep's patches
attend to that sheep alone.
"""

import torch
from timm.layers import Attention
from torch import Tensor
from torch.nn import functional as F

ATTENTION_DIM = 64
# Which head that is depends on the weights. These are from benchmarks/object_head.py.
OBJECT_HEADS = {
    "vit_small_patch14_reg4_dinov2.lvd142m": 2,
    "vit_base_patch14_reg4_dinov2.lvd142m": 11,
}


def head_logits(attention: Attention, tokens: Tensor, head: int) -> Tensor:
    """The (B, P, P) attention logits of one head, for a block's normalised (B, P, D) input."""
    layer = attention.qkv
    rows = torch.arange(layer.out_features).view(3, attention.num_heads, -1)[:2, head].flatten()
    bias = None if layer.bias is None else layer.bias[rows]
    queries, keys = F.linear(tokens, layer.weight[rows], bias).chunk(2, 2)
    return attention.q_norm(queries) * attention.scale @ attention.k_norm(keys).mT


def _orthonormal(columns: Tensor) -> Tensor:
    return torch.linalg.qr(columns.float()).Q.to(columns.dtype)


def attention_codes(logits: Tensor) -> Tensor:
    """Turn (B, P, P) attention logits into (B, P, ATTENTION_DIM) unit vectors.

    The product of two is about the Bhattacharyya coefficient of the two patches' attention: 1 if
    they look at the same places, and 0 if at none in common. Each image has its own basis, so
    nothing but products within an image has a meaning.
    """
    roots = (logits / 2).softmax(2)
    roots = roots / roots.float().norm(dim=2, keepdim=True).to(roots.dtype)
    # One step of subspace iteration, from evenly spaced rows so that it needs no random numbers.
    count = roots.shape[1]
    start = torch.linspace(0, count - 1, min(count, ATTENTION_DIM), device=roots.device).long()
    basis = _orthonormal(roots.mT @ _orthonormal(roots @ roots[:, start].mT))
    codes = F.normalize((roots @ basis).float(), dim=2).to(logits.dtype)
    return F.pad(codes, (0, ATTENTION_DIM - len(start)))
