"""Class maps: where a linear classifier on patches, trained from tags, sees each class."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area

_FOCAL_POWER, _FOCAL_FLOOR = 3, 0.01
_AFFINITY_TEMPERATURE, _SMOOTHING_STEPS = 0.1, 3
_JOINT_TEMPERATURE, _JOINT_STEPS = 1 / 6, 2  # for the sum of two similarities
_BACKGROUND_QUANTILE = 0.1
UPSAMPLING = 2
_EXTENT_LEVELS, _EXTENT_MASS = (0.2, 0.35, 0.5, 0.65, 0.8), 0.5
_THRESHOLD_SHIFTS, _SHIFT_COST = np.arange(-6, 7) / 20, 3


def pooled_logits(logits: Tensor) -> Tensor:
    """Pool (B, C, P) patch logits to (B, C) image logits (Araslanov and Roth 2020).

    Each class is averaged over the patches that it wins from the others and from a constant
    background, and is penalised for winning few.
    """
    masks = F.pad(logits, (0, 0, 1, 0), value=1.0).softmax(1)[:, 1:]
    area = masks.mean(2)
    penalty = (1 - area) ** _FOCAL_POWER * torch.log(_FOCAL_FLOOR + area)
    return (masks * logits).mean(2) / (area + 1e-3) + penalty


def _walk(affinity: Tensor, values: Tensor, steps: int) -> Tensor:
    values = values.to(affinity.dtype)
    for _ in range(steps):
        values = affinity @ values
    return values.float()


def smooth_by_affinity(features: Tensor, values: Tensor, steps: int) -> Tensor:
    """Average (P, T) values between the patches that have similar (P, D) features."""
    unit = F.normalize(features.float()).to(features.dtype)
    return _walk((unit @ unit.T / _AFFINITY_TEMPERATURE).softmax(1), values, steps)


def smooth_within_objects(features: Tensor, attention: Tensor, values: Tensor) -> Tensor:
    """As `smooth_by_affinity`, between patches that are also similar in their attention codes."""
    unit = torch.cat([F.normalize(features.float()).to(features.dtype), attention], 1)
    # A patch counts less the more are like it, or a wide background would drown a small object.
    affinity = (unit @ unit.T / _JOINT_TEMPERATURE).softmax(1).T
    return _walk(affinity / affinity.sum(1, keepdim=True), values, _JOINT_STEPS)


def class_maps(
    features: Tensor, logits: Tensor, attention: Tensor | None = None, peaks: Tensor | None = None
) -> Tensor:
    """Turn one image's (P, T) patch logits, for its T tags, into (P, T) maps from 0 to 1.

    Logits are averaged between patches with similar (P, D) `features`. Each map is then scaled from
    the image's own background level to its peak, because a transformer spreads some evidence of a
    class over the whole image. A patch stays only in the map where it is highest.

    Args:
        attention: (P, K) codes, which then count in the similarity too.
        peaks: (T,) the least logits that count as peaks.
    """
    mean = logits.mean(0)  # taken out meanwhile, as bfloat16 has few digits
    if attention is None:
        smooth = mean + smooth_by_affinity(features, logits - mean, _SMOOTHING_STEPS)
    else:
        smooth = mean + smooth_within_objects(features, attention, logits - mean)
    peaks = smooth.amax(0) if peaks is None else peaks.maximum(smooth.amax(0))
    floor = smooth.quantile(_BACKGROUND_QUANTILE, 0)
    maps = ((smooth - floor) / (peaks - floor).clamp(min=1e-6)).clamp(min=0)
    return maps * (maps == maps.amax(1, keepdim=True))


def component_boxes(class_map: Tensor, threshold: float, min_mass: float) -> Tensor:
    """Box the connected parts of an (H, W) map above `threshold` times its peak.

    Returns:
        (S, 4) XYXY in cells, S >= 1: the parts with at least `min_mass` times the heaviest's mass.
    """
    fine = F.interpolate(class_map[None, None], scale_factor=UPSAMPLING, mode="bilinear")
    values = fine[0, 0].cpu().numpy()
    parts, _ = ndimage.label(values >= threshold * values.max())
    mass = np.bincount(parts.ravel(), values.ravel())[1:]
    boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(parts)])
    return torch.from_numpy(boxes[mass >= min_mass * mass.max()]) / UPSAMPLING


def largest_share(boxes: Tensor, class_map: Tensor) -> Tensor:
    """The share of the map that the largest of some boxes, in cells, covers."""
    return box_area(boxes).max() / class_map.numel()


def map_extents(class_map: Tensor) -> Tensor:
    """At each of several levels, the shares of the image that an (H, W) map and its largest
    component's box cover."""
    class_map, shares = class_map.cpu(), []
    for level in _EXTENT_LEVELS:
        shares.append((class_map >= level * class_map.max()).float().mean())
        shares.append(largest_share(component_boxes(class_map, level, _EXTENT_MASS), class_map))
    return torch.stack(shares).float()


def sized_threshold(
    class_map: Tensor, threshold: float, min_mass: float, prior: Callable[[Tensor], Tensor]
) -> float:
    """The best threshold for `component_boxes`, by closeness to the given one times `prior`.

    Args:
        prior: weighs the share of the image that the largest box covers.
    """
    shifts = [shift for shift in _THRESHOLD_SHIFTS if 0 <= threshold + shift <= 1]
    cuts = [component_boxes(class_map, threshold + shift, min_mass) for shift in shifts]
    shares = torch.stack([largest_share(boxes, class_map) for boxes in cuts])
    closeness = torch.exp(-_SHIFT_COST * torch.tensor(shifts) ** 2)
    return float(threshold + shifts[int((closeness * prior(shares)).argmax())])
