"""The size table, and `wsod train --sizes`."""

import json
import shutil

import pytest

from wsod_d2 import Detector, InputError
from wsod_d2.data.size_table import load_size_table
from wsod_d2.engine.run import Run

from conftest import same_weights, tiny_config, wsod_train


def read(scenes, tmp_path, text):
    (tmp_path / "sizes.csv").write_text(text, encoding="utf-8", newline="")
    records = load_size_table(tmp_path / "sizes.csv", scenes / "sizes/images", ["Cat", "sea lion"])
    return {record["image_id"]: record["areas"] for record in records}


@pytest.mark.parametrize(
    "text",
    [
        "image,class,size\n0001.jpg,Cat,0.25\n0002.jpg,sea lion,1\n",
        "\ufeffSizes\r\n\r\nSize;Image;Class\r\n100 %;0002.jpg; Sea  Lion\r\n0,25;0001.jpg;cat\r\n",
        'image,class,size\n0001.jpg,cat,25%\n0001.jpg,cat,"0,1"\n./0002.jpg,sea lion,1.0E0\n',
    ],
)
def test_tables_as_people_save_them(text, scenes, tmp_path):
    assert read(scenes, tmp_path, text) == {"0001.jpg": {0: 0.25}, "0002.jpg": {1: 1}}


@pytest.mark.parametrize(
    "row, cause",
    [
        *[(f"0001.jpg,cat,{size}", "not a size") for size in ("25", "0", "-0.1", "", "nan", "big")],
        ("0001.jpg,cat,0,25", "more cells"),
        ("0001.jpg,dog,0.2", "'dog'"),
        ("other.jpg,cat,0.2", "no image 'other.jpg'"),
    ],
)
def test_a_bad_row_is_named(row, cause, scenes, tmp_path):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(scenes, tmp_path, f"image,class,size\n{row}\n")


def write_sizes(boxes, path, count):
    content = json.loads(boxes.read_text())
    rows = [
        f"{a['image_id']:04}.jpg,{content['categories'][a['category_id'] - 1]['name']},"
        f"{a['bbox'][2] * a['bbox'][3] / (96 * 128)}"
        for a in content["annotations"]
        if a["image_id"] <= count
    ]
    path.write_text("\n".join(["image,class,size", *rows]))
    return path


def test_a_table_teaches_what_the_boxes_teach(trained, scenes, tmp_path):
    table = write_sizes(scenes / "sizes/boxes.json", tmp_path / "sizes.csv", 12)
    cfg = tiny_config("size_mil", tmp_path, "DATASETS.SIZES", "")
    cfg.DATASETS.SIZE_TABLE.update(FILE=str(table), IMAGES=str(scenes / "sizes/images"))
    Run(cfg).train()
    assert same_weights(tmp_path, trained("size_mil").cfg.OUTPUT_DIR)
    cfg.DATASETS.update(TEST=("scenes_sizes",))
    for eval_only in (False, True):
        with pytest.raises(InputError, match="same image"):
            Run(cfg, eval_only)


def test_sized_photos_are_labelled_but_not_trained_on(scenes, tmp_path):
    data = shutil.copytree(scenes / "train", tmp_path / "data")
    sizes = write_sizes(data / "boxes.json", tmp_path / "sizes.csv", 4)
    wsod_train(data, tmp_path / "listed", "--sizes", sizes)
    labels = json.loads((tmp_path / "listed/labels.json").read_text())
    assert {item["image_id"] for item in labels["annotations"]} == set(range(1, 15))
    assert Detector.load(tmp_path / "listed").cfg.MODEL.SIZE.WEIGHT

    lines = (data / "tags.csv").read_text().splitlines()
    (data / "tags.csv").write_text("\n".join(lines[:1] + lines[5:]))
    wsod_train(data, tmp_path / "unlisted", "--sizes", sizes)
    assert same_weights(tmp_path / "listed", tmp_path / "unlisted")

    with pytest.raises(SystemExit, match="none to train on"):
        wsod_train(data, tmp_path / "all", "--sizes", write_sizes(data / "boxes.json", sizes, 14))
