"""What a reader must know before any figure of a study."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from shiftproof.core.set_names import SHIFT, TEST
from shiftproof.data.imbalance import describe_imbalance
from shiftproof.evaluation.class_counts import BY_CLASS, ClassCounts
from shiftproof.report.results import Method, Results
from shiftproof.report.sections.abstention import weakest_class
from shiftproof.report.wording import set_phrase
from shiftproof.verdict.missed import mostly_missed

_MOST_OF_A_KIND = 3


def own_misses(study: Results) -> list[str]:
    """The classes that the recommended model never finds, set by set."""
    found = (
        _counts(study, study.chosen, name).describe_missed(_images(name)) for name in _sets(study)
    )
    return list(filter(None, found))[:_MOST_OF_A_KIND]


def alarms(study: Results, manifest: Mapping[str, Any]) -> list[str]:
    return [
        *own_misses(study),
        *_misses_of_others(study)[:_MOST_OF_A_KIND],
        *_imbalance(study, manifest.get("training_counts")),
        *_failures_of_training(study, manifest["settings"].get("max_error")),
    ]


def _misses_of_others(study: Results) -> list[str]:
    methods, example = defaultdict(list), {}
    for method in study.methods:
        if method is not study.chosen and (missed := mostly_missed(runs := _runs(study, method))):
            methods[missed].append(method.name)
            example[missed] = min(runs, key=lambda run: len(missed ^ set(run.missed)))
    found = (
        example[missed].describe_missed(_images(TEST), f"With {' or '.join(names)}, the model")
        for missed, names in methods.items()
    )
    return list(filter(None, found))


def _imbalance(study: Results, training: list[int] | None) -> Iterator[str]:
    in_training = describe_imbalance(
        dict(zip(study.classes, training or (), strict=False)), "training images"
    )
    uneven = {
        name: text
        for name in _sets(study)
        if (text := describe_imbalance(_counts(study, study.chosen, name).sizes, _images(name)))
    }
    if in_training and TEST not in uneven:
        yield f"{in_training} {_scores(study, TEST)}"
    for name in list(uneven)[:_MOST_OF_A_KIND]:
        yield f"{uneven[name]} {_scores(study, name)}"
    if not (uneven or in_training):
        return
    verdict = study.verdict
    if verdict and study.rivals and "balanced" not in verdict["score_description"] and uneven:
        yield (
            "The verdict goes by plain accuracy, which favours the commonest class. To weigh the "
            "classes equally, give `shiftproof report` --goal balanced --max-clean-loss 1."
        )
    thresholds = _thresholds(study)
    if thresholds["promises"] and not thresholds.get("by_class"):
        yield BY_CLASS + _weakest_coverage(study, next(iter(uneven), TEST))


def _weakest_coverage(study: Results, name: str) -> str:
    weakest = weakest_class(study.covering(study.chosen, name), study.classes)
    if weakest is None or weakest["set_coverage"] >= _thresholds(study)["promises"]["set_coverage"]:
        return ""
    return (
        f" Here {weakest['name']!r} is in the prediction set for {weakest['set_coverage']:.0%} of "
        f"its {_images(name)}."
    )


def _scores(study: Results, name: str) -> str:
    own = _counts(study, study.chosen, name)
    if not study.verdict:
        return own.describe_score(_images(name))
    balanced = {
        method.name: fmean(run.balanced_accuracy for run in _runs(study, method, name))
        for method in study.methods
    }
    best = sorted(balanced, key=lambda method: -balanced[method])[:_MOST_OF_A_KIND]
    shown = dict.fromkeys([*best, study.chosen.name, study.baseline.name])
    scores = ", ".join(f"{balanced[method]:.1%} for {method}" for method in shown)
    return (
        f"Always answering the commonest class is right on {own.majority_share:.1%} of the "
        f"{_images(name)}. Balanced accuracy, the mean over the classes, is {scores}."
    )


def _failures_of_training(study: Results, max_error: float | None) -> Iterator[str]:
    if study.verdict and _counts(study, study.chosen, TEST).is_at_chance:
        yield "On the test images, the recommended model does little or no better than chance."
    if max_error and "max_error" not in _thresholds(study)["promises"]:
        yield (
            f"--max-error {max_error:g} is not guaranteed: the recommended model errs too often "
            "for its calibration images to show it, and has the usual thresholds."
        )


def _thresholds(study: Results) -> Mapping[str, Any]:
    return study.record["recommendation"].get("thresholds") or study.chosen_run["thresholds"]


def _sets(study: Results) -> list[str]:
    return [name for name in study.labelled_sets if name == TEST or name.startswith(SHIFT)]


def _counts(study: Results, method: Method, name: str) -> ClassCounts:
    return ClassCounts.read(study.classes, study.covering(method, name))


def _runs(study: Results, method: Method, name: str = TEST) -> list[ClassCounts]:
    if study.is_folded(name):
        return [_counts(study, method, name)]
    return [ClassCounts.read(study.classes, [own]) for own in method.measurements(name)]


def _images(name: str) -> str:
    return set_phrase(name).removeprefix("the ")
