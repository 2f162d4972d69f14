"""Why averaging helps under shift: Lin et al.'s model of features that vote (ICLR 2024)."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from numbers import Integral, Real
from typing import Literal

from shiftproof.core.errors import InputError
from shiftproof.core.settings import choose

_DIGITS = 9  # Sums of votes that agree this far are a tie.


def accuracy_under_shift(
    p: float,
    *,
    classes: int = 3,
    invariant: Sequence[int] = (2, 2),
    spurious: Sequence[int] = (3, 3),
    shared_invariant: int = 0,
    shared_spurious: int = 0,
    ensemble: Literal["weights", "outputs"] = "weights",
    scales: Sequence[float] | None = None,
) -> float:
    """The exact accuracy of an average of models whose features each vote for one class.

    An invariant feature votes for the true class. A spurious one does too, except that with
    probability `p` it votes for a uniformly random class. Ties break uniformly.

    Args:
        invariant, spurious: The number of such features in each model. Give one for one model.
        shared_invariant, shared_spurious: How many of those all the models have in common.
        ensemble: A feature that two models share counts twice in an average of their outputs, and
            four times in one of their weights, where features and classifiers are both averaged.
        scales: A factor on each model's logits. Above 1, the model is over-confident.
    """
    if not (isinstance(p, Real) and 0 <= p <= 1):
        raise InputError(f"p must be a probability from 0 to 1, got {p!r}.")
    terms = polynomial(
        classes, invariant, spurious, shared_invariant, shared_spurious, ensemble, scales
    )
    return float(sum(factor * Fraction(p) ** power for power, factor in enumerate(terms)))


def polynomial(
    classes: int,
    invariant: Sequence[int],
    spurious: Sequence[int],
    shared_invariant: int = 0,
    shared_spurious: int = 0,
    ensemble: str = "weights",
    scales: Sequence[float] | None = None,
) -> list[Fraction]:
    """That accuracy's factors of 1, p, p², and so on."""
    scales = [1.0] * len(invariant) if scales is None else list(scales)
    _check(classes, invariant, spurious, (shared_invariant, shared_spurious), scales)
    scales = [scale / max(scales) for scale in scales]
    by_weights = choose(ensemble, ("weights", "outputs"), "ensemble") == "weights"
    together = sum(map(math.sqrt, scales)) ** 2 if by_weights else sum(scales)

    def votes(counts: Sequence[int], shared: int) -> list[float]:
        own = zip(scales, counts, strict=True)
        return [together] * shared + [s for s, count in own for _ in range(count - shared)]

    fickle = votes(spurious, shared_spurious)
    wins = _wins_by_wrong_votes(sum(votes(invariant, shared_invariant)), fickle, classes)
    # One way to cast m wrong votes of n has the chance (p/K)^m · (1 − p(K − 1)/K)^(n − m).
    terms = [Fraction(0)] * (len(fickle) + 1)
    for wrong, ways in wins.items():
        right = len(fickle) - wrong
        for power in range(right + 1):
            factor = math.comb(right, power) * Fraction(1 - classes, classes) ** power
            terms[wrong + power] += ways * factor / classes**wrong
    return terms


def _wins_by_wrong_votes(sure: float, fickle: Sequence[float], classes: int) -> dict[int, Fraction]:
    """For each number of wrong votes, the ways in which the true class wins. Ties are shared."""
    # The wrong classes are alike, so a tally keeps only the sorted sums of those with a vote.
    tallies: Counter[tuple[int, float, tuple[float, ...]]] = Counter({(0, sure, ()): 1})
    for vote in fickle:
        before, tallies = tallies, Counter()
        for (wrong, true, rivals), ways in before.items():
            tallies[wrong, true + vote, rivals] += ways
            for index, total in enumerate(rivals):
                raised = sorted([*rivals[:index], total + vote, *rivals[index + 1 :]])
                tallies[wrong + 1, true, tuple(raised)] += ways
            if unvoted := classes - 1 - len(rivals):
                tallies[wrong + 1, true, tuple(sorted([*rivals, vote]))] += ways * unvoted
    wins: dict[int, Fraction] = {}
    for (wrong, true, rivals), ways in tallies.items():
        leads = [round(total - true, _DIGITS) for total in rivals]
        leads += [round(-true, _DIGITS)] * (classes - 1 - len(rivals))
        if max(leads) <= 0:
            wins[wrong] = wins.get(wrong, 0) + Fraction(ways, 1 + leads.count(0))
    return wins


def _check(
    classes: int,
    invariant: Sequence[int],
    spurious: Sequence[int],
    shared: tuple[int, int],
    scales: Sequence[float],
) -> None:
    if not 0 < len(invariant) == len(spurious) == len(scales):
        raise InputError("Give invariant, spurious and scales one value for each model.")
    counts = [classes - 2, *invariant, *spurious, *shared]
    if not all(isinstance(count, Integral) and count >= 0 for count in counts):
        raise InputError("Give at least 2 classes, and whole numbers of features from 0 up.")
    if shared[0] > min(invariant) or shared[1] > min(spurious):
        raise InputError("The models cannot share more features than each of them has.")
    if not all(0 < scale < math.inf for scale in scales):
        raise InputError(f"Each scale must be above 0 and finite, got {list(scales)}.")
