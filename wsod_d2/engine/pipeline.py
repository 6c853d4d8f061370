"""Works out which stages a config needs for a data set, runs them, and gives the mapper."""

from functools import cached_property, partial

from detectron2.config import CfgNode

from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import Record
from wsod_d2.engine.datasets import Datasets
from wsod_d2.engine.stages.base import Stage, run_stages
from wsod_d2.engine.stages.context import ContextStage
from wsod_d2.engine.stages.image import FeatureStage, ProposalStage
from wsod_d2.engine.stages.seeds import SeedStage
from wsod_d2.engine.stages.sizes import SizeStage
from wsod_d2.errors import InputError
from wsod_d2.modeling import WeaklySupervisedRCNN


class Pipeline:
    """Use it only once `model` has its weights: features are keyed by the backbone's."""

    def __init__(self, cfg: CfgNode, model: WeaklySupervisedRCNN) -> None:
        self.cfg = cfg
        self.model = model

    @cached_property
    def _features(self) -> FeatureStage:
        if not self.cfg.CACHE.FEATURES:
            raise InputError(
                "class maps, size estimates and CAP on feature-tree proposals need CACHE.FEATURES"
            )
        return FeatureStage(self.cfg, self.model)

    def _image_stages(self, records: list[Record]) -> list[Stage]:
        stages: list[Stage] = [self._features] if self.cfg.CACHE.FEATURES else []
        generator = self.model.proposal_generator
        if "proposal_boxes" in records[0]:
            return stages
        if generator is None:
            raise InputError("with no proposal generator, every data set needs a proposal file")
        if not generator.uses_features:
            stages.append(ProposalStage(self.cfg, None))
        elif self.cfg.CACHE.FEATURES or self.cfg.MODEL.CAP.ENABLED:
            stages.append(ProposalStage(self.cfg, self._features))
        return stages

    def for_inference(self, records: list[Record]) -> WSODDatasetMapper:
        stages = self._image_stages(records)
        run_stages(stages, records, self.model)
        return WSODDatasetMapper(self.cfg, False, stores=[stage.store for stage in stages])

    def for_training(self, data: Datasets) -> tuple[list[Record], WSODDatasetMapper]:
        cfg, records = self.cfg, data.train
        image_stages = self._image_stages(records)
        stores = [stage.store for stage in image_stages]
        fitted: list[Stage] = []
        if cfg.MODEL.CLASS_MAPS.ENABLED:
            fitted.append(SeedStage(cfg, records, self._features))
        if cfg.MODEL.CAP.ENABLED:
            fitted.append(ContextStage(cfg, records, stores))
        if data.sized:
            prepare = partial(run_stages, [self._features], data.sized, self.model)
            fitted.append(SizeStage(cfg, data.sized, self._features, prepare))
        run_stages(image_stages, records, self.model)
        run_stages(fitted, records, self.model)
        return records, WSODDatasetMapper(cfg, True, stores=stores + [s.store for s in fitted])
