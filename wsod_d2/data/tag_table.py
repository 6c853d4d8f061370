"""The tag table: a CSV file with the columns `image` and `tags`."""

import csv
import io
import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from wsod_d2.data.images import IMAGE_SUFFIXES, list_images
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath

TAG_TABLE_DATASET = "tag_table"

logger = logging.getLogger(__name__)


def _parse(path: StrPath, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any("\n" in cell.strip() for cell in row):
                raise csv.Error("a cell that ends here spans several lines; is a quote left open?")
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _rows(path: StrPath) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, image cell and tags cell of each row below the header."""
    try:
        text = unicodedata.normalize("NFC", Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    # The header tells the delimiter, and where any title above it ends.
    for delimiter in ",;\t":
        rows = _parse(path, text, delimiter)
        headers = ([cell.lower() for cell in row] for _, row in rows)
        if header := next((h for h in headers if "image" in h and "tags" in h), None):
            break
    else:
        raise InputError(f"{path}: no header row with the columns 'image' and 'tags'")
    if header.count("image") > 1 or header.count("tags") > 1:
        raise InputError(f"{path}: the header repeats a column; put all tags in one, as in cat;dog")
    while not header[-1]:
        header.pop()

    for line, row in rows:
        cells, surplus = dict(zip(header, row, strict=False)), row[len(header) :]
        if any(surplus):
            if delimiter != ";" or header[-1] != "tags":
                raise InputError(
                    f"{path}, line {line}: more cells than the header has; separate tags with ';'"
                )
            cells["tags"] = ";".join([cells["tags"], *surplus])
        if any(row):
            yield line, cells.get("image", ""), cells.get("tags", "")


def _plain(tag: str) -> str:
    return unicodedata.normalize("NFKC", tag).casefold().removesuffix(".")


def read_tag_table(path: StrPath, images: list[str]) -> dict[str, set[str]]:
    """Map each of `images` that the table lists to its tags.

    Rows for the same image add up. Tags that are equal when `_plain` take their commonest form.
    """
    on_disk = {unicodedata.normalize("NFC", name): name for name in images}
    tags: dict[str, list[str]] = {}
    for line, cell, tag_cell in _rows(path):
        name = Path(cell.replace("\\", "/")).as_posix()
        if name not in on_disk:
            raise InputError(
                f"{path}, line {line}: no image '{cell}' in the image folder; give the path "
                f"relative to it, ending in one of {' '.join(IMAGE_SUFFIXES)}"
            )
        if "," in tag_cell:
            raise InputError(
                f"{path}, line {line}: '{tag_cell}' has a comma; separate tags with ';'"
            )
        words = (" ".join(tag.split()) for tag in tag_cell.split(";"))
        tags.setdefault(on_disk[name], []).extend(filter(None, words))

    counts = Counter(sorted(tag for row in tags.values() for tag in row))
    if not counts:
        raise InputError(f"{path}: the table has no tags")
    spelling = {_plain(tag): tag for tag, _ in reversed(counts.most_common())}
    return {name: {spelling[_plain(tag)] for tag in tags[name]} for name in sorted(tags)}


def register_tag_table(name: str, table: StrPath, folder: StrPath) -> None:
    """Read `table` and register its images, in `folder`, as the data set `name`, replacing any."""
    images = list_images(folder)
    tags = read_tag_table(table, images)
    classes = sorted(set().union(*tags.values()), key=str.casefold)
    index = {tag: i for i, tag in enumerate(classes)}
    records = [
        {"file_name": str(Path(folder, image)), "image_id": image, "tags": [index[t] for t in row]}
        for image, row in tags.items()
    ]
    logger.info(
        f"{table}: {len(tags)} images and {len(classes)} classes. "
        f"Left out {len(images) - len(tags)} images that the table does not list."
    )
    DatasetCatalog.pop(name, None)
    MetadataCatalog.pop(name, None)
    DatasetCatalog.register(name, lambda: records)
    MetadataCatalog.get(name).set(thing_classes=classes)
