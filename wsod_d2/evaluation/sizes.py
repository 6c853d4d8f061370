"""Size estimates against the true sizes."""

from collections import defaultdict
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Boxes
from detectron2.utils import comm

from wsod_d2.evaluation.truth import true_boxes
from wsod_d2.size.metrics import size_metrics

_BATCHES = 3  # as in the paper's Figure 5


class SizeEvaluator(DatasetEvaluator):
    """Scores the inputs' `sizes`. Each metric is a mean over the classes that have 3 images."""

    def __init__(self, dataset_name: str, root: int) -> None:
        self._truth = true_boxes(dataset_name, difficult=False)
        self._root = root
        self.reset()

    def reset(self) -> None:
        self._trials: list[tuple[int, float, float]] = []

    def process(self, inputs: list[dict[str, Any]], outputs: Any = None) -> None:
        for record in inputs:
            for category, boxes in self._truth[record["image_id"]].items():
                share = float(Boxes(boxes).area().max()) / (record["height"] * record["width"])
                if not np.isnan(estimate := float(record["sizes"][category])):
                    self._trials.append((category, estimate, share ** (1 / self._root)))

    def by_class(self) -> dict[int, dict[str, float]]:
        """Each class's metrics, on the main process."""
        pairs = defaultdict(list)
        for trials in comm.gather(self._trials):
            for category, *pair in trials:
                pairs[category].append(pair)
        columns = {c: np.array(rows).T for c, rows in pairs.items() if len(rows) >= _BATCHES}
        return {c: size_metrics(found, true, _BATCHES) for c, (found, true) in columns.items()}

    def evaluate(self) -> dict[str, dict[str, float]] | None:
        rows = list(self.by_class().values())
        if not rows:
            return None
        return {"sizes": {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}}
