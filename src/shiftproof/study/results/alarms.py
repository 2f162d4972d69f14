"""What a reader must know before any figure of a study."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shiftproof.core.set_names import SHIFT, TEST
from shiftproof.evaluation.alarms import at_chance, imbalance, missed_classes, rare_misses
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.report.results import Method, Results
from shiftproof.report.wording import set_phrase
from shiftproof.verdict.missed import mostly_missed

_MOST_OF_A_KIND = 3
_WARNED_OF_LEAK = re.compile(
    r"The set (?!'validation').* distorts? its results|.* was (trained or tuned|calibrated) on at"
)
_LEAKED = (
    "This study was measured on images that had a part in its models, so its figures are too good "
    "and prove nothing. Run it again with another --out, which leaves those images out."
)


def has_leaks(manifest: Mapping[str, Any]) -> bool:
    """Up to 0.2, a study only warned of them."""
    return "left_out" not in manifest and any(map(_WARNED_OF_LEAK.match, manifest["warnings"]))


def own_misses(study: Results) -> list[str]:
    """The classes that the recommended model never finds. Other seeds of its method may."""
    found: dict[tuple[int, ...], str] = {}
    for name in _sets(study):
        own, runs = _counts(study, study.chosen, name), _runs(study, study.chosen, name)
        seed = f"The recommended model (seed {study.chosen_run['seed']})"
        if text := missed_classes(own, _images(name), seed if runs[1:] else "The model"):
            mean = ClassCounts.mean(runs)
            right, count = (sum(row[k] for k in own.missed) for row in (mean.right, mean.labelled))
            usually = f" {_on_average(study, runs)} is right on {right / count:.1%} of them."
            found.setdefault(tuple(own.missed), text + usually * bool(right))
    return list(found.values())[:_MOST_OF_A_KIND]


def alarms(study: Results, manifest: Mapping[str, Any]) -> list[str]:
    return [
        *own_misses(study),
        *[_LEAKED] * has_leaks(manifest),
        *_misses_of_others(study)[:_MOST_OF_A_KIND],
        *_imbalance(study, manifest.get("training_counts", ())),
        *_failures_of_training(study, manifest["settings"].get("max_error")),
    ]


def _misses_of_others(study: Results) -> list[str]:
    methods, example = defaultdict(list), {}
    for method in study.methods if study.rivals else ():
        missed = mostly_missed(runs := _runs(study, method))
        if missed - mostly_missed(_runs(study, study.chosen)):
            methods[missed].append(method.name)
            right = [0 if index in missed else 1 for index in range(len(study.classes))]
            example[missed] = replace(ClassCounts.mean(runs), right=right)
    found = (
        missed_classes(
            example[missed], _images(TEST), f"In most runs of {' or '.join(names)}, the model"
        )
        for missed, names in methods.items()
    )
    return list(filter(None, found))


def _imbalance(study: Results, training: Sequence[int]) -> Iterator[str]:
    runs = {name: _runs(study, study.chosen, name) for name in _sets(study)}
    uneven = [name for name, own in runs.items() if own[0].rare]
    names = (uneven or [name for name in runs if name == TEST])[:_MOST_OF_A_KIND]
    for alarm, chosen in ((rare_misses, names), (imbalance, names[:1])):
        for name in chosen:
            mean, subject = ClassCounts.mean(runs[name]), _on_average(study, runs[name])
            yield from filter(None, [alarm(mean, _images(name), training, subject)])
    verdict = study.verdict
    if verdict and study.rivals and "balanced" not in verdict["score_description"] and uneven:
        yield (
            "The verdict goes by plain accuracy, which favours the commonest class. To weigh the "
            "classes equally, give shiftproof report --goal balanced --max-clean-loss 1."
        )


def _failures_of_training(study: Results, max_error: float | None) -> Iterator[str]:
    if study.verdict:
        runs = _runs(study, study.chosen)
        if text := at_chance(ClassCounts.mean(runs), _images(TEST), _on_average(study, runs)):
            yield text
    if unmet := unmet_bound(study.record, max_error):
        yield unmet


def unmet_bound(results: Mapping[str, Any], max_error: float | None) -> str | None:
    if not max_error or "max_error" in Results(results, Path()).thresholds["promises"]:
        return None
    return (
        f"--max-error {max_error:g} is not guaranteed: the recommended model errs too often for "
        "its calibration images to show it, and has the usual thresholds."
    )


def _on_average(study: Results, runs: Sequence[ClassCounts]) -> str:
    """The subject of a sentence about the means, which the rest of the page shows too."""
    if len(runs) == 1:
        return "The model"
    return f"On average over its {len(runs)} {study.repeat}s, {study.chosen.name}"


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
