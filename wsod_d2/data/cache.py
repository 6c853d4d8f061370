"""Per-image results on disk, found by the image's content and the settings that affect them."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from wsod_d2.data.records import Record
from wsod_d2.errors import InputError
from wsod_d2.files import atomic_path, digest

# Part of every key. Raise it when a stage's result changes for the same settings.
CACHE_VERSION = 1


def cache_root(configured: str = "") -> Path:
    return Path(configured or os.getenv("WSOD_CACHE") or user_cache_path("wsod_d2")).expanduser()


def settings_key(*settings: Any) -> str:
    return digest(json.dumps([CACHE_VERSION, *settings], sort_keys=True).encode())


@dataclass(frozen=True)
class Store:
    """A folder with one file of named tensors for each distinct value of a record's `fields`."""

    folder: Path
    fields: tuple[str, ...] = ("digest",)

    def path(self, record: Record) -> Path:
        return self.folder / f"{settings_key([record.get(f) for f in self.fields])}.safetensors"

    def __contains__(self, record: Record) -> bool:
        return self.path(record).exists()

    def load(self, record: Record) -> dict[str, Tensor]:
        try:
            return load_file(self.path(record))
        except SafetensorError as error:
            raise InputError(f"{self.path(record)}: damaged cache file; delete it") from error

    def save(self, record: Record, tensors: dict[str, Tensor]) -> None:
        with atomic_path(self.path(record)) as path:
            path.write_bytes(save({name: t.cpu().contiguous() for name, t in tensors.items()}))


def with_results(record: Record, stores: Iterable[Store]) -> Record:
    """A copy of `record` with what each of `stores` holds for it."""
    data = dict(record)
    for store in stores:
        data.update(store.load(record))
    return data
