"""AlexNet as Fast R-CNN uses it."""

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, ROI_BOX_HEAD_REGISTRY
from torch import Tensor, nn
from torchvision.models import AlexNet

from wsod_d2.modeling.backbone.base import TimmBackbone, create_model


class AlexNetTrunk(TimmBackbone):
    """AlexNet without pool5, giving "conv5" at stride 16.

    Args:
        freeze_at: how many of the five convolutions are frozen.
    """

    def __init__(self, model: AlexNet, freeze_at: int) -> None:
        super().__init__(model.pretrained_cfg)
        self.layers = model.features[:-1]
        convolutions = [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
        nn.ModuleList(convolutions[:freeze_at]).requires_grad_(False)
        # As in Fast R-CNN: with this padding, cell i is centred on pixel 16 i.
        for layer in self.layers:
            if isinstance(layer, nn.MaxPool2d):
                layer.padding = 1
        convolutions[0].padding = (5, 5)
        self._out_features = ["conv5"]
        self._out_feature_channels = {"conv5": convolutions[-1].out_channels}
        self._out_feature_strides = {"conv5": 16}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"conv5": self.layers(self.normalize(images))}


@BACKBONE_REGISTRY.register()
def build_alexnet_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> AlexNetTrunk:
    return AlexNetTrunk(create_model(cfg, AlexNet), cfg.MODEL.BACKBONE.FREEZE_AT)


@ROI_BOX_HEAD_REGISTRY.register()
class AlexNetBoxHead(nn.Sequential):
    """AlexNet's own fc6 and fc7 with dropout, on 6x6 regions."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        fc6, fc7 = (m for m in create_model(cfg, AlexNet).classifier if isinstance(m, nn.Linear))
        super().__init__(nn.Flatten())
        for linear in (fc6, fc7):
            self.extend([linear, nn.ReLU(), nn.Dropout(0.5)])
        self.output_shape = ShapeSpec(channels=fc7.out_features)
