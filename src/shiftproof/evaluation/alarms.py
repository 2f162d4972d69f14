"""What a reader must know before an accuracy, as sentences. Each is None if there is no cause.

`images` names the counted images, as "test images". `training` has the size of each class in the
training data, since a class that is rare there may be too rare for a small set to show it.
"""

from collections.abc import Sequence

from shiftproof.core.text import a_few
from shiftproof.evaluation.class_counts import ClassCounts, rare_classes

_MOST_NAMED = 5


def alarms(counts: ClassCounts, images: str, training: Sequence[int] = ()) -> list[str]:
    """All of them, the gravest first."""
    found = (
        missed_classes(counts, images),
        at_chance(counts, images),
        rare_misses(counts, images, training),
        imbalance(counts, images, training),
    )
    return [text for text in found if text]


def missed_classes(counts: ClassCounts, images: str, subject: str = "The model") -> str | None:
    if not (missed := counts.missed):
        return None
    never = [index for index in missed if not counts.predicted[index]]
    verb, named = ("predicts", never) if never else ("finds", missed)
    others = [counts.classes[index] for index in missed if index not in named]
    return (
        f"{subject} never {verb} {a_few([counts.classes[index] for index in named])}"
        f"{f', and never finds {a_few(others)}' if others else ''}: it is right on 0 of the "
        f"{sum(counts.labelled[index] for index in missed):,} such {images}."
    )


def rare_misses(
    counts: ClassCounts, images: str, training: Sequence[int] = (), subject: str = "The model"
) -> str | None:
    """Of each rare class that it finds only sometimes, the worst first."""
    sizes, right = counts.labelled, counts.right
    rare = {*rare_classes(training), *counts.rare} - set(counts.missed)
    worst = sorted((k for k in rare if right[k] < sizes[k]), key=lambda k: (right[k] / sizes[k], k))
    if not worst:
        return None
    parts = [
        f"{round(sizes[k] - right[k], 1):,.10g} of {sizes[k]:,} "
        f"({1 - right[k] / sizes[k]:.0%}) for {counts.classes[k]!r}"
        for k in worst[:_MOST_NAMED]
    ]
    more = f", and some for {len(worst) - len(parts):,} more" * (len(worst) > len(parts))
    return f"{subject} misses {images} of rare classes: {', '.join(parts)}{more}."


def imbalance(
    counts: ClassCounts, images: str, training: Sequence[int] = (), subject: str = "The model"
) -> str | None:
    """With the trivial baseline, which plain accuracy must be read against."""
    if not (counts.rare or rare_classes(training)):
        return None
    sizes, where = (counts.labelled, images) if counts.rare else (training, "training images")
    present = [k for k, size in enumerate(sizes) if size]
    common, rare = (pick(present, key=sizes.__getitem__) for pick in (max, min))
    return (
        f"The classes are imbalanced: {counts.classes[common]!r} has "
        f"{sizes[common] / sum(sizes):.1%} of the {sum(sizes):,} {where}, and "
        f"{counts.classes[rare]!r} only {sizes[rare]:,}. {against_trivial(counts, images, subject)}"
    )


def against_trivial(counts: ClassCounts, images: str, subject: str = "The model") -> str:
    """Never None."""
    commonest = max(counts.sizes, key=counts.sizes.__getitem__)
    return (
        f"{subject} is right on {counts.accuracy:.1%} of the {images}, and always answering "
        f"{commonest!r} on {counts.majority_share:.1%}. Its balanced accuracy, the mean over the "
        f"classes, is {counts.balanced_accuracy:.1%}."
    )


def at_chance(counts: ClassCounts, images: str, subject: str = "The model") -> str | None:
    if not counts.is_at_chance:
        return None
    return (
        f"{subject} is right on {counts.accuracy:.1%} of the {images}, and tells the classes "
        "apart little or no better than chance."
    )


def check_its_input(source: str) -> str:
    """The remedy for a finished model at chance, which mostly means that it is fed wrongly."""
    if source not in ("onnx", "module"):
        return "Check that its preprocessing suits these images, and its class order and names."
    return (
        "Check its preprocessing (--input-range, --channel-order, --mean, --std, --size) and its "
        "class order (--classes)."
    )
