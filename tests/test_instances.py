"""The default recipe's parts: attention codes, one seed an object, prototypes, zoom and masks."""

import itertools

import numpy as np
import pytest
import timm
import torch
from detectron2.modeling import build_backbone
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn import functional as F

from wsod_d2 import InputError
from wsod_d2.engine.run import Run
from wsod_d2.engine.stages.base import Sample
from wsod_d2.engine.stages.class_maps import ClassMaps, Patches
from wsod_d2.engine.stages.seeds import SeedStage
from wsod_d2.labeling.class_maps import class_maps
from wsod_d2.labeling.geometry import overlaps, with_shifted_copies
from wsod_d2.labeling.instances import instance_boxes, normalised_cut
from wsod_d2.labeling.prototypes import prototype_weights
from wsod_d2.labeling.zoom import replacements, zoom_window
from wsod_d2.modeling.roi_heads.extent import mask_boxes, projection_loss

from conftest import tiny_config


def test_attention_codes_multiply_to_the_overlap_of_timms_attention():
    torch.manual_seed(0)
    reference = timm.create_model("test_vit", num_classes=0, dynamic_img_size=True).eval()
    attention, seen = reference.blocks[-1].attn, []
    attention.qkv.weight.data *= 8
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda module, inputs, output: seen.append(output))
    settings = "MODEL.PRECISION", "fp32", "MODEL.TIMM.OBJECT_HEAD", 1
    backbone = build_backbone(tiny_config("fast", "", *settings))
    backbone.model.load_state_dict(reference.state_dict())
    image = torch.rand(1, 3, 96, 128)
    reference(backbone.normalize(image))
    roots = F.normalize(seen[0][0, 1, 1:, 1:].detach(), 1).sqrt()
    codes = backbone(image)["attention"][0].flatten(1).T
    assert (roots @ roots.T).min() < 0.9
    torch.testing.assert_close(codes @ codes.T, roots @ roots.T, atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_the_best_of_all_on_a_graph_with_two_clusters(seed):
    torch.manual_seed(seed)
    points = torch.randn(9, 2) / 2 + 2 * (torch.randperm(9) < 4)[:, None]
    weights = (-torch.cdist(points, points)).exp()

    def cost(half):
        cut = weights[half][:, ~half].sum()
        return cut / weights[half].sum() + cut / weights[~half].sum()

    halves = list(itertools.product((False, True), repeat=9))[1:-1]
    assert cost(normalised_cut(weights)) == pytest.approx(min(map(cost, torch.tensor(halves))))


def boxes_of(*regions, size=(12, 30)):
    """Each region is its XYXY cells, what it looks like, and where it attends."""
    class_map, (looks, attention) = torch.zeros(size), torch.zeros(2, *size).long()
    for (left, top, right, bottom), look, target in regions:
        cells = slice(top, bottom), slice(left, right)
        class_map[cells], looks[cells], attention[cells] = 1, look, target
    features, codes = (F.one_hot(x.flatten(), 4).float() for x in (looks, attention))
    return instance_boxes(class_map, features, codes, 0.5, 0.2).tolist()


def test_touching_objects_that_look_alike_are_parted():
    herd = [2, 2, 8, 8], [8, 2, 13, 8], [13, 2, 17, 8]
    assert boxes_of(*((box, 1, number) for number, box in enumerate(herd, 1))) == list(herd)


@pytest.mark.parametrize("attends", [1, 2])
def test_parts_that_look_different_stay_together(attends):
    assert boxes_of(([2, 2, 8, 8], 1, 1), ([8, 2, 13, 8], 2, attends)) == [[2, 2, 13, 8]]


def test_an_object_behind_a_post_is_one_but_far_objects_and_twins_are_two():
    assert boxes_of(([2, 2, 8, 8], 1, 1), ([9, 2, 13, 8], 2, 1)) == [[2, 2, 13, 8]]
    assert len(boxes_of(([2, 2, 5, 5], 1, 1), ([26, 2, 29, 5], 2, 1))) == 2
    assert len(boxes_of(([2, 2, 8, 8], 1, 1), ([9, 2, 13, 8], 1, 1))) == 2


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 1, 9]))
def test_any_map_gives_boxes_inside_it(seed, height, width, power):
    torch.manual_seed(seed)
    class_map = torch.rand(height, width) ** power * (seed % 7 > 0)
    features, codes = F.normalize(torch.randn(2, height * width, 3), dim=2)
    boxes = instance_boxes(class_map, features, codes, 0.67, 0.2)
    assert len(boxes) and (boxes[:, 2:] > boxes[:, :2]).all()
    assert boxes.min() >= 0 and (boxes[:, 2:] <= torch.tensor([width, height])).all()


def test_a_prototype_is_a_linear_discriminant():
    torch.manual_seed(0)
    mask = torch.arange(400) < 100
    features = torch.randn(400, 5) @ torch.randn(5, 5) + mask[:, None] * torch.randn(5)
    fallback = torch.eye(2, 5)
    weights = prototype_weights([(features, [0], mask[None])], fallback)
    # Adding the scatter between two classes to that within them leaves the direction as it is.
    ridge = 6 * features.var(0, correction=0).mean().item()

    class Ridge:
        def fit(self, rows):
            self.covariance_ = np.cov(rows.T, bias=True) + ridge * np.eye(5)

    reference = LinearDiscriminantAnalysis("lsqr", covariance_estimator=Ridge())
    expected = torch.tensor(reference.fit(features.numpy(), mask.numpy()).coef_).float()
    torch.testing.assert_close(weights[:1], F.normalize(expected), atol=1e-4, rtol=0)
    assert weights[1].equal(fallback[1])


def test_a_tag_with_nothing_in_a_window_takes_none_of_it():
    features = F.one_hot(torch.arange(20) // 10).float()
    logits = torch.stack([features[:, 0] * 5, features[:, 1] * 0.1], 1)
    assert class_maps(features, logits)[:, 1].max() == pytest.approx(1)
    assert class_maps(features, logits, peaks=torch.tensor([-torch.inf, 5]))[:, 1].max() < 0.03


def test_only_small_seeds_are_zoomed_and_only_their_own_objects_replace_them():
    assert zoom_window(torch.tensor([0.0, 0, 20, 20]), (27, 36)) is None
    box = torch.tensor([32.0, 0, 36, 4])
    window, patches = zoom_window(box, (27, 36))
    assert window.tolist() == [29.5, 0, 36, 6.5] and patches == 256
    found = torch.tensor([[32.0, 0, 34, 4], [34, 0, 36, 4], [29.5, 5, 31, 6]])
    assert replacements(box, found).equal(found[:2]) and replacements(box, found[2:])[0].equal(box)


def test_zoomed_seeds_land_on_their_objects(trained, monkeypatch):
    """With brightness as the class map, a second look must find a bright square's edges."""

    class Brightness:
        in_features, dtype = ["last"], torch.float32

        def extract(self, image, patches):
            side = round(patches**0.5)
            return {"last": F.adaptive_avg_pool2d(image.float(), (side, side + 1))}

    run, image = trained("fast"), torch.zeros(3, 300, 500)
    image[:, 205:245, 333:377] = 1
    maps = ClassMaps(run.cfg, run.data.train, run.pipeline._features)
    monkeypatch.setattr(maps, "logits", lambda patches, tags: patches.features[:, :1].clone())
    monkeypatch.setattr(maps, "of", lambda near, *_: near.features[:, 0].view(1, *near.grid))
    whole = Patches(torch.zeros(150, 3), None, (10, 15))
    sample = Sample({"tags": [0]}, run.cfg, Brightness(), image)
    view = zoom_window(torch.tensor([10.0, 6, 12, 9]), whole.grid)
    found = SeedStage(run.cfg, maps, None)._zoom(sample, whole, 0, *view, 0.5)
    pixels = found * whole.cell_size((300, 500))
    torch.testing.assert_close(pixels, torch.tensor([[333.0, 205, 377, 245]]), atol=4, rtol=0)


def test_copies_follow_their_seeds_and_stay_near_them():
    torch.manual_seed(0)
    seeds = torch.tensor([[[0.0, 0, 10, 20], [50, 50, 52, 52]]])
    boxes = with_shifted_copies(seeds, 100)
    iou = overlaps(boxes, seeds)[0][0]
    assert boxes[:, :2].equal(seeds) and iou.argmax(1).tolist() == [0, 1] * 101
    assert 0.6 < iou.amax(1).mean() < 0.8


def test_a_mask_fitted_to_a_box_gives_that_box():
    boxes = torch.tensor([[2.3, 1.0, 7.6, 4.5], [0, 0, 10, 6]])
    logits = torch.zeros(2, 6, 10, requires_grad=True)
    optimizer = torch.optim.Adam([logits], 0.3)
    for _ in range(300):
        optimizer.zero_grad()
        projection_loss(logits, boxes).sum().backward()
        optimizer.step()
    found, _ = mask_boxes(logits.detach())
    torch.testing.assert_close(found, boxes, atol=0.15, rtol=0)


def test_a_faint_mask_is_unsure():
    logits = torch.full((2, 5, 5), -20.0)
    logits[0, 1:3, 1:4], logits[1, 1:3, 1:4] = 20, 0
    boxes, certainty = mask_boxes(logits)
    torch.testing.assert_close(boxes, torch.tensor([[1.0, 1, 4, 3]] * 2))
    assert certainty.tolist() == pytest.approx([1, 0.5])


@pytest.mark.parametrize(
    "settings, message",
    [
        ("MODEL.TIMM.OBJECT_HEAD 2", "must be below 2"),
        ("MODEL.TIMM.OBJECT_HEAD -1", "set MODEL.TIMM.OBJECT_HEAD for 'test_vit'"),
        ("MODEL.TIMM.ATTENTION False", "needs MODEL.TIMM.ATTENTION"),
        ("MODEL.ROI_HEADS.IN_FEATURES ['last']", "ObjectROIHeads needs 'attention'"),
        ("MODEL.ROI_BOX_HEAD.POOLER_TYPE StripMeans", "set both or neither"),
    ],
)
def test_settings_that_do_not_go_together(settings, message, scenes, tmp_path):
    with pytest.raises(InputError, match=message):
        Run(tiny_config("fast", tmp_path, *settings.split())).train()
