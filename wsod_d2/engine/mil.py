"""Alternating multiple-instance learning with SVMs (Shi and Ferrari, Algorithm 1)."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from wsod_d2.data.records import Record
from wsod_d2.engine.loop import TrainingData
from wsod_d2.engine.parallel import progress
from wsod_d2.errors import InputError
from wsod_d2.modeling import SVMROIHeads, WeaklySupervisedRCNN
from wsod_d2.modeling.meta_arch.rcnn import weigh_by_size
from wsod_d2.modeling.roi_heads.losses import multi_hot
from wsod_d2.size.curriculum import class_batches

_WHOLE_IMAGE = -1  # its index, after an image's proposals
_MIN_NEGATIVES = 2000


class _Negative(NamedTuple):
    margin: float
    image: int
    proposal: int
    description: np.ndarray


def platt_scaling(margins: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """Slope and intercept of Platt's sigmoid, fitted to his smoothed targets."""
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    # A soft target is the same sample twice, weighted as a positive and as a negative.
    labels, weights = np.repeat([1, 0], len(margins)), np.concatenate([targets, 1 - targets])
    model = LogisticRegression(C=1e9, tol=1e-8).fit(np.tile(margins, 2)[:, None], labels, weights)
    return float(model.coef_[0, 0]), float(model.intercept_[0])


class MILTrainer(TrainerBase):
    """Iteration 0 trains on whole images. Each later one re-localises, mines and retrains.

    An iteration is one pass over the images for all classes. It keeps only the chosen positives and
    a limited number of negatives a class, never every proposal's description.
    """

    def __init__(self, cfg: CfgNode, model: WeaklySupervisedRCNN, data: TrainingData) -> None:
        super().__init__()
        if comm.get_world_size() > 1:
            raise InputError("SVMROIHeads trains in one process; leave out --num-gpus")
        assert isinstance(model.roi_heads, SVMROIHeads)
        if cfg.CACHE.REGIONS:
            raise InputError("SVMROIHeads cannot learn from CACHE.REGIONS; use CACHE.FEATURES")
        self.cfg = cfg
        self.model = model.eval()
        self.heads = model.roi_heads
        self.data = data
        self.held: list[list[int]] = []  # the negatives in use, as image, class and proposal

    def prepare(self, start_iter: int) -> None:
        self.records, self.mapper, ease = self.data()
        # With too few, each SVM forgets what the one before had to reject, and MIL drifts.
        enough = max(len(self.records), _MIN_NEGATIVES)
        self.max_negatives = self.cfg.MODEL.MIL.MAX_NEGATIVES or enough
        tags = [torch.tensor(record["tags"], dtype=torch.long) for record in self.records]
        self.present = multi_hot(tags, self.heads.num_classes).numpy() > 0
        if ease is None:
            ease = np.random.default_rng(self.cfg.SEED).random(self.present.shape)
        self.batch = class_batches(ease, self.present, self.cfg.MODEL.CURRICULUM.BATCHES)

    def _inputs(self, index: int) -> Record:
        # The same augmentation in every pass, so that held negatives stay what they were.
        return self.mapper(self.records[index], np.random.default_rng([self.cfg.SEED, index]))

    @torch.no_grad()
    def run_step(self) -> None:
        settings = self.cfg.MODEL.MIL
        active = self.batch <= max(self.iter - 1, 0) // settings.ROUNDS
        held = defaultdict(set)
        for image, category, proposal in self.held:
            held[image, category].add(proposal)
        positives: list[list[np.ndarray]] = [[] for _ in range(self.heads.num_classes)]
        negatives: list[list[_Negative]] = [[] for _ in range(self.heads.num_classes)]

        for image in progress(range(len(self.records)), f"MIL round {self.iter}", unit="image"):
            descriptions, margins, best, hardest = self._examine(self._inputs(image))
            for category in np.flatnonzero(active[image]).tolist():
                positives[category].append(descriptions[best[category]].copy())
            for category in np.flatnonzero(~self.present[image]).tolist():
                pool = negatives[category]
                for proposal in sorted(held[image, category] | {hardest[category]}):
                    margin = margins[proposal, category].item()
                    pool.append(_Negative(margin, image, proposal, descriptions[proposal].copy()))
                if len(pool) >= 1.5 * self.max_negatives:
                    self._keep_hardest(pool)

        self.held = []
        for category, (found, pool) in enumerate(zip(positives, negatives, strict=True)):
            self._keep_hardest(pool)
            self.held += [[negative.image, category, negative.proposal] for negative in pool]
            if found and pool:
                self._fit(category, found, [negative.description for negative in pool])
        self.storage.put_scalars(
            positives=sum(map(len, positives)), negatives=len(self.held), smoothing_hint=False
        )

    def _keep_hardest(self, pool: list[_Negative]) -> None:
        pool.sort(key=lambda negative: -negative.margin)
        del pool[self.max_negatives :]

    def _examine(self, inputs: Record) -> tuple[np.ndarray, np.ndarray, list[int], list[int]]:
        """Descriptions and margins of an image's regions, and each class's best and hardest one."""
        features, proposals = self.model.regions(inputs)
        height, width = proposals.image_size
        boxes = proposals.proposal_boxes.tensor[: None if self.iter else 0]
        regions = Boxes(torch.cat([boxes, boxes.new_tensor([[0, 0, width, height]])]))
        descriptions = self.heads.describe(
            features, Instances((height, width), proposal_boxes=regions)
        )
        margins = self.heads.margins(descriptions)
        best = hardest = [_WHOLE_IMAGE] * self.heads.num_classes
        if len(boxes):
            scores = self.heads.probabilities(margins[:_WHOLE_IMAGE], proposals)
            best = weigh_by_size(scores, inputs).argmax(0).tolist()
            hardest = margins[:_WHOLE_IMAGE].argmax(0).tolist()
        return descriptions.numpy(force=True), margins.numpy(force=True), best, hardest

    def _fit(self, category: int, positives: list[np.ndarray], negatives: list[np.ndarray]) -> None:
        samples = np.stack(positives + negatives)
        labels = np.arange(len(samples)) < len(positives)
        svm = LinearSVC(C=self.cfg.MODEL.MIL.SVM_C, class_weight="balanced", random_state=0)
        svm.fit(samples, labels)
        self.heads.weight[category] = torch.from_numpy(svm.coef_[0])
        self.heads.bias[category] = float(svm.intercept_[0])
        platt = platt_scaling(svm.decision_function(samples), labels)
        self.heads.platt[:, category] = torch.tensor(platt)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "negatives": torch.tensor(self.held)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.held = state_dict["negatives"].tolist()
