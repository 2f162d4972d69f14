"""What to do next. It follows the findings."""

import shlex
from typing import Literal, NamedTuple

from shiftproof.core.text import counted
from shiftproof.evaluation.class_counts import ClassCounts, rare_classes
from shiftproof.report.field import findings
from shiftproof.report.field.findings import FEWEST_LABELS, FIRST_LABELS, Record
from shiftproof.report.field.wording import span

_NARROW = 0.1  # An interval of this width is as good as most decisions need.
_FEWEST_TO_CATCH = 5
_OFTEN_MISSED, _MOSTLY = 0.25, 0.5
_HOW = "Open label.html, label the images in their order, and save. Then give that file to:"
_SUSPECTS = (
    "Check the training labels, starting with suspect-labels.csv, and add training images of the "
    "classes that it confuses."
)


class Advice(NamedTuple):
    """`step` is what its command does, and `about` the class that it concerns."""

    text: str
    step: Literal["label", "again", "add field", "add class", "cost", "make", "use"]
    about: str = ""


def advice(field: Record, auto: Record | None = None, *, trains: bool = True) -> Advice:
    """`trains` is whether labels also improve the model, as in `auto`."""
    auto = auto or {}
    is_poor_at_home = findings.is_poor_at_home(field, auto)
    if not field["images"]:
        if is_poor_at_home or findings.is_no_better_than_trivial(field):
            return Advice(f"Do not rely on the model yet. {_SUSPECTS}", "again")
        return Advice(
            "Add a folder of unlabelled images from the place where the model must work. With "
            f"those it corrects for the shift, and {FIRST_LABELS} labels then measure it there.",
            "add field",
        )
    if findings.is_mostly_junk(field):
        return Advice(
            "Check that the field holds the right images. If it does, the model lacks a class: "
            "add it, and label those images again.",
            "add class" if trains else "make",
        )
    if field["measured"] < (FIRST_LABELS if field["unlabelled"] else FEWEST_LABELS):
        first = _first_labels(field, trains)
        return first._replace(text=f"{_SUSPECTS} {first.text}") if is_poor_at_home else first
    return _to_mend(field, auto, trains) or _to_finish(field, auto, trains)


def next_step(results: Record, out: str) -> tuple[str, str]:
    """What to do, and the command for it. `out` is the folder of the results."""
    trains, model = results["kind"] == "auto", results["recommendation"]["model"]
    text, step, about = advice(results["field"], findings.own_model(results), trains=trains)
    again, field = results["command_without_labels"], results["setup"]["field"]
    if step == "use":
        return text, shlex.join(
            ["shiftproof", "predict", f"{out}/{model}" if trains else model, "IMAGES"]
        )
    if step == "make":
        given = ["--field", field, "--labels", f"{out}/labels.csv", "--out", "FOLDER"]
        return text, shlex.join(["shiftproof", "auto", "TRAINING_IMAGES", *given])
    added = {
        "label": ["--labels", "my-labels.csv"],
        "again": [],
        "add field": ["--field", "FOLDER"],
        "add class": ["--add-class", "NAME"],
        "cost": ["--cost", f"{about}=10"],
    }
    return (
        f"{text} {_HOW}" if step == "label" else text,
        f"{again} {shlex.join(added[step])}".strip(),
    )


def _first_labels(field: Record, trains: bool) -> Advice:
    if not field["unlabelled"]:
        return Advice(
            f"Add new images to the field, so that about {FIRST_LABELS} are labelled and new to "
            "the model. No others are left that could measure it.",
            "again",
        )
    wanted = min(FIRST_LABELS - field["measured"], field["unlabelled"])
    images = counted(wanted, "more image" if field["labels"] else "image")
    gain = "improve the model and measure it" if trains else "measure the model"
    if (field.get("drift") or {}).get("differs"):
        gain = "show whether the model still works"
    return Advice(f"Label about {images}, to {gain}.", "label")


def _to_mend(field: Record, auto: Record, trains: bool) -> Advice | None:
    counts, wait = findings.counts_of(field), "Do not rely on the model yet"
    is_trivial = findings.is_no_better_than_trivial(field)
    is_weak = counts.is_at_chance or findings.is_poor(field)
    if findings.is_poor_at_home(field, auto):
        if is_weak and field["unlabelled"]:
            return Advice(f"{wait}. {_SUSPECTS} More field labels help too.", "label")
        return Advice(f"{wait}. {_SUSPECTS}", "again")
    if field["majority_share"] == 1:
        return _more(field, f"{wait}: it has been measured on only one class.")
    rare = None if findings.watched(field) else _rare_class(counts, auto, is_trivial)
    if rare is not None and not is_weak and trains:
        return Advice(
            f"Say what a missed {rare!r} costs, against 1 for any other mistake. The model then "
            "weighs its misses against its false alarms.",
            "cost",
            rare,
        )
    if not (is_weak or is_trivial or findings.never_found(field, auto) or rare is not None):
        return None
    reason = "it is wrong too often" if is_weak else "it misses too much of a class"
    if is_trivial:
        reason = "a rule with no model does about as well"
    if not trains:
        return Advice(f"{wait}: {reason}. Let auto fit one to this field.", "make")
    return _more(field, f"{wait}: {reason}. Labels improve it most.")


def _to_finish(field: Record, auto: Record, trains: bool) -> Advice:
    if not trains and field["abstention"]["rate"] > _MOSTLY:
        return Advice("The model answers few of these images. Let auto fit one to them.", "make")
    if auto.get("unmet"):
        return _more(field, "The guarantee needs a larger --max-error, or more labels.")
    for row in findings.watched(field):
        if row["images"] < _FEWEST_TO_CATCH:
            text = f"Too few labels are {row['class']!r} to tell how often it is missed."
            return _more(field, text)
    more = field["more_labels"]
    if more and field["high"] - field["low"] > _NARROW and field["unlabelled"]:
        return Advice(
            f"If the interval is too wide for you, label more. {more['labels']:,} more random "
            f"labels would narrow it to about {span(more)}{', and improve the model' * trains}.",
            "label",
        )
    enough = "these misses and false alarms suit you"
    if not findings.watched(field):
        enough = f"{span(field)} right is enough for you"
    return Advice(
        f"Use the model if {enough}. Check it now and then on new images, with evaluate --field.",
        "use",
    )


def _rare_class(counts: ClassCounts, auto: Record, is_trivial: bool) -> str | None:
    """The one that accuracy hides: it is often missed, or finding it costs the lead."""
    present = [k for k, size in enumerate(counts.labelled) if size]
    if not (rare := {*counts.rare, *rare_classes(auto.get("training_counts", ()))} & {*present}):
        return None
    misses = {k: counts.labelled[k] - counts.right[k] for k in sorted(rare)}
    worst = max(misses, key=misses.__getitem__)
    # Among many classes, a cost on one would only move the mistakes.
    is_most = 4 * misses[worst] >= sum(counts.labelled) - sum(counts.right)
    is_often = misses[worst] > _OFTEN_MISSED * counts.labelled[worst]
    return counts.classes[worst] if is_trivial or (is_often and is_most) else None


def _more(field: Record, finding: str) -> Advice:
    if field["unlabelled"]:
        return Advice(f"{finding} Label more images.", "label")
    return Advice(f"{finding} Add new images to the field, and label them.", "again")
