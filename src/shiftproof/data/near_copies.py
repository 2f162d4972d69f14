"""Images that are the same picture: re-encoded, resized, mirrored, or slightly cropped or turned.

A coarse description finds each image's nearest neighbours. Each such pair is laid one on the
other, and is joined if its fine detail agrees, and agrees far better than with other images of
the same kind.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core import seeds
from shiftproof.core.errors import warn
from shiftproof.core.text import a_few
from shiftproof.data.alignment import SIDE, blurred, mismatch, warped
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.units import joined_units

_CANDIDATES = 4
_LOOKALIKES = (12, 15)
"""Neighbours of these ranks are of an image's kind, and are too far off to be its copies."""
_MOST_MISMATCH = 0.2
_LEAST_COHERENCE = 0.5
_MOST_OF_REACH = 0.7  # of the distance to the last lookalike
_CAUTION = 1.5  # How fast the limit on the mismatch falls as an image's lookalikes agree with it.
_SMALLEST_SIDE = 8
_CELLS = 6
_DIMENSIONS = 32
_CROPS = 300
_LEAF = 512
_TREES = 8
_AT_ONCE = 256
_FEWEST_UNITS = 5  # of a class: one for each split, and two to learn from
_EXPORTED = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+\.\w+")
_MOST_EXPORTED = 50  # More files of one name are rather several uploads.


def near_copy_groups(
    images: Pixels, labels: Tensor | None = None, *, mirrors: bool = True
) -> Tensor:
    """(N,) int64, equal for near-copies: the position of the first image of each group.

    Args:
        labels: (N,), negative where unknown. A mirror image in another class is no copy.
        mirrors: False says that a mirror may change the class, also where that is unknown.
    """
    if not len(images):
        return torch.empty(0, dtype=torch.int64)
    small = thumbnails(images)
    labels = torch.full((len(images),), -1) if labels is None else labels
    firsts: dict[bytes, int] = {}
    same = [firsts.setdefault(digest, at) for at, digest in enumerate(small.digests())]
    if len(firsts) < 2 or min(small.shape[2:]) < _SMALLEST_SIDE:
        return torch.tensor(same, dtype=torch.int64)
    distinct, places = np.unique(same, return_inverse=True)
    links = _copies(small.subset(distinct.tolist()), labels[distinct], mirrors).numpy()
    graph = scipy.sparse.coo_array(
        (np.ones(len(links)), tuple(links.T)), shape=(len(distinct),) * 2
    )
    groups = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    leaders = distinct[np.unique(groups, return_index=True)[1]]
    return torch.from_numpy(leaders[groups[places]]).long()


def units_with_near_copies(images: ImageSet, groups: Tensor | None = None) -> Tensor:
    """A labelled set's units, joined wherever their pixels or their names show near-copies.

    Args:
        groups: Its `near_copy_groups`, if they are known.
    """
    labels, before = images.known_labels, images.units
    groups = near_copy_groups(images.images, labels) if groups is None else groups
    is_one_kind = too_alike(images, groups)
    if is_one_kind.any():
        names = [images.classes[label] for label in is_one_kind.nonzero().flatten().tolist()]
        warn(
            f"The images of {a_few(names)} are so alike that too few would be left to split, so "
            "they are not taken for near-copies. If they are copies, the figures are too good."
        )
        groups = torch.where(is_one_kind[labels], len(images) + torch.arange(len(images)), groups)
    return joined_units(joined_units(before, groups), named_as_copies(images.names))


def too_alike(images: ImageSet, groups: Tensor) -> Tensor:
    """(classes,) bool: those that these `near_copy_groups` would leave with too few units."""
    both = images.units, joined_units(images.units, groups)
    had, left = (_count_by_class(own, images.known_labels) for own in both)
    return (left < _FEWEST_UNITS) & (2 * left < had)


def _count_by_class(units: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([labels, units]).unique(dim=1)[0].bincount()


def named_as_copies(names: Sequence[str]) -> Tensor:
    """`near_copy_groups` for the augmented copies that Roboflow exports, as NAME.rf.HASH.jpg."""
    sources = [found and found[1] for found in map(_EXPORTED.fullmatch, names)]
    counts, firsts = Counter(sources), dict[str, int]()
    groups = [
        firsts.setdefault(own, at) if own and counts[own] <= _MOST_EXPORTED else at
        for at, own in enumerate(sources)
    ]
    return torch.tensor(groups, dtype=torch.int64)


def thumbnails(images: Pixels) -> Pixels:
    """All that the search looks at."""
    size = [min(side, SIDE) for side in images.shape[2:]]
    if size == list(images.shape[2:]):
        return images
    return Pixels.gather(
        (F.interpolate(piece, size, mode="bilinear", antialias=True) for piece in images.pieces()),
        (*images.shape[:2], *size),
    )


def _copies(images: Pixels, labels: Tensor, mirrors: bool) -> Tensor:
    """(P, 2): pairs of near-copies."""
    generator = seeds.generator(0, "near-copies")
    points = _embedded(images, generator)
    nearest = _neighbours(points, _LOOKALIKES[-1] + 1, generator)
    has_lookalikes = nearest.shape[1] > _LOOKALIKES[-1]
    pairs = _pairs(torch.arange(len(images)), nearest[:, :_CANDIDATES])
    pairs = torch.from_numpy(np.unique(pairs.sort().values.numpy(), axis=0))
    if has_lookalikes:
        reach = (points - points[nearest[:, -1]]).norm(dim=1)
        distances = (points[pairs[:, 0]] - points[pairs[:, 1]]).norm(dim=1)
        pairs = pairs[distances <= _MOST_OF_REACH * reach[pairs].amax(1)]
    apart, is_mirrored = _mismatches(images, pairs, _LEAST_COHERENCE).min(1)
    first, second = labels[pairs].T
    may_mirror = torch.where((first < 0) | (second < 0), mirrors, first == second)
    kept = (apart < _MOST_MISMATCH) & (may_mirror | (is_mirrored == 0))
    pairs, apart = pairs[kept], apart[kept]
    if not len(pairs) or not has_lookalikes:
        return pairs
    suspects, places = pairs.unique(return_inverse=True)
    usual = _mismatches(images, _pairs(suspects, nearest[suspects][:, _LOOKALIKES]))
    usual = usual.view(len(suspects), -1).amin(1)
    return pairs[apart < _MOST_MISMATCH * usual[places].amin(1) ** _CAUTION]


def _pairs(images: Tensor, others: Tensor) -> Tensor:
    return torch.stack([images[:, None].expand_as(others), others], 2).flatten(0, 1)


def _mismatches(images: Pixels, pairs: Tensor, coherence: float = -1) -> Tensor:
    sides = ((images[some[:, 0]], images[some[:, 1]]) for some in pairs.split(_AT_ONCE))
    return torch.cat([mismatch(*own, least_coherence=coherence) for own in sides])


def _described(images: Tensor) -> Tensor:
    """Colour and texture in a few cells, and each channel's tones. A mirror changes none."""
    small = blurred(images, 4 * _CELLS, 0.6)
    slopes = torch.cat(torch.gradient(small.mean(1, keepdim=True), dim=(2, 3)), 1)
    cells = blurred(torch.cat([small, 10 * slopes.abs().sqrt()], 1), _CELLS, 0.45)
    left, right = cells[..., : _CELLS // 2], cells.flip(3)[..., : _CELLS // 2]
    tones = F.adaptive_avg_pool1d(blurred(small, 2 * _CELLS, 0.4).flatten(2).sort().values, 8)
    return torch.cat([part.flatten(1) for part in (left + right, (left - right).abs(), tones)], 1)


def _embedded(images: Pixels, generator: torch.Generator) -> Tensor:
    """Descriptions in which a slight crop moves an image little, and the images lie far apart.

    This is discriminant analysis, with an image and a crop of it as one class.
    """
    described = torch.cat([_described(piece.float()) for piece in images.split(_AT_ONCE)])
    tried = torch.randint(len(images), (_CROPS,), generator=generator)
    cuts = 0.2 * torch.rand(_CROPS, 2, 2, generator=generator, dtype=torch.float32)
    crops = torch.cat([-cuts.mean(2), cuts.diff(dim=2)[..., 0] / 2, cuts.new_zeros(_CROPS, 2)], 1)
    moves = (_described(warped(images[tried].float(), crops)[0]) - described[tried]).double()
    within = moves.T @ moves / _CROPS
    within.diagonal().add_(0.1 * within.diagonal().mean() + 1)
    whitening = torch.linalg.inv(torch.linalg.cholesky(within)).T
    axes = torch.linalg.eigh(whitening.T @ described.T.cov().double() @ whitening).eigenvectors
    return (described - described.mean(0)) @ (whitening @ axes[:, -_DIMENSIONS:]).float()


def _neighbours(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """(N, count): each point's nearest others in order, as far as a few random trees find them."""
    count = min(count, len(points) - 1)
    trees = 1 if len(points) <= _LEAF else _TREES
    distances = points.new_empty(len(points), trees, count)
    others = torch.empty(distances.shape, dtype=torch.int64)
    for tree in range(trees):
        for leaf in _leaves(points, generator):
            near = torch.cdist(points[leaf], points[leaf]).fill_diagonal_(math.inf)
            distances[leaf, tree], places = near.topk(count, largest=False)
            others[leaf, tree] = leaf[places]
    others, order = others.flatten(1).sort(stable=True)
    distances = distances.flatten(1).gather(1, order)
    distances[:, 1:][others.diff() == 0] = math.inf  # Several trees found this one.
    return others.gather(1, distances.topk(count, largest=False).indices)


def _leaves(points: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Halve the points along the line through two of them, until the parts are small."""
    parts = [torch.arange(len(points))]
    while max(map(len, parts)) > _LEAF:
        halves: list[Tensor] = []
        for part in parts:
            start, end = points[part[torch.randperm(len(part), generator=generator)[:2]]]
            halves += part[(points[part] @ (end - start)).argsort(stable=True)].chunk(2)
        parts = halves
    return parts
