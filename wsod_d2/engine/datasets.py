"""Reading and checking every data set of a config, before any long work starts."""

import logging
from dataclasses import dataclass

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from wsod_d2.data.records import Record, class_names, load_tagged
from wsod_d2.data.saliency_maps import attach_saliency_maps
from wsod_d2.data.tag_table import TAG_TABLE_DATASET, register_tag_table
from wsod_d2.engine.size_set import check_disjoint, read_size_set, usable_sizes, uses_sizes
from wsod_d2.engine.stages.class_maps import check_tags_contrast
from wsod_d2.errors import InputError
from wsod_d2.proposals.files import attach_proposals

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Datasets:
    """Records without boxes."""

    class_names: list[str]
    train: list[Record]
    evaluation: dict[str, list[Record]]
    sized: list[Record]
    held_out: list[Record]  # the tag table's images that give sizes, and so are not trained on


def _proposal_files(cfg: CfgNode) -> dict[str, str]:
    files: dict[str, str] = {}
    for split in ("TRAIN", "TEST"):
        names, paths = cfg.DATASETS[split], cfg.DATASETS[f"PROPOSAL_FILES_{split}"]
        if paths and len(paths) != len(names):
            raise InputError(f"DATASETS.PROPOSAL_FILES_{split} needs a file for each of {names}")
        files.update(zip(names, paths, strict=False))
    return files


def _hold_out(records: list[Record], sized: list[Record]) -> list[Record]:
    """Remove from `records` the images that have a size, and return them."""
    digests = {record["digest"] for record in sized}
    if held_out := [record for record in records if record["digest"] in digests]:
        records[:] = [record for record in records if record["digest"] not in digests]
        left = {tag for record in records for tag in record["tags"]}
        if lost := {tag for record in held_out for tag in record["tags"]} - left:
            name = class_names([TAG_TABLE_DATASET])[min(lost)]
            raise InputError(f"every image of '{name}' has a size, which leaves none to train on")
        logger.info(f"{len(held_out)} images give sizes, and are not trained on.")
    return held_out


def load_datasets(cfg: CfgNode, training: bool = True) -> Datasets:
    if table := cfg.DATASETS.TAG_TABLE.FILE:
        register_tag_table(TAG_TABLE_DATASET, table, cfg.DATASETS.TAG_TABLE.IMAGES)
    # CorLoc is of the weighted choice, and size estimates may come from the training tags.
    training = training or bool(cfg.MODEL.SIZE.WEIGHT and cfg.DATASETS.CORLOC)
    train_names = cfg.DATASETS.TRAIN if training else ()
    evaluation_names = [*cfg.DATASETS.TEST, *cfg.DATASETS.CORLOC]
    if not (train_names if training else evaluation_names):
        raise InputError(f"DATASETS.{'TRAIN' if training else 'TEST'} is empty")

    for name in {*train_names, *cfg.DATASETS.CORLOC}:
        if MetadataCatalog.get(name).get("evaluator_type") == "voc_submission":
            raise InputError(f"'{name}' has no annotations, so only DATASETS.TEST can take it")

    loaded = {name: load_tagged(name) for name in dict.fromkeys([*train_names, *evaluation_names])}
    for name, path in _proposal_files(cfg).items():
        if name in loaded:
            attach_proposals(loaded[name], path)
    names = class_names(list(loaded))
    sized = read_size_set(cfg, names) if training or cfg.DATASETS.SIZE_TABLE.FILE else []
    held_out = _hold_out(loaded.get(TAG_TABLE_DATASET, []), sized)
    train = [record for name in train_names for record in loaded[name]]

    if cfg.DATASETS.SALIENCY_MAPS:
        # A detector needs them only for its training images.
        is_classifier = cfg.MODEL.META_ARCHITECTURE == "ContextClassifier"
        for name in loaded if is_classifier else train_names:
            attach_saliency_maps(loaded[name], cfg.DATASETS.SALIENCY_MAPS)

    needs_sizes = training and uses_sizes(cfg)
    if (training and cfg.MODEL.CLASS_MAPS.ENABLED) or (needs_sizes and cfg.MODEL.SIZE.CLASS_MAPS):
        check_tags_contrast(train, names)
    check_disjoint(sized, [record for records in loaded.values() for record in records])
    sized = usable_sizes(cfg, sized, names) if needs_sizes else []
    evaluation = {name: loaded[name] for name in evaluation_names}
    return Datasets(names, train, evaluation, sized, held_out)
