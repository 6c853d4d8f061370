"""Finding and decoding images."""

from pathlib import Path

import cv2
import numpy as np
import torch

from wsod_d2.errors import InputError
from wsod_d2.files import StrPath

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def list_images(folder: StrPath) -> list[str]:
    """List the images at any depth as sorted relative paths, without hidden files and folders."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    paths = (p.relative_to(folder) for p in folder.rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(p.as_posix() for p in paths if not any(part[0] == "." for part in p.parts))


def read_image(path: StrPath, channel_order: str = "BGR") -> np.ndarray:
    """Decode to (H, W, 3) uint8 in "BGR" or "RGB" order, turned upright by its EXIF orientation."""
    data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR)
    except cv2.error:  # empty, or past OpenCV's pixel limit
        image = None
    if image is None:
        raise InputError(f"{path}: cannot be decoded; it is damaged, too large or not an image")
    return from_bgr(image, channel_order)


def from_bgr(image: np.ndarray, channel_order: str) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if channel_order == "RGB" else image


def to_tensor(image: np.ndarray) -> torch.Tensor:
    """View an (H, W, 3) array as a (3, H, W) tensor."""
    return torch.from_numpy(np.require(image, requirements="CW")).permute(2, 0, 1)
