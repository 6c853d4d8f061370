import logging

import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog

from wsod_d2 import InputError
from wsod_d2.data import register_tag_table
from wsod_d2.data.tag_table import read_tag_table

IMAGES = ["001.jpg", "more/b.JPG", "none.png", "unlisted.jpg"]
TAGS = {"001.jpg": {"cat", "hot dog"}, "more/b.JPG": {"cat"}, "none.png": set()}
CLEAN = "image,tags\n001.jpg,cat;hot dog\nmore/b.JPG,cat\nnone.png,\n"


def read(tmp_path, content):
    path = tmp_path / "tags.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_tag_table(path, IMAGES)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace("cat;", "cat;cat.;\uff43at;"),
        'image;tags\n001.jpg;"cat;hot dog"\nmore/b.JPG;cat\nnone.png;\n',
        '"image";"tags"\n"001.jpg";"cat;hot dog"\n"more/b.JPG";"cat"\n"none.png";""\n',
        "My photos,\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        " Image , TAGS\n./001.jpg , cat ; hot  dog;\nmore\\b.JPG,cat\nnone.png",
        "tags,n,image\ncat,x,001.jpg\nhot dog,,001.jpg\nCat,,more/b.JPG\n,,none.png\ncat,,001.jpg",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == TAGS


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "no header"),
        ("001.jpg,cat\n", "no header"),
        ("image,tags,tags\n001.jpg,cat,dog\n", "repeats a column"),
        ("image,tags\n001.jpg,\n", "no tags"),
        (CLEAN + "gone.jpg,cat\n", "line 5: no image 'gone.jpg'"),
        (CLEAN + ",cat\n", "line 5: no image ''"),
        ("image,tags\n001.jpg,cat,dog\n", "line 2: more cells"),
        ('image,tags\n001.jpg,"cat, dog"\n', "line 2: 'cat, dog' has a comma"),
        ('image,tags\n001.jpg,"cat\nnone.png,dog\n', "quote left open"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"tags.csv.*{message}"):
        read(tmp_path, content)


def test_unlisted_images_are_left_out_and_counted(tmp_path, caplog):
    (tmp_path / "more").mkdir()
    for name in [*IMAGES, "._001.jpg", ".DS_Store"]:
        (tmp_path / name).touch()
    (tmp_path / "tags.csv").write_text(CLEAN.replace("cat", "кот"))
    with caplog.at_level(logging.INFO, "wsod_d2"):
        register_tag_table("table", tmp_path / "tags.csv", tmp_path)
    assert "Left out 1 images" in caplog.text
    assert MetadataCatalog.get("table").thing_classes == ["hot dog", "кот"]
    assert [sorted(r["tags"]) for r in DatasetCatalog.get("table")] == [[0, 1], [1], []]
