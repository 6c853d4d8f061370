"""The patch classifier behind class maps, which seeds and size estimates share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from wsod_d2.data.cache import settings_key
from wsod_d2.data.records import Record
from wsod_d2.engine.parallel import progress
from wsod_d2.engine.stages.base import data_key
from wsod_d2.engine.stages.image import FeatureStage
from wsod_d2.errors import InputError
from wsod_d2.labeling.class_maps import class_maps, pooled_logits
from wsod_d2.labeling.prototypes import prototype_weights
from wsod_d2.modeling.precision import autocast, compute_dtype
from wsod_d2.modeling.roi_heads.losses import multi_hot

_IMAGES_PER_STEP, _PATCHES_PER_IMAGE = 32, 256
# Strong decay keeps the classifier on what a class's patches share, so maps cover whole objects.
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 5.0
_PROTOTYPE_IMAGES = 100  # for each class


def check_tags_contrast(records: list[Record], class_names: list[str]) -> None:
    """Refuse a tag that is on every image: nothing then shows which part of an image it names."""
    counts = Counter(tag for record in records for tag in record["tags"])
    for tag, count in counts.items():
        if count == len(records):
            raise InputError(
                f"every training image has the tag '{class_names[tag]}', so nothing shows where it "
                "is. Add images without it (their tags may be empty), or remove the tag"
            )


class Patches(NamedTuple):
    """An image's patches, row by row."""

    features: Tensor  # (P, D)
    attention: Tensor | None  # (P, K)
    grid: tuple[int, int]

    @classmethod
    def of(cls, stored: dict[str, Tensor], cfg: CfgNode) -> "Patches":
        """From what `FeatureStage` stores."""
        names = stored.keys() & {"features", "attention"}
        rows = {name: stored[name].flatten(0, 1).to(cfg.MODEL.DEVICE) for name in names}
        height, width, _ = stored["features"].shape
        return cls(rows["features"], rows.get("attention"), (height, width))

    def cell_size(self, image_size: Sequence[int]) -> Tensor:
        """The factors from XYXY cells to the pixels of an image with this height and width."""
        return (torch.tensor(image_size) / torch.tensor(self.grid)).flip(0).repeat(2)


class ClassMaps:
    """Learns from the tags and cached features of `records`. Call `fit` before asking for maps."""

    def __init__(self, cfg: CfgNode, records: list[Record], features: FeatureStage) -> None:
        self.cfg = cfg
        self.num_classes = cfg.MODEL.ROI_HEADS.NUM_CLASSES
        maps = cfg.MODEL.CLASS_MAPS
        settings = maps.ITERS, maps.PROTOTYPES and [maps.THRESHOLD], self.num_classes, cfg.SEED
        self.key = settings_key(settings, features.key, data_key(records))
        self.records = records
        self.features = features.store

    def _draw(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Some random patches of some random images, (B, P, D), and those images' (B, C) tags."""
        patches, tags = [], []
        for index in torch.randint(len(self.records), (_IMAGES_PER_STEP,), generator=generator):
            record = self.records[index]
            tokens = self.features.load(record)["features"].flatten(0, 1)
            order = torch.randperm(len(tokens), generator=generator)
            patches.append(
                tokens.index_select(0, order[torch.arange(_PATCHES_PER_IMAGE) % len(order)])
            )
            tags.append(torch.tensor(record["tags"], dtype=torch.long))
        return torch.stack(patches), multi_hot(tags, self.num_classes)

    def fit(self) -> None:
        if hasattr(self, "classifier"):
            return
        device, dtype = torch.device(self.cfg.MODEL.DEVICE), compute_dtype(self.cfg)
        depth = self.features.load(self.records[0])["features"].shape[2]
        self.classifier = torch.nn.Linear(depth, self.num_classes, device=device)
        for parameter in self.classifier.parameters():
            torch.nn.init.zeros_(parameter)
        steps = self.cfg.MODEL.CLASS_MAPS.ITERS
        optimizer = torch.optim.AdamW(
            self.classifier.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        generator = torch.Generator().manual_seed(self.cfg.SEED)
        for _ in progress(range(steps), "class maps"):
            patches, present = (x.to(device) for x in self._draw(generator))
            with autocast(device, dtype):
                logits = self.classifier(patches)
            pooled = pooled_logits(logits.float().mT.contiguous())
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(pooled, present).backward()
            optimizer.step()
            schedule.step()
        self.classifier.requires_grad_(False)
        if self.cfg.MODEL.CLASS_MAPS.PROTOTYPES:
            weight = self.classifier.weight
            weight.copy_(prototype_weights(self._masked_images(generator), weight))

    def _masked_images(
        self, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, list[int], Tensor]]:
        """Some images of each class, as `prototype_weights` takes them."""
        seen: Counter[int] = Counter()
        for index in torch.randperm(len(self.records), generator=generator):
            record = self.records[index]
            if any(seen[tag] < _PROTOTYPE_IMAGES for tag in record["tags"]):
                seen.update(record["tags"])
                patches = Patches.of(self.features.load(record), self.cfg)
                maps = self.of(patches, record["tags"]).flatten(1)
                yield patches.features, record["tags"], maps > self.cfg.MODEL.CLASS_MAPS.THRESHOLD

    def logits(self, patches: Patches, tags: list[int]) -> Tensor:
        return self.classifier(patches.features.float())[:, tags]

    def of(self, patches: Patches, tags: list[int], peaks: Tensor | None = None) -> Tensor:
        """The (T, H, W) maps of some tags, T >= 1. `peaks` are as for `class_maps`."""
        maps = class_maps(patches.features, self.logits(patches, tags), patches.attention, peaks)
        return maps.T.unflatten(1, patches.grid)

    def __call__(self, record: Record) -> Tensor:
        """The maps of the record's tags."""
        return self.of(Patches.of(self.features.load(record), self.cfg), record["tags"])
