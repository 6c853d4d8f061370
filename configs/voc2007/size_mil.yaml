# Shi and Ferrari 2016. docs/methods.md lists where this differs from the paper.
_BASE_: ../Base-DINOv2.yaml
MODEL:
  ROI_HEADS:
    NAME: SVMROIHeads
  SIZE:
    ORDER: True
    WEIGHT: True
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
  SIZES: voc_2012_trainval
SOLVER:
  CHECKPOINT_PERIOD: 1
OUTPUT_DIR: output/voc2007/size_mil
