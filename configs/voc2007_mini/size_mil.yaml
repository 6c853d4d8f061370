# Half of trainval gives the sizes, and the other half is trained on.
_BASE_: ../voc2007/size_mil.yaml
DATASETS:
  TRAIN: ("voc_2007_mini_even",)
  TEST: ("voc_2007_mini_test",)
  CORLOC: ("voc_2007_mini_even",)
  SIZES: voc_2007_mini_odd
OUTPUT_DIR: output/voc2007_mini/size_mil
