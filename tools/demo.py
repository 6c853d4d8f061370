#!/usr/bin/env python
"""Train on generated scenes from their tags, score the detector on others, and draw its boxes."""

import argparse
import contextlib
import io
import json
import sys
from pathlib import Path

from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wsod_d2.cli import main as wsod
from wsod_d2.data.scenes import write_scenes

AP50_FLOOR = 60


def ap50(truth_file: Path, found_file: Path) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(truth_file)
        found = truth.loadRes(json.loads(found_file.read_text())["annotations"])
        evaluation = COCOeval(truth, found, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[1]


def draw(images: Path, found_file: Path, target: Path, columns: int = 4, rows: int = 3) -> None:
    """Save one sheet of the first images, with the boxes that score at least 0.5."""
    with contextlib.redirect_stdout(io.StringIO()):
        found = COCO(found_file)
    width, height = found.imgs[1]["width"], found.imgs[1]["height"]
    sheet = Image.new("RGB", (columns * width, rows * height))
    for index in range(columns * rows):
        image = Image.open(images / found.imgs[index + 1]["file_name"])
        pen = ImageDraw.Draw(image)
        for item in found.imgToAnns[index + 1]:
            if item["score"] >= 0.5:
                x, y, w, h = item["bbox"]
                text = f"{found.cats[item['category_id']]['name']} {item['score']:.2f}"
                pen.rectangle((x, y, x + w, y + h), outline="white", width=3)
                pen.text((x + 5, y + 3), text, font_size=18, stroke_width=2, stroke_fill="black")
        sheet.paste(image, (index % columns * width, index // columns * height))
    sheet.save(target)


def main(folder: Path) -> None:
    train, test, run = folder / "train", folder / "test", folder / "run"
    found, picture = folder / "detections.json", folder / "detections.png"
    write_scenes(train, count=120, seed=0)
    write_scenes(test, count=40, seed=1)
    wsod(["train", f"{train}/images", f"--tags={train}/tags.csv", f"--output={run}", "--overwrite"])
    wsod(["predict", str(run), f"{test}/images", f"--output={found}", "--threshold=0"])
    draw(test / "images", found, picture)
    score = ap50(test / "boxes.json", found)
    print(f"AP50 on 40 unseen scenes: {score:.1f}. The detections are drawn in {picture}")
    if score < AP50_FLOOR:
        sys.exit(f"error: expected an AP50 of at least {AP50_FLOOR}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the scenes and results")
    main(parser.parse_args().folder)
