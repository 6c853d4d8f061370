"""From a record and its cached stage results to a model input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances

from wsod_d2.data.cache import Store, with_results
from wsod_d2.data.images import read_image, to_tensor
from wsod_d2.data.records import Record, tags_of
from wsod_d2.errors import InputError


def _resize_transform(size: tuple[int, int], short_edge: int, max_size: int) -> T.Transform:
    """Detectron2's shortest-edge resize for an image of `size`. 0 keeps the size."""
    if short_edge == 0:
        return T.NoOpTransform()
    return T.ResizeTransform(
        *size, *T.ResizeShortestEdge.get_output_shape(*size, short_edge, max_size)
    )


def resize_for_test(image: np.ndarray, cfg: CfgNode) -> np.ndarray:
    limits = cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST
    return _resize_transform(image.shape[:2], *limits).apply_image(image)


def _boxes(boxes: Any, transform: T.Transform, size: tuple[int, int]) -> Boxes:
    moved = Boxes(torch.as_tensor(transform.apply_box(np.array(boxes, np.float32))))
    moved.clip(size)
    return moved


class WSODDatasetMapper:
    """Map a record to the input of `WeaklySupervisedRCNN`. True boxes are never passed on.

    Proposals come from the record, in the fields of Detectron2's `load_proposals_into_dataset`, or
    from `stores`. Where `stores` hold features, the image is neither read nor augmented.
    """

    @configurable
    def __init__(
        self,
        is_train: bool,
        *,
        stores: Sequence[Store] = (),
        short_edges: Sequence[int],
        max_size: int,
        flip: bool,
        channel_order: str,
        proposal_topk: int,
    ) -> None:
        self.is_train = is_train
        self.stores = stores
        self.short_edges = short_edges
        self.max_size = max_size
        self.flip = flip
        self.channel_order = channel_order
        self.proposal_topk = proposal_topk

    @classmethod
    def from_config(cls, cfg: CfgNode, is_train: bool = True) -> dict[str, Any]:
        mode = "TRAIN" if is_train else "TEST"
        edges = np.atleast_1d(cfg.INPUT[f"MIN_SIZE_{mode}"]).tolist()
        if is_train and cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING == "range":
            edges = range(edges[0], edges[-1] + 1)
        return {
            "is_train": is_train,
            "short_edges": edges,
            "max_size": cfg.INPUT[f"MAX_SIZE_{mode}"],
            "flip": is_train and cfg.INPUT.RANDOM_FLIP == "horizontal",
            "channel_order": cfg.INPUT.FORMAT,
            "proposal_topk": cfg.DATASETS[f"PRECOMPUTED_PROPOSAL_TOPK_{mode}"],
        }

    def __call__(self, record: Record, rng: np.random.Generator | None = None) -> Record:
        data = with_results(record, self.stores)
        result = {key: record[key] for key in ("file_name", "image_id") if key in record}

        if "features" in data:
            original, size = tuple(data["image_size"].tolist()), tuple(data["input_size"].tolist())
            transform = T.ResizeTransform(*original, *size)
            result["features"] = data["features"].permute(2, 0, 1)
        else:
            image = read_image(record["file_name"], self.channel_order)
            original = image.shape[:2]
            image, transform = self._augment(image, rng or np.random.default_rng())
            size = image.shape[:2]
            result["image"] = to_tensor(image)
        if "height" in record and (record["height"], record["width"]) != original:
            raise InputError(
                f"{record['file_name']}: is {original[1]}x{original[0]} pixels, but its annotation "
                f"says {record['width']}x{record['height']}"
            )
        result["height"], result["width"] = original

        if "proposal_boxes" in data:
            result["proposals"] = self._proposals(data, transform, size)
        if self.is_train:
            result["tags"] = torch.tensor(tags_of(record), dtype=torch.long)
        if "seed_boxes" in data:
            seed_boxes = _boxes(data["seed_boxes"].numpy(), transform, size)
            result["seeds"] = Instances(size, boxes=seed_boxes, classes=data["seed_classes"])
        if "sizes" in data:
            result["sizes"], result["size_errors"] = data["sizes"], data["size_errors"]
        return result

    def _augment(
        self, image: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, T.Transform]:
        short_edge = int(rng.choice(self.short_edges))
        transform = _resize_transform(image.shape[:2], short_edge, self.max_size)
        image = transform.apply_image(image)
        if self.flip and rng.random() < 0.5:
            flip = T.HFlipTransform(image.shape[1])
            return flip.apply_image(image), T.TransformList([transform, flip])
        return image, transform

    def _proposals(self, data: Record, transform: T.Transform, size: tuple[int, int]) -> Instances:
        mode = data.get("proposal_bbox_mode", BoxMode.XYXY_ABS)
        boxes = BoxMode.convert(torch.as_tensor(data["proposal_boxes"]), mode, BoxMode.XYXY_ABS)
        proposals = Instances(
            size,
            proposal_boxes=_boxes(boxes.numpy(), transform, size),
            objectness_logits=torch.as_tensor(data["proposal_objectness_logits"]).float(),
        )
        if "context_probs" in data:
            proposals.context_probs = data["context_probs"].float()
        return proposals[proposals.proposal_boxes.nonempty()][: self.proposal_topk]
