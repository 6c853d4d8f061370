"""`wsod`, `Detector` and `train_net.py`, as users call them."""

import csv
import json
import shutil

import pytest
import torch
from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES
from PIL import Image
from pycocotools.coco import COCO

from wsod_d2 import Detector, InputError
from wsod_d2.data.images import read_image
from wsod_d2.engine.sgd import SGDTrainer

from conftest import ROOT, TINY, same_weights, train_net, wsod, wsod_train

WORDS = TINY["fast"].split()


@pytest.fixture(scope="module")
def run(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wsod") / "run"
    wsod_train(scenes / "train", folder)
    return folder


@pytest.fixture
def data(scenes, tmp_path):
    return shutil.copytree(scenes / "train", tmp_path / "data")


def test_labels_cover_exactly_each_images_tags(run, scenes):
    labels = COCO(run / "labels.json")
    found = {
        image["file_name"]: {
            labels.cats[a["category_id"]]["name"] for a in labels.imgToAnns[number]
        }
        for number, image in labels.imgs.items()
    }
    rows = csv.DictReader((scenes / "train/tags.csv").read_text().splitlines())
    assert found == {row["image"]: set(row["tags"].split(";")) for row in rows}


def test_predict_writes_what_the_detector_finds(run, scenes, tmp_path):
    photo = tmp_path / "photos/a b/é.jpg"
    photo.parent.mkdir(parents=True)
    shutil.copy(scenes / "test/images/0001.jpg", photo)
    moved = shutil.copy(run / "model_final.pth", tmp_path / "alone.pth")
    wsod("predict", moved, tmp_path / "photos", "--output", tmp_path / "out.json", "--threshold", 0)

    result = json.loads((tmp_path / "out.json").read_text())
    assert result["images"] == [{"id": 1, "file_name": "a b/é.jpg", "width": 128, "height": 96}]
    assert [category["name"] for category in result["categories"]] == ["ball", "fish", "house"]
    detector = Detector.load(run)
    for image in (photo, Image.open(photo), read_image(photo)):
        found = detector(image)
        assert len(found) == len(result["annotations"]) > 0
        x1, y1, x2, y2 = found.pred_boxes.tensor[0].tolist()
        best = result["annotations"][0]
        assert best["bbox"] == pytest.approx([x1, y1, x2 - x1, y2 - y1], abs=0.1)
        assert best["score"] == pytest.approx(found.scores[0].item(), abs=1e-3)
        assert best["category_id"] == found.pred_classes[0] + 1

    wsod("predict", run, photo, "--output", tmp_path / "out.json", "--threshold", 1)
    assert json.loads((tmp_path / "out.json").read_text())["annotations"] == []


def test_predict_without_an_output_prints_a_table(run, scenes, capsys):
    photo = scenes / "test/images/0001.jpg"
    detector = Detector.load(run)
    found = detector(photo)
    wsod("predict", run, photo, "--threshold", 0)
    header, _, *rows = (line.split() for line in capsys.readouterr().out.splitlines())
    assert header == ["image", "class", "score", "left", "top", "right", "bottom"]
    assert len(rows) == len(found)
    name, box = detector.class_names[found.pred_classes[0]], found.pred_boxes.tensor[0].tolist()
    assert rows[0] == [photo.name, name, f"{found.scores[0]:.2f}", *(f"{x:.0f}" for x in box)]
    wsod("predict", run, photo)
    assert len(capsys.readouterr().out.splitlines()) == 2 + (found.scores >= 0.5).sum()


def test_a_checkpoint_holds_no_paths(run, scenes):
    assert str(scenes.parent) not in str(torch.load(run / "model_final.pth")["wsod"])


def test_a_finished_run_is_replaced_only_on_request(run, data, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(SystemExit, match="--overwrite"):
        wsod_train(data, copy, "--set", "SEED", 1)
    assert same_weights(copy, run)
    with pytest.raises(SystemExit, match="OPTIMIZER"):
        wsod_train(data, copy, "--set", "SOLVER.OPTIMIZER", "none", "--overwrite")
    assert same_weights(copy, run) and (copy / "labels.json").exists()
    wsod_train(data, copy, "--set", "SEED", 1, "--overwrite")
    assert not same_weights(copy, run)


@pytest.mark.parametrize("seed, steps_left", [(0, [4, 5]), (1, list(range(6)))])
def test_an_interrupted_run_resumes_unless_it_differs(
    run, data, tmp_path, monkeypatch, seed, steps_left
):
    folder, steps, step = tmp_path / "run", [], SGDTrainer.run_step

    def fail_once(trainer):
        steps.append(trainer.iter)
        if len(steps) == 5:
            raise KeyboardInterrupt
        step(trainer)

    monkeypatch.setattr(SGDTrainer, "run_step", fail_once)
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        wsod_train(data, folder, "--set", "SOLVER.CHECKPOINT_PERIOD", 2, "--set", "SEED", seed)
    wsod_train(data, folder)
    assert steps[5:] == steps_left and same_weights(folder, run)
    assert {path.name for path in folder.iterdir()} == {path.name for path in run.iterdir()}


def test_one_class_with_negatives(data, tmp_path):
    (data / "tags.csv").write_text("image,tags\n0001.jpg,007\n0002.jpg,\n0003.jpg,\n")
    wsod_train(data, tmp_path / "run")
    assert Detector.load(tmp_path / "run").class_names == ["007"]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda d: (d / "tags.csv").unlink(), r"tags\.csv: No such file"),
        (lambda d: shutil.rmtree(d / "images"), "images: no such folder"),
        (lambda d: (d / "images/0002.jpg").unlink(), r"line 3: no image '0002\.jpg'"),
        (lambda d: (d / "images/0002.jpg").write_text("text"), r"0002\.jpg: cannot be decoded"),
        (lambda d: (d / "tags.csv").write_text("image,tags\n0001.jpg,cat"), "every.* 'cat'"),
    ],
)
def test_bad_training_input(data, tmp_path, spoil, message):
    spoil(data)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        wsod_train(data, tmp_path / "run")


@pytest.mark.parametrize(
    "text, message",
    [
        ("MODEL: {NOPE: 1}", "MODEL.NOPE"),
        ("a: [", "expected"),
        ("A: !!python/name:os.getcwd", "tag"),
    ],
)
def test_bad_configs(data, tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(SystemExit, match=rf"(?s)^error: .*c\.yaml: .*{message}"):
        wsod_train(data, tmp_path / "run", "--config", tmp_path / "c.yaml")


def test_bad_checkpoints(run, tmp_path):
    path, good = tmp_path / "model_final.pth", torch.load(run / "model_final.pth")
    with pytest.raises(InputError, match="not found"):
        Detector.load(tmp_path)
    for content, message in [
        ({"model": {}}, "not a checkpoint of wsod_d2"),
        ({**good, "code": shutil.copy}, "plain data"),
        ({**good, "wsod": {"format_version": 2}}, "newer"),
    ]:
        torch.save(content, path)
        with pytest.raises(InputError, match=message):
            Detector.load(tmp_path)
    path.write_bytes((run / "model_final.pth").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        Detector.load(tmp_path)


def test_train_net_repeats_a_run_from_its_config(run, tmp_path):
    done = train_net(
        "--config-file", run / "config.yaml", "OUTPUT_DIR", tmp_path, datasets=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert same_weights(tmp_path, run)


def test_train_net_trains_and_evaluates_on_coco(scenes, tmp_path):
    (tmp_path / "coco/annotations").mkdir(parents=True)
    for split, source in {"train2017": "train", "val2017": "test"}.items():
        shutil.copytree(scenes / source / "images", tmp_path / "coco" / split)
        content = json.loads((scenes / source / "boxes.json").read_text())
        content["categories"] = [category for category in COCO_CATEGORIES if category["isthing"]]
        (tmp_path / f"coco/annotations/instances_{split}.json").write_text(json.dumps(content))
    config, settings = ROOT / "configs/coco/fast.yaml", [*WORDS, "OUTPUT_DIR", tmp_path / "out"]

    scores = []
    for flags in (["--num-gpus", 1], ["--eval-only", "--resume"], ["--resume"]):
        done = train_net("--config-file", config, *flags, *settings, datasets=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "Papers' mAP is the evaluator's AP50" in done.stdout
        assert ("Starting training" in done.stdout) == (not scores)
        scores.append((tmp_path / "out/results.json").read_text())
    assert len(set(scores)) == 1


def test_train_net_names_missing_data(tmp_path):
    done = train_net("--config-file", ROOT / "configs/voc2007/fast.yaml", datasets=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "trainval.txt: not found" in done.stderr and "DETECTRON2_DATASETS" in done.stderr
