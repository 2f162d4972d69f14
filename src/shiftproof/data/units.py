"""Units: images that were not sampled independently, and so must stay in one split."""

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftproof.core.seeds import generator
from shiftproof.data.pixels import Pixels


def find_units(images: Pixels, declared: NDArray[np.int64] | None = None) -> Tensor:
    """(N,) numbers, equal for images joined by any chain of copies and declared units."""
    numbers: dict[bytes, int] = {}
    copies = np.array([numbers.setdefault(key, len(numbers)) for key in images.digests()])
    return torch.from_numpy(copies if declared is None else _chained(copies, declared)).long()


def joined_units(units: Tensor, groups: Tensor) -> Tensor:
    """The units with each of the `groups` made one. If none was parted, they keep their numbers."""
    joined = torch.from_numpy(_chained(units.numpy(), groups.numpy())).long()
    return units if len(joined.unique()) == len(units.unique()) else joined


def _chained(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int32]:
    # The numbers of both kinds are the nodes, and each image joins one of each.
    offset = int(first.max(initial=0)) + 1
    nodes = offset + int(second.max(initial=0)) + 1
    edges = scipy.sparse.coo_array((np.ones(len(first)), (first, offset + second)), (nodes, nodes))
    return scipy.sparse.csgraph.connected_components(edges, directed=False)[1][first]


def one_of_each(units: Tensor) -> Tensor:
    """The sorted positions of one random image from each unit."""
    shuffle = torch.randperm(len(units), generator=generator(0, "one of each unit"))
    return shuffle[np.unique(units[shuffle].numpy(), return_index=True)[1]].sort().values
