"""CSV files about a folder's images, as people save them."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from wsod_d2.data.images import IMAGE_SUFFIXES
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath


def _parse(path: StrPath, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any("\n" in cell.strip() for cell in row):
                raise csv.Error("a cell that ends here spans several lines; is a quote left open?")
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _rows(path: StrPath, columns: Sequence[str], hint: str) -> Iterator[tuple[int, list[str]]]:
    try:
        text = unicodedata.normalize("NFC", Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    # The header tells the delimiter, and where any title above it ends.
    for delimiter in ",;\t":
        rows = _parse(path, text, delimiter)
        headers = ([cell.lower() for cell in row] for _, row in rows)
        if header := next((h for h in headers if set(columns) <= set(h)), None):
            break
    else:
        names = f"{', '.join(map(repr, columns[:-1]))} and {columns[-1]!r}"
        raise InputError(f"{path}: no header row with the columns {names}")
    if any(header.count(column) > 1 for column in columns):
        raise InputError(f"{path}: the header repeats a column; {hint}")
    while not header[-1]:
        header.pop()

    for line, row in rows:
        cells, surplus = dict(zip(header, row, strict=False)), row[len(header) :]
        if any(surplus):
            if delimiter != ";" or header[-1] != "tags":
                raise InputError(f"{path}, line {line}: more cells than the header has; {hint}")
            cells["tags"] = ";".join([cells["tags"], *surplus])
        if any(row):
            yield line, [cells.get(column, "") for column in columns]


def image_rows(
    path: StrPath, images: list[str], columns: Sequence[str], hint: str
) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each row's line number, the one of `images` in its `image` column, and its `columns`.

    Args:
        hint: what to tell someone whose table has too many cells.
    """
    on_disk = {unicodedata.normalize("NFC", name): name for name in images}
    for line, (cell, *others) in _rows(path, ["image", *columns], hint):
        name = Path(cell.replace("\\", "/")).as_posix()
        if name not in on_disk:
            raise InputError(
                f"{path}, line {line}: no image '{cell}' in the image folder; give the path "
                f"relative to it, ending in one of {' '.join(IMAGE_SUFFIXES)}"
            )
        yield line, on_disk[name], others


def plain(name: str) -> str:
    """The form in which two spellings of a class are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removesuffix(".").split())
