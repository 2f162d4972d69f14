"""Noise that is independent for each pixel and channel. Images are on the scale 0..255."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftproof.corruptions.draws import Draws

CHANCE_BITS = 23  # With the 8 bits of a level, these fill an int32.
CELL_BITS = 12


def gaussian_noise(images: Tensor, draws: Draws, std: float) -> Tensor:
    return draws.normal(images.shape, 0, 255 * std).add_(images)


def speckle_noise(images: Tensor, draws: Draws, std: float) -> Tensor:
    return draws.normal(images.shape, 1, std).mul_(images)


def impulse_noise(images: Tensor, draws: Draws, probability: float) -> Tensor:
    """Turn each value black or white with `probability`."""
    chance = draws.uniform(images.shape, 0, 1)
    white, black = (chance < probability / 2).float(), (chance > 1 - probability / 2).float()
    return images.add(white.sub_(black), alpha=255).clamp_(0, 255)


def shot_noise(images: Tensor, draws: Draws, photons: int) -> Tensor:
    """Poisson(photons · x) / photons for x in [0, 1], saturating at white.

    There are only 256 rates, so a table inverts their distribution functions. That is several
    times faster than a general Poisson sampler.
    """
    edges, cells = _poisson_table(photons)
    keys = draws.bits(images.shape, CHANCE_BITS).add_(images.int(), alpha=2**CHANCE_BITS)
    flat_keys = keys.numpy().ravel()
    counts = cells.take(flat_keys >> CELL_BITS)
    undecided = np.flatnonzero(counts < 0)
    counts[undecided] = edges.searchsorted(flat_keys[undecided]) % (photons + 1)
    return torch.from_numpy(counts).view(images.shape).float().mul_(255 / photons)


@lru_cache(maxsize=8)
def _poisson_table(photons: int) -> tuple[NDArray[np.int32], NDArray[np.int16]]:
    """Look-up tables for keys made of a level (high bits) and a uniform draw (low bits).

    Returns:
        The last key of each (level, count), in order; and for each cell of 2**CELL_BITS keys, the
        count that they all give, or -1 if they differ.
    """
    levels = np.arange(256)[:, None]
    rates = torch.from_numpy(levels * photons / 255)
    at_most = torch.special.gammaincc(torch.from_numpy(np.arange(photons + 1) + 1.0), rates).numpy()
    at_most[:, -1] = 1
    edges = (np.round((levels + at_most) * 2**CHANCE_BITS) - 1).astype(np.int32).ravel()
    first_keys = np.arange(0, 256 << CHANCE_BITS, 2**CELL_BITS).astype(np.int32)
    found = edges.searchsorted(first_keys)
    decided = edges[found] >= first_keys + (2**CELL_BITS - 1)
    return edges, np.where(decided, found % (photons + 1), -1).astype(np.int16)
