"""The sentences that the page, the terminal and the app share. None means nothing to say."""

from collections.abc import Iterator

from shiftproof.core.text import counted
from shiftproof.report.field import findings
from shiftproof.report.field.findings import FEWEST_LABELS, FIRST_LABELS, Record
from shiftproof.report.wording import whole

_FEW_PARTS, _NOTABLY_FEWER = 20, 0.9
_GROUNDS = {
    "class names": "its class names alone sort the training images well",
    "no shift": "the field cannot be told from the training images",
}


def share(rate: float | None) -> str:
    return whole(rate) + "%" * (rate is not None)


def span(record: Record) -> str:
    return f"{share(record['low'])} to {share(record['high'])}"


def accuracy_sentence(field: Record) -> str:
    unknown = "The model's accuracy in the field is not known"
    if not field["images"]:
        return f"{unknown}, because it has seen no field images."
    if field["accuracy"] is not None:
        which = " that show one of its classes" if field["none_of_these"]["images"] else ""
        return (
            f"The model is right on an estimated {share(field['accuracy'])} of the field images"
            f"{which} (95% interval: {span(field)}, from {counted(field['measured'], 'label')})."
        )
    if field["labels"] or field["none_of_these"]["images"] or not field["unlabelled"]:
        return f"{unknown}, because none of the labels can measure it."
    return f"{unknown} until you label about {FIRST_LABELS} images."


def evidence_sentences(field: Record, *, trains: bool = True) -> list[str]:
    """Which labels do not measure and why, and what the others cannot speak for."""
    if not field["images"]:
        return []
    return [*_not_measuring(field, trains), *_limits(field)]


def _not_measuring(field: Record, trains: bool) -> Iterator[str]:
    picked, known = field.get("picked", 0), field.get("left_out", 0)
    use = "only train" if trains else "are not counted"
    if picked:
        yield (
            f"Labels that were not the top rows of to-label.csv {use} ({picked:,} here), because "
            "images picked by eye give a wrong figure. Label the list from the top."
        )
    if known:
        yield (
            f"Labelled images that the model already knows cannot measure it ({known:,} here). "
            "That includes their near-copies and their units. Label new images."
        )
    if (taught := field["labels"] - field["measured"] - picked - known) > 0 and "picked" in field:
        yield (
            f"Labels on images that the model chose, or given beside its guess, {use} "
            f"({taught:,} here). The randomly drawn images measure it."
        )
    if earlier := field.get("earlier_labels"):
        yield (
            f"Labels from earlier fields still train ({earlier:,} here), but they speak only for "
            "their own images, so they do not measure this field."
        )


def _limits(field: Record) -> Iterator[str]:
    if field["accuracy"] is None:
        return
    if unknown := field.get("unknown"):
        yield (
            f'Rows that were skipped or marked "can\'t tell" widen the interval ({unknown:,} '
            "here), since the model may be right or wrong on each. Labelling them narrows it."
        )
    if (units := field.get("units", field["measured"])) < _NOTABLY_FEWER * field["measured"]:
        yield (
            f"The {field['measured']:,} labels come from {counted(units, 'unit')}, such as a "
            "patient, a part or a set of near-copies. The interval counts each unit once."
        )
    yield from filter(None, (few_parts_sentence(field, kind) for kind in ("unit", "group")))


def few_parts_sentence(field: Record, kind: str) -> str | None:
    """`kind` is "unit" or "group"."""
    if not 0 < (count := len(field.get(f"by_{kind}", ()))) < _FEW_PARTS:
        return None
    return f"The field has only {counted(count, kind)}, too few to speak for new ones."


def ground_sentence(field: Record, auto: Record | None = None) -> str | None:
    """Why a model that has too few labels answers, or why it does not."""
    if reason := _GROUNDS.get(field.get("ground", "")):
        return f"It answers before labels have measured it, because {reason}."
    if not findings.is_unverified(field):
        return None
    labels = f"{FEWEST_LABELS} random labels"
    if field["abstention"]["rate"] < 1:
        return (
            "The model is unverified: nothing shows that it works in this field, and it answers "
            f"only because of --coverage. It takes {labels} to verify it."
        )
    # Names are judged on the training images of every class, by a member that reads text.
    names_help = not auto or (
        all(auto["training_counts"])
        and any(x["used"] and x["text_weight"] is not None for x in auto["backbones"])
    )
    names = "or class names in plain words (see --describe), " * names_help
    return (
        "The model is unverified, so it abstains on every image: nothing shows yet that it works "
        f"in this field. To lift that, give {labels}, {names}or --coverage to answer anyway."
    )


def abstention_sentence(results: Record) -> str | None:
    field, thresholds = results["field"], results["recommendation"]["thresholds"]
    promises = thresholds["promises"]
    if thresholds.get("unverified"):
        if findings.is_unverified(field):
            return None  # Its ground says so.
        return (
            "The model is unverified, so it abstains on every image. To lift that, give "
            f"{FEWEST_LABELS} random labels or --coverage to auto."
        )
    if not (promises or thresholds["confidence"] or thresholds["anomaly"] is not None):
        return (
            "It never abstains, because it has no thresholds. Set them with shiftproof calibrate."
        )
    if not field["images"]:
        if "coverage" not in promises:
            return None
        return (
            f"It answers about {share(promises['coverage'])} of images like the training images. "
            "In the field it may abstain on far more."
        )
    found = field["abstention"]
    text = f"It abstains on {share(found['rate'])} of the field images."
    if "max_error" in promises and (held := findings.own_model(results).get("set_aside")):
        return (
            f"{text} At most {100 * promises['max_error']:g}% of its answers there are wrong. That "
            f"is guaranteed with 95% certainty by {held:,} labels that did not train."
        )
    if found["error"] is not None:
        text += f" An estimated {share(found['error'])} of its answers are wrong ({span(found)})."
    if "max_error" in promises:
        text += " Its --max-error was shown on other images, and is no guarantee for these."
    return text


def trivial_rule(field: Record) -> str:
    """The best rule that needs no model, by what the user asked for."""
    rows = findings.watched(field)
    if not rows:
        sizes = findings.counts_of(field).sizes
        return f"always answering {max(sizes, key=sizes.__getitem__)!r}"
    if not findings.has_costs(field):
        return "checking everything, or a random share of it"
    always = field["decision"]["always"]
    if any(row["class"] == always and (row["cost"] or 1) > 1 for row in rows):
        return f"checking everything, as if it were all {always!r}"
    return f"always answering {always!r}"


def catch_sentence(field: Record, row: Record) -> str:
    """The misses and false alarms of a watched class."""
    images = "labelled field images" if field["images"] else "held-out training images"
    if not findings.is_measured(row):
        return (
            f"Its misses and false alarms for {row['class']!r} are not known until the {images} "
            "hold that class and another."
        )
    misses, alarms = row["misses"], row["false_alarms"]
    return (
        f"The model misses {round(misses['rate'] * row['images']):,} of the {row['images']:,} "
        f"{images} of {row['class']!r} ({share(misses['rate'])}), and raises a false alarm on "
        f"{share(alarms['rate'])} of the others."
    )


def decision_sentences(field: Record, *, fitted: bool = True) -> list[str]:
    """What came of `--cost` and `--recall`. `fitted` is whether these labels set the decision."""
    rows = findings.watched(field)
    found = [catch_sentence(field, row) for row in rows]
    if findings.has_costs(field):
        decision = field["decision"]
        found.append(
            f"In 100 images its mistakes cost {100 * decision['cost']:,.0f}, against "
            f"{100 * decision['always_cost']:,.0f} for {trivial_rule(field)}."
        )
    for row in rows:
        if row["recall"] is None:
            continue
        aim = f"The recall of {100 * row['recall']:g}% for {row['class']!r}"
        if not fitted:
            found.append(f"{aim} was set on other images, so here it is only aimed at.")
        elif row["holds_on_average"]:
            found.append(f"{aim} holds on average for images like these. One batch may fall short.")
        else:
            found.append(f"{aim} is only aimed at, because too few images of it are labelled.")
    return found


def weakest_sentence(field: Record) -> str | None:
    if field["accuracy"] in (None, 1):
        return None
    row = min(field["classes"], key=findings.weakness)
    return (
        f"The weakest class is {row['class']!r}: the model finds "
        f"{round(row['recall'] * row['labels']):,} of its "
        f"{counted(row['labels'], 'labelled image')} (95% interval: {span(row)})."
    )


def drift_sentence(field: Record) -> str | None:
    if not (drift := field.get("drift")):
        return None
    checked = "the field that the model was checked on"
    if drift["differs"]:
        return f"These images differ from {checked}, most clearly in their {drift['in_what']}."
    return f"A test finds no difference between these images and {checked}."


def drift_test_sentence(field: Record) -> str | None:
    if not (drift := field.get("drift")):
        return None
    return f"Of batches that do not differ, the test flags at most {share(drift['false_alarms'])}."


def comparison_sentence(results: Record) -> str | None:
    if not (found := results.get("comparison")):
        return None
    old, new = found["old"], found["new"]
    text = (
        f"On the same {counted(found['labels'], 'label')}, the old model is right on "
        f"{share(old['accuracy'])} and the new one on {share(new['accuracy'])}."
    )
    if any(row["cost"] for row in findings.watched(results["field"])):
        text += (
            f" In 100 images their mistakes cost {100 * old['cost']:,.0f} and "
            f"{100 * new['cost']:,.0f}."
        )
    if found["kept_old"]:
        return (
            f"{text} The new one is clearly worse, so the old one stays. The figures are its own."
        )
    return f"{text} The new one has replaced it."


def earlier_model_sentence(results: Record, folder: str = "") -> str | None:
    """For someone whose working model has made way for one that does not answer yet."""
    if not findings.is_unverified(results["field"]):
        return None
    for each in reversed(results.get("history", ())[:-1]):
        # New pictures may have taken the old ones' place in the same folder.
        is_other = each["field"] != results["setup"]["field"] or each["measured"] >= FEWEST_LABELS
        if each["field"] and is_other:
            return (
                f"The earlier model, made for {each['field']} on {each['date']}, is kept in "
                f"{folder}{each['model']}."
            )
    return None


def suspects_sentence(field: Record) -> str | None:
    if not (count := field.get("suspect_labels")):
        return None
    return f"The model doubts {counted(count, 'label')}, listed in suspect-labels.csv."


def size_sentence(results: Record) -> str | None:
    """What --max-megabytes costs in the field."""
    if not (cost := findings.own_model(results).get("size_limit")):
        return None
    text = (
        f"Without the size limit, the model would take about {cost['full_megabytes']:,.0f} MB, and "
        f"give another answer for {share(cost['disagreement'])} of the field."
    )
    if (accuracy := results["field"]["accuracy"]) is None:
        return f"{text} Labels will show what that costs."
    return (
        f"{text} On your labels it is right on {share(cost['full_accuracy'])}, and this one on "
        f"{share(accuracy)}."
    )
