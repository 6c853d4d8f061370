import gzip

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from wsod_d2 import Detector, InputError
from wsod_d2.engine.run import Run
from wsod_d2.proposals.edge_boxes import edge_boxes, gradient_edges, load_edge_model

from conftest import tiny_config

OPTIONS = (
    "stride: 2, shrinkNumber: 2, patchSize: 32, patchInnerSize: 16, numberOfTrees: 8, "
    "numberOfTreesToEvaluate: 4, numberOfGradientOrientations: 4, gradientSmoothingRadius: 0, "
    "regFeatureSmoothingRadius: 2, ssFeatureSmoothingRadius: 8, gradientNormalizationRadius: 4, "
    "selfsimilarityGridSize: 5"
)
# Eight stumps: where the gradient at a patch's centre is strong, mark its 36 middle pixels.
FOREST = f"""%YAML:1.0
options: {{ {OPTIONS} }}
childs: {[[2, 0, 0]] * 8}
featureIds: {[[3 * 256 + 8 * 16 + 8, 0, 0]] * 8}
thresholds: {[[0.1, 0.0, 0.0]] * 8}
edgeBoundaries: {[[36 * tree] * 3 for tree in range(8)] + [[288]]}
edgeBins: {[[16 * y + x for y in range(5, 11) for x in range(5, 11)]] * 8}
""".encode()


@pytest.fixture
def image():
    pixels = np.full((400, 1000, 3), 60, np.uint8)
    return cv2.ellipse(pixels, (750, 200), (150, 100), 0, 0, 360, (0, 0, 255), -1)


def test_edges_are_thin_and_know_their_normal(image):
    strength, normal = gradient_edges(image)
    assert 1 <= (strength[200, 590:610] > 0.1).sum() <= 2
    assert np.sin(normal[200, 600]) == pytest.approx(0, abs=0.1)
    assert normal[100, 750] == pytest.approx(np.pi / 2, abs=0.1)


@pytest.mark.parametrize("pack", [None, bytes, gzip.compress])
def test_a_closed_contour_is_the_best_box(image, pack):
    boxes, scores = edge_boxes(image, 5, pack and load_edge_model(pack(FOREST)))
    assert box_iou(boxes[:1], torch.tensor([[600, 100, 900, 300]])) > 0.8
    assert len(boxes) <= 5 and scores.tolist() == sorted(scores.tolist(), reverse=True)
    assert 0 < scores[-1] <= scores[0] < 1


@pytest.mark.parametrize("size", [(1, 1), (60, 80), (3, 4000)])
def test_a_blank_image_is_its_own_proposal(size):
    assert edge_boxes(np.zeros((*size, 3), np.uint8), 5)[0].tolist() == [[0, 0, *size[::-1]]]


@pytest.mark.parametrize("content", [b"text", b"%YAML:1.0\na: 1\n"])
def test_another_file_is_no_edge_model(content):
    with pytest.raises(InputError, match="not a structured-edge model"):
        load_edge_model(content)


def test_the_checkpoint_holds_the_edge_model(scenes, tmp_path):
    def scores(name):
        return Detector.load(tmp_path / name)(scenes / "test/images/0001.jpg").scores.tolist()

    path = tmp_path / "edges.yml"
    path.write_bytes(FOREST)
    for name, model in {"plain": "", "forest": str(path)}.items():
        cfg = tiny_config("size_mil", tmp_path / name, "SOLVER.MAX_ITER", 1)
        cfg.MODEL.PROPOSAL_GENERATOR.update(NAME="EdgeBoxes", EDGE_MODEL=model)
        Run(cfg).train()
    path.unlink()
    assert scores("plain") != scores("forest")
    assert str(path) not in str(torch.load(tmp_path / "forest/model_final.pth")["wsod"])
