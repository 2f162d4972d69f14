"""How fast a network's loss rises when its weights move."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from shiftproof.core.seeds import generator

_TOLERANCE = 0.01  # of a residual; an eigenvalue's own error goes with its square


@dataclass(frozen=True, eq=False)
class Landscape:
    """The mean cross-entropy of `network`, in its present mode, on batches of (inputs, labels)."""

    network: nn.Module
    batches: Sequence[tuple[Tensor, Tensor]]

    def top_eigenvalues(self, count: int) -> list[float]:
        """The Hessian's largest, by Lanczos iteration on its products with vectors."""
        weights = list(self._weights().values())
        size = sum(weight.numel() for weight in weights)
        start = torch.randn(size, generator=generator(0, "lanczos")).to(weights[0].dtype).numpy()
        hessian = LinearOperator((size, size), self._hessian_times, dtype=start.dtype)
        if not self._hessian_times(start).any():  # A loss of exactly 0; ARPACK would fail.
            return [0.0] * count
        found = eigsh(
            hessian,
            min(count, size - 1),
            which="LA",
            v0=start,
            tol=_TOLERANCE,
            return_eigenvectors=False,
        )
        return sorted(found.tolist(), reverse=True)

    @torch.no_grad()
    def loss_slice(self, distances: Sequence[float], seed: int) -> list[float]:
        """The loss along a random direction in which each filter is as long as the weights' own.

        Biases and norms stay where they are. Li et al. 2018.
        """
        draws, weights = generator(seed, "loss slice"), self._weights()
        direction = {name: _filter_normalised(w, draws) for name, w in weights.items()}
        losses = []
        for distance in distances:
            moved = {name: weight + distance * direction[name] for name, weight in weights.items()}
            losses.append(sum(self._loss(moved, *batch).item() for batch in self.batches))
        return losses

    def _weights(self) -> dict[str, Tensor]:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}

    def _loss(self, weights: dict[str, Tensor], inputs: Tensor, labels: Tensor) -> Tensor:
        """One batch's share of the mean."""
        logits = torch.func.functional_call(self.network, weights, (inputs,))
        count = sum(len(labels) for _, labels in self.batches)
        return F.cross_entropy(logits, labels, reduction="sum") / count

    @torch.enable_grad()
    def _hessian_times(self, vector: NDArray[np.floating]) -> NDArray[np.floating]:
        named = self._weights()
        weights = list(named.values())
        along = torch.tensor(vector).flatten().to(weights[0])
        product = torch.zeros_like(along)
        for batch in self.batches:
            with sdpa_kernel(SDPBackend.MATH):  # Fused attention has no second derivative.
                loss = self._loss(named, *batch)
            product += _gradient(_gradient(loss, weights, create_graph=True) @ along, weights)
        return product.cpu().numpy()


def _gradient(value: Tensor, weights: list[Tensor], create_graph: bool = False) -> Tensor:
    parts = torch.autograd.grad(value, weights, create_graph=create_graph, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def _filter_normalised(weight: Tensor, draws: torch.Generator) -> Tensor:
    if weight.ndim < 2:
        return torch.zeros_like(weight)
    noise = torch.randn(weight.shape, generator=draws).to(weight).flatten(1)
    lengths = weight.flatten(1).norm(dim=1, keepdim=True)
    return (F.normalize(noise, dim=1) * lengths).view(weight.shape)
