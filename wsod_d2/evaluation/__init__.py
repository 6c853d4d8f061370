"""Evaluators to use beside Detectron2's."""

from wsod_d2.evaluation.corloc import CorLocEvaluator
from wsod_d2.evaluation.coverage import CoverageLossEvaluator
from wsod_d2.evaluation.sizes import SizeEvaluator
from wsod_d2.evaluation.submission import VOCSubmissionWriter

__all__ = ["CorLocEvaluator", "CoverageLossEvaluator", "SizeEvaluator", "VOCSubmissionWriter"]
