"""What `auto` made and found, as the values of `results.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from shiftproof.data.image_set import ImageSet
from shiftproof.data.imbalance import describe_imbalance
from shiftproof.data.source import Source
from shiftproof.evaluation.alarms import against_trivial, missed_classes
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.features.backbones import Frozen
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.members import planning, trials
from shiftproof.field.members.planning import Plan
from shiftproof.field.options import INT8
from shiftproof.field.results import document, gallery, rates
from shiftproof.field.results.gallery import Album
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.solution import Solution
from shiftproof.field.solving.validation import learning_curve
from shiftproof.training.hardware import Hardware

_NOTICEABLE = 0.01  # of a text head's full weight
_USUAL_DISTANCE = 0.95  # of the training images lie at most this far from another one.


def precision_of(backbones: Sequence[Frozen], hardware: Hardware) -> str:
    own = (INT8 if each.backbone.shortcuts.eight_bit else hardware.precision for each in backbones)
    return " and ".join(dict.fromkeys(own))


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished solution, and what it was made from. `train` was read from `source`."""

    folder: Path
    source: Source
    train: ImageSet
    field: FieldImages | None
    plan: Plan
    backbones: Sequence[Frozen]
    problem: Problem
    solution: Solution
    unlimited: Solution | None

    @property
    def is_pretrained(self) -> bool:
        return not any(each.architecture.source == "shiftproof" for each in self._used)

    @property
    def summary(self) -> str:
        """One sentence on what the model is."""
        names, answers = (
            planning.titles([each.short_name for each in self._used]),
            self.problem.answers,
        )
        taught_by = [f"{len(self.train):,} training images"]
        if any(
            (self.problem.training.trust[i] or 0) >= _NOTICEABLE for i in self.solution.backbones
        ):
            taught_by.append("the class names")
        if labels := len(answers.random) + len(answers.informed) - self.solution.set_aside:
            taught_by.append(f"{labels:,} field label{'s' * (labels > 1)}")
        if self.field:
            taught_by.append("the unlabelled field images")
        kind = "pretrained" if self.is_pretrained else "frozen"
        networks = "network" if len(self._used) == 1 else "networks"
        *first, last = taught_by
        sources = f"{', '.join(first)} and {last}" if first else last
        return f"The model is a linear head on the {kind} {networks} {names}, fitted on {sources}."

    def setup(self, hardware: Hardware) -> dict[str, Any]:
        return {
            "out": str(self.folder),
            "data": self.source.origin,
            "field": self.field and self.field.listing.source.origin,
            "device": hardware.device.type,
            "precision": precision_of(self._used, hardware),
            "splits": {"train": len(self.train)},
        }

    def model_results(self, saved: Path) -> dict[str, Any]:
        solution, training, counts = self.solution, self.problem.training, self._training_counts
        # A network that was trained on these images knows them, however the head is validated.
        is_honest = not any(each.has_trained for each in self._used)
        return {
            "backbones": [
                {
                    "name": each.name,
                    "title": planning.title(each.name),
                    "used": index in solution.backbones,
                    "size": each.backbone.preprocessing.geometry.height,
                    "megabytes": self.problem.lineup.megabytes[index],
                    "text_weight": training.trust[index],
                }
                for index, each in enumerate(self.backbones)
            ],
            "trials": trials.gains(self.problem, self.backbones, solution.backbones),
            "size_limit": self._cost_of_the_size_limit(),
            "reason": solution.reason,
            "adapted": solution.adapted,
            "megabytes": sum(file.stat().st_size for file in saved.iterdir()) / 1e6,
            "notes": list(self.plan.notes),
            "training_accuracy": rates.rate(solution.home_correct) if is_honest else None,
            "training_mix": (counts / counts.sum()).tolist(),
            "training_counts": counts.tolist(),
            "training_alarms": self._training_alarms(is_honest=is_honest),
            "set_aside": solution.set_aside,
            "unmet": solution.unmet,
        }

    def field_results(self) -> dict[str, Any]:
        training, said = Album(self.folder, self.source, self.train), self.solution.said
        guesses = said.log_probabilities.argmax(dim=1)
        if (field := self.field) is None:
            by_class = gallery.by_class(self.source.classes, training, None, guesses, guesses)
            return document.NO_FIELD | {"gallery": by_class}
        album, classes = (
            Album(self.folder, field.listing.source, field.images),
            field.listing.classes,
        )
        titles = [planning.title(each.name) for each in self.backbones]
        problem, worth = self.problem, rates.CROSS_VALIDATED
        each = ((index,) for index in range(len(titles)))
        alone = [problem.head.guesses(own, problem.labelled, self.solution.adapted) for own in each]
        curve = learning_curve(problem)
        return document.field_results(field, album, said, rates.CROSS_VALIDATED) | {
            "gallery": gallery.by_class(classes, training, album, field.answers.distinct, guesses),
            "disagreement": gallery.of_disagreement(
                album, problem.fitted, torch.stack(alone), titles, classes
            ),
            "learning_curve": [
                {"labels": n, **rates.rate(own, worth=worth)} for n, own in curve.items()
            ],
            "unlike_training": self._unlike_training(),
        }

    @property
    def _used(self) -> list[Frozen]:
        return [self.backbones[index] for index in self.solution.backbones]

    @property
    def _training_counts(self) -> torch.Tensor:
        assert self.source.labels is not None
        return torch.from_numpy(self.source.labels).bincount(
            minlength=len(self.problem.training.counts)
        )

    def _cost_of_the_size_limit(self) -> dict[str, Any] | None:
        """The model that would be made without it, on the same field images and labels."""
        if (full := self.unlimited) is None:
            return None
        problem, lineup, rows = self.problem, self.problem.lineup, self.problem.answers.random
        theirs, ours = (x.said.log_probabilities.argmax(dim=1) for x in (full, self.solution))
        right = (theirs[rows] == problem.answers.codes[rows]).double()
        return {
            "full_megabytes": sum(lineup.megabytes[index] for index in full.backbones),
            "full_accuracy": right.mean().item() if len(rows) else None,
            "disagreement": (theirs != ours)[problem.answers.distinct].double().mean().item(),
        }

    def _training_alarms(self, *, is_honest: bool) -> list[str]:
        """From the head's answers on training images that it was fitted without."""
        classes, labels = self.source.classes, self.solution.home_labels
        sizes = dict(zip(classes, self._training_counts.tolist(), strict=False))
        imbalance = describe_imbalance(sizes, "training images")
        home = ClassCounts.of(classes, labels.where(self.solution.home_correct, -1), labels)
        images = "held-out training images"
        if imbalance and is_honest and not self.field:  # Beside the field's, it would mislead.
            imbalance += f" {against_trivial(home, images)}"
        found = list(filter(None, [missed_classes(home, images), imbalance]))
        if home.is_at_chance:
            found.append(
                f"On {images}, the model does little or no better than chance. Check the labels, "
                "or try another --model."
            )
        return found

    def _unlike_training(self) -> float:
        """The share of the field that is farther from the training images than they usually are."""
        sample = self.problem.sample
        training, field = F.normalize(sample.features), F.normalize(self.problem.field)
        nearest = (
            (training @ training.T)
            .masked_fill(sample.units == sample.units[:, None], -1)
            .amax(dim=1)
        )
        is_far = (field @ training.T).amax(dim=1) < nearest.quantile(1 - _USUAL_DISTANCE)
        return is_far.double().mean().item()
