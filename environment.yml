# The CPU environment. `make env` builds it in .conda/.
name: wsod_d2
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - detectron2 0.6.* cpu*
  - pytorch 2.10.* cpu*
  - py-opencv >=4.10 headless*
  - matplotlib-base
  - numba
  - numpy >=2
  - platformdirs
  - pycocotools
  - safetensors
  - scikit-learn
  - scipy
  - tabulate
  - timm >=1.0.27
  - torchvision
  - tqdm
  # development
  - hypothesis
  - mypy
  - pip
  - pytest
  - ruff
  - setuptools
  - types-pyyaml
  - types-tabulate
