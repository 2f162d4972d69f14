"""What the field's figures amount to, for the alarms, the advice and the page to agree on.

Here and in the modules beside it, `field` and `auto` are those parts of `results.json`. `field` may
also be `Outcome.figures()`, and results of earlier releases lack some of its keys.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from shiftproof.evaluation.class_counts import ClassCounts, rare_classes

Record = Mapping[str, Any]

FEWEST_LABELS, FIRST_LABELS = 10, 20
POOR = 0.7  # An accuracy below this is too low for answers that nobody checks.
_FEWEST_JUNK = _FEWEST_MISSED = 5
_HARDLY_BETTER = 0.9  # of a trivial rule's cost


def counts_of(field: Record) -> ClassCounts:
    """Of the random labels. The predictions are those for the whole field."""
    rows = field["classes"]
    return ClassCounts(
        [row["class"] for row in rows],
        [row["labels"] for row in rows],
        [round(row["labels"] * (row["recall"] or 0)) for row in rows],
        [row["predicted"] for row in rows],
    )


def never_found(field: Record, auto: Record) -> list[int]:
    """Random labels are uneven by luck, and a class's one or two may all fail by luck too."""
    counts = counts_of(field)
    has_rare = counts.rare or rare_classes(auto.get("training_counts", ()))
    is_clear = has_rare or any(counts.labelled[k] >= _FEWEST_MISSED for k in counts.missed)
    return counts.missed if is_clear and field["measured"] >= FEWEST_LABELS else []


def is_unverified(field: Record) -> bool:
    """Only `auto` gives a ground."""
    return "ground" in field and field["ground"] is None


def is_mostly_junk(field: Record) -> bool:
    junk = field["none_of_these"]["images"]
    return bool(junk > field["labels"] and junk >= _FEWEST_JUNK)


def watched(field: Record) -> Sequence[Record]:
    """The classes of `--cost` and `--recall`."""
    return field["decision"]["classes"] if field.get("decision") else ()


def is_measured(row: Record) -> bool:
    """Whether a watched class has both its misses and its false alarms."""
    return bool(row["images"] and row["others"])


def has_costs(field: Record) -> bool:
    """Whether the costs can be held against a trivial rule's."""
    rows = watched(field)
    return any(row["cost"] for row in rows) and all(map(is_measured, rows))


def is_no_better_than_trivial(field: Record) -> bool:
    """By what the user asked for. A model that is to catch a class gives up accuracy for it."""
    if has_costs(field):
        return bool(field["decision"]["cost"] >= _HARDLY_BETTER * field["decision"]["always_cost"])
    if rows := watched(field):
        # Flagging images at random gives misses and false alarms that add up to 1.
        return any(
            row["misses"]["rate"] + row["false_alarms"]["rate"] >= _HARDLY_BETTER
            for row in filter(is_measured, rows)
        )
    if not field["images"] or field["measured"] < FEWEST_LABELS:
        return False
    counts = counts_of(field)
    return sum(counts.right) <= max(counts.labelled)


def is_poor(field: Record) -> bool:
    """The false alarms that the user asked for do not count against it."""
    alarms = sum(row["others"] * (row["false_alarms"]["rate"] or 0) for row in watched(field))
    return bool(field["accuracy"] + alarms / field["measured"] < POOR)


def is_poor_at_home(field: Record, auto: Record) -> bool:
    accuracy = (auto.get("training_accuracy") or {}).get("accuracy")
    return accuracy is not None and accuracy < POOR and not watched(field)


def kept_old(results: Record) -> bool:
    return bool((results.get("comparison") or {}).get("kept_old"))


def is_fitted(results: Record) -> bool:
    """Whether the model was made for these images and labels."""
    return results["kind"] == "auto" and not kept_old(results)


def own_model(results: Record) -> Record:
    """`auto`, less what describes a model that was turned down."""
    auto: Record = results.get("auto") or {}
    if kept_old(results):
        return {key: auto[key] for key in ("megabytes", "training_mix", "training_counts")}
    return auto


def by_doubt(field: Record, auto: Record) -> list[Record]:
    """The classes: those never predicted, those most missed, then the oddest shares."""
    rows = field["classes"]
    usual = auto.get("training_mix") or [0.0] * len(rows)

    def doubt(row: Record) -> tuple[bool, float, int, float]:
        ratio = (row["predicted"] or 1) / (row["usual"] or 1 / len(rows))
        return bool(row["predicted"]), *weakness(row), -abs(math.log(ratio))

    found = zip(rows, usual, counts_of(field).right, strict=True)
    return sorted((row | {"usual": own, "right": right} for row, own, right in found), key=doubt)


def weakness(row: Record) -> tuple[float, int]:
    """The lowest recall sorts first, and of equal ones, that with most labels."""
    return (row["recall"], -row["labels"]) if row["labels"] and row["recall"] < 1 else (1, 0)


def apportioned(parts: Sequence[float], total: int) -> list[int]:
    """Whole numbers in the proportions of `parts`, which add up to `total`."""
    exact = [total * part / (sum(parts) or 1) for part in parts]
    found = list(map(math.floor, exact))
    for at in sorted(range(len(parts)), key=lambda at: found[at] - exact[at])[: total - sum(found)]:
        found[at] += 1
    return found
