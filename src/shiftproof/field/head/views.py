"""The field as one member sees it: its scores before any label, and which images are alike."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from scipy.optimize import nnls
from torch import Tensor

from shiftproof.field.head.linear import SHARPNESS, Linear
from shiftproof.field.head.specialists import Specialist
from shiftproof.field.head.training import Ridge, Training

_CORRECTED = 0.75  # of the shift. Classes can shift apart, and a skewed field shows only one's.
_LEAST_SPREAD = 0.1  # of the training images' variance; a few alike images would have none.
_GUESS_NOISE, _ROUNDS = 1.0, 4


@dataclass(frozen=True, eq=False)
class Prior:
    """A head that no label has touched, and its `scores` (M, K) as for new images."""

    head: Linear
    scores: Tensor


@dataclass(frozen=True, eq=False)
class Kernel:
    """The covariance of a Gaussian process that is linear in the field's `features` (M, D).

    Attributes:
        sample: The rows that were drawn at random.
        clustering: How much more freely it moves along the main directions of those.
        offset: The variance of a bias of the field's own.
        training: What this leaves open is added.
    """

    features: Tensor
    sample: Tensor
    centre: Tensor
    scale: Tensor
    clustering: float
    offset: float
    training: Ridge | None = None

    @cached_property
    def covariance(self) -> Tensor:
        """(M, M), with about 1 on its diagonal."""
        points, gram = self._points, self._points @ self._points.T
        total = gram + self._along_clusters * gram[:, self.sample] @ gram[self.sample] + self.offset
        if ridge := self.training:
            whitened = torch.linalg.solve_triangular(ridge.factor, points.T, upper=False)
            total += ridge.penalty * whitened.T @ whitened
        return total / self._whole

    def inverse(self, rows: Tensor, noise: Tensor | float) -> Tensor:
        noisy = self.covariance[rows[:, None], rows]
        noisy.diagonal().add_(noise)
        return torch.cholesky_inverse(torch.linalg.cholesky(noisy))

    def head(self, rows: Tensor, coefficients: Tensor) -> Linear:
        """The layer whose scores are `covariance[:, rows] @ coefficients`."""
        plain, drawn = self._points[rows].T @ coefficients, self._points[self.sample]
        weight = plain + self._along_clusters * drawn.T @ (drawn @ plain)
        if ridge := self.training:
            weight += ridge.penalty * torch.cholesky_solve(plain, ridge.factor)
        at_centre = self.offset * coefficients.sum(dim=0)
        return Linear.around(self.centre, self.scale[:, None] * weight, at_centre) * (
            1 / self._whole
        )

    @cached_property
    def _points(self) -> Tensor:
        return (self.features - self.centre) * self.scale

    @cached_property
    def _along_clusters(self) -> float:
        drawn = self._points[self.sample]
        return self.clustering * len(drawn) / max(float((drawn @ drawn.T).square().sum()), 1e-10)

    @property
    def _whole(self) -> float:
        return 1 + self.clustering + (self.training is not None)


@dataclass(frozen=True, eq=False)
class View:
    """`any_mix` assumes nothing of the field's class mix. `recentred` takes a given one."""

    any_mix: Prior
    recentred: Prior
    kernel: Kernel
    weight: float = 1.0

    @classmethod
    def pooled(cls, training: Training, features: Tensor, sample: Tensor, mix: Tensor) -> "View":
        centre = features[sample].mean(dim=0) if len(sample) else training.centre
        variances = (features[sample] - centre).square().sum(dim=0) / max(1, len(sample))
        scale = training.scale_for(variances).minimum(training.scale / _LEAST_SPREAD**0.5)
        cautious, ridge, text = training.cautious, training.close.weight, training.text
        # The text head owes nothing to the training conditions, and stays as it is.
        shift = _unexplained(centre - training.centre, training.means, training.scale)
        any_mix = replace(cautious, bias=cautious.bias - shift @ (cautious.weight - text))
        at_home = training.means @ (training.scale[:, None] * ridge + text)
        at_centre = mix @ at_home + training.even_mix
        recentred = Linear.around(centre, scale[:, None] * ridge + text, at_centre)
        kernel = Kernel(features, sample, centre, scale, 1.0, 0.3, training.close)
        return cls(Prior(any_mix, any_mix(features)), Prior(recentred, recentred(features)), kernel)

    @classmethod
    def special(cls, known: Specialist, features: Tensor, sample: Tensor, mix: Tensor) -> "View":
        centre = features[sample].mean(dim=0) if len(sample) else known.centre
        variance = (features[sample] - centre).square().sum() / max(1, len(sample))
        scale = variance.clamp_min(1e-6).rsqrt().expand(len(centre))
        any_mix = recentred = head = known.head
        if not known.knows_the_field:
            shift = _unexplained(centre - known.centre, known.means, scale)
            any_mix = replace(head, bias=head.bias - shift @ head.weight)
            recentred = Linear.around(centre, head.weight, head(known.centre + mix @ known.means))
        priors = Prior(any_mix, any_mix(features)), Prior(recentred, recentred(features))
        return cls(*priors, Kernel(features, sample, centre, scale, 0.3, 0.1), known.weight)

    def prior(self, share: float) -> Prior:
        """So far from `any_mix` towards `recentred`."""
        first, second = self.any_mix, self.recentred
        head = first.head * (1 - share) + second.head * share
        return Prior(head, first.scores.lerp(second.scores, share))

    def for_its_mix(self) -> "View":
        """Where the mix is known, it also learns from its own guesses for the sample.

        Each guess comes from the other images alone, so that none can confirm itself.
        """
        rows, prior = self.kernel.sample, self.recentred
        inverse, unseen = self.kernel.inverse(rows, _GUESS_NOISE), prior.scores[rows]
        for _ in range(_ROUNDS):
            targets = (SHARPNESS * unseen).softmax(dim=1)
            coefficients = inverse @ (targets - prior.scores[rows])
            unseen = targets - coefficients / inverse.diagonal()[:, None]
        head = prior.head + self.kernel.head(rows, coefficients)
        taught = Prior(head, head(self.kernel.features).index_copy(0, rows, unseen))
        return replace(self, any_mix=taught, recentred=taught)


def _unexplained(shift: Tensor, means: Tensor, scale: Tensor) -> Tensor:
    """Most of the `shift` (D,) of the field's mean that no class mix could explain.

    Another mix only moves the mean among the mixtures of the classes' `means`.
    """
    scaled = means * scale
    unit = scaled.norm(dim=1).max().clamp_min(1e-10)
    present = means.any(dim=1)
    if not present.any():
        return _CORRECTED * shift
    heavy = torch.full((1, int(present.sum())), 20.0)  # Makes the shares add up to 1.
    system = torch.cat([scaled[present].T / unit, heavy]).double()
    wanted = torch.cat([shift * scale / unit, heavy[0, :1]]).double()
    shares = torch.from_numpy(nnls(system.numpy(), wanted.numpy())[0]).float()
    return _CORRECTED * (shift - shares @ means[present])
