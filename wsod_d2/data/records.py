"""The only door from a registered data set to training. Tags pass through it and boxes do not."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from wsod_d2.data.images import list_images
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath, file_digest

Record = dict[str, Any]


def register(name: str, load: Callable[[], list[Record]], **metadata: Any) -> None:
    """Register a data set with Detectron2, replacing any of that name."""
    DatasetCatalog.pop(name, None)
    MetadataCatalog.pop(name, None)
    DatasetCatalog.register(name, load)
    MetadataCatalog.get(name).set(**metadata)


def _load(name: str) -> list[Record]:
    if name not in DatasetCatalog:
        raise InputError(f"no data set named '{name}' is registered")
    try:
        records = DatasetCatalog.get(name)
    except FileNotFoundError as error:
        raise InputError(
            f"{error.filename}: not found. The data set '{name}' needs it; "
            "set DETECTRON2_DATASETS as datasets/README.md describes"
        ) from error
    if not records:
        raise InputError(f"the data set '{name}' has no images")
    return records


def _objects(record: Record) -> list[Record]:
    return [item for item in record.get("annotations", ()) if not item.get("difficult")]


def tags_of(record: Record) -> list[int]:
    """The record's own `tags`, or else the classes of its objects that are not `difficult`."""
    return sorted(set(record.get("tags", (item["category_id"] for item in _objects(record)))))


def without_boxes(record: Record) -> Record:
    kept = {
        key: record[key] for key in ("file_name", "image_id", "height", "width") if key in record
    }
    content = file_digest(record["file_name"])
    return {**kept, "tags": tags_of(record), "digest": content}


def load_tagged(name: str) -> list[Record]:
    """Load a data set as `file_name`, `image_id`, `tags`, content `digest` and any stated size."""
    return [without_boxes(record) for record in _load(name)]


def load_folder(folder: StrPath) -> list[Record]:
    """A folder's images as records with no tags. Their ids are their paths within it."""
    names = list_images(folder)
    if not names:
        raise InputError(f"{folder}: holds no images")
    return [without_boxes({"file_name": str(Path(folder, n)), "image_id": n}) for n in names]


def load_sized(name: str) -> list[Record]:
    """As `load_tagged`, plus `areas`: by class, the share of the image that its largest box has."""
    records = []
    for record in _load(name):
        areas: dict[int, float] = {}
        for item in _objects(record):
            if item.get("iscrowd"):
                continue
            *_, width, height = BoxMode.convert(item["bbox"], item["bbox_mode"], BoxMode.XYWH_ABS)
            area = width * height / (record["width"] * record["height"])
            areas[item["category_id"]] = max(area, areas.get(item["category_id"], 0))
        records.append({**without_boxes(record), "areas": areas})
    return records


def file_stems(records: Sequence[Record]) -> list[str]:
    """The images' bare names, by which the files that go with them are found."""
    owners: dict[str, str] = {}
    for record in records:
        name = record["file_name"]
        if (other := owners.setdefault(Path(name).stem, name)) != name:
            raise InputError(
                f"{name} and {other} have the same name, so one file cannot serve each"
            )
    return [Path(record["file_name"]).stem for record in records]


def class_names(datasets: Sequence[str]) -> list[str]:
    """The class names that `datasets` share. Load them first: COCO's loader sets the names."""
    first, *others = (list(MetadataCatalog.get(name).thing_classes) for name in datasets)
    if any(names != first for names in others):
        raise InputError(f"the data sets {', '.join(datasets)} do not have the same classes")
    return first
