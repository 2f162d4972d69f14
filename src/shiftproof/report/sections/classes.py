"""The recommended method's accuracy on each class of each set."""

import math
from dataclasses import dataclass
from typing import Any

from shiftproof.report.results import Method, Results, difference, mean

_MOST_ROWS = 30


@dataclass(frozen=True)
class Cell:
    """One class in one set. `gain` is over the baseline."""

    label: str
    set_name: str
    n: int | None
    accuracy: float | None
    gain: float | None
    precision: float | None
    f1: float | None


def view(results: Results) -> dict[str, Any] | None:
    sets = [name for name in results.labelled_sets if name in results.chosen_run["sets"]]
    if not sets:
        return None
    rows = [[_cell(results, name, index) for name in sets] for index in range(len(results.classes))]
    rows.sort(key=lambda row: min(map(_rank, row)))
    weakest = min(rows[0], key=_rank)
    return {
        "sets": sets,
        "rows": rows[:_MOST_ROWS],
        "weakest": None if weakest.accuracy is None else weakest,
    }


def _rank(cell: Cell) -> float:
    return math.inf if cell.accuracy is None else cell.accuracy


def _cell(results: Results, set_name: str, index: int) -> Cell:
    def accuracy_of(method: Method, key: str = "accuracy") -> float | None:
        rows = [m["per_class"][index] for m in method.measurements(set_name)]
        known = [row for row in rows if row.get(key) is not None]
        if key != "accuracy" or not (total := sum(row["n"] or 0 for row in known)):
            return mean(row[key] for row in known)
        return sum(row["n"] * row[key] for row in known) / total  # Folds differ in size.

    n = sum(m["per_class"][index]["n"] or 0 for m in results.covering(results.chosen, set_name))
    accuracy = None if n == 0 else accuracy_of(results.chosen)
    is_rival = results.chosen is not results.baseline
    gain = difference(accuracy, accuracy_of(results.baseline)) if is_rival else None
    precision, f1 = (accuracy_of(results.chosen, key) for key in ("precision", "f1"))
    return Cell(results.classes[index], set_name, n, accuracy, gain, precision, f1)
