_BASE_: ../voc2007/fast.yaml
DATASETS:
  TRAIN: ("voc_2007_mini_trainval",)
  TEST: ("voc_2007_mini_test",)
  CORLOC: ("voc_2007_mini_trainval",)
OUTPUT_DIR: output/voc2007_mini/fast
