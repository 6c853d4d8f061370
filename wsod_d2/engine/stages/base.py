"""The stage interface: a key, a computation for each image, and a store to load results from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor

from wsod_d2.data.cache import Store, cache_root, settings_key
from wsod_d2.data.images import read_image, to_array, to_tensor
from wsod_d2.data.records import Record
from wsod_d2.data.transforms import resize
from wsod_d2.engine.parallel import map_images


class Sample:
    """One image as the stages of a pass see it. What they share is computed once, on demand."""

    def __init__(
        self, record: Record, cfg: CfgNode, model: Any, image: Tensor | None = None
    ) -> None:
        self.record = record
        self.cfg = cfg
        self.model = model
        # Not cached_property: before Python 3.12 its lock lets only one thread work at a time.
        self._image = image
        self._resized: Tensor | None = None
        self._maps: dict[str, Tensor] = {}

    @property
    def image(self) -> Tensor:
        if self._image is None:
            self._image = to_tensor(read_image(self.record["file_name"], self.cfg.INPUT.FORMAT))
        return self._image

    @property
    def rgb(self) -> Tensor:
        return self.image if self.cfg.INPUT.FORMAT == "RGB" else self.image.flip(0)

    @property
    def resized(self) -> Tensor:
        if self._resized is None:
            limits = self.cfg.INPUT.MIN_SIZE_TEST, self.cfg.INPUT.MAX_SIZE_TEST
            self._resized = to_tensor(resize(to_array(self.image), *limits))
        return self._resized

    @property
    def maps(self) -> dict[str, Tensor]:
        self._maps = self._maps or self.model.extract(self.resized)
        return self._maps


class Stage(ABC):
    """Results are stored by the `settings` that affect them and by each record's `fields`."""

    name: str
    fields: tuple[str, ...] = ("digest",)

    def __init__(self, cfg: CfgNode, *settings: Any) -> None:
        self.cfg = cfg
        self.key = settings_key(*settings)
        self.store = Store(cache_root(cfg.CACHE.DIR) / f"{self.name}-{self.key}", self.fields)

    def fit(self) -> None:  # noqa: B027
        """Learn whatever `compute` needs. Called only if some result is missing."""

    @abstractmethod
    def compute(self, sample: Sample) -> dict[str, Tensor]:
        """One image's results, under the names that `WSODDatasetMapper` reads."""


def data_key(records: Sequence[Record]) -> str:
    """A key for everything about a data set that a fitted stage can depend on."""
    fields = ("digest", "tags", "proposal_digest", "saliency_digest", "areas")
    return settings_key([[record.get(field) for field in fields] for record in records])


def run_stages(stages: Sequence[Stage], records: list[Record], model: Any) -> None:
    """Compute what is missing in one pass over the images, shared among a machine's processes.

    Args:
        model: a `BackboneModel`, or None if no stage reads features.
    """
    share = records[comm.get_local_rank() :: comm.get_local_size()]
    missing = [[stage for stage in stages if record not in stage.store] for record in share]
    # Fitting may need every process, so all must agree on it.
    names = set().union(*comm.all_gather({stage.name for row in missing for stage in row}))
    needed = [stage for stage in stages if stage.name in names]
    for stage in needed:
        with torch.random.fork_rng(devices=[]):
            stage.fit()

    def compute(job: tuple[Record, list[Stage]]) -> None:
        record, lacking = job
        sample = Sample(record, lacking[0].cfg, model)
        for stage in lacking:
            stage.store.save(record, stage.compute(sample))

    if jobs := [job for job in zip(share, missing, strict=True) if job[1]]:
        map_images(compute, jobs, " and ".join(stage.name for stage in needed))
    comm.synchronize()
