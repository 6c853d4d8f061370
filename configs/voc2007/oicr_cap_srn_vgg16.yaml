# Kosugi et al. 2019. docs/methods.md lists where this differs from the paper.
_BASE_: ../Base-WSOD.yaml
MODEL:
  BACKBONE:
    NAME: build_timm_vgg_backbone
    FREEZE_AT: 2
  TIMM:
    NAME: vgg16.tv_in1k
  PROPOSAL_GENERATOR:
    NAME: SelectiveSearch
  ROI_HEADS:
    IN_FEATURES: [conv5]
  ROI_BOX_HEAD:
    NAME: VGGBoxHead
    POOLER_TYPE: ROIPool
    POOLER_RESOLUTION: 7
  CAP:
    ENABLED: True
  SRN:
    ENABLED: True
INPUT:
  MIN_SIZE_TRAIN: (480, 576, 688, 864, 1200)
  MAX_SIZE_TRAIN: 2000
  MIN_SIZE_TEST: 688
  MAX_SIZE_TEST: 2000
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
DATALOADER:
  NUM_WORKERS: 2
SOLVER:
  IMS_PER_BATCH: 2
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.0005
  BIAS_LR_FACTOR: 2.0
  WEIGHT_DECAY_BIAS: 0.0
  REFINEMENT_LR_FACTOR: 10.0
  WARMUP_ITERS: 10000
  STEPS: (40000,)
  MAX_ITER: 70000
OUTPUT_DIR: output/voc2007/oicr_cap_srn_vgg16
