import pytest
import timm
import torch
import torchvision
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_backbone, build_box_head, build_model

from wsod_d2 import InputError, load_config
from wsod_d2.modeling.backbone import CropNetwork

from conftest import tiny_config


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-4), ("bf16", 0.1)])
def test_vit_features_equal_timms(precision, tolerance):
    torch.manual_seed(0)
    reference = timm.create_model("test_vit", num_classes=0, dynamic_img_size=True).eval()
    for block in reference.blocks:  # sharp attention that matters, unlike a fresh model's
        block.attn.qkv.weight.data *= 5
    backbone = build_backbone(tiny_config("fast", "", "MODEL.PRECISION", precision))
    backbone.model.load_state_dict(reference.state_dict())
    image = torch.rand(1, 3, 48, 80)
    expected = reference.forward_features(backbone.normalize(image))[0, 1:]
    found = backbone(image)["last"][0].flatten(1).T.float()
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("size", [(375, 500), (6000, 8000), (8, 8), (1, 30000)])
def test_every_image_gets_about_the_same_number_of_patches(size):
    height, width = build_backbone(tiny_config("fast", "")).input_size(*size)
    assert height % 16 == width % 16 == 0
    assert height * width / 16**2 == pytest.approx(48, rel=0.15)


def test_vgg_trunk_has_stride_8_and_two_frozen_stages():
    backbone = build_backbone(tiny_config("oicr_cap_srn_vgg16", "", "MODEL.TIMM.NAME", "vgg16"))
    assert backbone(torch.rand(1, 3, 64, 90))["conv5"].shape == (1, 512, 8, 12)
    convs = [layer for layer in backbone.layers if isinstance(layer, torch.nn.Conv2d)]
    assert [conv.weight.requires_grad for conv in convs] == [False] * 4 + [True] * 9
    assert [conv.dilation[0] for conv in convs] == [1] * 10 + [2] * 3


def test_vgg_box_head_equals_timms_fc6_and_fc7():
    cfg = tiny_config("oicr_cap_srn_vgg16", "", "MODEL.ROI_BOX_HEAD.NAME", "VGGBoxHead")
    torch.manual_seed(0)
    head = build_box_head(cfg, ShapeSpec(512, 7, 7)).eval()
    torch.manual_seed(0)
    reference = timm.create_model("vgg11", num_classes=0).eval().pre_logits
    regions = torch.rand(2, 512, 7, 7)
    torch.testing.assert_close(head(regions), reference(regions).flatten(1))


@pytest.mark.parametrize(
    "name, cause", [("resnet18", "does not suit"), ("nothing", "has no model")]
)
def test_a_wrong_backbone_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        build_backbone(tiny_config("fast", "", "MODEL.TIMM.NAME", name))


def test_resnet_trunk_and_box_head_together_equal_timms_model():
    settings = "MODEL.TIMM.NAME", "resnet18", "MODEL.ROI_BOX_HEAD.NAME", "ResNetBoxHead"
    cfg = tiny_config("oicr_cap_srn_r50", "", *settings)
    parts = []
    for build in (
        lambda: build_backbone(cfg).train(),
        lambda: build_box_head(cfg, ShapeSpec(256, 7, 7)).train(),
        lambda: timm.create_model("resnet18", num_classes=0).eval(),
    ):
        torch.manual_seed(0)
        parts.append(build())
    trunk, head, reference = parts
    images = torch.rand(2, 3, 64, 96)
    maps = trunk(images)["res4"]
    assert maps.shape == (2, trunk.output_shape()["res4"].channels, 4, 6)
    torch.testing.assert_close(head(maps), reference(trunk.normalize(images)))
    assert [all(p.requires_grad for p in s.parameters()) for s in trunk.stages] == [0, 0, 1, 1]


def seeded(build, *arguments):
    torch.manual_seed(0)
    return build(*arguments).eval()


RANDOM = ["MODEL.TIMM.PRETRAINED", False, "MODEL.PRECISION", "fp32"]


def test_a_crop_is_described_by_torchvisions_fc7():
    network = seeded(CropNetwork, load_config("voc2007/size_mil_alexnet", RANDOM), 16 / 224)
    reference = seeded(torchvision.models.alexnet)
    reference.classifier.pop(-1)
    image = torch.rand(3, 300, 300)
    normal = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(image)
    expected = reference(normal[None, :, 14:238, 34:258])  # the box with 16 pixels around it
    found = network(image, torch.tensor([[50.0, 30, 242, 222]]).repeat(33, 1))
    torch.testing.assert_close(found, expected.expand(33, -1), atol=1e-5, rtol=0)
    assert network(image, torch.zeros(0, 4)).shape == (0, 4096)


def test_alexnet_splits_as_in_fast_rcnn():
    cfg = load_config("voc2007/size_deep_alexnet", RANDOM)
    trunk, head = seeded(build_backbone, cfg), seeded(build_box_head, cfg, ShapeSpec(256, 6, 6))
    assert trunk(torch.rand(1, 3, 160, 320))["conv5"].shape == (1, 256, 10, 20)
    assert [p.requires_grad for p in trunk.parameters()] == [False] * 2 + [True] * 8
    regions, layers = torch.rand(2, 256, 6, 6), seeded(torchvision.models.alexnet).classifier
    torch.testing.assert_close(head(regions), layers[:-1](regions.flatten(1)))


@pytest.mark.parametrize("name", ["test_convnext", "test_vit", "swin_tiny_patch4_window7_224"])
@pytest.mark.parametrize("crops", [False, True])
@torch.no_grad()
def test_any_timm_model_describes_regions(name, crops):
    settings = [*RANDOM, "MODEL.TIMM.NAME", name, "MODEL.PROPOSAL_GENERATOR.TOPK", 2]
    if crops:
        cfg = load_config("voc2007/size_mil_alexnet", settings)
    else:
        cfg = load_config(
            "voc2007/size_mil", [*settings, "MODEL.BACKBONE.NAME", "build_timm_backbone"]
        )
    model = build_model(cfg).eval()
    features, proposals = model.regions({"image": torch.rand(3, 70, 90) * 255})
    found = model.roi_heads.describe(features, proposals)
    assert found.shape == (len(proposals), model.roi_heads.encoder.dim) and len(found)
    assert found.isfinite().all()


def test_roi_pooling_refuses_a_backbone_that_resamples_the_image():
    with pytest.raises(InputError, match="fixed power of 2"):
        build_model(tiny_config("size_deep", "", "MODEL.ROI_BOX_HEAD.POOLER_TYPE", "ROIPool"))
