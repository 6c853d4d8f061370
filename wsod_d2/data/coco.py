"""A COCO-format file as a data set of boxes. Detectron2's loader also insists on valid masks."""

import json
from pathlib import Path
from typing import Any

from detectron2.structures import BoxMode

from wsod_d2.data.records import Record, register
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath


def _read(content: dict[str, Any], images: StrPath) -> tuple[list[Record], list[str]]:
    categories = sorted(content["categories"], key=lambda category: category["id"])
    numbers = {category["id"]: number for number, category in enumerate(categories)}
    records = {
        image["id"]: {
            "file_name": str(Path(images, image["file_name"].replace("\\", "/"))),
            "image_id": image["id"],
            "height": int(image["height"]),
            "width": int(image["width"]),
            "annotations": [],
        }
        for image in content["images"]
    }
    if len(records) < len(content["images"]) or len(numbers) < len(categories):
        raise ValueError("two images or categories have the same id")
    for item in content["annotations"]:
        left, top, width, height = map(float, item["bbox"])
        records[item["image_id"]]["annotations"].append(
            {
                "bbox": [left, top, width, height],
                "bbox_mode": BoxMode.XYWH_ABS,
                "category_id": numbers[item["category_id"]],
                "iscrowd": int(item.get("iscrowd", 0)),
            }
        )
    return list(records.values()), [str(category["name"]) for category in categories]


def register_coco(name: str, path: StrPath, images: StrPath) -> None:
    """Read the file and register it as `name`, replacing any data set of that name."""
    try:
        records, classes = _read(json.loads(Path(path).read_bytes()), images)
    except KeyError as error:
        raise InputError(f"{path}: not in COCO's format: it lacks the key or id {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not in COCO's format: {error}") from error
    for record in records:
        if not Path(record["file_name"]).is_file():
            raise InputError(f"{record['file_name']}: not found; give the folder with --images")
    register(name, lambda: records, thing_classes=classes)
