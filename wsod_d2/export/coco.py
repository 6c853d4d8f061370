"""Boxes as a COCO-format file."""

import json
from typing import Any

from detectron2.structures import Instances

from wsod_d2.files import StrPath, atomic_path


def write_coco(path: StrPath, found: dict[str, Instances], class_names: list[str]) -> None:
    """Write the detections in each named image. All ids count from 1."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, instances) in enumerate(found.items(), 1):
        height, width = instances.image_size
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        columns = instances.pred_boxes.tensor, instances.scores, instances.pred_classes
        for box, score, category in zip(*(column.tolist() for column in columns), strict=True):
            x1, y1, x2, y2 = (round(value, 2) for value in box)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category + 1,
                    "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                    "area": round((x2 - x1) * (y2 - y1), 2),
                    "iscrowd": 0,
                    "score": round(score, 5),
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(class_names, 1)]
    content = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content))
