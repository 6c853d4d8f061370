# The default recipe: a seed for each object of a class map, and boxes checked against masks.
_BASE_: Base-SmallHead.yaml
MODEL:
  TIMM:
    ATTENTION: True
  CLASS_MAPS:
    ENABLED: True
    PROTOTYPES: True
    THRESHOLD: 0.67
    MIN_MASS: 0.2
    INSTANCES: True
    ZOOMS: 8
  SIZE:
    CLASS_MAPS: True  # read only where sizes are given
  REFINEMENT:
    NUM_HEADS: 1
    SAMPLE_SIZE: 64
    SEED_COPIES: 8
    ABSENT_WEIGHT: 0.3
    BOX_REGRESSION: True
  ROI_BOX_HEAD:
    POOLER_TYPE: Objects
  ROI_HEADS:
    NAME: ObjectROIHeads
    IN_FEATURES: [last, attention]
    NMS_THRESH_TEST: 0.4
SOLVER:
  BASE_LR: 0.0015
  EPOCHS: 4
  MIN_ITER: 600
