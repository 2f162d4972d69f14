"""The recommended model's confusion matrices, on the test set and on its hardest set."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from shiftproof.core.set_names import TEST
from shiftproof.report.results import Results

_MOST_CLASSES = 20
_MOST_PAIRS = 3


@dataclass(frozen=True)
class Matrix:
    """Classes are indices. `totals` counts all of a class's images, shown columns or not."""

    set_name: str
    shown: list[int]
    counts: Counter[tuple[int, int]]
    totals: Counter[int]
    commonest: list[tuple[tuple[int, int], int]]


def view(results: Results) -> dict[str, Any] | None:
    matrices = [
        matrix_of(name, [cell for one in found for cell in one["confusion"]], len(results.classes))
        for name in (TEST, results.hardest_set(results.chosen))
        if name and (found := results.covering(results.chosen, name))
    ]
    return {"matrices": matrices} if matrices else None


def matrix_of(set_name: str, cells: list[list[int]], classes: int) -> Matrix:
    counts: Counter[tuple[int, int]] = Counter()
    totals: Counter[int] = Counter()
    for true, predicted, n in cells:
        counts[true, predicted] += n
        totals[true] += n
    errors = [(pair, n) for pair, n in counts.most_common() if pair[0] != pair[1]]
    # Both classes of each common error, so that a cut matrix still shows those errors.
    by_interest = dict.fromkeys(
        [*(i for pair, _ in errors for i in pair), *totals, *range(classes)]
    )
    shown = sorted(list(by_interest)[:_MOST_CLASSES])
    return Matrix(set_name, shown, counts, totals, errors[:_MOST_PAIRS])
