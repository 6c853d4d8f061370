# The default recipe: class-map seeds, SRN labels and box regression.
_BASE_: Base-DINOv2.yaml
MODEL:
  CLASS_MAPS:
    ENABLED: True
  SIZE:
    CLASS_MAPS: True  # read only where sizes are given
  SRN:
    ENABLED: True
    INSIDE: 0.8
  REFINEMENT:
    NUM_HEADS: 1
    SAMPLE_SIZE: 64
    ABSENT_WEIGHT: 0.3
    BOX_REGRESSION: True
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    FC_DIM: 256
  ROI_HEADS:
    NMS_THRESH_TEST: 0.4
SOLVER:
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 8
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
  EPOCHS: 6
  MIN_ITER: 600
