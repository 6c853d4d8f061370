"""Fast R-CNN on a teacher's boxes."""

import os
from pathlib import Path

import pytest
import torch
from detectron2.config import get_cfg
from detectron2.data import DatasetMapper
from detectron2.data.datasets import load_coco_json
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from pycocotools.coco import COCO

from wsod_d2 import Detector, InputError
from wsod_d2.data.images import read_image, to_tensor
from wsod_d2.engine.run import Run

from conftest import TINY, same_weights, tiny_config

TEACHER, STUDENT = "oicr_cap_srn_vgg16", "frcnn_pge_vgg16"


def final(run):
    return f"{run.cfg.OUTPUT_DIR}/model_final.pth"


@pytest.mark.parametrize("recipe", [TEACHER, "fast"])
@torch.no_grad()
def test_pseudo_boxes_are_the_teachers_best_for_each_tag(recipe, trained, tmp_path):
    teacher, cfg = trained(recipe), tiny_config("frcnn_vgg16", tmp_path)
    cfg.MODEL.TEACHER.update(
        CONFIG=f"voc2007/{recipe}", WEIGHTS=final(teacher), OVERRIDES=TINY[recipe].split()
    )
    with torch.enable_grad():
        Run(cfg).train()
    written, model = COCO(tmp_path / "pseudo_boxes.json"), Detector.load(final(teacher)).model
    for number, record in enumerate(teacher.data.train, 1):
        assert written.imgs[number]["file_name"] == Path(record["file_name"]).name
        items = written.imgToAnns[number]
        assert [item["category_id"] - 1 for item in items] == record["tags"]
        image = to_tensor(read_image(record["file_name"], "RGB"))
        best = model([{"image": image}])[0]["best_per_class"].pred_boxes.tensor
        for item in items:
            x1, y1, x2, y2 = best[item["category_id"] - 1].tolist()
            assert item["bbox"] == pytest.approx([x1, y1, x2 - x1, y2 - y1], abs=0.1)


def test_a_teacher_is_trained_once_and_equals_its_own_run(trained, tmp_path):
    student = trained(STUDENT)
    before = set(Path(os.environ["WSOD_CACHE"]).glob("teacher-*"))
    assert any(same_weights(folder, trained(TEACHER).cfg.OUTPUT_DIR) for folder in before)
    Run(tiny_config("frcnn_vgg16", tmp_path)).train()
    assert set(Path(os.environ["WSOD_CACHE"]).glob("teacher-*")) == before
    assert not same_weights(tmp_path, student.cfg.OUTPUT_DIR)


def test_a_stock_detectron2_model_trains_on_the_pseudo_boxes(trained, scenes):
    path = Path(trained(STUDENT).cfg.OUTPUT_DIR, "pseudo_boxes.json")
    records = load_coco_json(str(path), str(scenes / "train/images"), "pseudo")
    cfg = get_cfg()
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", "INPUT.MIN_SIZE_TRAIN", (64,)])
    cfg.MODEL.ROI_HEADS.update(NUM_CLASSES=3, BATCH_SIZE_PER_IMAGE=4)
    cfg.MODEL.RESNETS.NORM = "BN"
    record = next(record for record in records if record["annotations"])
    with EventStorage():
        losses = build_model(cfg)([DatasetMapper(cfg, True)(record)])
    assert losses["loss_box_reg"] > 0 and sum(losses.values()).isfinite()


def test_fast_rcnn_samples_as_published():
    heads = build_model(tiny_config("frcnn_vgg16", "")).roi_heads
    # IoU 0.5, 0.4 and 0.05 with the seed.
    boxes = torch.tensor([[0, 0, 50, 10], [0, 0, 40, 10], [0, 0, 5, 10]]).repeat(100, 1)
    proposals = Instances((10, 100), proposal_boxes=Boxes(boxes))
    seeds = Instances(
        (10, 100), boxes=Boxes(torch.tensor([[0, 0, 100, 10]])), classes=torch.tensor([7])
    )
    sampled = heads._sample(proposals, seeds)
    assert sampled.gt_classes.tolist() == [7] * 16 + [20] * 48
    widths = sampled.proposal_boxes.tensor[:, 2]
    assert (widths[:16] >= 50).all() and (widths[16:] == 40).all()
    assert heads._sample(proposals, seeds[:0]).gt_classes.tolist() == [20] * 64


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("BOXES", "best", "one of top, pge"),
        ("CONFIG", "", "must name"),
        ("CONFIG", "voc2007/frcnn_vgg16", "has a teacher itself"),
        ("CONFIG", "voc2007/context_vgg16", "not a detector"),
        ("WEIGHTS", "missing.pth", "no such checkpoint"),
        ("OVERRIDES", ["NO.KEY", 1], "TEACHER.OVERRIDES"),
        ("ENABLED", False, "needs MODEL.TEACHER"),
    ],
)
def test_a_bad_teacher_is_named(key, value, cause, scenes, tmp_path):
    cfg = tiny_config(STUDENT, tmp_path)
    cfg.MODEL.TEACHER[key] = value
    with pytest.raises(InputError, match=cause):
        Run(cfg).train()


def test_weights_of_another_model_are_no_teacher(trained, tmp_path):
    with pytest.raises(InputError, match="does not fit"):
        Run(
            tiny_config(STUDENT, tmp_path, "MODEL.TEACHER.WEIGHTS", final(trained(STUDENT)))
        ).train()
