# Deep MIL on size_mil's boxes, with a frozen trunk and a small head.
_BASE_: ../Base-SmallHead.yaml
MODEL:
  TEACHER:
    ENABLED: True
    CONFIG: voc2007/size_mil
    ROUNDS: 3
  SIZE:
    WEIGHT: True
    ESTIMATOR: specific
  ROI_HEADS:
    NAME: FastRCNNROIHeads
    IOU_THRESHOLDS: [0.6]  # at 0.5 and with no regression, boxes get looser each round
    BATCH_SIZE_PER_IMAGE: 64
    NMS_THRESH_TEST: 0.3
  ROI_BOX_HEAD:
    BBOX_REG_LOSS_WEIGHT: 0.0
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
  SIZES: voc_2012_trainval
  PRECOMPUTED_PROPOSAL_TOPK_TRAIN: 600
  PRECOMPUTED_PROPOSAL_TOPK_TEST: 600
SOLVER:
  EPOCHS: 2
  MIN_ITER: 300
OUTPUT_DIR: output/voc2007/size_deep
