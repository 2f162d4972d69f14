"""Saved models on corrupted images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import torch
from torch import Tensor

from shiftproof import metrics
from shiftproof.claims.measures.measure import Answers, Measure, answers
from shiftproof.claims.study import Finished
from shiftproof.core.set_names import TEST
from shiftproof.corruptions import corrupt
from shiftproof.corruptions.catalogue import (
    HELD_OUT,
    MAIN,
    QUICK_SEVERITIES,
    SEVERITIES,
    bar_levels,
)
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.splits import stratified_part
from shiftproof.evaluation import diversity
from shiftproof.evaluation.logits import compute_logits
from shiftproof.models.classifier import Classifier, pool
from shiftproof.study.measure.ensembles import repelled_distance, spread_over
from shiftproof.study.storage.folder import RunFolder

_MOST_BYTES_KEPT = 2**29
_GRADIENT_IMAGES = 32

Variant = tuple[str, Callable[[Finished, RunFolder], Classifier]]
"""A name to keep figures under, and how to open the run's model."""

_AS_SAVED: Variant = "unscaled", Finished.model


def corrupted_once(images: Pixels) -> Pixels:
    """Each image under one main corruption, in turn: for a network that is dear to run."""
    cells, copies = list(product(MAIN, QUICK_SEVERITIES)), images[:]
    for first, cell in enumerate(cells):
        copies[first :: len(cells)] = corrupt(copies[first :: len(cells)], *cell)
    return Pixels.of(copies)


@dataclass(frozen=True)
class Corrupted:
    """So many test images under the `main` or the C-`bar` corruptions.

    `held-out` takes validation images and the four other corruptions, and is there to choose on.
    With `once`, each image gets only one of the main corruptions.
    """

    kind: str
    images: int
    severities: Sequence[int] = SEVERITIES

    def accuracy(self, title: str = "Corrupted", variant: Variant = _AS_SAVED) -> Measure:
        def read(study: Finished, run: RunFolder) -> Answers:
            correct = self._metrics(study, run, variant)["correct"]
            return answers(self.kind, self._clean(study), correct)

        return Measure(title, read)

    def figure(self, title: str, name: str, severity: int | None = None) -> Measure:
        """The mean `nll`, `ece`, `epistemic` uncertainty, or gradients' `diversity` or `distance`.

        NLL and ECE are before any temperature, as in the papers.
        """
        compute = self._diversities if name in ("diversity", "distance") else self._metrics

        def read(study: Finished, run: RunFolder) -> float:
            by_severity = compute(study, run)[name].view(-1, len(self.severities)).mean(dim=0)
            index = slice(None) if severity is None else self.severities.index(severity)
            return by_severity[index].mean().item()

        return Measure(title, read, in_points=name == "ece")

    @property
    def _name(self) -> str:
        return "-".join(map(str, (self.kind, self.images, *self.severities)))

    def _clean(self, study: Finished) -> ImageSet:
        runner = study.runner
        whole = (
            runner.context.splits.validation
            if self.kind == "held-out"
            else runner.sets.images[TEST]
        )
        return whole.subset(stratified_part(whole, self.images, "corrupted images"))

    def _copies(self, study: Finished, clean: Pixels) -> Iterator[Pixels]:
        if self.kind == "once":
            yield study.shared(self._name, partial(corrupted_once, clean))
            return

        def copy(name: str, severity: int) -> Pixels:
            return clean.edited(lambda some, at: corrupt(some, name, severity, start=at.start))

        names = {"main": MAIN, "held-out": HELD_OUT, "bar": bar_levels(*clean.shape[2:])}[self.kind]
        cells = [(name, severity) for name in names for severity in self.severities]
        fits = len(cells) * clean.nbytes < _MOST_BYTES_KEPT
        for cell in cells:
            make = partial(copy, *cell)
            yield study.shared((self._name, len(clean), cell), make) if fits else make()

    def _metrics(
        self, study: Finished, run: RunFolder, variant: Variant = _AS_SAVED
    ) -> dict[str, Tensor]:
        name, opened = variant

        def compute() -> dict[str, Tensor]:
            model, clean, correct, each = opened(study, run), self._clean(study), [], []
            labels = clean.known_labels
            for images in self._copies(study, clean.images):
                logits = compute_logits(model, images)
                said = pool(logits.double())
                correct.append(said.argmax(dim=1) == labels)
                epistemic = diversity.epistemic_uncertainty(logits) if len(logits) > 1 else 0.0
                each.append((metrics.nll(said, labels), metrics.ece(said.exp(), labels), epistemic))
            columns = map(torch.tensor, zip(*each, strict=True))
            values = dict(zip(("nll", "ece", "epistemic"), columns, strict=True))
            return values | {"correct": torch.stack(correct).double().mean(dim=0)}

        return study.kept(run, f"{self._name}-{name}", compute)

    def _diversities(self, study: Finished, run: RunFolder) -> dict[str, Tensor]:
        def compute() -> dict[str, Tensor]:
            model, clean, each = study.model(run), self._clean(study), []
            few = clean.subset(spread_over(len(clean), _GRADIENT_IMAGES))
            for images in self._copies(study, few.images):
                gradients = diversity.input_gradients(model, images[:], few.known_labels)
                assert gradients is not None
                distance = repelled_distance(gradients, study.runner.spectrum)
                each.append((diversity.gradient_diversity(gradients), distance))
            return dict(zip(("diversity", "distance"), torch.tensor(each).T, strict=True))

        return study.kept(run, f"{self._name}-gradients", compute)
