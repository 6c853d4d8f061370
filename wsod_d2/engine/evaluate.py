"""Scoring a model on the config's data sets."""

import json
import logging
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.evaluation import (
    COCOEvaluator,
    DatasetEvaluator,
    PascalVOCDetectionEvaluator,
    inference_on_dataset,
    print_csv_format,
)
from detectron2.utils import comm

from wsod_d2.data.loader import inference_batches
from wsod_d2.engine.datasets import Datasets
from wsod_d2.engine.pipeline import Pipeline
from wsod_d2.engine.size_set import has_size_supervision
from wsod_d2.evaluation import (
    CorLocEvaluator,
    CoverageLossEvaluator,
    SizeEvaluator,
    VOCSubmissionWriter,
)
from wsod_d2.files import atomic_path

logger = logging.getLogger(__name__)


def _evaluators(cfg: CfgNode, name: str) -> list[DatasetEvaluator]:
    if cfg.MODEL.META_ARCHITECTURE == "ContextClassifier":
        return [CoverageLossEvaluator(name)]
    evaluators = []
    if name in cfg.DATASETS.TEST:
        kind = MetadataCatalog.get(name).get("evaluator_type")
        folder = str(Path(cfg.OUTPUT_DIR, "inference", name))
        if kind == "pascal_voc":
            evaluators.append(PascalVOCDetectionEvaluator(name))
        elif kind == "voc_submission":
            evaluators.append(VOCSubmissionWriter(name, folder))
        else:
            evaluators.append(COCOEvaluator(name, output_dir=folder))
    if name in cfg.DATASETS.CORLOC:
        evaluators.append(CorLocEvaluator(name))
        if cfg.MODEL.SIZE.WEIGHT:
            evaluators.append(SizeEvaluator(name, cfg.MODEL.SIZE.ROOT))
    return evaluators


def _report(cfg: CfgNode, results: dict[str, Any]) -> None:
    for name, result in results.items():
        logger.info(f"Evaluation results for {name} in csv format:")
        print_csv_format(result)
    for name, result in results.items():
        if box := result.get("bbox"):
            logger.info(
                f"{name}: mAP {box['AP50']:.1f}. Papers' mAP is the evaluator's AP50; "
                f"its AP, {box['AP']:.1f}, is the mean over IoU 0.5 to 0.95."
            )
        if "corloc" in result:
            logger.info(f"{name}: CorLoc {result['corloc']['CorLoc']:.1f}")
    if has_size_supervision(cfg):
        logger.info("These results use object sizes, which are supervision beyond tags.")
    with atomic_path(Path(cfg.OUTPUT_DIR, "results.json")) as path:
        path.write_text(json.dumps(results, indent=2))


def evaluate(pipeline: Pipeline, data: Datasets) -> dict[str, Any]:
    """Return the metrics by data set, task and name; empty on all but the main process."""
    cfg, results = pipeline.cfg, {}
    for name, records in data.evaluation.items():
        prepare = pipeline.for_localising if name in cfg.DATASETS.CORLOC else pipeline.for_inference
        loader = inference_batches(records, prepare(records), cfg.DATALOADER.NUM_WORKERS)
        results[name] = inference_on_dataset(pipeline.model, loader, _evaluators(cfg, name))
    if not comm.is_main_process():
        return {}
    _report(cfg, results)
    return results
