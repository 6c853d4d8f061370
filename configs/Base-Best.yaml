# The default recipe with a wider head, a longer schedule, and a second look at small detections.
_BASE_: Base-Fast.yaml
MODEL:
  ROI_BOX_HEAD:
    FC_DIM: 512
SOLVER:
  EPOCHS: 10
  CHECKPOINT_PERIOD: 2000
TEST:
  ZOOMS: 5
