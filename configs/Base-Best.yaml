# The default recipe with a larger backbone and head, and a second look at small detections.
_BASE_: Base-Fast.yaml
MODEL:
  TIMM:
    NAME: vit_base_patch14_reg4_dinov2.lvd142m
  ROI_BOX_HEAD:
    FC_DIM: 512
SOLVER:
  EPOCHS: 10
  CHECKPOINT_PERIOD: 2000
TEST:
  ZOOMS: 5
