"""Loops over bfloat16 rows that would take PyTorch several passes on a CPU.

NumPy has no bfloat16, so they work on its bits: the upper half of a float32's.
"""

import numba
import numpy as np
import torch
from torch import Tensor

LEVELS, ZERO_POINT = 127, 128  # of 8-bit codes

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_f32, _i32 = np.float32, np.int32


def _bits(rows: Tensor) -> np.ndarray:
    return rows.view(torch.int16).view(-1, rows.shape[-1]).numpy()


@_kernel
def _widen(half: np.int16) -> np.float32:
    return _i32(half << 16).view(_f32)


@_kernel
def _narrow(value: np.float32) -> np.int16:
    return np.int16(_i32(_f32(value).view(_i32) + 0x8000) >> 16)


@_kernel
def _quantise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, scales = np.empty(rows.shape, np.uint8), np.empty(len(rows), _f32)
    for n in range(len(rows)):
        row, out, peak = rows[n], codes[n], np.int16(0)
        for k in range(len(row)):
            peak = max(peak, np.int16(row[k] & 0x7FFF))  # without signs, bits sort as values do
        scales[n] = max(_widen(peak), _f32(1e-20)) / LEVELS
        factor = _f32(1) / scales[n]
        for k in range(len(row)):
            out[k] = _i32(_widen(row[k]) * factor + _f32(ZERO_POINT + 0.5))
    return codes, scales


@_kernel
def _rescale(rows: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> None:
    for n in range(len(rows)):
        row, scale = rows[n], scales[n]
        for k in range(len(row)):
            row[k] = _narrow(_widen(row[k]) * scale + bias[k])


@_kernel
def _ordered(half: np.int16) -> np.int16:
    """Bits that sort as the values do. It is its own inverse."""
    return np.int16(half ^ ((half >> 15) & 0x7FFF))


@_kernel
def _exponentiate(rows: np.ndarray) -> np.ndarray:
    sums = np.empty(len(rows), _f32)
    for n in range(len(rows)):
        row, peak, total = rows[n], np.int16(-0x8000), _f32(0)
        for k in range(len(row)):
            peak = max(peak, _ordered(row[k]))
        top = _widen(_ordered(peak))
        for k in range(len(row)):
            power = max((_widen(row[k]) - top) * _f32(np.log2(np.e)), _f32(-100))
            whole = np.floor(power)
            part = power - whole
            # A cubic gives 2 ** part to 1e-4, and `whole` goes into the exponent's bits.
            cubic = _f32(1) + part * (_f32(0.69512) + part * (_f32(0.22764) + part * _f32(0.07706)))
            value = _i32(_f32(cubic).view(_i32) + (_i32(whole) << 23)).view(_f32)
            row[k] = _narrow(value)
            total += value
        sums[n] = total
    return sums


def quantise(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Code (..., D) rows as (N, D) uint8, so that `(codes - ZERO_POINT) * scales` restores them."""
    codes, scales = _quantise(_bits(rows.contiguous()))
    return torch.from_numpy(codes), torch.from_numpy(scales)


def rescale_(rows: Tensor, scales: Tensor, bias: Tensor) -> Tensor:
    """Multiply (N, D) rows by (N,) `scales` and add a (D,) `bias`, both float32, in place."""
    if rows.dtype != torch.bfloat16:
        return torch.addcmul(bias, rows, scales[:, None], out=rows)
    _rescale(_bits(rows), scales.numpy(), bias.numpy())
    return rows


def softmax_product_(logits: Tensor, values: Tensor) -> Tensor:
    """`logits.softmax(-1) @ values`, which overwrites the logits."""
    sums = torch.from_numpy(_exponentiate(_bits(logits)))
    return rescale_(logits @ values, 1 / sums, sums.new_zeros(values.shape[-1]))
