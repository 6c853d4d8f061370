# A wider head learns for longer from the default recipe's labels. Both take a second look at small
# detections.
_BASE_: Base-Fast.yaml
MODEL:
  TEACHER:
    ENABLED: True
    BOXES: labels
    # The teacher is this config with the default's head and schedule, so it shares other changes.
    OVERRIDES: [
      MODEL.ROI_BOX_HEAD.FC_DIM, 256,
      MODEL.ROI_HEADS.NMS_THRESH_TEST, 0.4,
      MODEL.ROI_HEADS.SOFT_NMS_SIGMA, 0.0,
      SOLVER.EPOCHS, 4,
      SOLVER.MAX_ITER, 0,
    ]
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
