"""Work on many images at once, behind a progress bar."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from detectron2.utils import comm
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 16  # each holds an image's activations, and Python's lock limits the gain


def progress(items: Iterable[Any] | None, title: str, **options: Any) -> tqdm:
    return tqdm(items, title, mininterval=1, disable=not comm.is_main_process(), **options)


def map_images(work: Callable[[Item], Result], items: Sequence[Item], title: str) -> list[Result]:
    """Apply `work` to each item, without gradients.

    A core for each image beats all cores on one image, since decoding and proposals are serial.
    """
    threads = torch.get_num_threads()
    if torch.cuda.is_initialized():
        # PyTorch loads CUDA's linear algebra on first use, and fails if two threads get there.
        torch.linalg.qr(torch.ones(1, 1, device="cuda"))

    def run(item: Item) -> Result:
        torch.set_num_threads(1)
        with torch.no_grad():
            return work(item)

    try:
        with ThreadPoolExecutor(min(threads, _MAX_THREADS)) as pool:
            return list(progress(pool.map(run, items), title, total=len(items), unit="image"))
    finally:
        torch.set_num_threads(threads)
