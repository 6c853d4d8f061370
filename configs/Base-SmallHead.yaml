# A small head on the frozen DINOv2, trained on seeds with SRN's labels.
_BASE_: Base-DINOv2.yaml
MODEL:
  SRN:
    ENABLED: True
    INSIDE: 0.8
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    FC_DIM: 256
SOLVER:
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 8
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
