"""The work behind `wsod evaluate`."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import Instances
from tabulate import tabulate

from wsod_d2.data.coco import register_coco
from wsod_d2.data.records import Record, class_names, load_tagged
from wsod_d2.data.table import plain
from wsod_d2.engine.detector import Detector
from wsod_d2.engine.parallel import map_images
from wsod_d2.engine.pipeline import ImagePipeline
from wsod_d2.errors import InputError
from wsod_d2.evaluation.analysis import Analysis
from wsod_d2.evaluation.errors import KINDS
from wsod_d2.evaluation.truth import true_objects
from wsod_d2.files import StrPath, atomic_path
from wsod_d2.modeling.backbone.vit import FrozenViT

_FILE_DATASET = "coco_file"
_COLUMNS = ("objects", "mAP", "AP", "AP75", "CorLoc", *KINDS, "missed")

logger = logging.getLogger(__name__)


def _register(dataset: StrPath, images: StrPath | None) -> str:
    if str(dataset) in DatasetCatalog:
        return str(dataset)
    if not Path(dataset).is_file():
        raise InputError(f"{dataset}: neither a registered data set nor a COCO-format file")
    register_coco(_FILE_DATASET, dataset, images or Path(dataset).parent)
    return _FILE_DATASET


def _class_numbers(learnt: list[str], annotated: list[str]) -> torch.Tensor:
    """For each of the run's classes, the data set's class of that name, or -1."""
    numbers = {plain(name): number for number, name in enumerate(annotated)}
    if len(numbers) < len(annotated):
        raise InputError("two classes of the data set have the same name")
    return torch.tensor([numbers.get(plain(name), -1) for name in learnt])


def _renumber(found: Instances, numbers: torch.Tensor) -> Instances:
    found = found.to("cpu")
    found.pred_classes = numbers[found.pred_classes]
    return found[found.pred_classes >= 0]


def analyse(run: StrPath, dataset: StrPath, images: StrPath | None = None) -> dict[str, Any]:
    """Score a run on a registered data set or a COCO-format file, as `Analysis.results` does.

    Classes are matched by name. A class that the run has not learnt counts as never found.
    """
    name = _register(dataset, images)
    records, truth, names = load_tagged(name), true_objects(name), class_names([name])
    if not any((~(objects.difficult | objects.crowd)).any() for objects in truth.values()):
        raise InputError(f"{dataset}: has no true boxes to compare with")
    detector = Detector.load(run)
    numbers = _class_numbers(detector.class_names, names)
    if (numbers < 0).all():
        raise InputError(
            f"{dataset}: has classes such as '{names[0]}', and none of the run's, such as "
            f"'{detector.class_names[0]}'"
        )
    if unknown := [title for number, title in enumerate(names) if number not in numbers]:
        logger.warning(f"The run has not learnt these classes, which score 0: {', '.join(unknown)}")

    cfg = detector.cfg
    cfg.CACHE.FEATURES = isinstance(detector.model.backbone, FrozenViT)
    cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST = cfg.MODEL.PROPOSAL_GENERATOR.TOPK
    mapper = ImagePipeline(cfg, detector.model).for_inference(records)

    def detect(record: Record) -> list[Instances]:
        [output] = detector.model([mapper(record)])
        return [_renumber(output[key], numbers) for key in ("instances", "best_per_class")]

    analysis = Analysis(names, eleven_points=MetadataCatalog.get(name).get("year") == 2007)
    for record, (found, best) in zip(
        records, map_images(detect, records, "detections"), strict=True
    ):
        analysis.add(found, best, truth[record["image_id"]])
    return analysis.results()


def format_results(results: dict[str, Any]) -> str:
    rows = [("all", results["all"]), *results["sizes"].items(), *results["classes"].items()]
    cells = [[title, *(row[column] for column in _COLUMNS)] for title, row in rows]
    return tabulate(cells, ["", *_COLUMNS], floatfmt=".1f", missingval="-", disable_numparse=[0])


def evaluate(
    run: StrPath, dataset: StrPath, images: StrPath | None, output: StrPath | None
) -> None:
    if output and Path(output).is_dir():
        raise InputError(f"{output}: is a folder; --output takes a file name, such as out.json")
    if output and Path(output).resolve() == Path(dataset).resolve():
        raise InputError(f"{output}: holds the true boxes; choose another --output")
    results = analyse(run, dataset, images)
    print(format_results(results))
    if output:
        with atomic_path(output) as path:
            path.write_text(json.dumps(results, indent=2))
