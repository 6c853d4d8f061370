"""The number format of matrix products."""

from functools import cache

import torch
from detectron2.config import CfgNode
from llvmlite.binding import get_host_cpu_features

from wsod_d2.errors import InputError


@cache
def _has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Emulated bfloat16 is several times slower than float32.
    features = get_host_cpu_features()
    return device_type == "cpu" and bool(features.get("avx512bf16") or features.get("amx-bf16"))


def compute_dtype(cfg: CfgNode) -> torch.dtype:
    precision = cfg.MODEL.PRECISION
    if precision == "auto":
        precision = "bf16" if _has_bfloat16(torch.device(cfg.MODEL.DEVICE).type) else "fp32"
    if precision not in ("bf16", "fp32"):
        raise InputError(f"MODEL.PRECISION must be auto, bf16 or fp32, not '{precision}'")
    return torch.bfloat16 if precision == "bf16" else torch.float32


def has_int8_layers(cfg: CfgNode) -> bool:
    """Whether a frozen transformer multiplies in 8 bits."""
    automatic = cfg.MODEL.PRECISION == "auto" and cfg.MODEL.DEVICE == "cpu"
    return automatic and bool(get_host_cpu_features().get("avx2"))


def precision_key(cfg: CfgNode) -> str:
    """The number formats, for the keys of cached results."""
    return str(compute_dtype(cfg)) + " int8" * has_int8_layers(cfg)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
