"""PASCAL VOC. Detectron2's loader drops the `difficult` flag, and in 0.6 fails on current NumPy."""

import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from detectron2.data.datasets.pascal_voc import CLASS_NAMES
from detectron2.structures import BoxMode

from wsod_d2.data.records import register
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath


def _read_annotation(folder: Path, image_id: str, classes: list[str]) -> dict[str, Any]:
    path = folder / "Annotations" / f"{image_id}.xml"
    try:
        root = ElementTree.parse(path)
        annotations = []
        for item in root.findall("object"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{name}", "")) for name in corners)
            annotations.append(
                {
                    "category_id": classes.index(item.findtext("name", "").strip()),
                    "bbox": [x1 - 1, y1 - 1, x2, y2],  # from 1-based, inclusive pixels
                    "bbox_mode": BoxMode.XYXY_ABS,
                    "difficult": bool(int(item.findtext("difficult", "0"))),
                }
            )
        return {
            "height": int(root.findtext("size/height", "")),
            "width": int(root.findtext("size/width", "")),
            "annotations": annotations,
        }
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: not a valid VOC annotation: {error}") from error


def register_voc(
    name: str,
    folder: StrPath,
    split: str,
    year: int = 2007,
    class_names: tuple[str, ...] = CLASS_NAMES,
    part: slice = slice(None),
    annotated: bool = True,
) -> None:
    """Register `part` of a split in VOC's layout as `name`, replacing any data set of that name.

    Detections in a split that is not `annotated` are written for the evaluation server.
    """
    classes = list(class_names)

    def load() -> list[dict[str, Any]]:
        ids = Path(folder, "ImageSets", "Main", f"{split}.txt").read_text("utf-8-sig").split()
        return [
            {"file_name": str(Path(folder, "JPEGImages", f"{image_id}.jpg")), "image_id": image_id}
            | (_read_annotation(Path(folder), image_id, classes) if annotated else {})
            for image_id in ids[part]
        ]

    register(
        name,
        load,
        thing_classes=classes,
        dirname=str(folder),
        year=year,
        split=split,
        evaluator_type="pascal_voc" if annotated else "voc_submission",
    )


def register_builtin_voc() -> None:
    root = Path(os.getenv("DETECTRON2_DATASETS", "datasets")).expanduser()
    for year, splits in {2007: "train val trainval test", 2012: "train val trainval"}.items():
        for split in splits.split():
            register_voc(f"voc_{year}_{split}", root / f"VOC{year}", split, year)
    register_voc("voc_2012_test", root / "VOC2012", "test", 2012, annotated=False)
    mini = root / "VOC2007-mini"
    register_voc("voc_2007_mini_trainval", mini, "trainval")
    register_voc("voc_2007_mini_test", mini, "test")
    # Disjoint halves, so that the size estimator needs no other data.
    register_voc("voc_2007_mini_even", mini, "trainval", part=slice(0, None, 2))
    register_voc("voc_2007_mini_odd", mini, "trainval", part=slice(1, None, 2))
