"""A run's entry in `results.json`, from its saved logits."""

from typing import Any

import numpy as np
import torch

from shiftproof.evaluation import figures
from shiftproof.study import members, parents
from shiftproof.study.folder import RunFolder, StudyFolder, pictures_of
from shiftproof.study.manifest import Manifest
from shiftproof.study.sets import ANOMALY, cell_name, cells, logit_names
from shiftproof.study.verdict import Truth
from shiftproof.study.verdict.goals import CORRUPTED, TEST


class RunScorer:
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
                truth, own = self.truths[name], self.truths[name].tests(run.seed)
                sets[name], correct[name] = scored.figures, np.full(len(own), np.nan)
                correct[name][own] = scored.correct.numpy()
                if truth.groups is not None:
                    groups = torch.from_numpy(truth.groups[own])
                    sets[name] |= figures.by_group(scored.correct, groups, truth.group_names)
            else:
                normal, anomalous = run.read_logits(TEST), run.read_logits(name)
                sets[name] = figures.score_anomalies(normal, anomalous, temperature)
        record |= {"model": self.folder.relative(run.model), "sets": sets}
        record["sharpness"] = run.read_note("sharpness")
        record["merging"] = run.read_note(parents.NOTE)
        record.pop("parents", None)
        any_set = logit_names(self.set_names, None)[0]
        record["members"] = len(run.read_logits(any_set))
        if record["members"] > 1:
            self._add_member_figures(run, record)
        return record, correct

    def _add_member_figures(self, run: RunFolder, record: dict[str, Any]) -> None:
        for name in self.truths:
            found, labels = record["sets"][name], self._labels(run, name)
            versions = [cell_name(*cell) for cell in self.cells] if name == CORRUPTED else [name]
            means, each = members.member_figures(run, versions, labels)
            found |= means
            if name == CORRUPTED:
                for (corruption, severity), in_cell in zip(self.cells, each, strict=True):
                    found["cells"][corruption][str(severity)] |= in_cell
            if name == TEST:
                place = self._pictures(run, name)
                rows = members.saliency_rows(self.folder, run, place, labels, record["members"])
                found["saliency"] = rows

    def corruption_pictures(self) -> dict[str, Any] | None:
        pictures: dict[str, Any] = {"clean": self.folder.picture(CORRUPTED, 0)}
        for name, severity in self.cells:
            picture = self.folder.picture(cell_name(name, severity), 0)
            pictures.setdefault(name, {})[str(severity)] = picture
        return pictures if self.cells else None

    def _score_labelled(self, run: RunFolder, name: str, temperature: float) -> figures.Scored:
        labels = self._labels(run, name)
        if name == CORRUPTED:
            each = (run.read_logits(cell_name(*cell)) for cell in self.cells)
            return figures.score_corrupted(self.cells, each, temperature, labels)
        logits = run.read_logits(name)
        scored = figures.score_labelled(logits, temperature, labels)
        mistakes = figures.confident_mistakes(logits, temperature, labels)
        rows = np.flatnonzero(self.truths[name].tests(run.seed))
        for mistake in mistakes:
            mistake["picture"] = self.folder.picture(self._pictures(run, name), mistake["index"])
            mistake["index"] = int(rows[mistake["index"]])
            mistake["name"] = self.image_names[name][mistake["index"]]
        return figures.Scored(scored.figures | {"mistakes": mistakes}, scored.correct)

    def _labels(self, run: RunFolder, name: str) -> torch.Tensor:
        truth = self.truths[name]
        return torch.from_numpy(truth.labels[truth.tests(run.seed)])

    def _pictures(self, run: RunFolder, name: str) -> str:
        return pictures_of(name, None if self.truths[name].folds is None else run.seed)
