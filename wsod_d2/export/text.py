"""Boxes as a table for the terminal."""

from detectron2.structures import Instances
from tabulate import tabulate

_COLUMNS = "image", "class", "score", "left", "top", "right", "bottom"


def format_detections(found: dict[str, Instances], class_names: list[str]) -> str:
    rows = [
        [name, class_names[category], float(score), *box.round().long().tolist()]
        for name, image in found.items()
        for category, score, box in zip(
            image.pred_classes, image.scores, image.pred_boxes.tensor, strict=True
        )
    ]
    # Names such as "007" must stay text. tabulate refuses to be told so of an empty table.
    return tabulate(rows, _COLUMNS, floatfmt=".2f", disable_numparse=[0, 1] if rows else True)
