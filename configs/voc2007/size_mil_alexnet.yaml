# Shi and Ferrari 2016 as published: AlexNet's fc7 on the crop of each EdgeBoxes proposal.
_BASE_: ../Base-WSOD.yaml
MODEL:
  BACKBONE:
    NAME: build_pixel_backbone
  TIMM:
    NAME: alexnet
  PROPOSAL_GENERATOR:
    NAME: EdgeBoxes
    TOPK: 2000
  ROI_HEADS:
    NAME: SVMROIHeads
    IN_FEATURES: [pixels]
  SIZE:
    ORDER: True
    WEIGHT: True
    ESTIMATOR: specific
INPUT:
  MIN_SIZE_TRAIN: (0,)
  MIN_SIZE_TEST: 0
  RANDOM_FLIP: none
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
  SIZES: voc_2012_trainval
SOLVER:
  MAX_ITER: 0  # follows from the batches and rounds
  CHECKPOINT_PERIOD: 1
OUTPUT_DIR: output/voc2007/size_mil_alexnet
