"""From a record and its cached stage results to a model input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import transforms as T
from detectron2.layers import cat
from detectron2.structures import BoxMode, Instances
from torch import Tensor

from wsod_d2.data.cache import Store, with_results
from wsod_d2.data.images import read_image, to_tensor
from wsod_d2.data.records import Record, tags_of
from wsod_d2.data.transforms import inference_edge, keep_only, move_boxes, resize_and_flip
from wsod_d2.errors import InputError
from wsod_d2.labeling.priors import SizeWeight
from wsod_d2.labeling.saliency import foreground

_PROPOSAL_RESULTS = ("context_probs", "descriptions")


def stored_proposals(data: Record, size: tuple[int, int]) -> Instances:
    """A record's proposals in its image of `size`, without empty ones. Stage results that have a
    row for each proposal follow this order."""
    mode = data.get("proposal_bbox_mode", BoxMode.XYXY_ABS)
    boxes = BoxMode.convert(torch.as_tensor(data["proposal_boxes"]), mode, BoxMode.XYXY_ABS)
    proposals = Instances(
        size,
        proposal_boxes=move_boxes(boxes, T.NoOpTransform(), size),
        objectness_logits=torch.as_tensor(data["proposal_objectness_logits"]).float(),
    )
    return proposals[proposals.proposal_boxes.nonempty()]


def one_per_cell(boxes: Tensor, grid: int, rng: np.random.Generator) -> Tensor:
    """Index one box, at random, of each set whose corners round to the same grid points."""
    order = rng.permutation(len(boxes))
    _, first = np.unique(np.rint(boxes.numpy()[order] / grid), axis=0, return_index=True)
    return torch.from_numpy(np.sort(order[first]))


class WSODDatasetMapper:
    """Map a record to the input of `WeaklySupervisedRCNN`. True boxes are never passed on.

    Proposals come from the record, in the fields of Detectron2's `load_proposals_into_dataset`, or
    from `stores`. Where those hold features or regions, the image is not augmented, and is
    read only `with_image`.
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
        proposal_grid: int = 0,
        size_weight: SizeWeight | None = None,
        attention: bool = False,
        with_image: bool = False,
    ) -> None:
        self.is_train = is_train
        self.stores = stores
        self.short_edges = short_edges
        self.max_size = max_size
        self.flip = flip
        self.channel_order = channel_order
        self.proposal_topk = proposal_topk
        self.proposal_grid = proposal_grid
        self.size_weight = size_weight
        self.attention = attention
        self.with_image = with_image

    @classmethod
    def from_config(cls, cfg: CfgNode, is_train: bool = True) -> dict[str, Any]:
        mode = "TRAIN" if is_train else "TEST"
        edges = np.atleast_1d(
            cfg.INPUT.MIN_SIZE_TRAIN if is_train else inference_edge(cfg)
        ).tolist()
        if is_train and cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING == "range":
            edges = range(edges[0], edges[-1] + 1)
        size = cfg.MODEL.SIZE
        return {
            "is_train": is_train,
            "short_edges": edges,
            "max_size": cfg.INPUT[f"MAX_SIZE_{mode}"],
            "flip": is_train and cfg.INPUT.RANDOM_FLIP == "horizontal",
            "channel_order": cfg.INPUT.FORMAT,
            "proposal_topk": cfg.DATASETS[f"PRECOMPUTED_PROPOSAL_TOPK_{mode}"],
            "proposal_grid": cfg.DATASETS.PROPOSAL_GRID if is_train else 0,
            "size_weight": SizeWeight(size.ROOT, size.STEEPNESS) if size.WEIGHT else None,
            "attention": "attention" in cfg.MODEL.ROI_HEADS.IN_FEATURES[1:],
            "with_image": not is_train and cfg.TEST.ZOOMS > 0,
        }

    def __call__(self, record: Record, rng: np.random.Generator | None = None) -> Record:
        data = with_results(record, self.stores)
        rng = rng or np.random.default_rng()
        result = {key: record[key] for key in ("file_name", "image_id") if key in record}

        if "input_size" in data:
            original, size = tuple(data["image_size"].tolist()), tuple(data["input_size"].tolist())
            transform = T.ResizeTransform(*original, *size)
            if "features" in data:
                maps = (
                    [data["features"], data["attention"]] if self.attention else [data["features"]]
                )
                result["features"] = cat(maps, 2).permute(2, 0, 1)
            if self.with_image:
                image = read_image(record["file_name"], self.channel_order)
                result["image"] = to_tensor(transform.apply_image(image))
        else:
            image = read_image(record["file_name"], self.channel_order)
            if "saliency" in data and self.is_train:
                image = keep_only(image, foreground(data["saliency"].numpy()), self.channel_order)
            original, edge = image.shape[:2], int(rng.choice(self.short_edges))
            flip = self.flip and rng.random() < 0.5
            transform = resize_and_flip(original, edge, self.max_size, flip)
            result["image"] = to_tensor(transform.apply_image(image))
            size = tuple(result["image"].shape[1:])
        if "height" in record and (record["height"], record["width"]) != original:
            raise InputError(
                f"{record['file_name']}: is {original[1]}x{original[0]} pixels, but its annotation "
                f"says {record['width']}x{record['height']}"
            )
        result["height"], result["width"] = original

        if "proposal_boxes" in data:
            proposals = stored_proposals(data, original)[: self.proposal_topk]
            boxes = move_boxes(proposals.proposal_boxes.tensor, transform, size)
            rows = torch.arange(len(boxes))
            if self.proposal_grid:
                rows = one_per_cell(boxes.tensor, self.proposal_grid, rng)
            result["proposals"] = Instances(
                size,
                proposal_boxes=boxes[rows],
                objectness_logits=proposals.objectness_logits[rows],
                # Several times faster than indexing, on rows this long.
                **{
                    key: data[key].index_select(0, rows) for key in _PROPOSAL_RESULTS if key in data
                },
            )
            if self.size_weight and "sizes" in data:
                shares = result["proposals"].proposal_boxes.area()[:, None] / (size[0] * size[1])
                weights = self.size_weight(shares, data["sizes"], data["size_errors"])
                result["proposals"].size_weights = weights
        if self.is_train:
            result["tags"] = torch.tensor(tags_of(record), dtype=torch.long)
        elif "saliency" in data:
            result["saliency"] = data["saliency"]
        if "seed_boxes" in data:
            seed_boxes = move_boxes(data["seed_boxes"], transform, size)
            result["seeds"] = Instances(size, boxes=seed_boxes, classes=data["seed_classes"])
        if "sizes" in data:
            result["sizes"] = data["sizes"]
        return result
