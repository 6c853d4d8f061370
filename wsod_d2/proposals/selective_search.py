"""Selective Search (Uijlings et al. 2013), from OpenCV's contrib modules."""

import cv2
import numpy as np
import torch
from torch import Tensor

from wsod_d2.errors import InputError

# Its segmentation settings are in pixels, and were chosen for images of VOC's size.
_LONG_EDGE = 500


def selective_search(image: np.ndarray) -> Tensor:
    """Propose (R, 4) XYXY boxes for an (H, W, 3) BGR image in the fast mode, largest first."""
    if not hasattr(cv2, "ximgproc"):
        raise InputError("Selective Search needs OpenCV's contrib build (opencv-contrib-python)")
    size = np.array(image.shape[1::-1])
    small = np.maximum(np.rint(size * min(1, _LONG_EDGE / size.max())), 1).astype(int)
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.resize(image, small.tolist(), interpolation=cv2.INTER_AREA))
    search.switchToSelectiveSearchFast()
    # OpenCV's order is random; sorting makes the result repeatable.
    boxes = np.unique(np.reshape(search.process(), (-1, 4)), axis=0)
    boxes = boxes[np.argsort(-boxes[:, 2] * boxes[:, 3], kind="stable")]
    boxes[:, 2:] += boxes[:, :2]
    return torch.from_numpy(boxes * np.tile(size / small, 2)).float()
