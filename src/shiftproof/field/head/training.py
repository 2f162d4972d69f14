"""What the training images and the class names say, before the field is seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.features.cache import Features
from shiftproof.field.head.linear import SHARPNESS, Linear

# A strong penalty keeps the head near the class means, which a shift moves least.
_CAUTIOUS_PENALTY = 10.0
_CAUTIOUS_MARGIN = 0.5  # Half of a full score, which leaves the text head its say.
_NOISE = 1.0  # The variance of a training image's target, where its features' is 1.
_PIECE = 2048


@dataclass(frozen=True, eq=False)
class Ridge:
    """The regression (D, K) of one-hot labels on centred and scaled features.

    Attributes:
        factor: (D, D), the Cholesky factor of their scatter plus `penalty`.
    """

    penalty: float
    factor: Tensor
    weight: Tensor


@dataclass(frozen=True, eq=False)
class Training:
    """Sums over the training images, in which every class weighs the same.

    Attributes:
        widths: How many of the D features each backbone gives.
        counts: (K,) images in each class. A class that only the field has counts 0.
        centre: (D,) the mean of the class means.
        means: (K, D) the class means, less `centre`.
        scatter: (D, D) around `centre`.
        text: (D, K) the text heads, in scores and times their `trust`; zero for other backbones.
        trust: For each backbone, the weight of its text head, if it has one.
    """

    widths: tuple[int, ...]
    counts: Tensor
    centre: Tensor
    means: Tensor
    scatter: Tensor
    text: Tensor
    trust: tuple[float | None, ...]
    _parts: dict[tuple[int, ...], "Training"] = field(default_factory=dict)

    @classmethod
    def of(
        cls, parts: Sequence[Features], labels: Tensor, classes: int, texts: Sequence[Tensor | None]
    ) -> "Training":
        """Reads each backbone's features a piece at a time. `texts` are zero-shot heads (K, d)."""
        widths = tuple(part.values.shape[1] for part in parts)
        counts = labels.bincount(minlength=classes).float()
        is_present, weights = counts > 0, balancing(counts, labels)
        sums = torch.zeros(classes, sum(widths))
        for rows, piece in _pieces(parts):
            sums.index_add_(0, labels[rows], piece)
        means = sums / counts.clamp_min(1)[:, None]
        centre = means.sum(dim=0) / is_present.sum().clamp_min(1)

        scatter, recalls = torch.zeros(sum(widths), sum(widths)), torch.zeros(len(parts))
        for rows, piece in _pieces(parts):
            centred = piece - centre
            scatter.addmm_(centred.T * weights[rows], centred)
            for index, (own, text) in enumerate(zip(centred.split(widths, 1), texts, strict=True)):
                if text is not None:
                    is_right = (own @ text.T).argmax(dim=1) == labels[rows]
                    recalls[index] += weights[rows][is_right].sum() / len(labels)

        # The square of the balanced accuracy above chance, so names that mean nothing count nil.
        chance = 1 / is_present.sum().clamp_min(2)
        earned = ((recalls - chance) / (1 - chance)).clamp(0, 1).square().tolist()
        if is_present.sum() < 2:  # Nothing tests them. With no image at all, they are all there is.
            earned = [float(not len(labels))] * len(parts)
        trust = tuple(None if text is None else x for text, x in zip(texts, earned, strict=True))
        scale = SHARPNESS * max(1, sum(text is not None for text in texts))
        blocks = [
            torch.zeros(width, classes) if text is None else text.T * weight / scale
            for width, text, weight in zip(widths, texts, earned, strict=True)
        ]
        text = torch.cat(blocks)
        means = (means - centre) * is_present[:, None]
        return cls(widths, counts, centre, means, scatter, text - text.mean(1, keepdim=True), trust)

    def columns(self, backbones: Sequence[int]) -> Tensor:
        own = torch.arange(sum(self.widths)).split(self.widths)
        return torch.cat([own[index] for index in backbones])

    def only(self, backbones: tuple[int, ...]) -> "Training":
        if len(backbones) == len(self.widths):
            return self
        if backbones not in self._parts:
            kept = self.columns(backbones)
            self._parts[backbones] = Training(
                tuple(self.widths[index] for index in backbones),
                self.counts,
                self.centre[kept],
                self.means[:, kept],
                self.scatter[kept[:, None], kept],
                self.text[kept],
                tuple(self.trust[index] for index in backbones),
            )
        return self._parts[backbones]

    @property
    def even_mix(self) -> Tensor:
        return even_mix(self.counts)

    @cached_property
    def scale(self) -> Tensor:
        return self.scale_for(self.scatter.diagonal() / self.counts.sum().clamp_min(1))

    def scale_for(self, variances: Tensor) -> Tensor:
        """(D,) factors after which each backbone has the same share of a total variance of 1."""
        totals = torch.stack([own.sum() for own in variances.split(self.widths)]).clamp_min(1e-10)
        return (totals * len(totals)).rsqrt().repeat_interleave(torch.tensor(self.widths))

    @cached_property
    def close(self) -> Ridge:
        """The regression that follows the training images closely."""
        return self._ridge(_NOISE)

    @cached_property
    def cautious(self) -> Linear:
        """The head for images of which nothing more is known."""
        ridge, gain = self._cautious_ridge
        weight = gain * self.scale[:, None] * ridge.weight + self.text
        return Linear.around(self.centre, weight, self.even_mix)

    def left_out(self, features: Tensor, labels: Tensor, together: Tensor) -> Tensor:
        """The `cautious` scores (N, K) of training images, had it not seen each one.

        Args:
            together: (N, N) bool, true for images that are left out at once, such as copies.
        """
        ridge, gain = self._cautious_ridge
        points = (features - self.centre) * self.scale
        whitened = torch.linalg.solve_triangular(ridge.factor, points.T, upper=False)
        hat = (whitened.T @ whitened + 1 / self.counts.sum()) * balancing(self.counts, labels)
        targets = F.one_hot(labels, len(self.counts)) - self.even_mix
        errors = torch.linalg.solve(
            torch.eye(len(hat)) - hat * together, targets - points @ ridge.weight
        )
        return gain * (targets - errors) + (features - self.centre) @ self.text + self.even_mix

    @cached_property
    def _cautious_ridge(self) -> tuple[Ridge, Tensor]:
        """With the gain that undoes the penalty's shrinking of the training images' margin."""
        ridge, mix = self._ridge(_CAUTIOUS_PENALTY), self.even_mix
        margin = ((self.means * self.scale) @ ridge.weight).diagonal() @ mix
        margin = margin / (1 - mix.max()).clamp_min(0.5)
        return ridge, _CAUTIOUS_MARGIN / margin.clamp_min(1e-6)

    def _ridge(self, penalty: float) -> Ridge:
        scaled = (self.scatter * self.scale * self.scale[:, None]).double()
        scaled.diagonal().add_(penalty)
        factor = torch.linalg.cholesky(scaled)
        targets = (self.means * self.scale).T * self.counts.sum() * self.even_mix
        return Ridge(
            penalty, factor.float(), torch.cholesky_solve(targets.double(), factor).float()
        )


def even_mix(counts: Tensor) -> Tensor:
    """(K,) equal shares for the classes that have images."""
    return (counts > 0) / (counts > 0).sum().clamp_min(1)


def balancing(counts: Tensor, labels: Tensor) -> Tensor:
    """(N,) weights around 1, after which every class weighs the same."""
    return counts.sum() / (counts > 0).sum() / counts[labels]


def _pieces(parts: Sequence[Features]) -> Iterator[tuple[slice, Tensor]]:
    for start in range(0, len(parts[0].values), _PIECE):
        rows = slice(start, start + _PIECE)
        yield rows, torch.cat([part[rows] for part in parts], dim=1)
