"""The MATLAB files in which Selective Search, MCG and EdgeBoxes proposals are published."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.special import logit

from wsod_d2.errors import InputError
from wsod_d2.proposals.files import Proposals


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            content = loadmat(file)
        except NotImplementedError as error:
            raise InputError(f"{path}: is a v7.3 file; save it in MATLAB with -v7") from error
        except Exception as error:  # SciPy reports a damaged file in many ways
            raise InputError(f"{path}: damaged, or not a MATLAB file") from error
    if "boxes" not in content:
        raise InputError(f"{path}: has no variable named 'boxes'")
    return content


def _checked(path: Path, boxes: np.ndarray, scores: np.ndarray | None) -> Proposals:
    if boxes.dtype.kind not in "iuf" or (boxes.size and boxes.shape[1:] != (4,)):
        raise InputError(f"{path}: an image's boxes must be numbers in 4 columns")
    boxes = boxes.astype(np.float32).reshape(-1, 4)
    scores = np.zeros(len(boxes)) if scores is None else scores.ravel()
    if len(scores) != len(boxes):
        raise InputError(f"{path}: an image has {len(boxes)} boxes and {len(scores)} scores")
    return boxes, scores.astype(np.float32)


def _from_yxyx(path: Path, boxes: np.ndarray, scores: np.ndarray | None) -> Proposals:
    """Convert y1 x1 y2 x2, 1-based and inclusive."""
    boxes, scores = _checked(path, boxes, scores)
    return boxes[:, [1, 0, 3, 2]] - np.array([1, 1, 0, 0], np.float32), scores


def read_split_file(path: Path, names: list[str]) -> list[Proposals]:
    """Read the named images from a Selective Search or EdgeBoxes file of a whole split."""
    content = _load(path)
    if content["boxes"].dtype != object:
        raise InputError(f"{path}: holds one image's boxes; give the folder of all such files")
    boxes = content["boxes"].ravel()
    scores = [None] * len(boxes)
    if "boxScores" in content:  # EdgeBoxes' run from 0 to 1
        scores = [logit(row.clip(1e-6, 1 - 1e-6)) for row in content["boxScores"].ravel()]
    listed = names  # without a list of its own, the file is in the data set's order
    if "images" in content:
        listed = [
            str(np.ravel(name)[0]).strip().removesuffix(".jpg")
            for name in content["images"].ravel()
        ]
    if not len(listed) == len(boxes) == len(scores):
        raise InputError(f"{path}: has boxes for {len(boxes)} images, not {len(listed)}")
    rows = {name: row for row, name in enumerate(listed)}
    if missing := [name for name in names if name not in rows]:
        raise InputError(f"{path}: no proposals for the image '{missing[0]}'")
    return [_from_yxyx(path, boxes[rows[name]], scores[rows[name]]) for name in names]


def read_image_files(folder: Path, names: list[str]) -> list[Proposals]:
    """Read MCG's `<name>.mat` or Fast R-CNN's `<name>_boxes.mat` files, at any depth."""
    paths = {path.stem: path for path in folder.rglob("*.mat")}
    found = []
    for name in names:
        if path := paths.get(name):
            content = _load(path)
            found.append(_from_yxyx(path, content["boxes"], content.get("scores")))
        elif path := paths.get(f"{name}_boxes"):
            boxes, scores = _checked(path, _load(path)["boxes"], None)
            found.append((boxes + np.array([0, 0, 1, 1], np.float32), scores))  # 0-based, inclusive
        else:
            raise InputError(f"{folder}: has neither {name}.mat nor {name}_boxes.mat")
    return found
