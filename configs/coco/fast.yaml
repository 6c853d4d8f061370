# The feature cache takes about 110 GB in bfloat16.
_BASE_: ../Base-Fast.yaml
MODEL:
  ROI_HEADS:
    NUM_CLASSES: 80
DATASETS:
  TRAIN: ("coco_2017_train",)
  TEST: ("coco_2017_val",)
OUTPUT_DIR: output/coco/fast
