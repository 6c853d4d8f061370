"""Training samplers whose n-th image depends only on the seed and n, so that runs can resume."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np
from detectron2.utils import comm
from torch.utils.data import Sampler

from wsod_d2.errors import InputError
from wsod_d2.size.curriculum import image_order


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(size)


class ShuffledSampler(Sampler[int]):
    """Shuffled epochs without end. As with Detectron2's samplers, each process gets its share."""

    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.seed = seed
        self._share = comm.get_rank(), comm.get_world_size()

    def index(self, position: int) -> int:
        """The image that is shown at `position`, counted over all processes."""
        epoch, offset = divmod(position, self.size)
        return int(_epoch_order(self.seed, epoch, self.size)[offset])

    def __iter__(self) -> Iterator[int]:
        return map(self.index, count(*self._share))


class SizeCurriculumSampler(ShuffledSampler):
    """Starts on the images with large objects, and adds ever smaller ones.

    Args:
        sizes: (N, C) estimated size of each tag's object, and NaN where the tag is absent.
        ramp: how many images are shown before the last batch joins, and shuffled epochs start.
        batches: the number of equal batches, or 0 to add the images one by one.

    Example:
        >>> sampler = SizeCurriculumSampler(sizes, ramp=20_000, batches=3)
        >>> loader = detectron2.data.build_detection_train_loader(cfg, sampler=sampler)
    """

    def __init__(self, sizes: np.ndarray, ramp: int, batches: int = 3, seed: int = 0) -> None:
        if batches < 0 or ramp < 0:
            raise InputError("a curriculum's batches and ramp cannot be negative")
        super().__init__(len(sizes), seed)
        self.order = image_order(np.asarray(sizes, float))
        self.batches = batches or len(sizes)
        self.ramp = ramp if self.batches > 1 else 0

    def index(self, position: int) -> int:
        if position >= self.ramp:
            return super().index(position - self.ramp)
        joined = 1 + position * (self.batches - 1) // self.ramp
        available = math.ceil(self.size * joined / self.batches)
        return int(self.order[np.random.default_rng([self.seed, 3, position]).integers(available)])
