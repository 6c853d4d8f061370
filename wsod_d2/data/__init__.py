"""Tagged data sets, the stage cache and loading."""

from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import load_tagged
from wsod_d2.data.samplers import SizeCurriculumSampler
from wsod_d2.data.tag_table import register_tag_table
from wsod_d2.data.voc import register_voc

__all__ = [
    "SizeCurriculumSampler",
    "WSODDatasetMapper",
    "load_tagged",
    "register_tag_table",
    "register_voc",
]
