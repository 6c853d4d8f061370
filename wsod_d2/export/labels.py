"""Which detections in a training image become its labels."""

import torch
from detectron2.structures import Instances

from wsod_d2.labeling.geometry import overlaps

CONFIDENT = 0.5
_NESTED_SHARE = 0.5


def select_labels(output: dict[str, Instances], tags: list[int]) -> Instances:
    """For each tag, its best box and any confident one of another object. Other classes get none.

    Args:
        output: `instances`, best first, and `best_per_class`, as the model gives them.
    """
    found, best = output["instances"].to("cpu"), output["best_per_class"].to("cpu")
    found = found[found.scores >= CONFIDENT]
    # NMS leaves parts of an object and boxes around a group, as their IoU with it is low.
    boxes, classes = found.pred_boxes.tensor[None], found.pred_classes
    inside = overlaps(boxes, boxes)[1][0] > _NESTED_SHARE
    nested = (inside | inside.T) & (classes[:, None] == classes)
    keep = torch.zeros(len(found), dtype=torch.bool)
    for index in range(len(found)):
        keep[index] = not nested[index, keep].any()
    both = Instances.cat([found[keep], best[~torch.isin(best.pred_classes, classes)]])
    return both[torch.isin(both.pred_classes, torch.tensor(tags, dtype=torch.long))]
