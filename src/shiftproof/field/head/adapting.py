"""From the training images' head to the field's, with or without labels from there."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from scipy.optimize import nnls
from torch import Tensor

from shiftproof.field.head.linear import SHARPNESS, Linear
from shiftproof.field.head.training import Training

# Variances of the noise on a target, where a feature vector has a variance of 1.
_LABEL_NOISE, _TEACHER_NOISE, _GUESS_NOISE = 0.3, 1.0, 3.0
_CLUSTERING = 2.0  # How much more freely the head moves along the field's main directions.
_ROUNDS = 4
_CORRECTED = 0.75  # of the shift. Classes can shift apart, and a skewed field shows only one's.
_MIX_PRIOR = 2  # imagined labels for each class
_LEAST_SPREAD = 0.1  # of the training images' variance; a few alike images would have none.


@dataclass(frozen=True, eq=False)
class Labelled:
    """`rows` (n,) of the field images, and their `classes` (n,)."""

    rows: Tensor
    classes: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor | slice) -> "Labelled":
        return Labelled(self.rows[index], self.classes[index])


@dataclass(frozen=True, eq=False)
class Fit:
    """A head that is `prior`, plus `coefficients` (n, K) on the field images `rows`.

    Attributes:
        unseen: (M, K) each field image's scores, without its own label or guess.
    """

    prior: Linear
    rows: Tensor
    coefficients: Tensor
    unseen: Tensor


@dataclass(frozen=True, eq=False)
class Field:
    """The `features` (M, D) of the field images, on the backbones of `training`."""

    training: Training
    features: Tensor
    same_mix: bool

    def fit(self, labelled: Labelled, *, recentred: bool) -> Fit:
        """The head that the labels alone lead to.

        `recentred` takes the field's class mix for known, from the labels or the user's word.
        """
        prior, scores = self._prior(labelled, recentred)
        rows, targets = labelled.rows, self._one_hot(labelled)
        if not len(rows):
            return Fit(prior, rows, targets, scores)
        across = self._covariance[:, rows]
        inverse = _inverse(across[rows], torch.full((len(rows),), _LABEL_NOISE))
        coefficients = inverse @ (targets - scores[rows])
        unseen = scores + across @ coefficients
        unseen[rows] = targets - coefficients / inverse.diagonal()[:, None]
        return Fit(prior, rows, coefficients, unseen)

    def self_trained(
        self, labelled: Labelled, *, recentred: bool, teacher: Fit | None = None
    ) -> Fit:
        """The head that also learns from guesses for the other images: its own, or a teacher's.

        Each guess comes from the other images alone, so that none can confirm itself.
        """
        prior, scores = self._prior(labelled, recentred)
        unseen = (teacher or self.fit(labelled, recentred=recentred)).unseen
        noise = torch.full((len(scores),), _TEACHER_NOISE if teacher else _GUESS_NOISE)
        inverse = _inverse(self._covariance, noise.index_fill(0, labelled.rows, _LABEL_NOISE))
        for _ in range(1 if teacher else _ROUNDS):
            targets = (SHARPNESS * unseen).softmax(dim=1)
            targets[labelled.rows] = self._one_hot(labelled)
            coefficients = inverse @ (targets - scores)
            unseen = targets - coefficients / inverse.diagonal()[:, None]
        return Fit(prior, torch.arange(len(scores)), coefficients, unseen)

    def head(self, fit: Fit) -> Linear:
        if not len(fit.rows):
            return fit.prior
        weight = self._scale[:, None] * (self._basis[:, fit.rows] @ fit.coefficients)
        change = Linear.around(self._centre, weight, fit.coefficients.sum(dim=0))
        return Linear(fit.prior.weight + change.weight, fit.prior.bias + change.bias)

    def _one_hot(self, labelled: Labelled) -> Tensor:
        return F.one_hot(labelled.classes, len(self.training.counts)).float()

    def _prior(self, labelled: Labelled, recentred: bool) -> tuple[Linear, Tensor]:
        if not recentred:
            return self._for_any_mix
        counts = self.training.counts
        usual = counts / counts.sum() if self.same_mix else self.training.even_mix
        seen = labelled.classes.bincount(minlength=len(counts)) + _MIX_PRIOR * len(counts) * usual
        weight, class_scores, around_centre = self._recentred
        at_centre = seen / seen.sum() @ class_scores + self.training.even_mix
        return Linear.around(self._centre, weight, at_centre), around_centre + at_centre

    @cached_property
    def _for_any_mix(self) -> tuple[Linear, Tensor]:
        """The cautious head, less most of the shift that no class mix could explain.

        The field's mean moves towards the nearest mixture of the training classes' means. Another
        mix only moves the mean among those mixtures, and so changes nothing. The text head owes
        nothing to the training conditions, and stays as it is.
        """
        training, cautious = self.training, self.training.cautious
        unexplained = self._centre - training.centre - self._nearest_mix @ training.means
        bias = cautious.bias - _CORRECTED * unexplained @ (cautious.weight - training.text)
        head = Linear(cautious.weight, bias)
        return head, head(self.features)

    @cached_property
    def _nearest_mix(self) -> Tensor:
        training, is_present = self.training, self.training.counts > 0
        heavy = torch.full((1, int(is_present.sum())), 10.0)  # Makes the shares add up to 1.
        system = torch.cat([(training.means[is_present] * training.scale).T, heavy]).double()
        wanted = torch.cat([(self._centre - training.centre) * training.scale, heavy[0, :1]])
        shares = torch.from_numpy(nnls(system.numpy(), wanted.double().numpy())[0]).float()
        return torch.zeros(len(is_present)).masked_scatter(is_present, shares)

    @cached_property
    def _recentred(self) -> tuple[Tensor, Tensor, Tensor]:
        """A weight (D, K), each training class's mean scores (K, K), and the field's (M, K)."""
        training, ridge = self.training, self.training.close.weight
        class_scores = training.means @ (training.scale[:, None] * ridge + training.text)
        weight = self._scale[:, None] * ridge + training.text
        return weight, class_scores, (self.features - self._centre) @ weight

    @cached_property
    def _centre(self) -> Tensor:
        return self.features.mean(dim=0)

    @cached_property
    def _scale(self) -> Tensor:
        own = self.training.scale_for((self.features - self._centre).square().mean(dim=0))
        return own.minimum(self.training.scale / _LEAST_SPREAD**0.5)

    @cached_property
    def _basis(self) -> Tensor:
        """(D, M): the weights' prior covariance times each field image.

        The covariance is what the training images leave open, plus a part that belongs to the
        field alone. That part is largest along the directions in which the field's images differ.
        """
        points = ((self.features - self._centre) * self._scale).T
        ridge = self.training.close
        left_open = ridge.penalty * torch.cholesky_solve(points, ridge.factor)
        gram = points.T @ points
        clustered = points @ gram / gram.square().sum(dim=1).mean().clamp_min(1e-10)
        return left_open + points + _CLUSTERING * clustered

    @cached_property
    def _covariance(self) -> Tensor:
        """(M, M), between the field images' scores. The 1 is a bias of the field's own."""
        return ((self.features - self._centre) * self._scale) @ self._basis + 1


def _inverse(covariance: Tensor, noise: Tensor) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(covariance + noise.diag()))
