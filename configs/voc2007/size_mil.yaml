# Shi and Ferrari's MIL, on features that a CPU can afford. docs/sizes.md has the details.
_BASE_: ../Base-DINOv2.yaml
MODEL:
  ROI_HEADS:
    NAME: SVMROIHeads
  ROI_BOX_HEAD:
    POOLER_TYPE: ContrastMeans
  MIL:
    OBJECTNESS: 0.1  # at full strength, the feature tree's picks boxes that are too large
  SIZE:
    ORDER: True
    WEIGHT: True
    ESTIMATOR: specific
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
  SIZES: voc_2012_trainval
  PRECOMPUTED_PROPOSAL_TOPK_TRAIN: 600
  PRECOMPUTED_PROPOSAL_TOPK_TEST: 600
SOLVER:
  CHECKPOINT_PERIOD: 1
OUTPUT_DIR: output/voc2007/size_mil
