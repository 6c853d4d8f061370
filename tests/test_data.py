import itertools
import runpy
import tarfile

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog
from PIL import Image

from wsod_d2 import InputError
from wsod_d2.data import WSODDatasetMapper, load_tagged, register_voc
from wsod_d2.data.images import read_image
from wsod_d2.data.loader import train_batches
from wsod_d2.data.samplers import ShuffledSampler
from wsod_d2.files import atomic_path

from conftest import ROOT, tiny_config

OBJECT = (
    "<object><name>{}</name><difficult>{}</difficult><bndbox><xmin>1</xmin><ymin>11</ymin>"
    "<xmax>20</xmax><ymax>30</ymax></bndbox></object>"
)


def test_prepared_voc_has_no_tags_from_difficult_objects(tmp_path):
    kit = tmp_path / "VOCdevkit/VOC2007"
    objects = OBJECT.format("bicycle", 0) + OBJECT.format("cat", 1)
    for name, text in {
        "ImageSets/Main/test.txt": "01\r\n",
        "JPEGImages/01.jpg": "",
        "Annotations/01.xml": f"<a><size><width>50</width><height>40</height></size>{objects}</a>",
    }.items():
        (kit / name).parent.mkdir(parents=True)
        (kit / name).write_text(text)
    with tarfile.open(tmp_path / "voc.tar", "w") as archive:
        archive.add(kit.parent, "VOCdevkit")
    runpy.run_path(ROOT / "datasets/prepare_voc.py")["unpack"](
        tmp_path / "voc.tar", tmp_path / "root"
    )

    register_voc("one_image", tmp_path / "root/VOC2007", "test")
    assert [item["bbox"] for item in DatasetCatalog.get("one_image")[0]["annotations"]] == [
        [0, 10, 20, 30]
    ] * 2
    [record] = load_tagged("one_image")
    assert record["tags"] == [1]
    assert record.keys() == {"file_name", "image_id", "height", "width", "tags", "digest"}


def test_the_standard_data_sets_are_registered():
    names = {"voc_2007_trainval", "voc_2007_test", "voc_2012_trainval", "coco_2017_train"}
    assert names <= set(DatasetCatalog.list())


@pytest.mark.parametrize(
    "mode, name", [("L", "a.png"), ("RGBA", "a.png"), ("CMYK", "a.jpg"), ("RGB", "a.webp")]
)
def test_colour_modes(tmp_path, mode, name):
    Image.new("RGB", (8, 6), (100, 100, 100)).convert(mode).save(tmp_path / name)
    np.testing.assert_allclose(read_image(tmp_path / name), np.full((6, 8, 3), 100), atol=3)


def test_sixteen_bits_are_scaled(tmp_path):
    Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 100).all()


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 6)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (8, 6, 3)


@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_off_image_is_refused(tmp_path, scenes, kept):
    data = (scenes / "train/images/0001.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(InputError, match=r"cut\.jpg: cannot be decoded"):
        read_image(tmp_path / "cut.jpg")


def test_the_mapper_moves_proposals_with_the_image_and_drops_true_boxes(tmp_path):
    image = np.zeros((32, 64, 3), np.uint8)
    image[8:16, 4:20] = 255
    Image.fromarray(image).save(tmp_path / "a.png")
    record = {
        "file_name": tmp_path / "a.png",
        "annotations": [{"category_id": 2, "bbox": [1, 2, 3, 4]}],
        "proposal_boxes": np.array([[4.0, 8, 20, 16], [70, 0, 90, 9]]),
        "proposal_objectness_logits": np.zeros(2),
    }
    mapper, seen = WSODDatasetMapper(tiny_config("oicr_cap_srn_vgg16", ""), True), set()
    for seed in range(20):
        inputs = mapper(record, np.random.default_rng(seed))
        ys, xs = (inputs["image"][0] > 127).nonzero().T
        box = (xs.min().item(), ys.min().item(), xs.max().item() + 1, ys.max().item() + 1)
        assert inputs["proposals"].proposal_boxes.tensor.tolist() == [list(box)]
        seen.add(box)
    assert len(seen) == 4  # two scales, flipped or not
    assert inputs.keys() == {"file_name", "image", "height", "width", "proposals", "tags"}
    assert inputs["tags"].tolist() == [2]


def test_batches_depend_only_on_the_seed_and_the_iteration():
    def draw(count, seed, **options):
        batches = train_batches(
            list(range(6)),
            lambda r, rng: (r, rng.random()),
            ShuffledSampler(6, seed),
            batch_size=4,
            **options,
        )
        return list(itertools.islice(batches, count))

    state = torch.get_rng_state()
    batches = draw(5, seed=0)
    assert torch.equal(state, torch.get_rng_state())
    assert sorted(record for batch in batches[:3] for record, _ in batch) == sorted([*range(6)] * 2)
    assert draw(3, seed=0, start_iter=2) == batches[2:]
    assert draw(5, seed=1) != batches


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError), atomic_path(tmp_path / "a") as path:
        path.write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
