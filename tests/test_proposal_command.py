"""`wsod proposals`."""

import os
import pickle
import re

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, load_proposals_into_dataset
from PIL import Image
from scipy.io import savemat

from wsod_d2.cli import main
from wsod_d2.engine.run import Run

from conftest import TINY, same_weights, tiny_config

# One box in each of two 40x20 images: in Detectron2's form, and as y1 x1 y2 x2 from 1.
BOXES = [[[0, 2, 40, 10]], [[5, 0, 30, 20]]]
MATLAB = [np.array([[3, 1, 10, 40]], np.uint16), np.array([[1.0, 6, 20, 30]])]


def cell(items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def proposals(data, folder, *more):
    main(["proposals", *map(str, (data, "--output", folder / "out.pkl", *more))])
    return pickle.loads((folder / "out.pkl").read_bytes())


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("a.1.jpg", "b.png"):
        Image.new("RGB", (40, 20)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.mark.parametrize("recipe", ["oicr_cap_srn_vgg16", "fast"])
def test_the_file_trains_to_the_same_weights_as_the_generator(recipe, trained, tmp_path):
    words = TINY[recipe].split()
    settings = [word for i in range(0, len(words), 2) for word in ("--set", *words[i : i + 2])]
    proposals("scenes_train", tmp_path, "--config", f"voc2007/{recipe}", *settings)
    path = str(tmp_path / "out.pkl")
    Run(tiny_config(recipe, tmp_path, "DATASETS.PROPOSAL_FILES_TRAIN", (path,))).train()
    assert same_weights(tmp_path, trained(recipe).cfg.OUTPUT_DIR)
    stock = load_proposals_into_dataset(DatasetCatalog.get("scenes_train"), path)
    assert all(len(record["proposal_boxes"]) for record in stock)


def test_recall(scenes, tmp_path, caplog):
    records = DatasetCatalog.get("scenes_test")
    boxes = [np.zeros((0, 4)) for _ in records]
    index, record = next(pair for pair in enumerate(records) if pair[1]["annotations"])
    x, y, width, height = record["annotations"][0]["bbox"]
    boxes[index] = np.array([[x, y, x + 0.6 * width, y + height]])
    ids = [record["image_id"] for record in records]
    content = {"indexes": ids, "boxes": boxes, "scores": [np.ones(len(b)) for b in boxes]}
    (tmp_path / "in.pkl").write_bytes(pickle.dumps(content))
    proposals("scenes_test", tmp_path, "--convert", tmp_path / "in.pkl")
    share = 1 / sum(len(record["annotations"]) for record in records)
    assert re.findall("Recall at IoU (.*)", caplog.text) == [f"0.5: {share:.3f}", "0.7: 0.000"]


@pytest.mark.parametrize(
    "files, scores",
    [
        ({"ss.mat": {"boxes": cell(MATLAB)}}, [0, 0]),
        (
            {
                "eb.mat": {
                    "boxes": cell(MATLAB[::-1]),
                    "boxScores": cell([1 / (1 + np.exp(-2)), 1 / (1 + np.exp(-1))]),
                    "images": cell(["b", "a.1"]),
                }
            },
            [1, 2],
        ),
        (
            {
                "mcg/a.1.mat": {"boxes": MATLAB[0], "scores": 1},
                "mcg/x/b.mat": {"boxes": MATLAB[1], "scores": 2},
            },
            [1, 2],
        ),
        (
            {
                "demo/a.1_boxes.mat": {"boxes": [[0, 2, 39, 9]]},
                "demo/b_boxes.mat": {"boxes": [[5, 0, 29, 19]]},
            },
            [0, 0],
        ),
    ],
    ids=["selective search", "edge boxes", "mcg", "fast r-cnn"],
)
def test_each_matlab_layout_gives_the_same_boxes(files, scores, photos, tmp_path):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        savemat(tmp_path / name, content)
    written = proposals(photos, tmp_path, "--convert", tmp_path / name.split("/")[0])
    assert written["ids"] == ["a.1.jpg", "b.png"]
    assert np.array(written["boxes"]).tolist() == BOXES
    assert np.concatenate(written["objectness_logits"]).tolist() == scores


@pytest.mark.parametrize(
    "content, cause",
    [
        ({"boxes": cell(MATLAB[:1])}, "for 1 images, not 2"),
        ({"boxes": cell(MATLAB), "images": cell(["b", "c"])}, "no proposals for the image 'a.1'"),
        ({"boxes": cell([b[:, [1, 0, 3, 2]] for b in MATLAB])}, "another column order"),
        ({"boxes": cell([b[:, :3] for b in MATLAB])}, "4 columns"),
        ({"boxes": cell(MATLAB), "boxScores": cell([[1, 2], [3]])}, "1 boxes and 2 scores"),
        ({"boxes": MATLAB[0]}, "give the folder"),
        ({"bbs": MATLAB[0]}, "no variable named 'boxes'"),
        (b"", "not a MATLAB file"),
        (b"MATLAB 7.3".ljust(124) + b"\0\2IM", "save it in MATLAB with -v7"),
    ],
)
def test_a_bad_file_is_refused(content, cause, photos, tmp_path):
    source = tmp_path / "in.mat"
    source.write_bytes(content) if isinstance(content, bytes) else savemat(source, content)
    with pytest.raises(SystemExit, match=cause):
        proposals(photos, tmp_path, "--convert", source)
    assert not (tmp_path / "out.pkl").exists()


def test_a_file_is_replaced_only_on_request(photos, tmp_path):
    (tmp_path / "out.pkl").write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        proposals(photos, tmp_path)
    assert proposals(photos, tmp_path, "--overwrite")["boxes"][0].tolist() == [[0, 0, 40, 20]]


@pytest.mark.skipif(not os.getenv("WSOD_TEST_DATA"), reason="WSOD_TEST_DATA is not set")
def test_fast_rcnns_own_file(tmp_path):
    Image.new("RGB", (500, 406)).save(tmp_path / "000004.jpg")
    source = os.path.join(os.environ["WSOD_TEST_DATA"], "proposals")
    [boxes] = proposals(tmp_path, tmp_path, "--convert", source)["boxes"]
    assert len(boxes) == 2888 and [0, 0, 500, 406] in boxes.tolist()
