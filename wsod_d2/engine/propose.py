"""The work behind `wsod proposals`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog
from detectron2.modeling import build_proposal_generator

from wsod_d2.config import load_config
from wsod_d2.data.images import read_image
from wsod_d2.data.records import Record, file_stems, load_folder, load_tagged
from wsod_d2.engine.loop import build_seeded_model
from wsod_d2.engine.stages.base import run_stages
from wsod_d2.engine.stages.image import FeatureStage, ProposalStage
from wsod_d2.errors import InputError
from wsod_d2.evaluation.recall import proposal_recall
from wsod_d2.files import StrPath
from wsod_d2.modeling.proposal_generators import ProposalGenerator
from wsod_d2.proposals.files import Proposals, read_proposals, write_proposals
from wsod_d2.proposals.matlab import read_image_files, read_split_file

_SLACK = 2  # pixels, for files that count from another origin

logger = logging.getLogger(__name__)


def _generate(cfg: CfgNode, records: list[Record]) -> list[Proposals]:
    generator = build_proposal_generator(cfg, {})
    if not isinstance(generator, ProposalGenerator):
        raise InputError(
            "MODEL.PROPOSAL_GENERATOR.NAME must be SelectiveSearch, EdgeBoxes or FeatureTree"
        )
    if generator.uses_features and cfg.MODEL.WEIGHTS:
        raise InputError("feature-tree proposals use the hub's backbone; leave out MODEL.WEIGHTS")
    model = build_seeded_model(cfg) if generator.uses_features else None
    stage = ProposalStage(cfg, generator, model and FeatureStage(cfg, model))
    run_stages([stage], records, model)
    # Copies, as each loaded file stays mapped while its tensors live.
    return [
        (data["proposal_boxes"].numpy().copy(), data["proposal_objectness_logits"].numpy().copy())
        for data in map(stage.store.load, records)
    ]


def _convert(source: Path, records: list[Record]) -> list[Proposals]:
    if source.is_dir():
        found = read_image_files(source, file_stems(records))
    elif source.suffix.lower() == ".mat":
        found = read_split_file(source, file_stems(records))
    else:
        found = read_proposals(str(source), [record["image_id"] for record in records])
    for record, (boxes, _) in zip(records, found, strict=True):
        if "width" not in record:
            record["height"], record["width"] = read_image(record["file_name"]).shape[:2]
        limits = np.array([record["width"], record["height"]]) + _SLACK
        if not ((boxes[:, :2] <= boxes[:, 2:]) & (boxes[:, 2:] <= limits)).all():
            raise InputError(
                f"{source}: the boxes of '{record['image_id']}' do not fit its {record['width']}x"
                f"{record['height']} pixels; they are another image's, or in another column order"
            )
    return found


def proposals(
    data: str,
    output: StrPath,
    convert: StrPath | None = None,
    config: StrPath = "voc2007/oicr_vgg16",
    overrides: Sequence[str] = (),
    overwrite: bool = False,
) -> None:
    """Write Detectron2's proposal file for a registered data set or a folder of images.

    The proposals are read from `convert`, or else made by the generator of `config`.
    """
    if Path(output).is_dir():
        raise InputError(f"{output}: is a folder; --output takes a file name, such as out.pkl")
    if Path(output).exists() and not overwrite:
        raise InputError(f"{output}: exists; choose another --output, or add --overwrite")
    registered = data in DatasetCatalog
    if not registered and not Path(data).is_dir():
        raise InputError(f"{data}: neither a folder nor the name of a data set")
    records = load_tagged(data) if registered else load_folder(data)
    if convert is None:
        found = _generate(load_config(config, overrides), records)
    else:
        found = _convert(Path(convert), records)
    ids = [record["image_id"] for record in records]
    write_proposals(output, ids, found)

    count = np.mean([len(boxes) for boxes, _ in found])
    logger.info(f"Wrote {output}: {len(ids)} images, with {count:.0f} proposals on average")
    if registered:
        by_id = {i: torch.from_numpy(boxes) for i, (boxes, _) in zip(ids, found, strict=True)}
        for iou, recall in proposal_recall(data, by_id).items():
            logger.info(f"Recall at IoU {iou}: {recall:.3f}")
