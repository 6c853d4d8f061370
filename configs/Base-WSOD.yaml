VERSION: 2
SEED: 0
MODEL:
  META_ARCHITECTURE: WeaklySupervisedRCNN
  # timm backbones take RGB from 0 to 1 and normalise it themselves.
  PIXEL_MEAN: [0.0, 0.0, 0.0]
  PIXEL_STD: [255.0, 255.0, 255.0]
  ROI_HEADS:
    NAME: RefinementROIHeads
    NUM_CLASSES: 20  # training and evaluation take it from the data set
    SCORE_THRESH_TEST: 0.001
    NMS_THRESH_TEST: 0.3
INPUT:
  FORMAT: RGB
DATASETS:
  PRECOMPUTED_PROPOSAL_TOPK_TRAIN: 4000
  PRECOMPUTED_PROPOSAL_TOPK_TEST: 4000
DATALOADER:
  NUM_WORKERS: 0
