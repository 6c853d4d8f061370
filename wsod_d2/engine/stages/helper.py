"""Stages whose results come from another model, which is trained inside the cache."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detectron2.config import CfgNode
from detectron2.utils.file_io import PathManager

from wsod_d2.data.cache import cache_root, settings_key
from wsod_d2.data.records import Record
from wsod_d2.engine.stages.base import Sample, Stage, data_key
from wsod_d2.errors import InputError
from wsod_d2.files import file_digest
from wsod_d2.modeling.precision import precision_key

if TYPE_CHECKING:
    from wsod_d2.engine.run import Run

logger = logging.getLogger(__name__)


def share_data(helper: CfgNode, cfg: CfgNode) -> None:
    """Give `helper` the training data, device and cache of `cfg`, and nothing to evaluate."""
    helper.DATASETS.update(TEST=(), CORLOC=(), PROPOSAL_FILES_TEST=())
    if cfg.DATASETS.PROPOSAL_FILES_TRAIN or helper.DATASETS.TRAIN != cfg.DATASETS.TRAIN:
        helper.DATASETS.PROPOSAL_FILES_TRAIN = cfg.DATASETS.PROPOSAL_FILES_TRAIN
    helper.DATASETS.TRAIN = cfg.DATASETS.TRAIN
    helper.DATASETS.TAG_TABLE.update(cfg.DATASETS.TAG_TABLE)
    helper.DATASETS.SALIENCY_MAPS = cfg.DATASETS.SALIENCY_MAPS or helper.DATASETS.SALIENCY_MAPS
    helper.DATASETS.SIZE_TABLE.update(cfg.DATASETS.SIZE_TABLE)
    helper.DATASETS.SIZES = cfg.DATASETS.SIZES
    helper.SEED, helper.CACHE.DIR = cfg.SEED, cfg.CACHE.DIR
    helper.DATALOADER.NUM_WORKERS = cfg.DATALOADER.NUM_WORKERS
    helper.MODEL.DEVICE, helper.MODEL.PRECISION = cfg.MODEL.DEVICE, cfg.MODEL.PRECISION


def _weights_key(path: str) -> str:
    if path and not Path(PathManager.get_local_path(path)).is_file():
        raise InputError(f"{path}: no such checkpoint")
    return path and file_digest(PathManager.get_local_path(path))


def teacher_weights(student: CfgNode) -> str:
    """Given weights are those of the first round's teacher."""
    return student.MODEL.TEACHER.WEIGHTS if student.MODEL.TEACHER.ROUNDS == 1 else ""


def _testing(run: "Run") -> list[Any]:
    return [run.cfg.TEST.AUG, run.cfg.TEST.ZOOMS, run.cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST]


def model_key(run: "Run", trained: str = "") -> str:
    """A key for all that decides the model of `run`, and for no place where a file lies.

    Args:
        trained: that model's weights, if they are given.
    """
    cfg = run.cfg.clone()
    del cfg.MODEL["DEVICE"], cfg.SOLVER["CHECKPOINT_PERIOD"], cfg.CACHE["DIR"]
    model = cfg.MODEL
    del model.TEACHER["CONFIG"], model.TEACHER["OVERRIDES"], model.TEACHER["WEIGHTS"]
    paths = [node.pop("WEIGHTS") for node in (model, model.CAP)]
    paths += [trained, model.PROPOSAL_GENERATOR.pop("EDGE_MODEL")]
    taught = model.TEACHER.ENABLED and not trained
    return settings_key(
        [cfg.MODEL, cfg.INPUT, cfg.SOLVER, cfg.CACHE, cfg.SEED, precision_key(run.cfg)],
        [cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN, cfg.DATASETS.PROPOSAL_GRID],
        # A teacher's own context probabilities depend on the views.
        cfg.MODEL.CAP.ENABLED and cfg.TEST.AUG,
        [_weights_key(path) for path in paths],
        taught and [model_key(run.teacher, teacher_weights(run.cfg)), _testing(run.teacher)],
        data_key(run.data.train + run.data.sized),
    )


class HelperStage(Stage):
    """Applies the model of `run` to its training images.

    Args:
        weights: that model, trained. If empty, it is trained here, once for all who need it.
    """

    title: str
    fields: tuple[str, ...] = ("digest", "proposal_digest", "saliency_digest")

    def __init__(self, cfg: CfgNode, run: "Run", weights: str, *settings: Any) -> None:
        if run.cfg.DATASETS.TRAIN != cfg.DATASETS.TRAIN:
            raise InputError(f"the {self.title}'s OVERRIDES cannot change DATASETS.TRAIN")
        key = model_key(run, weights)
        super().__init__(cfg, key, _testing(run), settings)
        self.run = run
        self.weights = weights
        self.folder = cache_root(cfg.CACHE.DIR) / f"{self.title.replace(' ', '-')}-{key}"

    def fit(self) -> None:
        if self.weights:
            self.run.load(self.weights)
        else:
            logger.info(f"The {self.title} is kept in {self.folder}")
            self.run.train_in(self.folder, self.title)
        self.model = self.run.model.eval()
        self._mapper = self.run.pipeline.for_localising(self.run.data.train)
        self._records = {record["file_name"]: record for record in self.run.data.train}

    def inputs(self, sample: Sample) -> Record:
        """The model's input, from its own record: that may have other proposals."""
        return self._mapper(self._records[sample.record["file_name"]])
