_BASE_: ../Base-Best.yaml
DATASETS:
  TRAIN: ("voc_2007_trainval",)
  TEST: ("voc_2007_test",)
  CORLOC: ("voc_2007_trainval",)
OUTPUT_DIR: output/voc2007/best
