"""What the proposals from OpenCV's contrib modules share."""

import cv2
import numpy as np
import torch
from torch import Tensor

from wsod_d2.errors import InputError

# Their settings are in pixels, and were chosen for images of VOC's size.
_LONG_EDGE = 500


def require_contrib(method: str) -> None:
    if not hasattr(cv2, "ximgproc"):
        raise InputError(f"{method} needs OpenCV's contrib build (opencv-contrib-python)")


def shrink(image: np.ndarray) -> np.ndarray:
    size = np.array(image.shape[1::-1])
    small = np.maximum(np.rint(size * min(1, _LONG_EDGE / size.max())), 1).astype(int)
    return cv2.resize(image, small.tolist(), interpolation=cv2.INTER_AREA)


def to_corners(boxes: np.ndarray, small: np.ndarray, image: np.ndarray) -> Tensor:
    """From (R, 4) XYWH boxes in the `small` image to XYXY in the full one."""
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    scale = np.divide(image.shape[1::-1], small.shape[1::-1])
    return torch.from_numpy(corners * np.tile(scale, 2)).float()
