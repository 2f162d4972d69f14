"""What a model's thresholds really do on a set, and what they tell of a set with no labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from shiftproof import metrics
from shiftproof.evaluation.logits import Outputs
from shiftproof.metrics.corruption import ALEXNET
from shiftproof.models.abstention import (
    FROM_FEATURES,
    SCORES,
    Assessment,
    Thresholds,
    anomaly_scores,
)
from shiftproof.models.classifier import pool

_COVERAGES = torch.arange(1, 21, dtype=torch.float64) / 20


@dataclass(frozen=True)
class AbstentionScorer:
    """Scores one run's sets. `test` holds its outputs and labels on the test set, if it has one."""

    temperature: float
    thresholds: Thresholds
    test: tuple[Outputs, Tensor] | None
    reference_scores: Tensor

    @classmethod
    def of(
        cls, temperature: float, thresholds: Thresholds, test: tuple[Outputs, Tensor] | None
    ) -> "AbstentionScorer":
        scores = torch.tensor(thresholds.familiar)
        scorer = cls(temperature, thresholds, test, scores)
        if test is None:
            return scorer
        said = scorer.assess(test[0])  # It is the larger sample, and a foreign model has no other.
        return replace(scorer, reference_scores=said.anomaly)

    @property
    def has_sets(self) -> bool:
        return "set_coverage" in self.thresholds.promises

    def assess(self, outputs: Outputs) -> Assessment:
        """As the shipped model would, which knows of no restriction to a set's classes."""
        outputs = {**outputs, "logits": outputs.get("unrestricted", outputs["logits"])}
        log_probabilities = pool(outputs["logits"], self.temperature)
        anomaly = anomaly_scores(self.thresholds.anomaly_score, outputs, log_probabilities)
        return self.thresholds.assess(log_probabilities, anomaly)

    def labelled(self, versions: Iterable[Outputs], labels: Tensor) -> dict[str, Any]:
        """All the versions of a set count as one: a model in the field cannot tell them apart."""
        each, images = [], torch.arange(len(labels))
        for one in map(self.assess, versions):
            right, covered = (
                one.log_probabilities.argmax(dim=1) == labels,
                one.candidates[images, labels],
            )
            # Only a column is kept of what is as wide as the classes.
            sizes = one.candidates.sum(dim=1, keepdim=True)
            each.append((right, covered, *one._replace(log_probabilities=right, candidates=sizes)))
        correct, covered, *columns = map(torch.cat, zip(*each, strict=True))
        said = Assessment(*columns)
        coverage, risk = metrics.risk_coverage(said.confidence, correct)
        figures = self.unlabelled(said)
        if figures["abstention"]:
            figures["abstention"] |= {
                "error": _share(~correct[~said.abstain]),
                "set_coverage": _share(covered) if self.has_sets else None,
                "by_class": self._by_class(said, correct, covered, labels.repeat(len(each))),
            }
        return figures | {
            "aurc": metrics.aurc(said.confidence, correct),
            "risk_by_coverage": risk[torch.searchsorted(coverage, _COVERAGES - 1e-12)].tolist(),
        }

    def _by_class(
        self, said: Assessment, correct: Tensor, covered: Tensor, labels: Tensor
    ) -> list[dict[str, float | None]]:
        """Among the images of each true class, up to the last that has any."""
        return [
            {
                "rate": _share(said.abstain[own]),
                "error": _share(~correct[own][~said.abstain[own]]),
                "set_coverage": _share(covered[own]) if self.has_sets else None,
            }
            for own in labels.argsort().split(labels.bincount().tolist())
        ]

    def unlabelled(self, said: Assessment) -> dict[str, Any]:
        abstention = {
            "rate": _share(said.abstain),
            "unsure": _share(said.unsure),
            "anomalous": _share(said.anomalous),
            "set_size": _share(said.candidates.sum(dim=1)) if self.has_sets else None,
        }
        return {
            "abstention": abstention if self.thresholds.images else None,
            "distance": metrics.auroc(self.reference_scores, said.anomaly)
            if len(self.reference_scores)
            else None,
        }

    def anomalies(self, outputs: Outputs) -> dict[str, Any]:
        """How well each score that both sets have tells these images from the test images."""
        assert self.test is not None
        both, by_score = (self.test[0], outputs), {}
        for kind in SCORES:
            is_saved = kind in (*FROM_FEATURES, "spread")
            if (is_saved and not all(kind in own for own in both)) or (
                kind == "epistemic" and len(outputs["logits"]) == 1
            ):
                continue
            scores = [self._precise(kind, own) for own in both]
            by_score[kind] = {
                metric.__name__: metric(*scores)
                for metric in (metrics.auroc, metrics.aupr, metrics.fpr95)
            }
        return {
            "n": outputs["logits"].shape[1],
            **by_score[self.thresholds.anomaly_score],
            "scores": by_score,
            "abstention": self.unlabelled(self.assess(outputs))["abstention"],
        }

    def _precise(self, kind: str, outputs: Outputs) -> Tensor:
        outputs = {name: values.double() for name, values in outputs.items()}
        return anomaly_scores(kind, outputs, pool(outputs["logits"], self.temperature))


def mean_error(cells: Mapping[str, Mapping[str, Any]], *, is_imagenet_c: bool) -> dict[str, Any]:
    """The plain mean error over corruptions, and where AlexNet's errors apply, mCE."""
    errors = {name: [1 - one["accuracy"] for one in own.values()] for name, own in cells.items()}
    main = {name: own for name, own in errors.items() if name in ALEXNET} or errors
    is_whole = len(main) == len(ALEXNET) and all(len(own) == 5 for own in main.values())
    return {
        "mean_error": fmean(map(fmean, main.values())),
        "mce": metrics.mce(main) if is_imagenet_c and is_whole else None,
    }


def _share(chosen: Tensor) -> float | None:
    return chosen.double().mean().item() if len(chosen) else None
