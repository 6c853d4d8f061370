"""Generated scenes with known boxes, for the demo and the tests."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from wsod_d2.files import StrPath

CLASSES = ("ball", "fish", "house")
_CANVAS = 200


def _colour(rng: np.random.Generator) -> str:
    return f"hsv({rng.integers(360)},{rng.integers(60, 101)}%,{rng.integers(70, 101)}%)"


def _sprite(kind: str, rng: np.random.Generator) -> Image.Image:
    """An object in random colours, so that only its form gives its class away."""
    sprite = Image.new("RGBA", (_CANVAS, _CANVAS))
    pen = ImageDraw.Draw(sprite)
    main, trim = _colour(rng), _colour(rng)
    if kind == "ball":
        start = int(rng.integers(120))
        for i, colour in enumerate([main, "white", trim] * 2):
            pen.pieslice((0, 0, 199, 199), start + 60 * i, start + 60 * i + 60, colour, "black", 3)
    elif kind == "fish":
        pen.polygon([(130, 100), (199, 55), (199, 145)], trim, "black", 3)
        pen.polygon([(55, 60), (100, 30), (115, 65)], trim, "black", 3)
        pen.ellipse((0, 50, 155, 150), main, "black", 3)
        pen.ellipse((25, 80, 45, 100), "black", "white", 4)
        pen.arc((10, 60, 70, 140), -60, 60, "black", 3)
    else:
        pen.rectangle((15, 80, 185, 199), main, "black", 3)
        pen.polygon([(0, 80), (100, 0), (199, 80)], trim, "black", 3)
        pen.rectangle((40, 125, 80, 199), "saddlebrown", "black", 3)
        pen.rectangle((110, 110, 160, 155), "lightblue", "black", 3)
    return sprite.rotate(rng.uniform(-15, 15), Image.Resampling.BICUBIC, expand=True)


def _scene(rng: np.random.Generator, side: int) -> tuple[Image.Image, list[tuple[int, list[int]]]]:
    """A blotchy background with objects in one to three of its quarters, and their XYWH boxes."""
    width, height = side * 4 // 3, side
    blotches = Image.fromarray(rng.integers(70, 190, (4, 5, 3), np.uint8))
    ground = np.array(blotches.resize((width, height), Image.Resampling.BICUBIC))
    image = Image.fromarray((ground + rng.normal(0, 6, ground.shape)).clip(0, 255).astype(np.uint8))
    objects = []
    for quarter in rng.permutation(4)[: rng.integers(1, 4)].tolist():
        category = int(rng.integers(len(CLASSES)))
        sprite = _sprite(CLASSES[category], rng)
        sprite = sprite.crop(sprite.getbbox())
        sprite.thumbnail((rng.uniform(0.25, 0.44) * side,) * 2)
        x = quarter % 2 * width // 2 + int(rng.integers(width // 2 - sprite.width))
        y = quarter // 2 * height // 2 + int(rng.integers(height // 2 - sprite.height))
        image.paste(sprite, (x, y), sprite)
        objects.append((category, [x, y, *sprite.size]))
    return image, objects


def write_scenes(folder: StrPath, count: int, seed: int, side: int = 360) -> None:
    """Write `images/`, their `tags.csv`, and their true boxes as the COCO file `boxes.json`."""
    folder = Path(folder)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    rows = [("image", "tags")]
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(1, count + 1):
        image, objects = _scene(rng, side)
        name = f"{number:04}.jpg"
        image.save(folder / "images" / name, quality=90)
        rows.append((name, ";".join(sorted({CLASSES[category] for category, _ in objects}))))
        images.append({"id": number, "file_name": name, "width": image.width, "height": side})
        for category, box in objects:
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": category + 1}
            annotations.append({**ids, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
    with open(folder / "tags.csv", "w", newline="") as table:
        csv.writer(table).writerows(rows)
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(content))
