"""Proposals from patch features: merge similar neighbours, and box every region on the way."""

import heapq

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# How the cost of joining two regions grows with their size: cost = distance * size ** exponent.
# 1 is Ward's linkage, which grows regions evenly; 0 lets one region grow patch by patch.
SIZE_EXPONENTS = (0.0, 0.25, 0.5, 1.0)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _merge_cost(means: np.ndarray, sizes: np.ndarray, a: int, b: int, exponent: float) -> float:
    distance = np.float32(0)
    for k in range(means.shape[1]):
        distance += (means[a, k] - means[b, k]) ** 2
    return float(distance) * (sizes[a] * sizes[b] / (sizes[a] + sizes[b])) ** exponent


@numba.njit(cache=True, nogil=True, fastmath=True)
def grow_tree(features: np.ndarray, exponent: float) -> tuple[np.ndarray, np.ndarray]:
    """Join the cheapest pair of touching regions until one region is left.

    Args:
        features: (H, W, D) float32.

    Returns:
        For the H * W patches and then each merge in order: (N, 4) boxes in patches, and (N,)
        stability in [0, 1], which is 1 - (cost of forming the region) / (cost of merging it away).
    """
    height, width, depth = features.shape
    leaves = height * width
    nodes = 2 * leaves - 1
    means = np.empty((nodes, depth), np.float32)
    means[:leaves] = features.reshape(leaves, depth)
    sizes = np.ones(nodes)
    boxes = np.empty((nodes, 4), np.int64)
    birth = np.zeros(nodes)
    stability = np.zeros(nodes, np.float32)
    merged_into = np.arange(nodes)

    # Each region's neighbours are a linked list of edges, which may name regions merged since.
    first_edge = np.full(nodes, -1)
    next_edge = np.empty(4 * leaves, np.int64)
    edge_target = np.empty(4 * leaves, np.int64)
    heap = [(0.0, 0, 0) for _ in range(0)]
    edges = 0
    for a in range(leaves):
        y, x = divmod(a, width)
        boxes[a] = (x, y, x + 1, y + 1)
        for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
            if 0 <= v < height and 0 <= u < width:
                b = v * width + u
                edge_target[edges], next_edge[edges], first_edge[a] = b, first_edge[a], edges
                edges += 1
                if a < b:
                    heap.append((_merge_cost(means, sizes, a, b, exponent), a, b))
    heapq.heapify(heap)

    seen_by = np.full(nodes, -1)
    for new in range(leaves, nodes):
        cost, a, b = heapq.heappop(heap)
        while merged_into[a] != a or merged_into[b] != b:
            cost, a, b = heapq.heappop(heap)
        merged_into[a] = merged_into[b] = seen_by[new] = new
        sizes[new] = sizes[a] + sizes[b]
        share = np.float32(sizes[a] / sizes[new])
        for k in range(depth):
            means[new, k] = means[b, k] + share * (means[a, k] - means[b, k])
        for k in range(2):
            boxes[new, k] = min(boxes[a, k], boxes[b, k])
            boxes[new, k + 2] = max(boxes[a, k + 2], boxes[b, k + 2])
        birth[new] = max(cost, birth[a], birth[b], 1e-12)

        for child in (a, b):
            if child >= leaves:
                stability[child] = 1 - birth[child] / birth[new]
            edge = first_edge[child]
            while edge >= 0:
                following, other = next_edge[edge], edge_target[edge]
                while merged_into[other] != other:
                    merged_into[other] = merged_into[merged_into[other]]
                    other = merged_into[other]
                if seen_by[other] != new:
                    seen_by[other] = new
                    edge_target[edge], next_edge[edge] = other, first_edge[new]
                    first_edge[new] = edge
                    cost = _merge_cost(means, sizes, other, new, exponent)
                    heapq.heappush(heap, (cost, other, new))
                edge = following
    return boxes, stability


def feature_tree(maps: list[Tensor], image_size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Propose the distinct region boxes of one tree per feature map and size exponent.

    Args:
        maps: (D, H, W) feature maps on one grid, each covering the whole image.
        image_size: height and width in pixels.

    Returns:
        (R, 4) XYXY boxes in pixels, and their (R,) objectness in (0, 1], best first. Objectness is
        the mean over the trees of the box's best stability, times the root of its area share.
    """
    height, width = maps[0].shape[1:]
    grids = [F.normalize(m.float(), dim=0).permute(1, 2, 0).contiguous().cpu() for m in maps]
    trees = [grow_tree(grid.numpy(), exponent) for grid in grids for exponent in SIZE_EXPONENTS]
    # Single patches are left out, unless the image is no more than that.
    start = min(height * width, len(trees[0][0]) - 1)
    corners = (width + 1, height + 1) * 2
    codes = np.stack([np.ravel_multi_index(boxes[start:].T, corners) for boxes, _ in trees])
    distinct, index = np.unique(codes, return_inverse=True)
    best = np.zeros((len(trees), len(distinct)), np.float32)
    for row, columns, (_, stability) in zip(best, index.reshape(codes.shape), trees, strict=True):
        np.maximum.at(row, columns, stability[start:])
    boxes = np.stack(np.unravel_index(distinct, corners), 1)
    # Among the many tiny regions, some are stable by chance.
    size = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1) / (height * width), dtype=np.float32)
    objectness = (best.mean(0) * size).clip(min=1e-4)
    order = np.argsort(-objectness, kind="stable")
    scale = torch.tensor([image_size[1] / width, image_size[0] / height] * 2)
    return torch.from_numpy(boxes[order]) * scale, torch.from_numpy(objectness[order])
