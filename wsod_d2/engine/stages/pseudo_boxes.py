"""Seeds for retraining, from a trained detector."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances
from torch import Tensor

from wsod_d2.config import choose, load_config, override
from wsod_d2.engine.stages.base import Sample
from wsod_d2.engine.stages.helper import HelperStage, share_data, teacher_weights
from wsod_d2.errors import InputError
from wsod_d2.export.coco import write_coco
from wsod_d2.labeling.pseudo_boxes import excavate, top_box
from wsod_d2.modeling.meta_arch.rcnn import weigh_by_size
from wsod_d2.modeling.roi_heads.base import boxes_by_class

if TYPE_CHECKING:
    from wsod_d2.engine.run import Run

PSEUDO_BOXES = "pseudo_boxes.json"

logger = logging.getLogger(__name__)


def teacher_config(student: CfgNode) -> CfgNode:
    settings = student.MODEL.TEACHER
    if not settings.CONFIG:
        raise InputError("MODEL.TEACHER.CONFIG must name the teacher's config")
    if settings.ROUNDS < 1:
        raise InputError("MODEL.TEACHER.ROUNDS must be at least 1")
    if settings.ROUNDS > 1:  # the same detector, a round earlier
        cfg = student.clone()
        cfg.defrost()
        cfg.MODEL.TEACHER.ROUNDS -= 1
        share_data(cfg, student)
        return cfg
    cfg = load_config(settings.CONFIG)
    share_data(cfg, student)
    override(cfg, settings.OVERRIDES, "MODEL.TEACHER.OVERRIDES")
    if cfg.MODEL.META_ARCHITECTURE == "ContextClassifier":
        raise InputError(f"{settings.CONFIG}: is a context classifier, not a detector")
    if cfg.MODEL.TEACHER.ENABLED and not settings.WEIGHTS:
        raise InputError(
            f"{settings.CONFIG} has a teacher itself; train it, and give MODEL.TEACHER.WEIGHTS"
        )
    return cfg


class PseudoBoxStage(HelperStage):
    name = "pseudo-boxes"
    title = "teacher"
    fields = (*HelperStage.fields, "tags")

    def __init__(self, cfg: CfgNode, run: "Run") -> None:
        teacher = cfg.MODEL.TEACHER
        self.select = choose(
            {"top": top_box, "pge": excavate}, "MODEL.TEACHER.BOXES", teacher.BOXES
        )
        super().__init__(cfg, run, teacher_weights(cfg), teacher.BOXES)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        inputs = self.inputs(sample)
        boxes, scores, size = self.model.score_regions(inputs)
        boxes, scores = boxes_by_class(boxes.cpu(), scores.shape[1]), scores.cpu()
        scores = weigh_by_size(scores, inputs)
        original = torch.tensor([inputs["height"], inputs["width"]])
        scale = (original / torch.tensor(size)).flip(0).repeat(2)
        found = [(torch.zeros(0, 4), torch.zeros(0), torch.zeros(0).long())]
        for tag in sample.record["tags"]:
            candidates = Boxes(boxes[:, tag] * scale)
            candidates.clip(original.tolist())
            usable = candidates.nonempty()
            chosen, confidence = self.select(candidates.tensor[usable], scores[usable, tag])
            found.append((chosen, confidence, torch.full((len(chosen),), tag)))
        columns = map(torch.cat, zip(*found, strict=True))
        names = "seed_boxes", "seed_scores", "seed_classes"
        return dict(zip(names, columns, strict=True), image_size=original)

    def export(self) -> None:
        """Write all pseudo boxes to the run's folder in COCO's format."""
        data, path = self.run.data, Path(self.cfg.OUTPUT_DIR, PSEUDO_BOXES)
        files = [Path(record["file_name"]).absolute() for record in data.train]
        root = os.path.commonpath([file.parent for file in files])
        found = {}
        for file, stored in zip(files, map(self.store.load, data.train), strict=True):
            # Copies, as each loaded file stays mapped while its tensors live.
            found[file.relative_to(root).as_posix()] = Instances(
                tuple(stored["image_size"].tolist()),
                pred_boxes=Boxes(stored["seed_boxes"].clone()),
                scores=stored["seed_scores"].clone(),
                pred_classes=stored["seed_classes"].clone(),
            )
        write_coco(path, found, data.class_names)
        logger.info(f"Wrote {path}. Its file names are relative to {root}")
