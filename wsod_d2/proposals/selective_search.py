"""Selective Search (Uijlings et al. 2013), from OpenCV's contrib modules."""

import cv2
import numpy as np
from torch import Tensor

from wsod_d2.proposals.opencv import require_contrib, shrink, to_corners


def selective_search(image: np.ndarray) -> Tensor:
    """Propose (R, 4) XYXY boxes for an (H, W, 3) BGR image in the fast mode, largest first."""
    require_contrib("Selective Search")
    small = shrink(image)
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(small)
    search.switchToSelectiveSearchFast()
    # OpenCV's order is random; sorting makes the result repeatable.
    boxes = np.unique(np.reshape(search.process(), (-1, 4)), axis=0)
    return to_corners(boxes[np.argsort(-boxes[:, 2] * boxes[:, 3], kind="stable")], small, image)
