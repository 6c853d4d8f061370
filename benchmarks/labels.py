"""Precision and recall of the boxes that `labels.json` would hold.

Usage: labels.py CONFIG CHECKPOINT DATASET [STEP]. It takes every STEP-th image, with its true tags.
"""

import sys

import torch

from wsod_d2 import load_config
from wsod_d2.engine.run import Run
from wsod_d2.evaluation.errors import match
from wsod_d2.evaluation.truth import true_objects
from wsod_d2.export.labels import select_labels


@torch.no_grad()
def main(config: str, checkpoint: str, dataset: str, step: str = "1") -> None:
    cfg = load_config(config)
    cfg.DATASETS.update(TEST=(dataset,), CORLOC=())
    run = Run(cfg, eval_only=True)
    run.load(checkpoint)
    records, truth = run.data.evaluation[dataset][:: int(step)], true_objects(dataset)
    mapper, objects, boxes, right = run.pipeline.for_inference(records), 0, 0, 0
    for record in records:
        [output], true = run.model.eval()([mapper(record)]), truth[record["image_id"]]
        objects += int((~true.difficult).sum())
        labels = select_labels(output, record["tags"])
        for tag in record["tags"]:
            own, found = true[true.gt_classes == tag], labels[labels.pred_classes == tag]
            nearest, first = match(found.pred_boxes.tensor, own.gt_boxes.tensor)
            counts = (nearest < 0) | ~own.difficult[nearest]
            right += int(first[counts].sum())
            boxes += int(counts.sum())
    print(f"precision {right / boxes:.2f}, recall {right / objects:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
