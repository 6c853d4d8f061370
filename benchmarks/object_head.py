"""Find `MODEL.TIMM.OBJECT_HEAD` for a vision transformer: the head with the highest figure.

Usage: object_head.py TIMM_NAME [IMAGES]. On VOC 2007 train, it prints each head's AUC for telling
two patches of one object from two equally distant patches of two objects of one class.
"""

import sys
from collections.abc import Iterator

import torch
from detectron2.modeling import build_model
from sklearn.metrics import roc_auc_score
from torch import Tensor

from wsod_d2 import load_config
from wsod_d2.data.images import read_image, to_tensor
from wsod_d2.data.records import load_tagged
from wsod_d2.evaluation.truth import true_boxes
from wsod_d2.modeling.backbone.attention import attention_codes, head_logits
from wsod_d2.modeling.pooling import to_cells

DATASET, DISTANCES, PAIRS, CORE = "voc_2007_train", range(2, 14), 8, 0.7


def pairs(boxes: Tensor, height: int, width: int) -> Iterator[tuple[Tensor, bool]]:
    """(N, 2) patches and whether they share an object, as many of either kind at each distance."""
    centres = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5
    low, high = boxes.chunk(2, 1)
    offsets = ((2 * centres[:, None] - low - high) / (high - low)).abs().amax(2)
    patches = (((offsets < 1).sum(1) == 1) & (offsets < CORE).any(1)).nonzero()[:, 0]
    owners, apart = offsets[patches].argmin(1), torch.cdist(centres[patches], centres[patches])
    for distance in DISTANCES:
        kinds = {
            same: ((apart.floor() == distance) & ((owners[:, None] == owners) == same)).nonzero()
            for same in (True, False)
        }
        count = min(PAIRS, *map(len, kinds.values()))
        for same, found in kinds.items():
            yield patches[found[torch.randperm(len(found))[:count]]], same


@torch.no_grad()
def main(name: str, images: str = "100") -> None:
    torch.manual_seed(0)
    settings = ["MODEL.TIMM.NAME", name, "MODEL.TIMM.OBJECT_HEAD", "0", "MODEL.DEVICE", "cpu"]
    model, inputs = build_model(load_config("voc2007/fast", settings)), []
    block = model.backbone.model.blocks[-1]
    block.norm1.register_forward_hook(lambda module, given, tokens: inputs.append(tokens))
    truth = true_boxes(DATASET, difficult=True)
    crowded = (r for r in load_tagged(DATASET) if max(map(len, truth[r["image_id"]].values())) > 1)
    titles = ["features", *(f"head {head}" for head in range(block.attn.num_heads))]
    labels, likeness = [], []
    for record in list(crowded)[: int(images)]:
        image = to_tensor(read_image(record["file_name"], "RGB"))
        inputs.clear()
        features = model.extract(image)["last"]
        tokens = inputs[-1][:, -features[0].numel() :].to(model.dtype)
        logits = torch.cat([head_logits(block.attn, tokens, h) for h in range(len(titles) - 1)])
        vectors = [x.float() for x in (features.flatten(1).T, *attention_codes(logits))]
        for boxes in truth[record["image_id"]].values():
            for found, same in pairs(
                to_cells(boxes, features, (image.shape[1], image.shape[2])), *features.shape[1:]
            ):
                labels += [same] * len(found)
                likeness.append(
                    torch.stack([torch.cosine_similarity(*x[found.T]) for x in vectors])
                )
    for title, values in zip(titles, torch.cat(likeness, 1), strict=True):
        print(f"{title}: {roc_auc_score(labels, values):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
