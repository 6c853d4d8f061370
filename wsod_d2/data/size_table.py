"""The size table: a CSV file with the columns `image`, `class` and `size`."""

import math
from pathlib import Path

from wsod_d2.data.images import list_images
from wsod_d2.data.records import Record, without_boxes
from wsod_d2.data.table import image_rows, plain
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath

_HINT = "give one class and one size a row, as in 01.jpg,dog,0.25"


def _share(cell: str) -> float:
    """A number or a percentage, with a decimal point or comma. NaN for anything else."""
    try:
        number = float(cell.removesuffix("%").replace(",", "."))
    except ValueError:
        return math.nan
    return number / 100 if cell.endswith("%") else number


def load_size_table(path: StrPath, folder: StrPath, class_names: list[str]) -> list[Record]:
    """The table's images in `folder`, as `load_sized` gives a data set's.

    Of several rows for one image and class, the largest counts.
    """
    classes = {plain(name): index for index, name in enumerate(class_names)}
    areas: dict[str, dict[int, float]] = {}
    for line, image, (name, cell) in image_rows(
        path, list_images(folder), ["class", "size"], _HINT
    ):
        if plain(name) not in classes:
            raise InputError(f"{path}, line {line}: no training image has the tag '{name}'")
        if not 0 < (share := _share(plain(cell))) <= 1:
            raise InputError(
                f"{path}, line {line}: '{cell}' is not a size; give the share of the image that "
                "the object's box covers, above 0 and up to 1 or 100%, as in 0.25 or 25%"
            )
        known, index = areas.setdefault(image, {}), classes[plain(name)]
        known[index] = max(share, known.get(index, 0))
    return [
        without_boxes({"file_name": str(Path(folder, image)), "image_id": image, "tags": known})
        | {"areas": dict(sorted(known.items()))}
        for image, known in sorted(areas.items())
    ]
