"""`wsod evaluate`, and the figures behind it."""

import io
import json

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog
from detectron2.evaluation import COCOEvaluator, PascalVOCDetectionEvaluator
from detectron2.structures import Boxes, Instances

from wsod_d2.data import register_voc
from wsod_d2.engine.analyse import analyse
from wsod_d2.engine.run import Run
from wsod_d2.evaluation import CorLocEvaluator
from wsod_d2.evaluation.analysis import Analysis
from wsod_d2.evaluation.errors import KINDS, sort_errors
from wsod_d2.evaluation.truth import true_objects

from conftest import tiny_config, wsod

SIZE = (400, 400)


def detections(boxes, scores, classes):
    columns = {"scores": torch.as_tensor(scores), "pred_classes": torch.as_tensor(classes).long()}
    return Instances(SIZE, pred_boxes=Boxes(torch.as_tensor(boxes)), **columns)


def objects(boxes, crowd=()):
    return Instances(
        SIZE,
        gt_boxes=Boxes(torch.tensor(boxes)),
        gt_classes=torch.zeros(len(boxes)).long(),
        difficult=torch.zeros(len(boxes)).bool(),
        crowd=torch.tensor([number in crowd for number in range(len(boxes))]),
    )


def test_each_kind_of_error():
    sheep, dog = torch.tensor([[0, 0, 10, 10], [12, 0, 22, 10]]), torch.tensor([[50, 50, 60, 60]])
    boxes = {
        "right": [0, 0, 10, 9],
        "duplicate": [0, 0, 10, 10],
        "part": [13, 1, 17, 5],
        "group": [0, 0, 22, 10],
        "loose": [12, 0, 40, 20],
        "wrong class": [50, 50, 60, 61],
        "background": [90, 0, 99, 9],
    }
    kinds = sort_errors(torch.tensor(list(boxes.values())).float(), sheep.float(), dog.float())
    assert [KINDS[kind] for kind in kinds] == list(boxes)


def test_errors_are_those_of_as_many_boxes_as_objects():
    truth = objects(
        [[0, 0, 100, 100], [200, 0, 220, 20], [0, 200, 50, 250], [300, 300, 400, 400]], [3]
    )
    boxes = [
        [310, 310, 320, 320],
        [0, 0, 100, 100],
        [0, 200, 20, 220],
        [150, 150, 160, 160],
        [200, 0, 220, 20],
    ]
    found = detections(boxes, [0.95, 0.9, 0.8, 0.7, 0.1], [0] * 5)
    analysis = Analysis(["sheep", "unseen"])
    analysis.add(found, found[1:], truth)
    results = analysis.results()
    third = 100 / 3
    expected = {"objects": 3, "right": third, "part": third, "background": third, "missed": third}
    expected |= {"mAP": (100 + 50) / 3, "CorLoc": 100}
    assert {key: results["all"][key] for key in expected} == pytest.approx(expected)
    assert list(results["classes"]) == ["sheep"]
    missed = {size: row["missed"] for size, row in results["sizes"].items()}
    assert missed == {"small": 100, "medium": 0, "large": 0}


def noisy_results(name, evaluator, classes, **options):
    """Both our figures and the evaluators' for detections scattered around the true boxes."""
    torch.manual_seed(0)
    analysis, truth, corloc = (
        Analysis(classes, **options),
        true_objects(name),
        CorLocEvaluator(name),
    )
    evaluator.reset()
    unused = iter(torch.randperm(999) / 1000 + 0.001)  # the VOC evaluator keeps three digits
    for record in DatasetCatalog.get(name):
        true = truth[record["image_id"]]
        boxes = true.gt_boxes.tensor.repeat(3, 1)
        boxes += 0.12 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2) * torch.randn_like(boxes)
        labels = true.gt_classes.repeat(3).where(torch.rand(len(boxes)) < 0.8, 0)
        found = detections(boxes.round(decimals=1), [next(unused) for _ in boxes], labels)
        analysis.add(found, found, true)
        for each in (evaluator, corloc):
            each.process([record], [{"instances": found[:]}])
    return analysis.results(), evaluator.evaluate()["bbox"], corloc.evaluate()["corloc"]


@pytest.mark.parametrize("year", [2007, 2012])
def test_map_equals_detectron2s_voc_evaluator(year, tmp_path):
    rng, classes = np.random.default_rng(0), ("cat", "dog")
    for folder in ("Annotations", "ImageSets/Main"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "ImageSets/Main/test.txt").write_text("\n".join(map(str, range(30))))
    for number in range(30):
        items = "".join(
            f"<object><name>{rng.choice(classes)}</name><pose/><truncated>0</truncated>"
            f"<difficult>{int(rng.random() < 0.2)}</difficult><bndbox><xmin>{x}</xmin>"
            f"<ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for x, y, w, h in rng.integers(10, 150, (3, 4))
        )
        size = "<size><width>400</width><height>400</height></size>"
        (tmp_path / f"Annotations/{number}.xml").write_text(f"<a>{size}{items}</a>")
    register_voc("random_voc", tmp_path, "test", year, classes)
    evaluator = PascalVOCDetectionEvaluator("random_voc")
    ours, theirs, corloc = noisy_results(
        "random_voc", evaluator, classes, eleven_points=year == 2007
    )
    assert 20 < ours["all"]["mAP"] == pytest.approx(theirs["AP50"])
    assert ours["all"]["CorLoc"] == pytest.approx(corloc["CorLoc"])


def test_coco_ap_equals_detectron2s_coco_evaluator(scenes):
    DatasetCatalog.get("scenes_train")
    evaluator = COCOEvaluator("scenes_train", use_fast_impl=False)
    ours, theirs, _ = noisy_results("scenes_train", evaluator, ["ball", "fish", "house"])
    found = [ours["all"]["AP"], ours["all"]["AP75"], ours["classes"]["fish"]["AP"]]
    found += [ours["sizes"][size]["AP"] for size in ("small", "medium")]
    assert found == pytest.approx([theirs[key] for key in ("AP", "AP75", "AP-fish", "APs", "APm")])


@pytest.mark.parametrize("recipe", ["fast", "oicr_cap_srn_vgg16"])
def test_the_command_agrees_with_training(recipe, trained, scenes, tmp_path, capsys):
    run = trained(recipe).cfg.OUTPUT_DIR
    sets = "DATASETS.TEST", ("scenes_train",), "DATASETS.CORLOC", ("scenes_train",)
    cfg = tiny_config(recipe, tmp_path, "MODEL.WEIGHTS", f"{run}/model_final.pth", *sets)
    expected = Run(cfg, eval_only=True).evaluate()["scenes_train"]
    capsys.readouterr()
    wsod("evaluate", run, "scenes_train", "--output", tmp_path / "out.json")
    found = json.loads((tmp_path / "out.json").read_text())
    assert found["all"]["AP"] == pytest.approx(expected["bbox"]["AP"])
    assert found["all"]["CorLoc"] == pytest.approx(expected["corloc"]["CorLoc"])
    table = capsys.readouterr().out
    assert all(word in table for word in ("CorLoc", "wrong class", "missed", "small", "house"))


@pytest.fixture
def edited(scenes, tmp_path):
    def write(change):
        content = json.loads((scenes / "train/boxes.json").read_text())
        change(content)
        (tmp_path / "boxes.json").write_text(json.dumps(content), encoding="utf-8-sig")
        return tmp_path / "boxes.json"

    return write


def test_a_files_classes_are_matched_by_name(trained, scenes, edited, caplog):
    def renumber(content):
        for category in content["categories"]:
            category.update(id=50 - category["id"], name=f" {category['name'].upper()}")
        for item in content["annotations"]:
            item["category_id"] = 50 - item["category_id"]
        content["categories"].append({"id": 0, "name": "kite"})

    run = trained("fast").cfg.OUTPUT_DIR
    found, expected = (
        analyse(run, edited(renumber), scenes / "train/images"),
        analyse(run, "scenes_train"),
    )
    assert found["classes"][" FISH"] == expected["classes"]["fish"]
    assert found["all"] == pytest.approx(expected["all"]) and "score 0: kite" in caplog.text


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda c: c.pop("images"), "lacks the key or id 'images'"),
        (lambda c: c["annotations"][0].update(image_id=999), "lacks the key or id 999"),
        (lambda c: c["annotations"][0].update(bbox=[1, 2]), "not in COCO's format"),
        (lambda c: c["images"][0].update(width=float("inf")), "not in COCO's format"),
        (lambda c: c["images"].append(c["images"][0]), "same id"),
        (lambda c: c["images"][0].update(file_name="gone.jpg"), "gone.jpg: not found"),
        (lambda c: c["images"][0].update(width=7), "annotation says 7x"),
        (lambda c: c.update(annotations=[]), "no true boxes"),
        (lambda c: [x.update(name=str(x["id"])) for x in c["categories"]], "none of the run's"),
    ],
)
def test_bad_files(change, message, trained, scenes, edited):
    with pytest.raises(SystemExit, match=message):
        wsod(
            "evaluate",
            trained("fast").cfg.OUTPUT_DIR,
            edited(change),
            "--images",
            scenes / "train/images",
        )


def test_a_name_that_the_terminal_cannot_show_is_escaped(trained, scenes, edited, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    path = edited(lambda content: content["categories"][0].update(name="Bälle"))
    wsod("evaluate", trained("fast").cfg.OUTPUT_DIR, path, "--images", scenes / "train/images")
    terminal.seek(0)
    assert r"B\xe4lle" in terminal.read()


def test_the_true_boxes_are_not_overwritten(edited):
    path = edited(lambda _: None)
    with pytest.raises(SystemExit, match="holds the true boxes"):
        wsod("evaluate", "run", path, "--output", path)
    with pytest.raises(SystemExit, match="neither a registered data set"):
        wsod("evaluate", "run", "voc_2007_tset")
