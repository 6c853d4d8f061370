"""Accuracy and errors of detections, by class and by object size."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from detectron2.evaluation.pascal_voc_evaluation import voc_ap
from detectron2.structures import Instances
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import Tensor
from torchvision.ops import box_area

from wsod_d2.evaluation.corloc import is_localised
from wsod_d2.evaluation.errors import KINDS, compare, match, sort_errors, touches

# COCO's ranges of area, in pixels.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_ANY_SIZE = (0, 1e10)
_IN_CROWD = 0.5

Row = dict[str, float | None]


def _within(boxes: Tensor, size: tuple[float, float]) -> Tensor:
    return (box_area(boxes) >= size[0]) & (box_area(boxes) < size[1])


def _percent(values: Any) -> float | None:
    return 100 * float(np.mean(values)) if len(values) else None


@dataclass
class _Class:
    """One class's results. Each list has an entry for each image, to be joined."""

    boxes: list[Tensor] = field(default_factory=list)
    scores: list[Tensor] = field(default_factory=list)
    kinds: list[Tensor] = field(default_factory=list)
    objects: list[Tensor] = field(default_factory=list)
    # For each object, the best score among the boxes that touch it.
    touched: list[Tensor] = field(default_factory=list)
    # For each image with the class: its largest object, and whether the top box hits any.
    largest: list[Tensor] = field(default_factory=list)
    localised: list[Tensor] = field(default_factory=list)

    def add(self, found: Instances, best: Instances, own: Instances, others: Tensor) -> None:
        boxes, scores, objects = found.pred_boxes.tensor, found.scores, own.gt_boxes.tensor
        nearest, _ = match(boxes, objects)
        hit, ignored = nearest >= 0, own.difficult | own.crowd
        counts = ~(compare(boxes, objects[own.crowd])[1] >= _IN_CROWD).any(1)
        counts[hit] = ~ignored[nearest[hit]]
        # A hit has the size of its object.
        sized = boxes.index_put((hit,), objects[nearest[hit]])
        self.boxes.append(sized[counts])
        self.scores.append(scores[counts])
        self.kinds.append(sort_errors(boxes, objects, others)[counts])
        self.objects.append(objects[~ignored])
        reach = scores[:, None].where(touches(boxes, objects[~ignored]), -1)
        self.touched.append(torch.nn.functional.pad(reach, (0, 0, 0, 1), value=-1).amax(0))
        if len(own):
            self.largest.append(objects[box_area(objects).argmax(), None])
            self.localised.append(torch.tensor([is_localised(best, objects)]))

    def row(self, size: tuple[float, float], eleven_points: bool) -> Row | None:
        """None if there is no object of this size."""
        objects = _within(torch.cat(self.objects), size) if self.objects else torch.zeros(0)
        if not objects.any():
            return None
        scores, order = torch.cat(self.scores).sort(descending=True, stable=True)
        kinds, fits = torch.cat(self.kinds)[order], _within(torch.cat(self.boxes), size)[order]
        hits = (kinds[fits] == KINDS.index("right")).cumsum(0).numpy()
        precision = hits / np.arange(1, len(hits) + 1)
        # Errors are those of as many boxes as there are objects, so they need no threshold.
        counted = kinds[: len(objects)][fits[: len(objects)]].numpy()
        lowest = scores[: len(objects)][-1] if len(scores) else 0
        localised = torch.cat(self.localised)[_within(torch.cat(self.largest), size)]
        return {
            "objects": int(objects.sum()),
            "mAP": 100 * float(voc_ap(hits / int(objects.sum()), precision, eleven_points)),
            "CorLoc": _percent(localised.numpy()),
            **{kind: _percent(counted == number) for number, kind in enumerate(KINDS)},
            "missed": _percent((torch.cat(self.touched)[objects] < lowest).numpy()),
        }


def _mean_row(rows: Sequence[Row]) -> Row:
    columns = {key: [v for row in rows if (v := row[key]) is not None] for key in rows[0]}
    means = {key: float(np.mean(values)) if values else None for key, values in columns.items()}
    return means | {"objects": sum(columns["objects"])}


class Analysis:
    """Collects images with `add`. docs/evaluation.md defines every figure of `results`.

    Args:
        eleven_points: whether mAP is VOC 2007's, and not the area under the curve.
    """

    def __init__(self, class_names: Sequence[str], eleven_points: bool = False) -> None:
        self.class_names = class_names
        self.eleven_points = eleven_points
        self._classes = [_Class() for _ in class_names]
        self._images = 0
        self._coco: dict[str, list[dict[str, Any]]] = {"truth": [], "found": []}

    def add(self, found: Instances, best: Instances, truth: Instances) -> None:
        """Add an image's detections, each class's top box, and its `true_objects`."""
        found = found[found.scores.argsort(descending=True, stable=True)]
        for category in torch.cat([found.pred_classes, truth.gt_classes]).unique().tolist():
            own = truth.gt_classes == category
            self._classes[category].add(
                found[found.pred_classes == category],
                best[best.pred_classes == category],
                truth[own],
                truth.gt_boxes.tensor[~own],
            )
        self._images += 1
        # COCO has no `difficult`, but it ignores an object whose area is in no range.
        areas = truth.gt_boxes.area().where(~truth.difficult, -1)
        self._record("truth", truth.gt_boxes, truth.gt_classes, area=areas, iscrowd=truth.crowd)
        areas = found.pred_boxes.area()
        self._record("found", found.pred_boxes, found.pred_classes, area=areas, score=found.scores)

    def _record(self, name: str, boxes: Any, classes: Tensor, **columns: Tensor) -> None:
        corners, items = boxes.tensor, self._coco[name]
        columns["bbox"] = torch.cat([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1)
        columns["category_id"] = classes
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            item = dict(zip(columns, values, strict=True))
            items.append({"id": len(items) + 1, "image_id": self._images, **item})

    def _coco_precision(self) -> np.ndarray:
        """By IoU, recall, class and size, the first size being any. -1 where there is no object."""
        sets = []
        with contextlib.redirect_stdout(io.StringIO()):
            for annotations in self._coco.values():
                sets.append(COCO())
                sets[-1].dataset = {
                    "images": [{"id": number + 1} for number in range(self._images)],
                    "categories": [{"id": number} for number in range(len(self.class_names))],
                    "annotations": annotations,
                }
                sets[-1].createIndex()
            evaluation = COCOeval(sets[0], sets[1], "bbox")
            evaluation.params.maxDets = [100]
            evaluation.evaluate()
            evaluation.accumulate()
        return evaluation.eval["precision"][..., 0]

    def results(self) -> dict[str, Any]:
        """Rows of figures in percent: `all`, and by name the `sizes` and `classes` with objects."""
        precision, tables = self._coco_precision(), {}
        for column, (title, size) in enumerate({"all": _ANY_SIZE, **SIZES}.items()):
            rows = {}
            for category, name in enumerate(self.class_names):
                if row := self._classes[category].row(size, self.eleven_points):
                    curves = precision[:, :, category, column]
                    rows[name] = row | {"AP": _percent(curves), "AP75": _percent(curves[5])}
            tables[title] = rows
        means = {title: _mean_row(list(rows.values())) for title, rows in tables.items() if rows}
        return {"all": means.pop("all"), "sizes": means, "classes": tables["all"]}
