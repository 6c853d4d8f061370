"""Models. Importing this package adds them to Detectron2's registries."""

from wsod_d2.modeling.meta_arch.context import ContextClassifier
from wsod_d2.modeling.meta_arch.rcnn import WeaklySupervisedRCNN
from wsod_d2.modeling.roi_heads.fast_rcnn import FastRCNNROIHeads
from wsod_d2.modeling.roi_heads.objects import ObjectROIHeads
from wsod_d2.modeling.roi_heads.refinement import RefinementROIHeads
from wsod_d2.modeling.roi_heads.svm import SVMROIHeads

__all__ = [
    "ContextClassifier",
    "FastRCNNROIHeads",
    "ObjectROIHeads",
    "RefinementROIHeads",
    "SVMROIHeads",
    "WeaklySupervisedRCNN",
]
