"""Batches that depend only on the seed and the iteration, so that resuming changes nothing."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import torch
from detectron2.data.samplers import InferenceSampler
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from wsod_d2.data.mapper import WSODDatasetMapper
from wsod_d2.data.records import Record


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(size)


class _Stream(Dataset):
    """Item `n` is the n-th image shown in training, or without a seed the n-th record."""

    def __init__(self, records: list[Record], mapper: WSODDatasetMapper, seed: int | None) -> None:
        self.records = records
        self.mapper = mapper
        self.seed = seed

    def __getitem__(self, position: int) -> Record:
        if self.seed is None:
            return self.mapper(self.records[position])
        epoch, offset = divmod(position, len(self.records))
        record = self.records[_epoch_order(self.seed, epoch, len(self.records))[offset]]
        return self.mapper(record, np.random.default_rng([self.seed, 1, position]))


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
    *,
    batch_size: int,
    seed: int,
    start_iter: int = 0,
    workers: int = 0,
) -> Iterator[list[Record]]:
    """Yield this process's share of every batch from `start_iter` on, without end."""
    rank, processes = comm.get_rank(), comm.get_world_size()
    batches = (
        list(range(start + rank, start + batch_size, processes))
        for start in count(start_iter * batch_size, batch_size)
    )
    return iter(_loader(_Stream(records, mapper, seed), workers, batch_sampler=batches))


def inference_batches(
    records: list[Record], mapper: WSODDatasetMapper, workers: int = 0
) -> DataLoader:
    """One pass over this process's share of `records`, an image at a time."""
    return _loader(_Stream(records, mapper, None), workers, sampler=InferenceSampler(len(records)))
