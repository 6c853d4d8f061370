"""Works out which stages a config needs for a data set, runs them, and gives the mapper."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils import comm

from wsod_d2.data.cache import Store
from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import Record
from wsod_d2.engine.loop import TrainingSet
from wsod_d2.engine.size_set import uses_sizes
from wsod_d2.engine.stages.base import Stage, run_stages
from wsod_d2.engine.stages.class_maps import ClassMaps
from wsod_d2.engine.stages.context import ContextStage, classifier_config
from wsod_d2.engine.stages.image import (
    FeatureStage,
    ForegroundFeatureStage,
    ProposalStage,
    RegionStage,
)
from wsod_d2.engine.stages.pseudo_boxes import PseudoBoxStage
from wsod_d2.engine.stages.saliency import SaliencyStage
from wsod_d2.engine.stages.seeds import SeedStage
from wsod_d2.engine.stages.sizes import SizeStage, WholeImageStage
from wsod_d2.errors import InputError
from wsod_d2.modeling import ContextClassifier

if TYPE_CHECKING:
    from wsod_d2.engine.run import Run


class ImagePipeline:
    """The stages that need no training data.

    Use it only once the model has its weights: features are keyed by the backbone's.
    """

    def __init__(self, cfg: CfgNode, model: Any) -> None:
        self.cfg = cfg
        self.model = model

    @cached_property
    def _features(self) -> FeatureStage:
        if not self.cfg.CACHE.FEATURES:
            raise InputError("class maps and stored feature-tree proposals need CACHE.FEATURES")
        return FeatureStage(self.cfg, self.model)

    def _proposals(self, records: list[Record]) -> list[Stage]:
        cfg, generator = self.cfg, self.model.proposal_generator
        if "proposal_boxes" in records[0]:
            return []
        if generator is None:
            raise InputError("with no proposal generator, every data set needs a proposal file")
        if not generator.uses_features:
            return [ProposalStage(cfg, generator, None)]
        has_context = cfg.MODEL.CAP.ENABLED or isinstance(self.model, ContextClassifier)
        if cfg.CACHE.FEATURES or cfg.CACHE.REGIONS or has_context or cfg.MODEL.SIZE.WEIGHT:
            return [ProposalStage(cfg, generator, self._features)]
        return []  # the model makes them from its live features

    def _image_stages(self, records: list[Record], training: bool) -> list[Stage]:
        cfg, stages = self.cfg, self._proposals(records)
        if isinstance(self.model, ContextClassifier) and cfg.MODEL.SALIENCY.ENABLED:
            stages.append(SaliencyStage(cfg))
            if training and cfg.CACHE.FEATURES:
                stages.append(ForegroundFeatureStage(cfg, self.model, stages[-1]))
        elif training or not cfg.TEST.AUG.ENABLED:  # views are made from the image
            if cfg.CACHE.REGIONS:
                stages.append(RegionStage(cfg, self.model, [stage.store for stage in stages]))
            if cfg.CACHE.FEATURES:
                stages.insert(0, self._features)
        return stages

    def _inference_stores(self, records: list[Record]) -> list[Store]:
        stages = self._image_stages(records, training=False)
        run_stages(stages, records, self.model)
        return [stage.store for stage in stages]

    def for_inference(self, records: list[Record]) -> WSODDatasetMapper:
        return WSODDatasetMapper(self.cfg, False, stores=self._inference_stores(records))


class Pipeline(ImagePipeline):
    """All stages of a run."""

    def __init__(self, run: "Run") -> None:
        super().__init__(run.cfg, run.model)
        self.run, self.data = run, run.data

    @cached_property
    def _class_maps(self) -> ClassMaps:
        return ClassMaps(self.cfg, self.data.train, self._features)

    def estimate_sizes(self, records: list[Record]) -> Stage:
        """Compute what is missing of the size estimates for `records`, and return their stage."""
        cfg, size = self.cfg, self.cfg.MODEL.SIZE
        own = cfg.CACHE.FEATURES and not size.NETWORK
        features = self._features if own else WholeImageStage(cfg)

        def prepare(records: list[Record]) -> None:
            run_stages([features], records, self.model)
            if size.CLASS_MAPS:
                run_stages([self._features], records + self.data.train, self.model)

        prepare(records)
        maps = self._class_maps if size.CLASS_MAPS else None
        stage = SizeStage(cfg, self.data, features, maps, prepare)
        run_stages([stage], records, self.model)
        return stage

    def for_localising(self, records: list[Record]) -> WSODDatasetMapper:
        """For a search for each image's own tags, where size weighting applies."""
        stores = self._inference_stores(records)
        if self.cfg.MODEL.SIZE.WEIGHT:
            stores.append(self.estimate_sizes(records).store)
        return WSODDatasetMapper(self.cfg, False, stores=stores)

    def _fitted_stages(self, sizes: Stage | None) -> list[Stage]:
        cfg, model = self.cfg, self.cfg.MODEL
        stages: list[Stage] = []
        if model.TEACHER.ENABLED:
            stages.append(PseudoBoxStage(cfg, self.run.teacher))
        elif model.CLASS_MAPS.ENABLED:
            stages.append(SeedStage(cfg, self._class_maps, sizes if model.SIZE.WEIGHT else None))
        if model.CAP.ENABLED:
            classifier = type(self.run)(classifier_config(cfg))
            stages.append(ContextStage(cfg, classifier, model.CAP.WEIGHTS))
        return stages

    def for_training(self) -> TrainingSet:
        records = self.data.train
        stages = self._image_stages(records, training=True)
        run_stages(stages, records, self.model)
        sizes = self.estimate_sizes(records) if uses_sizes(self.cfg) else None
        fitted = self._fitted_stages(sizes)
        run_stages(fitted, records, self.model)
        for stage in fitted:
            if isinstance(stage, PseudoBoxStage) and comm.is_main_process():
                stage.export()
        ease = None
        if sizes and self.cfg.MODEL.SIZE.ORDER:
            ease = np.array([sizes.store.load(record)["sizes"].tolist() for record in records])
        stores = [stage.store for stage in (*stages, *fitted, sizes) if stage]
        return TrainingSet(records, WSODDatasetMapper(self.cfg, True, stores=stores), ease)
