"""From a study's saved logits to `results.json` and the report. Needs no model and no image."""

import shlex
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch

from shiftproof.core import files
from shiftproof.evaluation import figures
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import parse_spec
from shiftproof.report.page import render
from shiftproof.study import command, members
from shiftproof.study.folder import FORMAT, RunFolder, StudyFolder
from shiftproof.study.manifest import Manifest
from shiftproof.study.pace import first_pace
from shiftproof.study.sets import ANOMALY, cell_name, cells, logit_names
from shiftproof.study.verdict import Criteria, Outcome, Truth, judge
from shiftproof.study.verdict.goals import CORRUPTED, SHIFT, TEST

Results = dict[str, Any]

_COSTS = ("total_seconds", "predict_seconds", "parameters", "model_bytes")
_METRICS = ("accuracy", "worst_group_accuracy", "nll", "ece", "auroc", "fpr95")


def publish(folder: StudyFolder, manifest: Manifest, criteria: Criteria) -> Results:
    """Write `results.json` and the report, and return the results."""
    results = _assemble(folder, manifest, criteria)
    files.write_json(folder.results, results)
    write_page(folder, results)
    return results


def judge_pair(folder: StudyFolder, method: str, baseline: str, criteria: Criteria) -> Results:
    """The verdict on two methods of a finished study, as if they were its only ones."""
    manifest = folder.read_manifest()
    assert manifest is not None
    scorer = _Scorer(folder, manifest)
    runs = [*folder.finished_runs(baseline), *folder.finished_runs(method)]
    outcomes = [_outcome(*scorer.score(run)) for run in runs]
    return judge(outcomes, scorer.truths, baseline=baseline, criteria=criteria)["verdict"]


def write_page(folder: StudyFolder, results: Results) -> None:
    files.write_bytes(folder.report, render(results, folder.path).encode(errors="replace"))


def _assemble(folder: StudyFolder, manifest: Manifest, criteria: Criteria) -> Results:
    scorer = _Scorer(folder, manifest)
    runs, methods, correct = [], [], []
    for entry in manifest["methods"]:
        scored = [scorer.score(run) for run in folder.finished_runs(entry["method"])]
        if scored:
            runs += [run for run, _ in scored]
            correct += [by_set for _, by_set in scored]
            methods.append(_summarise(entry, [run for run, _ in scored]))

    if manifest["kind"] == "evaluation":
        words = manifest["command"]
        verdict = {"verdict": None, "recommendation": _describe_only_run(runs[0])}
    else:
        seeds = 1 + max(run["seed"] for run in runs + manifest["failed_runs"])
        listed = [entry["method"] for entry in manifest["methods"]]
        changed = {k: v for k, v in asdict(criteria).items() if v != getattr(Criteria(), k)}
        words = manifest["command"] + command.flags(
            methods=",".join(listed), seeds=seeds, **changed
        )
        outcomes = list(map(_outcome, runs, correct))
        baseline = BASELINE if BASELINE in listed else listed[0]
        verdict = judge(outcomes, scorer.truths, baseline=baseline, criteria=criteria)
    return {
        "format": FORMAT,
        **{key: manifest[key] for key in ("kind", "versions", "classes", "setup")},
        "command": manifest.get("repeat_with") or shlex.join([*words, "--out", str(folder.path)]),
        **verdict,
        "methods": methods,
        "missing_controls": _missing_controls(manifest["methods"]),
        "failed_runs": manifest["failed_runs"],
        "warnings": manifest["warnings"],
        "corruption_pictures": scorer.corruption_pictures(),
        "pace": first_pace(folder, runs),
        "runs": runs,
    }


class _Scorer:
    def __init__(self, folder: StudyFolder, manifest: Manifest) -> None:
        self.folder = folder
        self.set_names = list(manifest["sets"])
        self.cells = cells(manifest["setup"]["corruptions"])
        self.truths: dict[str, Truth] = {}
        self.image_names: dict[str, list[str]] = {}
        for name in self.set_names:
            if not name.startswith(ANOMALY):
                self.truths[name], self.image_names[name] = folder.read_truth(name)

    def score(self, run: RunFolder) -> tuple[dict[str, Any], dict[str, Any]]:
        """A run's entry in the results, and which images of each labelled set it got right."""
        record = run.read_record()
        temperature = record["temperature"]
        sets, correct = {}, {}
        for name in self.set_names:
            if name in self.truths:
                scored = self._score_labelled(run, name, temperature)
                sets[name], correct[name] = scored.figures, scored.correct.numpy()
                if (groups := self.truths[name].groups) is not None:
                    names = self.truths[name].group_names
                    sets[name] |= figures.by_group(scored.correct, torch.from_numpy(groups), names)
            else:
                normal, anomalous = run.read_logits(TEST), run.read_logits(name)
                sets[name] = figures.score_anomalies(normal, anomalous, temperature)
        record |= {"model": self.folder.relative(run.model), "sets": sets}
        record["sharpness"] = run.read_note("sharpness")
        any_set = logit_names(self.set_names, None)[0]
        record["members"] = len(run.read_logits(any_set))
        if record["members"] > 1:
            self._add_member_figures(run, record)
        return record, correct

    def _add_member_figures(self, run: RunFolder, record: dict[str, Any]) -> None:
        for name, truth in self.truths.items():
            found, labels = record["sets"][name], torch.from_numpy(truth.labels)
            versions = [cell_name(*cell) for cell in self.cells] if name == CORRUPTED else [name]
            means, each = members.member_figures(run, versions, labels)
            found |= means
            if name == CORRUPTED:
                for (corruption, severity), in_cell in zip(self.cells, each, strict=True):
                    found["cells"][corruption][str(severity)] |= in_cell
            if name == TEST:
                rows = members.saliency_rows(self.folder, run, name, labels, record["members"])
                found["saliency"] = rows

    def corruption_pictures(self) -> dict[str, Any] | None:
        pictures: dict[str, Any] = {"clean": self.folder.picture(CORRUPTED, 0)}
        for name, severity in self.cells:
            picture = self.folder.picture(cell_name(name, severity), 0)
            pictures.setdefault(name, {})[str(severity)] = picture
        return pictures if self.cells else None

    def _score_labelled(self, run: RunFolder, name: str, temperature: float) -> figures.Scored:
        labels = torch.from_numpy(self.truths[name].labels)
        if name == CORRUPTED:
            each = (run.read_logits(cell_name(*cell)) for cell in self.cells)
            return figures.score_corrupted(self.cells, each, temperature, labels)
        logits = run.read_logits(name)
        scored = figures.score_labelled(logits, temperature, labels)
        mistakes = figures.confident_mistakes(logits, temperature, labels)
        for mistake in mistakes:
            mistake["name"] = self.image_names[name][mistake["index"]]
            mistake["picture"] = self.folder.picture(name, mistake["index"])
        return figures.Scored(scored.figures | {"mistakes": mistakes}, scored.correct)


def _summarise(entry: Mapping[str, Any], runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """One method's means and standard deviations over its seeds."""
    return {
        "method": entry["method"],
        "summary": entry["summary"],
        "seeds": len(runs),
        **{cost: _spread([run[cost] for run in runs])["mean"] for cost in _COSTS},
        "sets": {
            name: {
                metric: _spread([run["sets"][name][metric] for run in runs])
                for metric in _METRICS
                if metric in first
            }
            for name, first in runs[0]["sets"].items()
        },
    }


def _spread(values: Sequence[Any]) -> dict[str, float | None]:
    if None in values:
        return {"mean": None, "std": None}
    std = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": std}


def _outcome(run: Mapping[str, Any], correct: Mapping[str, Any]) -> Outcome:
    return Outcome(
        method=run["method"],
        seed=run["seed"],
        model=run["model"],
        total_seconds=run["total_seconds"],
        validation_accuracy=run["validation"]["accuracy"],
        validation_nll=run["validation"]["nll"],
        correct=correct,
    )


def _missing_controls(entries: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    wanted = {entry["method"]: entry["control"] for entry in entries if entry.get("control")}
    present = [parse_spec(entry["method"]) for entry in entries] if wanted else []
    return [
        {"method": method, "control": control}
        for method, control in wanted.items()
        if parse_spec(control) not in present
    ]


def _describe_only_run(run: Mapping[str, Any]) -> dict[str, Any]:
    places = {TEST: "of the test images", CORRUPTED: "of their corrupted copies"}
    shares = [
        f"{found['accuracy']:.1%} {places.get(name, f'of “{name.removeprefix(SHIFT)}”')}"
        for name, found in run["sets"].items()
        if "accuracy" in found
    ]
    listed = f"{', '.join(shares[:-1])} and {shares[-1]}" if len(shares) > 1 else shares[0]
    reason = f"This model is right on {listed}."
    return {"method": run["method"], "clear": False, "reason": reason, "model": run["model"]}
