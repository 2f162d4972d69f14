"""A run's entry in `results.json`, from its saved outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shiftproof.core.set_names import (
    ANOMALY,
    CORRUPTED,
    TEST,
    adapted_name,
    cell_name,
    corruption_levels,
    logit_names,
)
from shiftproof.evaluation import scoring
from shiftproof.evaluation.abstention import AbstentionScorer, mean_error
from shiftproof.jobs.folder import Manifest
from shiftproof.models.abstention import Thresholds
from shiftproof.study.measure import ensembles, interpolation
from shiftproof.study.storage.folder import RunFolder, StudyFolder, pictures_of
from shiftproof.verdict import GroundTruth


@dataclass(frozen=True)
class RunScorer:
    folder: StudyFolder
    set_names: list[str]
    corruptions: Any
    truths: dict[str, GroundTruth]
    image_names: dict[str, list[str]]

    @classmethod
    def of(cls, folder: StudyFolder, manifest: Manifest) -> "RunScorer":
        truths, names = {}, {}
        for name in manifest["sets"]:
            if name not in manifest["unlabelled"]:
                truths[name], names[name] = folder.read_truth(name)
        return cls(folder, list(manifest["sets"]), manifest["setup"]["corruptions"], truths, names)

    @property
    def cells(self) -> list[tuple[str, int]]:
        return corruption_levels(self.corruptions)

    def score(self, run: RunFolder) -> tuple[dict[str, Any], dict[str, Any]]:
        """A run's entry in the results, and which images of each labelled set it got right."""
        record = run.read_record()
        test = (run.read_outputs(TEST), self._labels(run, TEST)) if TEST in self.truths else None
        abstention = AbstentionScorer.of(
            record["temperature"], Thresholds.read(record["thresholds"]), test
        )
        sets, correct = {}, {}
        for name in self.set_names:
            if name in self.truths:
                scored, own = self._score_labelled(run, name, abstention), self._rows(run, name)
                sets[name], correct[name] = scored.metrics, np.full(len(own), np.nan)
                correct[name][own] = scored.correct.numpy()
            elif name.startswith(ANOMALY):
                sets[name] = abstention.anomalies(run.read_outputs(name))
            else:
                said = abstention.assess(run.read_outputs(name))
                sets[name] = {
                    "n": len(said.abstain),
                    "labelled": False,
                    **abstention.unlabelled(said),
                }
        record |= {"model": self.folder.relative(run.model), "sets": sets}
        record["sharpness"] = run.read_note("sharpness")
        record["merging"] = run.read_note(interpolation.NOTE)
        record.pop("parents", None)
        record["thresholds"].pop("familiar")
        record["members"] = len(run.read_logits(logit_names(self.set_names, self.corruptions)[0]))
        if record["members"] > 1:
            self._add_member_metrics(run, record)
        return record, correct

    def corruption_pictures(self) -> dict[str, Any] | None:
        pictures: dict[str, Any] = {"clean": self.folder.picture(CORRUPTED, 0)}
        for name, severity in self.cells:
            picture = self.folder.picture(cell_name(name, severity), 0)
            pictures.setdefault(name, {})[str(severity)] = picture
        return pictures if self.cells else None

    def _score_labelled(
        self, run: RunFolder, name: str, abstention: AbstentionScorer
    ) -> scoring.Scored:
        labels, temperature, truth = (
            self._labels(run, name),
            abstention.temperature,
            self.truths[name],
        )
        logits = (run.read_logits(version) for version in self._versions(name))
        if name == CORRUPTED:
            scored = scoring.score_corrupted(self.cells, logits, temperature, labels)
            is_imagenet_c = self.corruptions.get("imagenet", False)
            more = mean_error(scored.metrics["cells"], is_imagenet_c=is_imagenet_c)
        else:
            scored = scoring.score_versions(logits, temperature, labels)[0]
            more = {"mistakes": self._mistakes(run, name, temperature)}
        more |= abstention.labelled(map(run.read_outputs, self._versions(name)), labels)
        if truth.groups is not None:
            groups = torch.from_numpy(truth.groups[self._rows(run, name)])
            more |= scoring.by_group(scored.correct, groups, truth.group_names)
        adapted = list(map(adapted_name, self._versions(name)))
        if all(map(run.has_logits, adapted)):
            found = scoring.score_versions(map(run.read_logits, adapted), temperature, labels)[0]
            more["adapted"] = {key: found.metrics[key] for key in ("accuracy", "nll", "ece")}
        return scoring.Scored(scored.metrics | more, scored.correct)

    def _mistakes(self, run: RunFolder, name: str, temperature: float) -> list[dict[str, Any]]:
        labels, rows = self._labels(run, name), np.flatnonzero(self._rows(run, name))
        mistakes = scoring.confident_mistakes(run.read_logits(name), temperature, labels)
        for mistake in mistakes:
            mistake["picture"] = self.folder.picture(self._pictures(run, name), mistake["index"])
            mistake["index"] = int(rows[mistake["index"]])
            mistake["name"] = self.image_names[name][mistake["index"]]
        return mistakes

    def _add_member_metrics(self, run: RunFolder, record: dict[str, Any]) -> None:
        for name in self.truths:
            found, labels = record["sets"][name], self._labels(run, name)
            means, each = ensembles.member_metrics(run, self._versions(name), labels)
            found |= means
            if name == CORRUPTED:
                for (corruption, severity), in_cell in zip(self.cells, each, strict=True):
                    found["cells"][corruption][str(severity)] |= in_cell
            if name == TEST:
                place = self._pictures(run, name)
                rows = ensembles.saliency_rows(self.folder, run, place, labels, record["members"])
                found["saliency"] = rows

    def _versions(self, name: str) -> list[str]:
        return [cell_name(*cell) for cell in self.cells] if name == CORRUPTED else [name]

    def _rows(self, run: RunFolder, name: str) -> np.ndarray:
        return self.truths[name].tests(run.seed)

    def _labels(self, run: RunFolder, name: str) -> Tensor:
        return torch.from_numpy(self.truths[name].labels[self._rows(run, name)])

    def _pictures(self, run: RunFolder, name: str) -> str:
        return pictures_of(name, None if self.truths[name].folds is None else run.seed)
