import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import Boxes, BoxMode, Instances

from wsod_d2.evaluation import CorLocEvaluator

HIT, HALF, MISS = [10, 10, 20, 20], [10, 10, 20, 15], [10, 10, 20, 14]


def found(*rows):
    return Instances(
        (50, 50),
        pred_boxes=Boxes(torch.tensor([row[0] for row in rows])),
        pred_classes=torch.tensor([row[1] for row in rows]),
        scores=torch.tensor([row[2] for row in rows]),
    )


def test_corloc_is_the_mean_over_classes_of_top_box_hits():
    cat = {"category_id": 0, "bbox": [10, 10, 10, 10], "bbox_mode": BoxMode.XYWH_ABS}
    dog = {**cat, "category_id": 1, "difficult": True}
    objects = [[cat, dog], [cat], [cat], [cat], []]
    records = [{"image_id": i, "annotations": row} for i, row in enumerate(objects)]
    DatasetCatalog.register("corloc", lambda: records)
    MetadataCatalog.get("corloc").thing_classes = ["cat", "dog", "never seen"]
    outputs = [
        {"instances": found((HALF, 0, 0.1), (HIT, 1, 0.9))},
        {"instances": found((HIT, 0, 0.5), (MISS, 0, 0.6))},
        {"instances": found()},
        {"instances": found(), "best_per_class": found((HIT, 0, 0.0))},
        {"instances": found((MISS, 1, 1.0))},
    ]
    evaluator = CorLocEvaluator("corloc")
    evaluator.process(records, outputs)
    expected = {"CorLoc": 75, "CorLoc-cat": 50, "CorLoc-dog": 100}
    assert evaluator.evaluate()["corloc"] == pytest.approx(expected)
