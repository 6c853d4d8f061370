import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
CONFIG_FOLDERS = {path.parent.relative_to(ROOT) for path in ROOT.glob("configs/**/*.yaml")}

setup(
    name="wsod_d2",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "wsod_d2/__init__.py").read_text())[0],
    description="Object detectors from image tags alone, on Detectron2",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10",
    packages=find_packages(include=["wsod_d2*"])
    + [".".join(["wsod_d2", *folder.parts]) for folder in sorted(CONFIG_FOLDERS)],
    package_dir={"wsod_d2.configs": "configs"},
    package_data={"": ["*.yaml"], "wsod_d2": ["zoo/*/*.pth"]},
    # Detectron2 is not on PyPI, so it is not listed: install it first (docs/install.md).
    install_requires=[
        "fvcore",
        "matplotlib>=3.7",
        "numba",
        "numpy>=2",
        "opencv-python-headless>=4.10",
        "pillow",
        "platformdirs",
        "pycocotools",
        "pyyaml",
        "safetensors",
        "scikit-learn",
        "scipy",
        "tabulate",
        "timm>=1.0.27",
        "torch>=2.6",
        "torchvision",
        "tqdm",
    ],
    entry_points={"console_scripts": ["wsod = wsod_d2.cli:main"]},
)
