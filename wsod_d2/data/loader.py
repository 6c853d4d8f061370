"""Batches that depend only on the seed and the iteration, so that resuming changes nothing."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from detectron2.data.samplers import InferenceSampler
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import Record
from wsod_d2.data.samplers import ShuffledSampler


class _Stream(Dataset):
    """Item `n` is the n-th image shown in training, or without a sampler the n-th record."""

    def __init__(
        self, records: list[Record], mapper: WSODDatasetMapper, sampler: ShuffledSampler | None
    ) -> None:
        self.records = records
        self.mapper = mapper
        self.sampler = sampler

    def __getitem__(self, position: int) -> Record:
        if self.sampler is None:
            return self.mapper(self.records[position])
        rng = np.random.default_rng([self.sampler.seed, 1, position])
        return self.mapper(self.records[self.sampler.index(position)], rng)


def _loader(stream: _Stream, workers: int, **sampling: Any) -> DataLoader:
    return DataLoader(
        stream,
        collate_fn=list,
        num_workers=workers,
        # A forked worker can hang in OpenCV, waiting for OpenMP threads that only its parent has.
        multiprocessing_context="spawn" if workers else None,
        generator=torch.Generator(),  # or starting would draw from the global random state
        **sampling,
    )


def train_batches(
    records: list[Record],
    mapper: WSODDatasetMapper,
    sampler: ShuffledSampler,
    *,
    batch_size: int,
    start_iter: int = 0,
    workers: int = 0,
) -> Iterator[list[Record]]:
    """Yield this process's share of every batch from `start_iter` on, without end."""
    rank, processes = comm.get_rank(), comm.get_world_size()
    batches = (
        list(range(start + rank, start + batch_size, processes))
        for start in count(start_iter * batch_size, batch_size)
    )
    return iter(_loader(_Stream(records, mapper, sampler), workers, batch_sampler=batches))


def inference_batches(
    records: list[Record], mapper: WSODDatasetMapper, workers: int = 0
) -> DataLoader:
    """One pass over this process's share of `records`, an image at a time."""
    return _loader(_Stream(records, mapper, None), workers, sampler=InferenceSampler(len(records)))
