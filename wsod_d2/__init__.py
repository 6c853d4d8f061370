"""Weakly supervised object detection for Detectron2.

Importing the package registers its models and data sets.
"""

from detectron2.utils.file_io import PathManager

from wsod_d2 import modeling
from wsod_d2.config import add_wsod_config, load_config
from wsod_d2.data.voc import register_builtin_voc
from wsod_d2.engine.detector import Detector
from wsod_d2.errors import InputError

__version__ = "0.1.0"
__all__ = ["Detector", "InputError", "add_wsod_config", "load_config", "modeling"]

register_builtin_voc()
PathManager.set_logging(False)  # or iopath prints a traceback from its telemetry
