"""Whole runs of each recipe, on generated scenes."""

import json
import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage

from wsod_d2 import Detector, InputError, load_config
from wsod_d2.config import CONFIGS
from wsod_d2.data.images import read_image
from wsod_d2.engine.run import Run
from wsod_d2.engine.sgd import build_optimizer

from conftest import TINY, same_weights, tiny_config, weights

each_recipe = pytest.mark.parametrize("recipe", TINY)


def changed_copy(scenes, folder, change):
    """Register a copy of the training scenes whose annotations went through `change`."""
    shutil.copytree(scenes / "train", folder)
    content = json.loads((folder / "boxes.json").read_text())
    change(content["annotations"])
    (folder / "boxes.json").write_text(json.dumps(content))
    register_coco_instances(str(folder), {}, str(folder / "boxes.json"), str(folder / "images"))
    return "DATASETS.TRAIN", (str(folder),)


@each_recipe
def test_scrambling_every_true_box_leaves_the_weights_identical(recipe, trained, scenes, tmp_path):
    def scramble(annotations):
        rng = random.Random(0)
        for item in annotations:
            item.update(bbox=[rng.randint(1, 40) for _ in range(4)], area=rng.random())

    scrambled = changed_copy(scenes, tmp_path / "data", scramble)
    # An empty cache, so that every stage has to run on the scrambled data.
    Run(tiny_config(recipe, tmp_path, *scrambled, "CACHE.DIR", str(tmp_path / "cache"))).train()
    assert same_weights(tmp_path, trained(recipe).cfg.OUTPUT_DIR)


@each_recipe
def test_a_changed_tag_changes_the_weights(recipe, trained, scenes, tmp_path):
    def swap_classes(annotations):
        for item in annotations:
            item["category_id"] = item["category_id"] % 3 + 1

    Run(
        tiny_config(recipe, tmp_path, *changed_copy(scenes, tmp_path / "data", swap_classes))
    ).train()
    assert not same_weights(tmp_path, trained(recipe).cfg.OUTPUT_DIR)


@each_recipe
def test_a_resumed_run_equals_an_unbroken_one(recipe, trained, tmp_path):
    unbroken = Path(trained(recipe).cfg.OUTPUT_DIR)
    shutil.copy(unbroken / "model_0000002.pth", tmp_path)
    (tmp_path / "last_checkpoint").write_text("model_0000002.pth")
    Run(tiny_config(recipe, tmp_path, "SOLVER.CHECKPOINT_PERIOD", 1)).train(resume=True)
    assert not (tmp_path / "model_0000001.pth").exists()
    assert same_weights(tmp_path, unbroken)


@each_recipe
def test_every_way_of_predicting_agrees(recipe, trained, scenes):
    run = trained(recipe)
    record = run.data.train[0]
    with torch.no_grad():
        inputs = run.pipeline.for_inference([record])(record)
        cached = run.model.eval()([inputs])[0]["instances"]
    checkpoint = f"{run.cfg.OUTPUT_DIR}/model_final.pth"
    cfg = tiny_config(recipe, "", "MODEL.WEIGHTS", checkpoint, "MODEL.ROI_HEADS.NUM_CLASSES", 3)
    cfg.INPUT.MIN_SIZE_TEST = 0  # or the predictor resizes before the model makes its views
    predictor = DefaultPredictor(cfg)
    stock = predictor(read_image(record["file_name"]))["instances"]
    own = Detector.load(run.cfg.OUTPUT_DIR)(record["file_name"])
    assert len(own) > 0 and own.image_size == (96, 128)
    for other in (stock, cached):
        torch.testing.assert_close(other.pred_boxes.tensor, own.pred_boxes.tensor, atol=0.1, rtol=0)
        torch.testing.assert_close(other.scores, own.scores, atol=1e-3, rtol=0)


@each_recipe
def test_evaluation_gives_ap_and_corloc(recipe, trained, tmp_path):
    checkpoint = f"{trained(recipe).cfg.OUTPUT_DIR}/model_final.pth"
    sets = "DATASETS.TEST", ("scenes_test",), "DATASETS.CORLOC", ("scenes_train",)
    cfg = tiny_config(recipe, tmp_path, "MODEL.WEIGHTS", checkpoint, *sets)
    results = Run(cfg, eval_only=True).evaluate()
    assert 0 <= results["scenes_test"]["bbox"]["AP50"] <= 100
    assert results["scenes_train"]["corloc"].keys() == {
        "CorLoc",
        "CorLoc-ball",
        "CorLoc-fish",
        "CorLoc-house",
    }


@pytest.mark.parametrize(
    "recipe, settings",
    [
        ("fast", "SOLVER.IMS_PER_BATCH 1"),
        ("fast", "SOLVER.IMS_PER_BATCH 31"),
        ("fast", "MODEL.REFINEMENT.SAMPLE_SIZE 0"),
        ("fast", "MODEL.SRN.ENABLED False"),
        ("fast", "MODEL.CLASS_MAPS.ENABLED False"),
        ("fast", "MODEL.CLASS_MAPS.THRESHOLD 0.3"),
        ("fast", "MODEL.CLASS_MAPS.PROTOTYPES False"),
        ("fast", "MODEL.CLASS_MAPS.INSTANCES False"),
        ("fast", "MODEL.CLASS_MAPS.ZOOMS 0"),
        ("fast", "MODEL.REFINEMENT.SEED_COPIES 0"),
        ("fast", "MODEL.TIMM.OBJECT_HEAD 1"),
        ("fast", "MODEL.TIMM.PATCHES 30"),
        ("fast", "MODEL.REFINEMENT.NUM_HEADS 2 MODEL.CAP.ENABLED True MODEL.CAP.ITERS 2"),
        ("oicr_cap_srn_vgg16", "MODEL.CAP.ENABLED False"),
        ("oicr_cap_srn_vgg16", "MODEL.REFINEMENT.NUM_HEADS 0"),
        ("oicr_cap_srn_vgg16", "MODEL.BACKBONE.FREEZE_AT 5 CACHE.FEATURES True"),
        ("oicr_cap_srn_vgg16", "MODEL.SALIENCY.ENABLED False"),
        ("oicr_cap_srn_vgg16", "MODEL.CAP.SIMPLE_MASK_OUT True"),
        ("oicr_cap_srn_vgg16", "MODEL.ROI_BOX_HEAD.POOLER_TYPE ROIAlignV2"),
        ("oicr_vgg16", "MODEL.REFINEMENT.SEEDS clusters"),
        ("oicr_vgg16", "MODEL.REFINEMENT.CLUSTER_LOSS True"),
        ("mist_vgg16", "MODEL.REFINEMENT.SEEDS top"),
        ("oicr_cap_srn_vgg16", "DATASETS.PROPOSAL_GRID 0"),
        ("frcnn_vgg16", "MODEL.TEACHER.CONFIG voc2007/wsddn_vgg16"),
        ("frcnn_pge_vgg16", "MODEL.ROI_HEADS.NAME RefinementROIHeads"),
        ("size_mil", "MODEL.SIZE.ORDER False"),
        ("size_mil", "MODEL.SIZE.WEIGHT False"),
        ("size_mil", "MODEL.SIZE.ESTIMATOR generic"),
        ("size_mil", "MODEL.SIZE.ESTIMATOR shared"),
        ("size_mil", "MODEL.SIZE.SAMPLES 2"),
        ("size_mil", "MODEL.SIZE.CLASS_MAPS True MODEL.CLASS_MAPS.ITERS 10"),
        ("size_mil", "MODEL.SIZE.NETWORK test_resnet"),
        ("size_mil", "MODEL.MIL.OBJECTNESS 1.0"),
        ("size_mil", "MODEL.BACKBONE.NAME build_timm_backbone MODEL.TIMM.NAME test_resnet"),
        ("size_deep", "MODEL.TEACHER.ROUNDS 2"),
        ("fast", "DATASETS.SIZES scenes_sizes MODEL.SIZE.WEIGHT True"),
        ("fast", "DATASETS.SIZES scenes_sizes MODEL.SIZE.ORDER True"),
        ("oicr_vgg16", "DATASETS.SIZES scenes_sizes MODEL.SIZE.WEIGHT True"),
        ("oicr_cap_srn_vgg16", "DATASETS.SIZES scenes_sizes MODEL.SIZE.ORDER True"),
    ],
)
def test_each_setting_takes_effect_on_a_warm_cache(recipe, settings, trained, tmp_path):
    baseline = trained(recipe)
    Run(tiny_config(recipe, tmp_path, *settings.split())).train()
    assert not same_weights(tmp_path, baseline.cfg.OUTPUT_DIR)
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())
    assert Detector.load(tmp_path)(baseline.data.train[0]["file_name"]).has("pred_boxes")


def test_the_cache_follows_an_images_content(scenes, tmp_path):
    data = changed_copy(scenes, tmp_path / "data", lambda _: None)

    def cached_files():
        Run(tiny_config("fast", tmp_path, *data, "CACHE.DIR", str(tmp_path / "cache"))).train()
        return {(path, path.stat().st_mtime_ns) for path in tmp_path.glob("cache/features-*/*")}

    first = cached_files()
    assert cached_files() == first
    shutil.copy(scenes / "test/images/0001.jpg", tmp_path / "data/images/0001.jpg")
    assert len(cached_files() - first) == 1


def test_training_on_a_proposal_file(scenes, tmp_path):
    boxes = np.array([[0, 0, 64, 48], [64, 48, 128, 96], [0, 0, 128, 96]], np.float32)
    content = {"ids": list(range(1, 15)), "boxes": [boxes] * 14, "scores": [np.zeros(3)] * 14}
    (tmp_path / "p.pkl").write_bytes(pickle.dumps(content))
    files = "DATASETS.PROPOSAL_FILES_TRAIN", (str(tmp_path / "p.pkl"),)
    generator = "MODEL.PROPOSAL_GENERATOR.NAME", "PrecomputedProposals"
    run = Run(tiny_config("oicr_cap_srn_vgg16", tmp_path, *files, *generator))
    run.train()
    inputs = run.pipeline.for_inference(run.data.train)(run.data.train[0])
    found = run.model.eval()([inputs])[0]["instances"].pred_boxes.tensor.round()
    assert len(found) and all(box in boxes.tolist() for box in found.tolist())


@pytest.mark.parametrize(
    "recipe", ["fast", "oicr_cap_srn_vgg16", "frcnn_vgg16", "pcl_vgg16", "mist_vgg16"]
)
@pytest.mark.parametrize("classes", [1, 300])
@pytest.mark.parametrize("count", [0, 1])
def test_images_without_tags_or_proposals(recipe, classes, count):
    model = build_model(tiny_config(recipe, "", "MODEL.ROI_HEADS.NUM_CLASSES", classes))
    size, nothing = (32, 32), torch.zeros(0).long()
    proposals = Instances(size, proposal_boxes=Boxes(torch.tensor([[0, 0, 9, 9]])))
    proposals.context_probs = torch.ones(1, classes)
    inputs = {
        "image": torch.rand(3, *size),
        "proposals": proposals[:count],
        "tags": nothing,
        "seeds": Instances(size, boxes=Boxes(torch.zeros(0, 4)), classes=nothing),
    }
    with EventStorage():
        sum(model([inputs, inputs]).values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    assert len(model.eval()([inputs])[0]["best_per_class"]) == count * classes


def test_learning_rates_follow_oicr():
    cfg = tiny_config("oicr_cap_srn_vgg16", "")
    model = build_model(cfg)
    groups = build_optimizer(cfg, model).param_groups
    rates = {p: (group["lr"], group["weight_decay"]) for group in groups for p in group["params"]}
    heads = model.roi_heads
    assert rates[heads.wsddn.weight] == (0.001, 0.0005) and rates[heads.wsddn.bias] == (0.002, 0)
    assert (
        rates[heads.classifiers[2].weight][0] == 0.01
        and rates[heads.classifiers[2].bias][0] == 0.02
    )


def test_a_checkpoint_of_another_backbone_is_refused(trained, tmp_path):
    checkpoint = f"{trained('oicr_cap_srn_vgg16').cfg.OUTPUT_DIR}/model_final.pth"
    with pytest.raises(InputError, match="does not fit"):
        Run(tiny_config("fast", tmp_path, "MODEL.WEIGHTS", checkpoint)).train()


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*/*.yaml")), ids=lambda path: path.name)
def test_shipped_configs_have_their_own_output_folder(path):
    assert f"output/{path.parent.name}/{path.stem}" == load_config(path).OUTPUT_DIR
