"""From a study's saved logits to `results.json` and the report. Needs no model and no image."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from shiftproof.core import formats
from shiftproof.core.errors import warn
from shiftproof.core.set_names import CORRUPTED, SHIFT, TEST
from shiftproof.fitting.defaults import QUICK_IMAGES
from shiftproof.jobs.echo import flags
from shiftproof.jobs.folder import Manifest
from shiftproof.jobs.results import Results, new_results
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import Spec, parse_spec
from shiftproof.models.damage import describe_damage, is_whole
from shiftproof.report import results as views
from shiftproof.report.page import render
from shiftproof.study.measure.hard_examples import first_hard_examples, publish_suspects
from shiftproof.study.results import alarms, command_line
from shiftproof.study.results.aggregate import summarise
from shiftproof.study.results.run_metrics import RunScorer
from shiftproof.study.storage.folder import StudyFolder
from shiftproof.verdict import Criteria, GroundTruth, Outcome, accuracy_interval, judge


def publish(folder: StudyFolder, manifest: Manifest, criteria: Criteria) -> Results:
    """Write `results.json` and the report, and return the results."""
    results = _assemble(folder, manifest, criteria)
    study, recommendation = views.Results(results, folder.path), results["recommendation"]
    results["alarms"] = alarms.alarms(study, manifest)
    recommendation["reason"] = " ".join([*alarms.own_misses(study)[:1], recommendation["reason"]])
    results["warnings"] = [*results["warnings"], *_damaged_models(folder, results)]
    publish_suspects(folder, results["runs"])
    formats.write_json(folder.results, results)
    write_page(folder, results)
    return results


def recommended_method(folder: StudyFolder, manifest: Manifest, criteria: Criteria) -> str:
    return _assemble(folder, manifest, criteria)["recommendation"]["method"]


def write_page(folder: StudyFolder, results: Results) -> None:
    damaged = _damaged_models(folder, results)
    for message in damaged:
        warn(message)
    shown = results | {"warnings": list(dict.fromkeys([*results["warnings"], *damaged]))}
    folder.write_page(render(shown, folder.path))


def _damaged_models(folder: StudyFolder, results: Results) -> list[str]:
    """One message for the recommended model, and one for all the others."""
    chosen, remedy = results["recommendation"]["model"], "Run the study's command again to mend it."
    places = [run["model"] for run in results["runs"]]
    if (final := folder.final(results["recommendation"]["method"])).has_record:
        places.insert(0, folder.relative(final.model))
    damaged = [place for place in dict.fromkeys(places) if not is_whole(folder.path / place)]
    messages = []
    if chosen in damaged:
        damaged.remove(chosen)
        messages.append(describe_damage(folder.path / chosen, f"It cannot be used. {remedy}"))
    if damaged:
        more = f" The same holds for {len(damaged) - 1} more." * (len(damaged) > 1)
        text = f"Its figures stand, but it is not recommended.{more} {remedy}"
        messages.append(describe_damage(folder.path / damaged[0], text))
    return messages


def _assemble(folder: StudyFolder, manifest: Manifest, criteria: Criteria) -> Results:
    scorer = RunScorer.of(folder, manifest)
    folded = [name for name, truth in scorer.truths.items() if truth.folds is not None]
    runs, methods, correct = [], [], []
    for entry in manifest["methods"]:
        scored = [scorer.score(run) for run in folder.finished_runs(entry["method"])]
        if scored:
            backbone = entry.get("backbone", manifest["setup"]["model"])
            runs += [run | {"backbone": backbone} for run, _ in scored]
            correct += [by_set for _, by_set in scored]
            methods.append(summarise(entry, [run for run, _ in scored], folded))

    if manifest["kind"] == "evaluation":
        words = manifest["command"]
        verdict: Results = {"verdict": None, "recommendation": _describe_only_run(runs[0])}
    else:
        seeds = 1 + max(run["seed"] for run in runs + manifest["failed_runs"])
        listed = [entry["method"] for entry in manifest["methods"]]
        changed = {k: v for k, v in asdict(criteria).items() if v != getattr(Criteria(), k)}
        folds = manifest["setup"].get("folds")
        typed = command_line.methods_word(manifest["methods"], manifest["setup"]["model"])
        words = manifest["command"] + flags(
            methods=typed, seeds=None if folds else seeds, folds=folds, **changed
        )
        outcomes = [_outcome(folder, *each) for each in zip(runs, correct, strict=True)]
        baseline = BASELINE if BASELINE in listed else listed[0]
        verdict = judge(
            outcomes,
            _as_one_unit(scorer.truths) if alarms.has_leaks(manifest) else scorer.truths,
            baseline=baseline,
            criteria=criteria,
            classes=manifest["classes"],
        )
        if folds:
            _point_to_final_model(folder, verdict, folds)
        _note_few_corrupted(verdict["verdict"], scorer.truths)
        _note_sizes_of_corrupted(verdict["verdict"], _setups(manifest))
    chosen = verdict["recommendation"]["method"]
    own = [by_set for run, by_set in zip(runs, correct, strict=True) if run["method"] == chosen]
    verdict["recommendation"]["shifted"] = _shifted_accuracies(own, scorer.truths)
    command = manifest.get("repeat_with") or shlex.join([*words, "--out", str(folder.path)])
    return new_results(manifest["kind"], manifest["classes"], manifest["setup"], command) | {
        "versions": manifest["versions"],
        **({"backbones": setups} if len(setups := _setups(manifest)) > 1 else {}),
        **verdict,
        "methods": methods,
        "missing_controls": _missing_controls(manifest["methods"]),
        "left_out": manifest.get("left_out", {}),
        "failed_runs": manifest["failed_runs"],
        "warnings": manifest["warnings"],
        "corruption_pictures": scorer.corruption_pictures(),
        "pace": first_hard_examples(folder, runs),
        "runs": runs,
    }


def _as_one_unit(truths: Mapping[str, GroundTruth]) -> dict[str, GroundTruth]:
    """Nothing can be proven on images of which it is not known which are independent."""
    return {name: replace(own, units=np.zeros_like(own.units)) for name, own in truths.items()}


def _shifted_accuracies(
    correct: Sequence[Mapping[str, np.ndarray]], truths: Mapping[str, GroundTruth]
) -> list[dict[str, Any]]:
    """Of one method's runs, on each shifted set that has labels."""
    rows = []
    for name, truth in truths.items():
        if name.startswith(SHIFT):
            found = accuracy_interval(np.stack([run[name] for run in correct]), truth.units)
            figures = dict(zip(("accuracy", "low", "high"), found, strict=True))
            rows.append({"set": name, "n": len(truth.labels), **figures})
    return rows


def _setups(manifest: Manifest) -> list[dict[str, Any]]:
    """That of each backbone."""
    tags = dict.fromkeys(entry["backbone"] for entry in manifest["methods"] if "backbone" in entry)
    return [manifest["setup"], *(manifest["backbones"][tag]["setup"] for tag in tags)]


def _point_to_final_model(folder: StudyFolder, verdict: Results, folds: int) -> None:
    recommendation = verdict["recommendation"]
    final = folder.final(recommendation["method"])
    note = f"The figures come from {folds} folds, in which each image was tested once. "
    if final.is_finished:
        recommendation["model"] = folder.relative(final.model)
        record = final.read_record()
        images, recommendation["thresholds"] = record["images"], record["thresholds"]
        note += f"The model was then trained once more, on {images:,} images, and is not tested."
    else:
        note += (
            "The model is that of one fold. To train one on nearly all the images, run the "
            "study's command again."
        )
    verdict["verdict"]["notes"].append(note)


def _note_few_corrupted(verdict: Results, truths: Mapping[str, GroundTruth]) -> None:
    if verdict["sets"] == [CORRUPTED] and TEST in truths:
        used, present = (len(truths[name].labels) for name in (CORRUPTED, TEST))
        if used < min(present, QUICK_IMAGES):
            verdict["notes"].append(
                f"Only {used:,} of the {present:,} test images were corrupted. In a new study, a "
                "higher --corrupted-images would narrow the intervals."
            )


def _note_sizes_of_corrupted(verdict: Results, setups: Sequence[Mapping[str, Any]]) -> None:
    if verdict["stand_in"] and len({(own["height"], own["width"]) for own in setups}) > 1:
        verdict["notes"].append(
            "Each backbone's images are corrupted at its own size, where one corruption can be "
            "stronger or weaker. To compare backbones fairly, add a real --shift set."
        )


def _outcome(folder: StudyFolder, run: Mapping[str, Any], correct: Mapping[str, Any]) -> Outcome:
    return Outcome(
        method=run["method"],
        seed=run["seed"],
        model=run["model"],
        total_seconds=run["total_seconds"],
        validation_accuracy=run["validation"]["accuracy"],
        validation_nll=run["validation"]["nll"],
        correct=correct,
        has_model=is_whole(folder.path / run["model"]),
    )


def _missing_controls(entries: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    wanted = {entry["method"]: entry["control"] for entry in entries if entry.get("control")}
    present = [parse_spec(entry["method"]) for entry in entries] if wanted else []
    return [
        {"method": method, "control": control}
        for method, control in wanted.items()
        if not any(_spends_as_much(spec, parse_spec(control)) for spec in present)
    ]


def _spends_as_much(spec: Spec, control: Spec) -> bool:
    if spec.epochs and control.epochs and spec.epochs > control.epochs:
        return replace(spec, epochs=control.epochs) == control
    return spec == control


def _describe_only_run(run: Mapping[str, Any]) -> dict[str, Any]:
    places = {TEST: "of the test images", CORRUPTED: "of the corrupted ones"}
    shares = [
        f"{found['accuracy']:.1%} {places.get(name, f'of “{name.removeprefix(SHIFT)}”')}"
        for name, found in sorted(run["sets"].items(), key=lambda own: not own[0].startswith(SHIFT))
        if "accuracy" in found
    ]
    unlabelled = [
        f"“{name.removeprefix(SHIFT)}”"
        for name, found in run["sets"].items()
        if "labelled" in found
    ]
    sentences = [
        pattern.format(f"{', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}")
        for pattern, parts in (
            ("This model is right on {}.", shares),
            (
                "Its accuracy on {} is not known until some of those images are labelled.",
                unlabelled,
            ),
        )
        if parts
    ]
    reason = " ".join(sentences)
    return {"method": run["method"], "clear": False, "reason": reason, "model": run["model"]}
