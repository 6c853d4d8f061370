# The default recipe with a wider head, more epochs, a second look at small detections and soft NMS.
_BASE_: Base-Fast.yaml
MODEL:
  ROI_BOX_HEAD:
    FC_DIM: 512
  ROI_HEADS:
    NMS_THRESH_TEST: 0.7
    SOFT_NMS_SIGMA: 0.5
SOLVER:
  EPOCHS: 10
  CHECKPOINT_PERIOD: 2000
TEST:
  ZOOMS: 5
