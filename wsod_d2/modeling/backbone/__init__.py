"""Pretrained models as Detectron2 backbones. They take RGB images with values from 0 to 1."""

from wsod_d2.modeling.backbone.alexnet import AlexNetBoxHead, AlexNetTrunk
from wsod_d2.modeling.backbone.base import TimmBackbone
from wsod_d2.modeling.backbone.crops import CropNetwork
from wsod_d2.modeling.backbone.generic import FrozenTimm
from wsod_d2.modeling.backbone.resnet import ResNetBoxHead, ResNetTrunk
from wsod_d2.modeling.backbone.vgg import DilatedVGG, VGGBoxHead
from wsod_d2.modeling.backbone.vit import FrozenViT

__all__ = [
    "AlexNetBoxHead",
    "AlexNetTrunk",
    "CropNetwork",
    "DilatedVGG",
    "FrozenTimm",
    "FrozenViT",
    "ResNetBoxHead",
    "ResNetTrunk",
    "TimmBackbone",
    "VGGBoxHead",
]
