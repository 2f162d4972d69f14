"""Methods that train on a shift's training images alone, and are measured in its field."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.claims.claim import ClaimContext
from shiftproof.claims.shifts.experiment import (
    CONFIDENCE,
    FIELD,
    HOME,
    LABELLED,
    STEPS,
    Outcome,
    Rates,
)
from shiftproof.claims.shifts.labels import right_with_labels
from shiftproof.core.progress import Advance, Progress
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.sources import open_data, open_evaluation_set
from shiftproof.evaluation.logits import Outputs
from shiftproof.features.cache import Features
from shiftproof.field.head.training import Training
from shiftproof.fitting.context import FitContext, prepare
from shiftproof.fitting.fit import fits_of
from shiftproof.fitting.options import TrainingOptions
from shiftproof.fitting.run import learn
from shiftproof.methods.spec import Spec, parse_specs
from shiftproof.models.classifier import pool
from shiftproof.training.checkpoints import Checkpoint


@dataclass(frozen=True, kw_only=True)
class Trained:
    """Only outputs are kept, since the models would take gigabytes.

    Attributes:
        what: The network and what learns of it, in words.
        with_labels: Also put `auto`'s head, with field labels, on each network's features.
    """

    name: str
    what: str
    training: TrainingOptions
    methods: Sequence[str]
    seeds: int
    field_images: int | None = None
    with_labels: bool = True

    @property
    def setting(self) -> str:
        sample = f" and {self.field_images} field images" if self.field_images else ""
        return (
            f"`{self.name}` trains {self.what}, with {self.training.limit} training images{sample}"
            f" of each shift, over {self.seeds} seeds."
        )

    def outcomes(self, shift: Path, place: ClaimContext) -> Iterator[Outcome]:
        options = replace(self.training, device=place.device)
        specs, data = parse_specs(self.methods), open_data(shift / "train")
        context = prepare(data, options, Progress(visible=False), specs=specs)
        source = open_evaluation_set(shift / "field")
        source = source.part(self.field_images) if self.field_images else source
        field = source.read(context.factory.geometry, context.factory.classes)
        folder = Checkpoint(place.studies) / self.name / f"{shift.name}-{_digest(context, field)}"
        for seed in range(self.seeds):
            for spec in specs:
                kept = folder / f"{spec.plain_text}-seed-{seed}"
                if (outputs := kept.read()) is None:
                    title = f"{self.name}, {shift.name}: {spec.text}, seed {seed}"
                    with place.progress.task(title, len(fits_of(spec, seed))) as advance:
                        outputs = self._outputs(context, spec, seed, field, advance)
                    kept.write(outputs)
                yield self._outcome(spec.text, seed, outputs, context, field)
            for key in (key for spec in specs for key in fits_of(spec, seed)):
                context.shared.pop(key, None)

    def _outputs(
        self, context: FitContext, spec: Spec, seed: int, field: ImageSet, advance: Advance
    ) -> dict[str, Tensor]:
        learned = learn(context, spec, seed, advance)

        def compute(images: Pixels, *, features: bool = False) -> Outputs:
            with context.hardware.autocast():  # In float32, this would outlast the training.
                found = learned.learner.compute(learned.learner.model, images, features=features)
            return {name: own.float() for name, own in found.items()}

        steps = sum(effort.steps for effort in learned.efforts)
        in_field = compute(field.images, features=self.with_labels)
        outputs = {
            "steps": torch.tensor(steps),
            "field": in_field["logits"],
            "home": compute(context.splits.validation.images)["logits"],
        }
        if self.with_labels:
            at_home = compute(context.splits.train.images, features=True)
            outputs["field features"] = in_field["features"]
            outputs["training features"] = at_home["features"]
        return outputs

    def _outcome(
        self,
        method: str,
        seed: int,
        outputs: dict[str, Tensor],
        context: FitContext,
        field: ImageSet,
    ) -> Outcome:
        said, home, labels = pool(outputs["field"]), context.splits.validation, field.known_labels
        found = {
            FIELD: Rates(field, said.argmax(dim=1) == labels),
            CONFIDENCE: Rates(field, said.exp().amax(dim=1)),
            HOME: Rates(home, pool(outputs["home"]).argmax(dim=1) == home.known_labels),
        }
        if self.with_labels:
            own = Features(outputs["training features"].numpy(), 0)
            train, classes = context.splits.train, len(context.factory.classes)
            training = Training.of([own], train.known_labels, classes, [None])
            features = outputs["field features"]
            found[LABELLED] = Rates(field, right_with_labels(training, features, labels, seed))
        return Outcome(method, seed, {**found, STEPS: float(outputs["steps"])})


def _digest(context: FitContext, field: ImageSet) -> str:
    """Outputs of other images or another recipe must not be taken for these."""
    known = context.describe() | context.fingerprints() | {"data": field.fingerprint()}
    return hashlib.sha256(repr(known).encode()).hexdigest()[:12]
