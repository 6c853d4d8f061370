"""Lowering the scores of overlapping detections, where NMS would drop them."""

from detectron2.structures import Instances, pairwise_iou


def soften(found: Instances, sigma: float) -> Instances:
    """Gaussian Soft-NMS (Bodla et al. 2017) in one pass, on detections that come best first.

    Each score falls by exp(-IoU^2 / sigma) for every box of its class that came before it.
    """
    classes = found.pred_classes
    earlier = (classes[:, None] == classes).triu(1)
    penalty = (pairwise_iou(found.pred_boxes, found.pred_boxes) ** 2 * earlier).sum(0) / sigma
    scores, order = (found.scores * (-penalty).exp()).sort(descending=True, stable=True)
    softened = found[order]
    softened.scores = scores
    return softened
