"""Where to look again at a small seed, and what to keep of what is seen there."""

import torch
from torch import Tensor

from wsod_d2.labeling.geometry import overlaps

SMALL = 100  # cells
_MARGIN_SHARE, _MARGIN_CELLS = 0.25, 1.5
_PATCHES, _MIN_ZOOM, _MAX_ZOOM = 256, 1.5, 4
_MIN_INSIDE = 0.4


def zoom_window(box: Tensor, grid: tuple[int, int]) -> tuple[Tensor, int] | None:
    """For a box in the cells of an (H, W) grid, a window around it and the number of patches to
    give that window. None if the box is large enough as it is."""
    size = box[2:] - box[:2]
    if size.prod() >= SMALL:
        return None
    margin = _MARGIN_SHARE * size + _MARGIN_CELLS
    low, high = (
        (box[:2] - margin).clamp(min=0),
        (box[2:] + margin).minimum(box.new_tensor(grid[::-1])),
    )
    cells = float((high - low).prod())
    patches = min(max(_PATCHES, cells * _MIN_ZOOM**2), cells * _MAX_ZOOM**2)
    return torch.cat([low, high]), round(patches)


def crop_window(image: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
    """Cut an XYXY window from a (3, H, W) image, and give that window in whole pixels too."""
    window = torch.cat([window[:2].floor(), window[2:].ceil()])
    window = window.minimum(window.new_tensor(image.shape[:0:-1] * 2))
    left, top, right, bottom = window.long().tolist()
    return image[:, top:bottom, left:right], window


def replacements(box: Tensor, found: Tensor) -> Tensor:
    """Those of the (S, 4) boxes `found` around `box` that lie largely in it, or else `box`."""
    inside = overlaps(found[None], box[None, None])[1][0, :, 0] > _MIN_INSIDE
    return found[inside] if inside.any() else box[None]
