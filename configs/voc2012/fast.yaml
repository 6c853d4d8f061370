# The test split's boxes are not public, so this trains on train and scores on val.
_BASE_: ../Base-Fast.yaml
DATASETS:
  TRAIN: ("voc_2012_train",)
  TEST: ("voc_2012_val",)
  CORLOC: ("voc_2012_train",)
OUTPUT_DIR: output/voc2012/fast
