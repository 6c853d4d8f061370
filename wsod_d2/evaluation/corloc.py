"""CorLoc: how often the top box of a class that is present hits one of its objects."""

from collections import defaultdict
from typing import Any

import numpy as np
from detectron2.data import MetadataCatalog
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Boxes, Instances, pairwise_iou
from detectron2.utils import comm
from torch import Tensor

from wsod_d2.evaluation.errors import HIT_IOU
from wsod_d2.evaluation.truth import true_boxes


def is_localised(found: Instances, objects: Tensor) -> bool:
    """Whether the best of a class's detections hits one of its (N, 4) objects."""
    top = found.pred_boxes[found.scores.argsort(descending=True)[:1]]
    return bool((pairwise_iou(top, Boxes(objects)) >= HIT_IOU).any())


class CorLocEvaluator(DatasetEvaluator):
    """CorLoc at IoU >= 0.5 in percent, by class and as the mean over the classes that occur.

    As in OICR's code, `difficult` objects count, both as hits and in the denominator. The top box
    comes from the output's `best_per_class`, or from `instances` for any other detector.
    """

    def __init__(self, dataset_name: str) -> None:
        self._truth = true_boxes(dataset_name, difficult=True)
        self._class_names = MetadataCatalog.get(dataset_name).thing_classes
        self.reset()

    def reset(self) -> None:
        self._trials: list[tuple[int, bool]] = []

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            found = output.get("best_per_class", output["instances"]).to("cpu")
            for category, boxes in self._truth[record["image_id"]].items():
                hit = is_localised(found[found.pred_classes == category], boxes)
                self._trials.append((category, hit))

    def evaluate(self) -> dict[str, dict[str, float]] | None:
        gathered = comm.gather(self._trials)
        if not comm.is_main_process():
            return None
        hits = defaultdict(list)
        for category, hit in sorted(trial for trials in gathered for trial in trials):
            hits[f"CorLoc-{self._class_names[category]}"].append(hit)
        by_class = {name: 100 * float(np.mean(values)) for name, values in hits.items()}
        return {"corloc": {"CorLoc": float(np.mean(list(by_class.values()))), **by_class}}
