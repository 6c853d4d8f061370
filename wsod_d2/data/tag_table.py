"""The tag table: a CSV file with the columns `image` and `tags`."""

import logging
from collections import Counter
from pathlib import Path

from wsod_d2.data.images import list_images
from wsod_d2.data.records import register
from wsod_d2.data.table import image_rows, plain
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath

TAG_TABLE_DATASET = "tag_table"
_HINT = "separate tags with ';' in one cell, as in cat;dog"

logger = logging.getLogger(__name__)


def read_tag_table(path: StrPath, images: list[str]) -> dict[str, set[str]]:
    """Map each of `images` that the table lists to its tags.

    Rows for the same image add up. Tags that are equal when `plain` take their commonest form.
    """
    tags: dict[str, list[str]] = {}
    for line, image, [cell] in image_rows(path, images, ["tags"], _HINT):
        if "," in cell:
            raise InputError(f"{path}, line {line}: '{cell}' has a comma; {_HINT}")
        words = (" ".join(tag.split()) for tag in cell.split(";"))
        tags.setdefault(image, []).extend(filter(None, words))

    counts = Counter(sorted(tag for row in tags.values() for tag in row))
    if not counts:
        raise InputError(f"{path}: the table has no tags")
    spelling = {plain(tag): tag for tag, _ in reversed(counts.most_common())}
    return {name: {spelling[plain(tag)] for tag in tags[name]} for name in sorted(tags)}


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
    register(name, lambda: records, thing_classes=classes)
