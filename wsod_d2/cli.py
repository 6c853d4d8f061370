"""The `wsod` command."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence

from wsod_d2.engine import analyse, commands, propose
from wsod_d2.errors import exit_on_bad_input
from wsod_d2.export.labels import CONFIDENT

_RUN_HELP = "run folder, checkpoint, or the shipped detector voc2007/fast"


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("scores run from 0 to 1")
    return float(text)


def _add_config(verb: argparse.ArgumentParser, default: str) -> None:
    verb.add_argument("--config", default=default, help="YAML file or shipped config (%(default)s)")
    verb.add_argument(
        "--set",
        dest="overrides",
        nargs=2,
        action="extend",
        default=[],
        metavar=("KEY", "VALUE"),
        help="change a config key; may be repeated",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("wsod", description="Object detectors from image tags alone.")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    train = verbs.add_parser("train", help="train a detector, and box the training images")
    train.set_defaults(command=commands.train)
    train.add_argument("images", metavar="IMAGES", help="folder of photos")
    train.add_argument("--tags", required=True, help="CSV file with the columns image and tags")
    train.add_argument("--sizes", help="CSV file of rough object sizes: image, class and size")
    train.add_argument("--output", required=True, metavar="RUN", help="folder for the results")
    train.add_argument("--overwrite", action="store_true", help="replace a finished run")
    _add_config(train, "fast")

    predict = verbs.add_parser("predict", help="find objects in new photos")
    predict.set_defaults(command=commands.predict)
    predict.add_argument("run", metavar="RUN", help=_RUN_HELP)
    predict.add_argument("images", metavar="IMAGES", help="folder of photos, or one photo")
    predict.add_argument("--output", help="COCO-format file to write, in place of a table")
    predict.add_argument(
        "--threshold", type=_score, default=CONFIDENT, help="lowest score to keep (%(default)s)"
    )

    evaluate = verbs.add_parser("evaluate", help="score a run on true boxes, and sort its errors")
    evaluate.set_defaults(command=analyse.evaluate)
    evaluate.add_argument("run", metavar="RUN", help=_RUN_HELP)
    evaluate.add_argument("dataset", metavar="DATASET", help="data set name, or COCO-format file")
    evaluate.add_argument("--images", help="folder of that file's photos (the file's own)")
    evaluate.add_argument("--output", help="JSON file to write the figures to")

    proposals = verbs.add_parser("proposals", help="write or convert a proposal file")
    proposals.set_defaults(command=propose.proposals)
    proposals.add_argument("data", metavar="DATA", help="name of a data set, or folder of photos")
    proposals.add_argument("--output", required=True, help="Detectron2 .pkl file to write")
    proposals.add_argument("--overwrite", action="store_true", help="replace that file")
    proposals.add_argument(
        "--convert", metavar="SOURCE", help="read a .mat or .pkl file, or a folder of .mat files"
    )
    _add_config(proposals, "voc2007/oicr_vgg16")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = vars(_parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a class name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wsod_d2").setLevel(logging.INFO)
    try:
        with exit_on_bad_input():
            arguments.pop("command")(**arguments)
    except KeyboardInterrupt:
        sys.exit(130)
