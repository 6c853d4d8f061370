# Shi and Ferrari, Table 2: deep MIL on AlexNet.
_BASE_: size_deep_vgg16.yaml
MODEL:
  BACKBONE:
    NAME: build_alexnet_backbone
    FREEZE_AT: 1
  TIMM:
    NAME: alexnet
  ROI_BOX_HEAD:
    NAME: AlexNetBoxHead
    POOLER_RESOLUTION: 6
OUTPUT_DIR: output/voc2007/size_deep_alexnet
