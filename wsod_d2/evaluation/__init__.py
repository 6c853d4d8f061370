"""Evaluators to use beside Detectron2's."""

from wsod_d2.evaluation.corloc import CorLocEvaluator

__all__ = ["CorLocEvaluator"]
