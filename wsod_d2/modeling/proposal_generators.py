"""The built-in proposals as Detectron2 proposal generators. They have nothing to learn."""

from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from wsod_d2.data.images import to_array
from wsod_d2.proposals.edge_boxes import edge_boxes, load_edge_model
from wsod_d2.proposals.feature_tree import feature_tree
from wsod_d2.proposals.selective_search import selective_search

_LOOKS_WEIGHT = 0.6


class ProposalGenerator(nn.Module):
    """Proposes boxes for one (3, H, W) image, given its (D, h, w) maps if `uses_features`."""

    uses_features = False

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.topk = cfg.MODEL.PROPOSAL_GENERATOR.TOPK
        self.min_size = cfg.MODEL.PROPOSAL_GENERATOR.MIN_SIZE
        self.channel_order = cfg.INPUT.FORMAT

    def _bgr(self, image: Tensor) -> np.ndarray:
        return to_array(image.flip(0) if self.channel_order == "RGB" else image)

    def propose(self, image: Tensor, maps: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return (R, 4) boxes and their (R,) objectness logits, best first."""
        raise NotImplementedError

    @torch.no_grad()
    def forward(self, image: Tensor, maps: dict[str, Tensor]) -> Instances:
        boxes, logits = self.propose(image, maps)
        size = tuple(image.shape[1:])
        proposals = Instances(size, proposal_boxes=Boxes(boxes), objectness_logits=logits)
        return proposals[proposals.proposal_boxes.nonempty(self.min_size)][: self.topk]


@PROPOSAL_GENERATOR_REGISTRY.register()
class FeatureTree(ProposalGenerator):
    uses_features = True

    def propose(self, image: Tensor, maps: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        grids = dict(maps)
        if "attention" in grids:  # it parts neighbours that look alike
            looks = _LOOKS_WEIGHT * F.normalize(grids["last"].float(), dim=0)
            grids["last"] = torch.cat([looks, grids.pop("attention").float()])
        boxes, objectness = feature_tree(list(grids.values()), (image.shape[1], image.shape[2]))
        return boxes, objectness.logit(1e-6)


@PROPOSAL_GENERATOR_REGISTRY.register()
class SelectiveSearch(ProposalGenerator):
    def propose(self, image: Tensor, maps: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        boxes = selective_search(self._bgr(image))
        return boxes, torch.zeros(len(boxes))


@PROPOSAL_GENERATOR_REGISTRY.register()
class EdgeBoxes(ProposalGenerator):
    """Any structured-edge model is part of its state, so that a checkpoint works alone."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__(cfg, input_shape)
        path = cfg.MODEL.PROPOSAL_GENERATOR.EDGE_MODEL
        self._use(Path(path).read_bytes() if path else b"")

    def _use(self, content: bytes) -> None:
        self._content, self.edge_model = content, load_edge_model(content) if content else None

    def get_extra_state(self) -> Tensor:
        return torch.tensor(np.frombuffer(self._content, np.uint8))

    def set_extra_state(self, state: Tensor) -> None:
        if (content := state.numpy(force=True).tobytes()) != self._content:
            self._use(content)

    def propose(self, image: Tensor, maps: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        boxes, scores = edge_boxes(self._bgr(image), self.topk, self.edge_model)
        return boxes, scores.logit(1e-6)
