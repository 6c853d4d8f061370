"""From a class map to one box for each object, also where objects touch or are cut in two."""

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from wsod_d2.labeling.class_maps import UPSAMPLING

_SPLIT_ABOVE, _JOIN_BELOW = 0.1, 0.05  # of `separation`
_MIN_HALF = 3  # patches
_MIN_COMPONENT = 0.03  # of the largest
# Small objects of a kind attend to each other, so regions stay apart if they are far or twins.
_MAX_SPREAD = 4  # the joined box's area over their patches
_TWINS = 0.9  # the cosine of their looks
_SHARPNESS, _LOOKS_DISCOUNT = 6, 0.5
_POWER_STEPS = 10


def _cosines(rows: Tensor) -> Tensor:
    unit = F.normalize(rows)
    return unit @ unit.T


def separation(members: Tensor, looks: Tensor, attention: Tensor) -> Tensor:
    """How much better each two of some regions agree in looks than in attention.

    It is high for two objects of a kind. Parts of one object differ in both, or in neither.

    Args:
        members: (S, P), true for each region's patches.
        looks, attention: (P, D) unit vectors.
    """
    return _cosines(members.float() @ looks) - _cosines(members.float() @ attention)


def normalised_cut(weights: Tensor) -> Tensor:
    """Halve a graph with (N, N) positive weights by its second eigenvector. True marks one half."""
    degree = weights.sum(1)
    scale, trivial = degree.rsqrt(), F.normalize(degree.sqrt(), dim=0)
    deflated = (weights * scale[:, None] * scale).addr(trivial, trivial, alpha=-1)
    vector = deflated[deflated.diagonal().argmax()]
    for _ in range(_POWER_STEPS):
        vector = F.normalize(deflated @ vector, dim=0)
    order = (vector * scale).argsort()
    ordered = weights[order].index_select(1, order)
    volume = degree[order].cumsum(0)[:-1]
    cut = volume - (2 * ordered.tril().sum(1) - ordered.diagonal()).cumsum(0)[:-1]
    return order.argsort() <= (cut / volume + cut / (degree.sum() - volume)).argmin()


def _split(patches: Tensor, looks: Tensor, attention: Tensor) -> list[Tensor]:
    if len(patches) < 3 * _MIN_HALF:
        return [patches]
    own = looks[patches], attention[patches]
    binding = _cosines(own[1]) - _LOOKS_DISCOUNT * _cosines(own[0])
    half = normalised_cut((_SHARPNESS * binding).exp())
    halves = torch.stack([half, ~half])
    if halves.sum(1).min() < _MIN_HALF or separation(halves, *own)[0, 1] < _SPLIT_ABOVE:
        return [patches]
    return [part for side in halves for part in _split(patches[side], looks, attention)]


def _bounds(masks: Tensor) -> Tensor:
    """The (S, 4) XYXY boxes of (S, H, W) masks, none empty."""
    columns, rows = masks.any(1).byte(), masks.any(2).byte()
    ends = [line.shape[1] - line.flip(1).argmax(1) for line in (columns, rows)]
    return torch.stack([columns.argmax(1), rows.argmax(1), *ends], 1).float()


def _join(masks: Tensor, looks: Tensor, attention: Tensor) -> Tensor:
    while len(masks) > 1:
        low, high = _bounds(masks).chunk(2, 1)
        members, areas = masks.flatten(1), masks.sum((1, 2))
        joined = (torch.maximum(high[:, None], high) - torch.minimum(low[:, None], low)).prod(2)
        apart = separation(members, looks, attention).fill_diagonal_(torch.inf)
        apart[joined > _MAX_SPREAD * (areas[:, None] + areas)] = torch.inf
        apart[_cosines(members.float() @ looks) > _TWINS] = torch.inf
        first, second = divmod(int(apart.argmin()), len(masks))
        if apart[first, second] >= _JOIN_BELOW:
            break
        masks[first] |= masks[second]
        masks = masks[torch.arange(len(masks)) != second]
    return masks


def instance_boxes(
    class_map: Tensor, features: Tensor, attention: Tensor, threshold: float, min_mass: float
) -> Tensor:
    """Box the objects of an (H, W) map above `threshold` times its peak.

    Connected parts are halved while their halves are separate objects, and then joined with their
    neighbours while they are not.

    Args:
        features, attention: (H * W, D), the second from `attention_codes`.

    Returns:
        (S, 4) XYXY in cells, S >= 1: the objects with at least `min_mass` times the heaviest's
        mass, heaviest first.
    """
    class_map, looks, attention = class_map.cpu(), features.cpu().float(), attention.cpu().float()
    looks = F.normalize(looks)
    level = threshold * class_map.max()
    components = torch.from_numpy(ndimage.label((class_map >= level).numpy())[0]).flatten()
    sizes = components.bincount()[1:]
    parts = [
        part
        for number in (sizes >= _MIN_COMPONENT * sizes.max()).nonzero()[:, 0] + 1
        for part in _split((components == number).nonzero()[:, 0], looks, attention)
    ]
    masks = torch.stack([torch.zeros(len(looks)).index_fill(0, part, 1) > 0 for part in parts])
    masks = _join(masks.view(-1, *class_map.shape), looks, attention)

    # An edge falls between patches, so each object also takes the weaker patches that border it.
    members = masks.flatten(1).float()
    pull = F.normalize(members, 1) @ attention @ attention.T
    owner = torch.where(members.any(0), members.argmax(0), pull.argmax(0)).view_as(class_map)
    owned = owner == torch.arange(len(masks))[:, None, None]
    shares = class_map * owned * F.max_pool2d(masks.float(), 3, 1, 1)
    fine = F.interpolate(shares[None], scale_factor=UPSAMPLING, mode="bilinear")[0]
    # Interpolation lowers a lone patch, which must not lose a tag its only box.
    inside = fine >= min(level, fine.max())
    mass, order = (fine * inside).sum((1, 2)).sort(descending=True, stable=True)
    keep = order[(mass >= min_mass * mass[0]) & inside.flatten(1).any(1)[order]]
    return _bounds(inside[keep]) / UPSAMPLING
