"""What a reader must know before the field's accuracy, with or without labels."""

from collections.abc import Iterator, Sequence

from scipy.special import chdtrc

from shiftproof.core.text import a_few, counted
from shiftproof.data.imbalance import describe_imbalance, is_imbalanced
from shiftproof.evaluation.alarms import against_trivial
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.report.field.wording import FIRST_LABELS, Record, share

_COLLAPSED = 0.8
_EXPECTED_IMAGES = 5
_BY_LUCK = 0.01
_LABELLED = "labelled field images"


def alarms(results: Record) -> list[str]:
    """A class that is never predicted comes first."""
    field, auto = results["field"], results.get("auto", {})
    at_home = auto.get("training_alarms", [])
    if not field["images"]:
        return list(at_home)
    rows = field["classes"]
    counts = ClassCounts(
        [row["class"] for row in rows],
        [row["labels"] for row in rows],
        [round(row["labels"] * (row["recall"] or 0)) for row in rows],
        [row["predicted"] for row in rows],
    )
    return [*_of_predictions(field, auto, counts), *_of_labels(field, counts, at_home)]


def _of_predictions(field: Record, auto: Record, counts: ClassCounts) -> Iterator[str]:
    rows = field["classes"]
    usual = auto.get("training_mix") or [1 / len(rows)] * len(rows)
    # A rare class is too seldom in a small field to be expected there, and matters most.
    has_rare = is_imbalanced(
        dict(zip(counts.classes, auto.get("training_counts", ()), strict=False))
    )
    never = [
        row["class"]
        for row, own in zip(rows, usual, strict=True)
        if not row["predicted"]
        and (row["labels"] or has_rare or own * field["read"] >= _EXPECTED_IMAGES)
    ]
    if never:
        yield f"The model never predicts {a_few(never)} in the field."
    least = 1 if has_rare or _is_uneven(counts) else _EXPECTED_IMAGES
    if unfound := [i for i in counts.missed if counts.predicted[i] and counts.labelled[i] >= least]:
        names, images = [rows[i]["class"] for i in unfound], sum(rows[i]["labels"] for i in unfound)
        yield (
            f"The model never finds {a_few(names)}: it is right on 0 of the {images:,} such "
            f"{_LABELLED}."
        )
    top, expected = max(zip(rows, usual, strict=True), key=lambda pair: pair[0]["predicted"])
    if top["predicted"] >= max(_COLLAPSED, expected + 0.15) and field["measured"] < FIRST_LABELS:
        yield (
            f"It takes {share(top['predicted'])} of the field for {top['class']!r}. Unless the "
            "field really is like that, the model has collapsed onto one class. Labels will tell."
        )


def _is_uneven(counts: ClassCounts) -> bool:
    """A few random labels of many classes are uneven by luck alone."""
    if not is_imbalanced(counts.sizes):
        return False
    even = sum(counts.labelled) / len(counts.labelled)
    chi_square = sum((count - even) ** 2 / even for count in counts.labelled)
    return bool(chdtrc(len(counts.labelled) - 1, chi_square) < _BY_LUCK)


def _of_labels(field: Record, counts: ClassCounts, at_home: Sequence[str]) -> Iterator[str]:
    measured, sizes = field["measured"], counts.sizes
    commonest = max(sizes, key=sizes.__getitem__)
    if imbalance := _is_uneven(counts) and describe_imbalance(sizes, _LABELLED):
        yield f"{imbalance} {against_trivial(counts, _LABELLED)}"
    elif sizes[commonest] == measured >= _EXPECTED_IMAGES:
        yield (
            f"The labels are imbalanced: all {counted(measured, 'label')} are {commonest!r}, so "
            "always answering that is right on 100%. The accuracy says nothing of other classes."
        )
    yield from at_home
    if at_home and not imbalance and sizes[commonest] < measured:
        yield against_trivial(counts, _LABELLED)
    if measured >= FIRST_LABELS and sum(counts.right) <= sizes[commonest] < measured:
        yield (
            f"It is no better than always answering {commonest!r}, which is right for "
            f"{share(counts.majority_share)} of the labelled images."
        )
