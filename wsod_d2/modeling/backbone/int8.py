"""Frozen linear layers in 8-bit integers, which a CPU multiplies twice as fast as floats."""

from typing import Any

import torch
from torch import Tensor, nn

from wsod_d2.modeling.backbone.kernels import LEVELS, ZERO_POINT, quantise, rescale_

_TYPICAL_ROWS = 1024  # oneDNN picks the weights' layout for this many
# A CPU without bfloat16 may lack VNNI. It then adds pairs of products in 16 bits, which must fit.
_WEIGHT_LEVELS = {torch.bfloat16: LEVELS, torch.float32: LEVELS // 2}


class Int8Linear(nn.Linear):
    """Stands in for a `layer`, and keeps its state. Each token and each row of the weights has
    its own scale."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self._packed: tuple[Tensor, ...] = ()

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self._packed = ()

    def _pack(self) -> tuple[Tensor, ...]:
        weight = self.weight.float()
        scales = weight.abs().amax(1).clamp(min=1e-20) / _WEIGHT_LEVELS[self.weight.dtype]
        codes = (weight / scales[:, None]).round().to(torch.int8)
        return (
            torch.ops.onednn.qlinear_prepack(codes, [_TYPICAL_ROWS, self.in_features]),
            scales,
            torch.zeros(len(scales), dtype=torch.long),
            torch.zeros_like(scales) if self.bias is None else self.bias.float(),
        )

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        self._packed = self._packed or self._pack()
        *weight, bias = self._packed
        codes, scales = quantise(x.bfloat16())
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, ZERO_POINT, *weight, None, 1.0, 0, self.weight.dtype, "none", [], ""
        )
        return rescale_(products, scales, bias).unflatten(0, x.shape[:-1])


def use_int8(module: nn.Module) -> None:
    """Replace every linear layer inside `module`."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            use_int8(child)
