"""What a reader must know beside the field's accuracy, with or without labels."""

from collections.abc import Iterator

from shiftproof.core.text import a_few
from shiftproof.evaluation import alarms as of_counts
from shiftproof.report.field import findings
from shiftproof.report.field.findings import FEWEST_LABELS, FIRST_LABELS, Record
from shiftproof.report.field.wording import share, trivial_rule

_COLLAPSED, _ABOVE_USUAL = 0.8, 0.15
_IMAGES_A_CLASS = 2  # In a smaller field, many classes are simply absent.
_LABELLED = "labelled field images"


def alarms(results: Record) -> list[str]:
    """The gravest first. Of the `results`, only `field` is needed."""
    field, auto = results["field"], findings.own_model(results)
    found = [_no_better(field)]
    if field["images"]:
        found = [_junk(field), *found, *_of_labels(field, auto), *_of_predictions(field, auto)]
    found.append(_poor_at_home(field, auto))
    if field.get("measured", 0) < FIRST_LABELS:  # After that, the field's own labels say more.
        found += auto.get("training_alarms", ())
    return [text for text in found if text]


def _junk(field: Record) -> str | None:
    if not findings.is_mostly_junk(field):
        return None
    junk = field["none_of_these"]["images"]
    return (
        f"Most labelled images show none of the model's classes: {junk:,} of "
        f'{junk + field["labels"]:,} are "none of these".'
    )


def _no_better(field: Record) -> str | None:
    if not findings.is_no_better_than_trivial(field):
        return None
    if findings.watched(field):
        return f"The model is little or no better than {trivial_rule(field)}."
    if field["majority_share"] == 1:
        return (
            f"All {field['measured']:,} {_LABELLED} are of one class, so {trivial_rule(field)} is "
            "right on 100%. The accuracy says nothing of the other classes."
        )
    return (
        f"The model is no better than {trivial_rule(field)}, which is right on "
        f"{share(field['majority_share'])} of the {_LABELLED}."
    )


def _of_labels(field: Record, auto: Record) -> Iterator[str | None]:
    if field["measured"] < FEWEST_LABELS:
        return
    counts, training = findings.counts_of(field), auto.get("training_counts", ())
    if findings.never_found(field, auto):
        yield of_counts.missed_classes(counts, _LABELLED)
    yield of_counts.at_chance(counts, _LABELLED)
    # What to catch has sentences of its own, with the misses and the trivial rule.
    if not (findings.watched(field) and len(counts.classes) == 2):
        yield of_counts.rare_misses(counts, _LABELLED, training)
    if not findings.watched(field) and field["majority_share"] < 1:
        yield of_counts.imbalance(counts, _LABELLED, training)


def _of_predictions(field: Record, auto: Record) -> Iterator[str]:
    """These need no labels."""
    rows, counts = field["classes"], findings.counts_of(field)
    if not sum(counts.predicted):
        return
    named = findings.never_found(field, auto)
    may_be_there = field["unlabelled"] and field["read"] >= _IMAGES_A_CLASS * len(rows)
    never = [
        row["class"]
        for index, row in enumerate(rows)
        if not row["predicted"] and index not in named and (row["labels"] or may_be_there)
    ]
    if never:
        yield f"The model never predicts {a_few(never)} in the field."
    usual = auto.get("training_mix") or [1 / len(rows)] * len(rows)
    top, expected = max(zip(rows, usual, strict=True), key=lambda pair: pair[0]["predicted"])
    is_asked_for = any(row["class"] == top["class"] for row in findings.watched(field))
    if (
        top["predicted"] >= max(_COLLAPSED, expected + _ABOVE_USUAL)
        and field["measured"] < FIRST_LABELS
        and not is_asked_for
    ):
        yield (
            f"It takes {share(top['predicted'])} of the field for {top['class']!r}. Unless the "
            "field really is like that, the model has collapsed onto one class. Labels will tell."
        )


def _poor_at_home(field: Record, auto: Record) -> str | None:
    if not findings.is_poor_at_home(field, auto):
        return None
    accuracy = share(auto["training_accuracy"]["accuracy"])
    return f"The model is right on only {accuracy} of the held-out training images."
