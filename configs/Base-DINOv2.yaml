# A frozen DINOv2, run once for each image, with proposals from its own features.
_BASE_: Base-WSOD.yaml
CACHE:
  FEATURES: True
MODEL:
  BACKBONE:
    NAME: build_timm_vit_backbone
  TIMM:
    NAME: vit_small_patch14_reg4_dinov2.lvd142m
  PROPOSAL_GENERATOR:
    NAME: FeatureTree
  ROI_HEADS:
    IN_FEATURES: [last]
  ROI_BOX_HEAD:
    POOLER_TYPE: StripMeans
INPUT:
  # MODEL.TIMM.PATCHES sets the resolution.
  MIN_SIZE_TRAIN: (0,)
  MIN_SIZE_TEST: 0
SOLVER:
  MAX_ITER: 0  # follows from the data
