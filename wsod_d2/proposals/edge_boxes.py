"""EdgeBoxes (Zitnick and Dollár 2014), from OpenCV's contrib modules."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from wsod_d2.errors import InputError
from wsod_d2.proposals.opencv import require_contrib, shrink, to_corners

_BLUR = 2.0
_MIN_SIDE = 32  # the structured-edge model's patch
_WHOLE_IMAGE_SCORE = 0.01  # OpenCV's lowest


def _structure_tensor(channels: np.ndarray) -> np.ndarray:
    """The (H, W, 3) products xx, yy and xy of the gradients, summed over channels."""
    dx, dy = (np.atleast_3d(cv2.Sobel(channels, cv2.CV_32F, *axis)) for axis in ((1, 0), (0, 1)))
    return np.dstack([(dx * dx).sum(2), (dy * dy).sum(2), (dx * dy).sum(2)])


def _thin(strength: np.ndarray, tensor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the strengths that peak along the tensor's main axis, and give that from 0 to pi."""
    xx, yy, xy = cv2.split(tensor)
    normal = np.arctan2(2 * xy, xx - yy) / 2 % np.float32(np.pi)
    y, x = np.indices(strength.shape, np.float32)
    thin = strength.copy()
    for step in (-1, 1):
        beside_x, beside_y = x + step * np.cos(normal), y + step * np.sin(normal)
        thin[strength < cv2.remap(strength, beside_x, beside_y, cv2.INTER_LINEAR)] = 0
    return thin, normal


def gradient_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin colour edges of a BGR image (Di Zenzo 1986): strengths from 0 to 1, and normals."""
    lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
    tensor = _structure_tensor(cv2.GaussianBlur(lab, (0, 0), _BLUR))
    xx, yy, xy = cv2.split(tensor)
    strength = np.sqrt((xx + yy + np.hypot(xx - yy, 2 * xy)) / 2)
    return _thin(strength / max(strength.max(), 1), tensor)


def load_edge_model(content: bytes) -> Any:
    """Open the bytes of OpenCV's structured-edge model, packed by gzip or not."""
    require_contrib("EdgeBoxes")
    with TemporaryDirectory() as folder:  # OpenCV reads only files
        path = Path(folder, "model.yml.gz")
        path.write_bytes(content)
        storage = cv2.FileStorage()
        with suppress(cv2.error):
            storage.open(str(path), cv2.FILE_STORAGE_READ)
            # Without this number, OpenCV divides by zero and takes the process down.
            if storage.getNode("options").getNode("shrinkNumber").real() >= 1:
                return cv2.ximgproc.createStructuredEdgeDetection(str(path))
    raise InputError("MODEL.PROPOSAL_GENERATOR.EDGE_MODEL: not a structured-edge model of OpenCV")


def structured_edges(image: np.ndarray, model: Any) -> tuple[np.ndarray, np.ndarray]:
    """As `gradient_edges`, by a structured forest (Dollár and Zitnick 2013)."""
    edges = model.detectEdges(image[:, :, ::-1].astype(np.float32) / 255)
    # Not the model's computeOrientation, which takes horizontal edges for vertical ones.
    return _thin(edges, cv2.GaussianBlur(_structure_tensor(edges), (0, 0), _BLUR))


def edge_boxes(image: np.ndarray, count: int, edge_model: Any = None) -> tuple[Tensor, Tensor]:
    """Propose up to `count` XYXY boxes for an (H, W, 3) BGR image, and their scores, best first.

    An image that gives no box, being tiny or blank, is its own proposal.
    """
    require_contrib("EdgeBoxes")
    small = shrink(image)
    boxes: Any = ()
    if min(small.shape[:2]) >= _MIN_SIDE:
        edges = structured_edges(small, edge_model) if edge_model else gradient_edges(small)
        boxes, scores = cv2.ximgproc.createEdgeBoxes(maxBoxes=count).getBoundingBoxes(*edges)
    if not len(boxes):
        whole = torch.tensor([[0.0, 0.0, *image.shape[1::-1]]])
        return whole, torch.tensor([_WHOLE_IMAGE_SCORE])
    boxes = np.add(boxes, (-1, -1, 1, 1))  # OpenCV counts from 1, and between pixel centres
    return to_corners(boxes, small, image), torch.from_numpy(scores.ravel())
