"""FoRDE's loss: cross-entropy, plus the similarity of the members' input gradients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from shiftproof.core.errors import InputError
from shiftproof.core.shards import WHOLE, Shard
from shiftproof.data.spectrum import Spectrum
from shiftproof.methods.forde.second_order.mode import FastSecondOrder
from shiftproof.methods.forde.similarity import mixed, similarity
from shiftproof.models.modes import uncompiled
from shiftproof.training.plain import summed_cross_entropy

_CHEAP_SHARE = 1 / 8
# Caps the weights at 10. At 1, a few components such as overall brightness take most of the push.
_CHEAP_MIX = 0.9
_FEWEST_EXAMPLES = 8  # Batch norm over fewer leaves little of the input gradient.
# Strength 10 at batch 128. S is divided by the batch size, so one fixed strength would repel four
# times as hard at batch 32.
_CHEAP_STRENGTH_PER_EXAMPLE = 10 / 128


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How the members repel.

    Attributes:
        exact: The paper's algorithm: the whole batch, in the same pass as the cross-entropy.
        mix: Lengthscales from the identity (0) to the principal components (1); 0.9 unless exact.
        strength: The factor on the repulsion; 1 if exact, else 10 for every 128 in a batch.
        share: The part of each batch that repels, in a pass of its own; 1/8 unless exact.
        rank: How many principal components; all for small inputs, else up to 256.
    """

    exact: bool = False
    mix: float | None = None
    strength: float | None = None
    share: float | None = None
    rank: int | None = None

    def __post_init__(self) -> None:
        rules = {
            "mix": (0 <= self.blend <= 1, "from 0 (the identity) to 1 (PCA)"),
            "strength": (0 <= (self.strength or 0) < math.inf, "at least 0 and finite"),
            "share": (0 < self.part <= 1, "above 0 and at most 1"),
            "rank": (self.rank is None or self.rank >= 1, "at least 1"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise InputError(f"forde: {name} must be {rule}, got {getattr(self, name)}.")
        if self.exact and self.part != 1:
            raise InputError("forde: exact=true repels on the whole batch. Drop it, or drop share.")
        if self.mix == 0 and self.rank is not None:
            raise InputError("forde: mix=0 uses no principal components. Drop rank, or raise mix.")

    def strength_at(self, batch_size: int) -> float:
        default = 1.0 if self.exact else _CHEAP_STRENGTH_PER_EXAMPLE * batch_size
        return default if self.strength is None else self.strength

    @property
    def part(self) -> float:
        default = 1.0 if self.exact else _CHEAP_SHARE
        return default if self.share is None else self.share

    @property
    def blend(self) -> float:
        default = 1.0 if self.exact else _CHEAP_MIX
        return default if self.mix is None else self.mix

    def metric(self, spectrum: Callable[[int | None], Spectrum]) -> Spectrum | None:
        return mixed(spectrum(self.rank), self.blend) if self.blend > 0 else None


def forde_loss(
    members: Sequence[nn.Module] | nn.ModuleList,
    inputs: Tensor,
    targets: Tensor,
    weights: Tensor | None,
    *,
    settings: Settings,
    metric: Spectrum | None,
    channels: int,
    shard: Shard = WHOLE,
    steps: int = 1,
) -> Tensor:
    """Σ_i cross-entropy + strength · S, where S is divided by the size of the whole batch.

    Args:
        targets: (B, K) probabilities, or (B,) class indices.
        channels: The image's. An anchored input is [r, x − r], and x enters in its last channels.
        steps: How many steps' repulsion this one stands for.
    """
    size = shard.whole or len(inputs)
    repelling = max(_FEWEST_EXAMPLES, 2 * shard.processes, round(settings.part * size))
    count, one_pass = shard.among_first(repelling), repelling >= size
    passes = [
        _logits_and_gradient(member, inputs[:count], targets[:count], update_statistics=one_pass)
        for member in members
    ]
    logits = [own for own, _ in passes] if one_pass else [member(inputs) for member in members]
    gradients = torch.stack([gradient[:, -channels:].flatten(1) for _, gradient in passes])
    repulsion = similarity(gradients, metric.weigh if metric else None, shard)
    strength = steps * settings.strength_at(size) * gradients.shape[1] / size
    return summed_cross_entropy(logits, targets, weights, shard) + strength * repulsion


def _logits_and_gradient(
    member: nn.Module, inputs: Tensor, targets: Tensor, *, update_statistics: bool
) -> tuple[Tensor, Tensor]:
    """The logits, and the gradient of the target-weighted logit with respect to each input."""
    leaf = inputs.detach().requires_grad_()  # One for each member, or their gradients would add.
    mode = FastSecondOrder(leaf, update_statistics=update_statistics)
    with sdpa_kernel(SDPBackend.MATH), mode:  # Fused attention has no second derivative.
        logits = uncompiled(member)(leaf)
    chosen = logits * targets if targets.is_floating_point() else logits.gather(1, targets[:, None])
    return logits, mode.input_gradient(chosen.sum())
