import torch
from detectron2.structures import Boxes, Instances

from wsod_d2.export.labels import select_labels

BOXES = [
    ([0, 0, 20, 20], 0, 0.99),  # an object
    ([0, 0, 60, 20], 0, 0.95),  # the group of two
    ([5, 5, 10, 10], 0, 0.9),  # a part
    ([40, 0, 60, 20], 0, 0.85),  # the second object
    ([0, 0, 20, 20], 1, 0.8),  # another class in the same place
    ([0, 30, 20, 50], 3, 0.75),  # a class that is not tagged
    ([30, 30, 50, 50], 0, 0.3),  # a doubtful further object
    ([30, 30, 50, 50], 2, 0.2),  # doubtful, but the best for its tag
]


def test_labels_are_one_box_for_each_object_of_a_tagged_class():
    boxes, classes, scores = map(torch.tensor, zip(*BOXES, strict=True))
    found = Instances((60, 60), pred_boxes=Boxes(boxes), pred_classes=classes, scores=scores)
    labels = select_labels({"instances": found, "best_per_class": found[[0, 4, 7, 5]]}, [0, 1, 2])
    assert torch.equal(labels.scores, scores[[0, 3, 4, 7]])
