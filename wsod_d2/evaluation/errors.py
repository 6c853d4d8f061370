"""What is wrong with a box."""

import torch
from torch import Tensor

from wsod_d2.labeling.geometry import overlaps

HIT_IOU = 0.5
KINDS = ("right", "part", "group", "loose", "duplicate", "wrong class", "background")

_PART_INSIDE, _GROUP_COVERS, _NEAR_IOU = 0.75, 0.5, 0.1


def compare(boxes: Tensor, objects: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The (R, N) IoU, share of each box inside each object, and share of each object covered."""
    iou, inside = overlaps(boxes[None], objects[None])
    return iou[0], inside[0], overlaps(objects[None], boxes[None])[1][0].T


def touches(boxes: Tensor, objects: Tensor) -> Tensor:
    """(R, N), true where a box is on an object, however badly it fits."""
    iou, inside, covered = compare(boxes, objects)
    return (iou >= _NEAR_IOU) | (inside >= _PART_INSIDE) | (covered >= _GROUP_COVERS)


def match(boxes: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
    """PASCAL VOC's rule, for one class's boxes, best first.

    Returns:
        The (R,) object that each box overlaps most, or -1 if by less than `HIT_IOU`, and whether
        it is the first box on that object.
    """
    if not len(objects):
        return torch.full((len(boxes),), -1), torch.zeros(len(boxes), dtype=torch.bool)
    overlap, nearest = compare(boxes, objects)[0].max(1)
    nearest = nearest.where(overlap >= HIT_IOU, -1)
    return nearest, (nearest >= 0) & ~(nearest[:, None] == nearest).tril(-1).any(1)


def sort_errors(boxes: Tensor, objects: Tensor, others: Tensor) -> Tensor:
    """Index each of one class's boxes, best first, in `KINDS`.

    Args:
        objects, others: the image's true boxes of that class, and of all other classes.
    """
    nearest, first = match(boxes, objects)
    _, inside, covered = compare(boxes, objects)
    tests = {  # the first that holds names the box
        "right": first,
        "duplicate": nearest >= 0,
        "part": (inside >= _PART_INSIDE).any(1),
        "group": (covered >= _GROUP_COVERS).sum(1) >= 2,
        "wrong class": (compare(boxes, others)[0] >= HIT_IOU).any(1),
        "loose": touches(boxes, objects).any(1),
        "background": torch.ones_like(first),
    }
    order = torch.tensor([KINDS.index(kind) for kind in tests])
    return order[torch.stack(list(tests.values())).byte().argmax(0)]
