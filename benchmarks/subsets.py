"""Subsets of VOC 2007 for scaled-down runs."""

from pathlib import Path

from detectron2.data import MetadataCatalog

from wsod_d2.data import register_voc


def register_subsets(output: Path, subsets: dict[str, tuple[str, int]]) -> None:
    """Register each name as every n-th image of a split, given as (split, n).

    The VOC evaluator scores a whole split file, so each subset gets one in `output`.
    """
    source = Path(MetadataCatalog.get("voc_2007_test").dirname).resolve()
    folder = output / "subsets"
    (folder / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
    for name in ("JPEGImages", "Annotations"):
        if not (folder / name).exists():
            (folder / name).symlink_to(source / name)
    for name, (split, step) in subsets.items():
        ids = (source / f"ImageSets/Main/{split}.txt").read_text().split()[::step]
        (folder / f"ImageSets/Main/{name}.txt").write_text("\n".join(ids))
        register_voc(name, folder, name)
