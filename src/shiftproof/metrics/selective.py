"""Answering only some images, or with a set of classes."""

import math
from fractions import Fraction

import numpy as np
import scipy
import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.metrics.inputs import Values, as_classes, as_rate, as_scores

_MOST_TRIES = 10
_SHARES_BY_CLASS = (1.0, 0.9, 0.75, 0.5)


def risk_coverage(confidence: Values, correct: Values) -> tuple[Tensor, Tensor]:
    """The share of images accepted, most confident first, and the error among them.

    Tied scores are accepted together, so there is one point for each distinct score.

    Args:
        confidence: (N,), higher for images to accept first.
        correct: (N,) true or 1 for a right answer.
    """
    _, accepted, mistakes = _accepting(confidence, correct)
    return accepted / accepted[-1], mistakes / accepted


def aurc(confidence: Values, correct: Values) -> float:
    """The area under `risk_coverage`: the mean error at which an image is accepted."""
    coverage, risk = risk_coverage(confidence, correct)
    return float(coverage.diff(prepend=coverage.new_zeros(1)) @ risk)


def conformal_threshold(scores: Values, alpha: float = 0.1) -> float:
    """The ⌈(n + 1)(1 − α)⌉-th smallest of n calibration scores, or infinity if there is none.

    A new score from the same source is at most this with a probability of at least 1 − α.
    """
    values = as_scores(scores, "scores")
    rank = len(values) + 1 - allowed_beyond(len(values), as_rate(alpha, "alpha"))
    return math.inf if rank > len(values) else values.kthvalue(rank).values.item()


def allowed_beyond(count: int, share: float) -> int:
    """⌊(n + 1)·share⌋, where 1 − 0.9 counts as 0.1."""
    return min(count, math.floor((count + 1) * Fraction(share).limit_denominator(10**9)))


def error_threshold(
    confidence: Values, correct: Values, max_error: float, delta: float = 0.05
) -> float | None:
    """A confidence above which the error is at most `max_error`, except with probability `delta`.

    A few numbers of answers, fixed by N alone, each get an exact binomial test at an equal share
    of `delta`. The largest that passes is taken (after Geifman and El-Yaniv 2017).

    Returns:
        The threshold, which is −infinity if every image may be answered. None if none passes.
    """
    max_error, delta = as_rate(max_error, "max_error"), as_rate(delta, "delta")
    values, accepted, mistakes = (part.numpy() for part in _accepting(confidence, correct))
    count = int(accepted[-1])
    # Each try takes a share of delta, which few images cannot afford.
    affordable = range(2, _MOST_TRIES + 1)
    tries = max(
        (n for n in affordable if n * images_to_prove(max_error, delta / n) <= 2 * count), default=1
    )
    for size in np.linspace(count, min(count, images_to_prove(max_error, delta / tries)), tries):
        last = np.searchsorted(accepted, size, side="right") - 1
        if (
            last >= 0
            and scipy.special.bdtr(int(mistakes[last]), int(accepted[last]), max_error)
            <= delta / tries
        ):
            return float(values[last + 1]) if last + 1 < len(values) else -math.inf
    return None


def class_error_threshold(
    confidence: Tensor,
    correct: Tensor,
    labels: Tensor,
    classes: int,
    max_error: float,
    delta: float,
) -> float | None:
    """As `error_threshold`, for the error among the answered images of each true class.

    A try passes only if every class passes, so the classes need not share `delta` among them.
    """
    rarest = int(labels.bincount(minlength=classes).min())
    shares = _SHARES_BY_CLASS if rarest >= 2 * images_to_prove(max_error, delta) else (1.0,)
    ordered = confidence.sort(descending=True).values
    for share in shares:
        above = float(ordered[int(share * len(ordered))]) if share < 1 else -math.inf
        answered = confidence > above
        answers, wrong = (
            labels[own].bincount(minlength=classes).numpy()
            for own in (answered, answered & ~correct)
        )
        if (scipy.special.bdtr(wrong, answers, max_error) <= delta / len(shares)).all():
            return above
    return None


def images_to_prove(max_error: float, delta: float) -> int:
    """How many answers, all right, it takes to show an error of at most `max_error`."""
    return math.ceil(math.log(delta) / math.log1p(-max_error))


def _accepting(confidence: Values, correct: Values) -> tuple[Tensor, Tensor, Tensor]:
    """Each distinct score, from the highest down, with the images and the mistakes up to it."""
    scores = as_scores(confidence, "confidence")
    try:
        wrong = 1 - as_classes(correct, "correct", images=len(scores), classes=2).double()
    except InputError as error:
        raise InputError(f"{error} Use 1 or True for a right answer.") from None
    values, index, sizes = torch.unique(-scores, return_inverse=True, return_counts=True)
    return -values, sizes.double().cumsum(dim=0), index.bincount(wrong).cumsum(dim=0)
