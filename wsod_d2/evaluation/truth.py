"""True boxes, for evaluators alone."""

from typing import Any

import torch
from detectron2.data import DatasetCatalog
from detectron2.structures import Boxes, BoxMode, Instances
from torch import Tensor


def true_objects(dataset_name: str) -> dict[Any, Instances]:
    """By image id: `gt_boxes`, `gt_classes`, and whether each is `difficult` or a `crowd`."""
    truth = {}
    for record in DatasetCatalog.get(dataset_name):
        items = record.get("annotations", ())
        boxes = [BoxMode.convert(x["bbox"], x["bbox_mode"], BoxMode.XYXY_ABS) for x in items]
        truth[record["image_id"]] = Instances(
            (record.get("height"), record.get("width")),
            gt_boxes=Boxes(torch.tensor(boxes)),
            gt_classes=torch.tensor([x["category_id"] for x in items], dtype=torch.long),
            difficult=torch.tensor([bool(x.get("difficult")) for x in items], dtype=torch.bool),
            crowd=torch.tensor([bool(x.get("iscrowd")) for x in items], dtype=torch.bool),
        )
    return truth


def true_boxes(dataset_name: str, difficult: bool) -> dict[Any, dict[int, Tensor]]:
    """(N, 4) XYXY boxes by image id and class, with or without `difficult` ones and crowds."""
    truth = {}
    for image_id, objects in true_objects(dataset_name).items():
        kept = objects if difficult else objects[~(objects.difficult | objects.crowd)]
        classes, boxes = kept.gt_classes, kept.gt_boxes.tensor
        truth[image_id] = {category: boxes[classes == category] for category in classes.tolist()}
    return truth
