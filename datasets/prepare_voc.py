#!/usr/bin/env python
"""Download PASCAL VOC and unpack it under $DETECTRON2_DATASETS."""

import argparse
import os
import tarfile
from pathlib import Path

from torchvision.datasets.utils import download_url
from torchvision.datasets.voc import DATASET_YEAR_DICT

from wsod_d2.errors import InputError, exit_on_bad_input

SERVER = "https://thor.robots.ox.ac.uk/pascal/VOC"
ARCHIVES = {"2007": ["2007", "2007-test"], "2012": ["2012"]}


def unpack(archive: Path, root: Path) -> None:
    """Unpack an official archive into `root`, without its leading VOCdevkit folder."""

    def relocate(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
        name = member.name.partition("VOCdevkit/")[2]
        return tarfile.data_filter(member.replace(name=name), path) if name else None

    try:
        with tarfile.open(archive) as content:
            content.extractall(root, filter=relocate)
    except tarfile.TarError as error:
        raise InputError(f"{archive}: cannot be unpacked: {error}") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("years", nargs="+", choices=ARCHIVES)
    parser.add_argument("--archives", type=Path, help="use the .tar files in this folder")
    args = parser.parse_args()
    root = Path(os.getenv("DETECTRON2_DATASETS", "datasets")).expanduser()
    folder = args.archives or root / "downloads"
    for year in args.years:
        for key in ARCHIVES[year]:
            name, md5 = DATASET_YEAR_DICT[key]["filename"], DATASET_YEAR_DICT[key]["md5"]
            if not args.archives:
                download_url(f"{SERVER}/voc{year}/{name}", folder, name, md5)
            unpack(folder / name, root)
        print(f"Prepared {root / f'VOC{year}'}")


if __name__ == "__main__":
    with exit_on_bad_input():
        main()
