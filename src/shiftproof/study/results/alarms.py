"""What a reader must know before any figure of a study."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shiftproof.core.set_names import SHIFT, TEST
from shiftproof.evaluation.alarms import at_chance, imbalance, missed_classes, rare_misses
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.report.results import Method, Results
from shiftproof.report.wording import set_phrase
from shiftproof.verdict.missed import mostly_missed

_MOST_OF_A_KIND = 3


def own_misses(study: Results) -> list[str]:
    """The classes that the recommended model never finds, set by set."""
    found = (
        missed_classes(_counts(study, study.chosen, name), _images(name)) for name in _sets(study)
    )
    return list(filter(None, found))[:_MOST_OF_A_KIND]


def alarms(study: Results, manifest: Mapping[str, Any]) -> list[str]:
    return [
        *own_misses(study),
        *_misses_of_others(study)[:_MOST_OF_A_KIND],
        *_imbalance(study, manifest.get("training_counts", ())),
        *_failures_of_training(study, manifest["settings"].get("max_error")),
    ]


def _misses_of_others(study: Results) -> list[str]:
    methods, example = defaultdict(list), {}
    for method in study.methods:
        if method is not study.chosen and (missed := mostly_missed(runs := _runs(study, method))):
            methods[missed].append(method.name)
            example[missed] = min(runs, key=lambda run: len(missed ^ set(run.missed)))
    found = (
        missed_classes(example[missed], _images(TEST), f"With {' or '.join(names)}, the model")
        for missed, names in methods.items()
    )
    return list(filter(None, found))


def _imbalance(study: Results, training: Sequence[int]) -> Iterator[str]:
    counts = {name: _counts(study, study.chosen, name) for name in _sets(study)}
    uneven = [name for name, own in counts.items() if own.rare]
    for name in (uneven or [name for name in counts if name == TEST])[:_MOST_OF_A_KIND]:
        for alarm in (rare_misses, imbalance):
            yield from filter(None, [alarm(counts[name], _images(name), training)])
    verdict = study.verdict
    if verdict and study.rivals and "balanced" not in verdict["score_description"] and uneven:
        yield (
            "The verdict goes by plain accuracy, which favours the commonest class. To weigh the "
            "classes equally, give `shiftproof report` --goal balanced --max-clean-loss 1."
        )


def _failures_of_training(study: Results, max_error: float | None) -> Iterator[str]:
    if study.verdict:
        yield from filter(None, [at_chance(_counts(study, study.chosen, TEST), _images(TEST))])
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
