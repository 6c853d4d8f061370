# Shi and Ferrari, Table 3: three more rounds with Fast R-CNN on VGG16, without box regression.
_BASE_: ../Base-FastRCNN.yaml
MODEL:
  TEACHER:
    CONFIG: voc2007/size_mil_alexnet
    ROUNDS: 3
  SIZE:
    WEIGHT: True
    ESTIMATOR: specific
    NETWORK: alexnet
  PROPOSAL_GENERATOR:
    NAME: EdgeBoxes
    TOPK: 2000
  ROI_BOX_HEAD:
    BBOX_REG_LOSS_WEIGHT: 0.0
INPUT:
  # Fast R-CNN's single scale.
  MIN_SIZE_TRAIN: (600,)
  MAX_SIZE_TRAIN: 1000
  MIN_SIZE_TEST: 600
  MAX_SIZE_TEST: 1000
TEST:
  AUG:
    ENABLED: False
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
  SIZES: voc_2012_trainval
OUTPUT_DIR: output/voc2007/size_deep_vgg16
