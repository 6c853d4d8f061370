"""The work behind `wsod train` and `wsod predict`."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from detectron2.structures import Instances

from wsod_d2.config import load_config
from wsod_d2.data.cache import settings_key
from wsod_d2.data.images import IMAGE_SUFFIXES, list_images
from wsod_d2.data.records import Record
from wsod_d2.data.tag_table import TAG_TABLE_DATASET
from wsod_d2.engine.checkpoint import FINAL_CHECKPOINT
from wsod_d2.engine.detector import Detector
from wsod_d2.engine.parallel import map_images
from wsod_d2.engine.run import Run
from wsod_d2.engine.size_set import uses_sizes
from wsod_d2.engine.stages.helper import model_key
from wsod_d2.errors import InputError
from wsod_d2.export.coco import write_coco
from wsod_d2.export.labels import CONFIDENT, select_labels
from wsod_d2.export.text import format_detections
from wsod_d2.files import StrPath

LABELS = "labels.json"
_UNFINISHED = "unfinished-"

logger = logging.getLogger(__name__)


def _label(run: Run) -> dict[str, Instances]:
    records = sorted(run.data.train + run.data.held_out, key=lambda record: record["image_id"])
    mapper = run.pipeline.for_localising(records)
    run.model.eval()

    def label(record: Record) -> tuple[str, Instances]:
        return record["image_id"], select_labels(run.model([mapper(record)])[0], record["tags"])

    return dict(map_images(label, records, "labels"))


def train(
    images: StrPath,
    tags: StrPath,
    output: StrPath,
    config: StrPath = "fast",
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    sizes: StrPath | None = None,
) -> None:
    """Train on the `images` that the table `tags` lists, and write the run folder `output`.

    The images in the table `sizes` teach the size estimator. They are labelled but not trained on.
    """
    folder = Path(output)
    for name in (FINAL_CHECKPOINT, LABELS):
        if (folder / name).exists() and not overwrite:
            raise InputError(
                f"{folder / name}: exists; choose another --output, or add --overwrite"
            )
    cfg = load_config(config, overrides)
    cfg.OUTPUT_DIR = str(folder)
    cfg.DATASETS.update(
        TRAIN=(TAG_TABLE_DATASET,),
        TEST=(),
        CORLOC=(),
        SIZES="",
        PROPOSAL_FILES_TRAIN=(),
        PROPOSAL_FILES_TEST=(),
    )
    cfg.DATASETS.TAG_TABLE.update(
        FILE=str(Path(tags).absolute()), IMAGES=str(Path(images).absolute())
    )
    if sizes is not None:
        cfg.DATASETS.SIZE_TABLE.update(
            FILE=str(Path(sizes).absolute()), IMAGES=cfg.DATASETS.TAG_TABLE.IMAGES
        )
        cfg.MODEL.SIZE.WEIGHT |= not uses_sizes(cfg)
    if cfg.MODEL.META_ARCHITECTURE == "ContextClassifier":
        raise InputError(f"{config}: is a context classifier, not a detector")
    run = Run(cfg)
    # Only the same data and settings resume, and an earlier run's results stay until the end.
    key = settings_key(model_key(run), run.cfg.TEST, run.data.class_names)
    work = folder / (_UNFINISHED + key)
    run.train_in(work, "detector")
    write_coco(work / LABELS, _label(run), run.data.class_names)
    (work / "config.yaml").write_text(run.cfg.dump())
    for path in sorted(work.glob("[!.]*")):
        path.replace(folder / path.name)
    for path in folder.glob(_UNFINISHED + "[0-9a-f]" * len(key)):
        shutil.rmtree(path)
    logger.info(f"Wrote {FINAL_CHECKPOINT}, config.yaml and {LABELS} to {folder}")


def predict(
    run: StrPath, images: StrPath, output: StrPath | None = None, threshold: float = CONFIDENT
) -> None:
    """Detect in a folder of `images`, or in one. Write a COCO-format file, or print a table."""
    source = Path(images)
    folder, names = (
        (source.parent, [source.name]) if source.is_file() else (source, list_images(source))
    )
    if not names:
        raise InputError(f"{images}: holds no images ({' '.join(IMAGE_SUFFIXES)})")
    if output and Path(output).is_dir():
        raise InputError(f"{output}: is a folder; --output takes a file name, such as out.json")
    detector = Detector.load(run)

    def detect(name: str) -> tuple[str, Instances]:
        found = detector(folder / name)
        return name, found[found.scores >= threshold]

    found = dict(map_images(detect, names, "detections"))
    summary = f"{sum(map(len, found.values()))} boxes in {len(found)} images"
    if output:
        write_coco(output, found, detector.class_names)
        logger.info(f"Wrote {summary} to {output}")
    else:
        print(format_detections(found, detector.class_names))
        logger.info(f"{summary} score {threshold} or more")
