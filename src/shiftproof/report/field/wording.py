"""The sentences that the page and the terminal share."""

import shlex
from collections.abc import Mapping
from typing import Any

from shiftproof.core.text import counted
from shiftproof.report.wording import whole

Record = Mapping[str, Any]

FIRST_LABELS = 20
_NARROW = 0.1  # An interval of this width is as good as most decisions need.


def share(rate: float | None) -> str:
    return whole(rate) + "%" * (rate is not None)


def span(record: Record) -> str:
    return f"{share(record['low'])} to {share(record['high'])}"


def accuracy_sentence(field: Record) -> str:
    if not field["images"]:
        return "Its accuracy in the field is not known, because it has seen no field images."
    if field["accuracy"] is None:
        return (
            f"Its accuracy in the field is not known until you label about {FIRST_LABELS} images."
        )
    which = " that show one of its classes" if field["none_of_these"]["images"] else ""
    return (
        f"It is right on an estimated {share(field['accuracy'])} of the field images{which} "
        f"(95% interval: {span(field)}, from {counted(field['measured'], 'label')})."
    )


def abstention_sentence(results: Record) -> str:
    field, promises = results["field"], results["recommendation"]["thresholds"]["promises"]
    if not promises:
        return (
            "It never abstains, because it has no thresholds. Set them with shiftproof calibrate."
        )
    if not field["images"]:
        return (
            f"It answers about {share(promises['coverage'])} of images like the training images. "
            "In the field it may abstain on far more."
        )
    found = field["abstention"]
    text = f"It abstains on {share(found['rate'])} of the field images."
    if "max_error" in promises and results["kind"] == "auto":
        return (
            f"{text} At most {100 * promises['max_error']:g}% of its answers there are wrong. That "
            f"is guaranteed with 95% certainty by {results['auto']['set_aside']:,} labels that did "
            "not train."
        )
    if found["error"] is not None:
        text += f" An estimated {share(found['error'])} of its answers are wrong ({span(found)})."
    return text


def next_step(results: Record) -> tuple[str, str]:
    """What to do, and the command for it."""
    field, again = results["field"], results["command_without_labels"]
    if not field["images"]:
        return (
            "Add a folder of unlabelled images from the place where the model must work. With "
            f"those it corrects for the shift and stops refusing the field, and {FIRST_LABELS} "
            "labels then measure it there.",
            f"{again} --field FOLDER",
        )
    how = "Open label.html, label the images in their order, and save. Then run:"
    labelling = f"{again} --labels my-labels.csv"
    improves = results["kind"] == "auto"
    if field["measured"] < FIRST_LABELS and field["unlabelled"]:
        wanted = counted(
            FIRST_LABELS - field["measured"], "more image" if field["labels"] else "image"
        )
        gain = "improve the model and measure it" if improves else "measure the model"
        return f"Label about {wanted}. They {gain}. {how}", labelling
    more = field["more_labels"]
    if more and field["high"] - field["low"] > _NARROW and field["unlabelled"]:
        return (
            f"If that interval is too wide for you, label more. {more['labels']} more would narrow "
            f"it to about {span(more)}{', and improve the model too' * improves}. {how}",
            labelling,
        )
    model = results["recommendation"]["model"]
    place = shlex.quote(f"{results['setup']['out']}/{model}" if improves else model)
    return (
        "Use the model, and check it now and then on new images with evaluate --field.",
        f"shiftproof predict {place} IMAGES",
    )


def size_sentence(results: Record) -> str | None:
    """What --max-megabytes costs in the field."""
    if not (cost := results.get("auto", {}).get("size_limit")):
        return None
    text = (
        f"Without the size limit, the model would take {cost['full_megabytes']:,.0f} MB, and give "
        f"another answer for {share(cost['disagreement'])} of the field."
    )
    if (accuracy := results["field"]["accuracy"]) is None:
        return f"{text} Labels will show what that costs."
    return (
        f"{text} On your labels it is right on {share(cost['full_accuracy'])}, and this one on "
        f"{share(accuracy)}."
    )
