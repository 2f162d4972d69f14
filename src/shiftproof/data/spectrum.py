"""The principal components of a network's inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import generator, global_seed

_EXACT_UP_TO = 4096  # values in an input; the covariance matrix grows with the square
_DEFAULT_RANK = 256
_EXACT_SAMPLE = 50_000
_SAMPLE_VALUES = 2**27  # half a gigabyte
_CHUNK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The eigenvalues (rank,) of a covariance, largest first, and its eigenvectors (D, rank).

    Attributes:
        rest: The mean eigenvalue of the D − rank other directions.
    """

    eigenvalues: Tensor
    eigenvectors: Tensor
    rest: float

    def to(self, device: torch.device) -> "Spectrum":
        if device == self.eigenvalues.device:
            return self
        return Spectrum(self.eigenvalues.to(device), self.eigenvectors.to(device), self.rest)

    def weigh(self, vectors: Tensor) -> Tensor:
        """Multiply (…, D) by the covariance that this spectrum describes."""
        size, rank = self.eigenvectors.shape
        if rank == size:
            return vectors @ self._matrix.to(vectors.dtype)
        axes = self.eigenvectors.to(vectors.dtype)
        excess = (self.eigenvalues - self.rest).clamp_min(0)
        return (vectors @ axes * excess) @ axes.T + self.rest * vectors

    @cached_property
    def _matrix(self) -> Tensor:
        return self.eigenvectors * self.eigenvalues @ self.eigenvectors.T


@torch.no_grad()
def principal_components(
    fetch: Callable[[Tensor], Tensor], count: int, rank: int | None = None
) -> Spectrum:
    """The spectrum of `count` inputs, which `fetch` returns by their indices.

    Small inputs get an exact decomposition, at full rank by default. Large ones get a randomised
    SVD of a sample. The result is on the CPU, and is the same for every seed.
    """
    size = fetch(torch.arange(1))[0].numel()
    if rank is not None and not 1 <= rank <= size:
        raise InputError(f"rank must be from 1 to the {size:,} values of an input, got {rank}.")
    if count < 2:
        raise InputError(f"Principal components need at least 2 inputs, got {count}.")
    exact = size <= _EXACT_UP_TO
    if rank is None:
        rank = size if exact else min(_DEFAULT_RANK, count // 2)
    wanted = _EXACT_SAMPLE if exact else max(_SAMPLE_VALUES // size, 2 * rank)
    picks = torch.randperm(count, generator=generator(0, "principal components"))[:wanted]
    sample = torch.empty(len(picks), size)
    chunk = max(1, min(256, _CHUNK_VALUES // size))
    for rows, indices in zip(sample.split(chunk), picks.split(chunk), strict=True):
        rows.copy_(fetch(indices).flatten(1))
    sample.sub_(sample.mean(dim=0)).div_((len(sample) - 1) ** 0.5)

    eigenvalues, eigenvectors = _exact(sample) if exact else _randomised(sample, rank)
    eigenvalues, eigenvectors = eigenvalues[:rank], eigenvectors[:, :rank].contiguous()
    total = torch.linalg.vector_norm(sample, dim=1).double().square().sum()
    left = size - len(eigenvalues)
    rest = max(float(total - eigenvalues.sum()), 0.0) / left if left else 0.0
    return Spectrum(eigenvalues, eigenvectors, rest)


def _exact(sample: Tensor) -> tuple[Tensor, Tensor]:
    eigenvalues, eigenvectors = torch.linalg.eigh((sample.T @ sample).double())
    return eigenvalues.flip(0).clamp_min(0).float(), eigenvectors.flip(1).float()


def _randomised(sample: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    with global_seed(0):
        _, singular, vectors = torch.svd_lowrank(sample, q=min(rank + 16, *sample.shape))
    return singular.square(), vectors
