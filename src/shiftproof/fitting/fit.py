"""One fit of a run: plan, train, finish. Runs that need the same fit share it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shiftproof.core.batch import Step
from shiftproof.core.seams import Observer
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import Splits, stratified_part
from shiftproof.evaluation.logits import Compute, compute_outputs
from shiftproof.fitting.context import FitContext
from shiftproof.fitting.learner import Learner
from shiftproof.methods.findings import Findings
from shiftproof.methods.spec import Spec
from shiftproof.models.classifier import Classifier, pool
from shiftproof.training.loop import Effort


class FitKey(NamedTuple):
    """`rate` is a factor on the learning rate. A soup has several variants."""

    spec: Spec
    seed: int
    variant: int
    rate: float

    @property
    def name(self) -> str:
        return f"{self.spec.plain_text}-seed-{self.seed}-variant-{self.variant}"


@dataclass(frozen=True, eq=False)
class Fitted:
    state: dict[str, Tensor]
    effort: Effort
    history: list[dict[str, float]]
    findings: Findings


def fits_of(spec: Spec, seed: int) -> list[FitKey]:
    rates = spec.merging.rates() if spec.merging else (1.0,)
    return [FitKey(spec.fitting, seed, variant, rate) for variant, rate in enumerate(rates)]


def fitted(
    context: FitContext, key: FitKey, start: Learner, on_step: Callable[[Step], None]
) -> Fitted:
    """Trains the run's `start` itself, unless the run will average the result with it."""

    def compute() -> Fitted:
        learner = start
        if start.spec.merging:
            learner = Learner.of(
                context,
                key.spec,
                key.seed,
                shared_work=start.shared_work,
                checkpoints=context.checkpoints / key.name,
            )
        history = _History(learner, _watched(context.splits))
        examples = learner.plan()
        recipe = replace(learner.recipe, lr=key.rate * learner.recipe.lr)
        effort = learner.fit(examples, recipe, [history, OnStep(on_step)], key.variant)
        learner.parts.finish(learner.learning)
        return Fitted(snapshot(learner.model), effort, history.epochs, learner.run.findings)

    return start.shared_work(key, compute)


def _watched(splits: Splits) -> ImageSet:
    """The images of the learning curve: so few that it adds little to an epoch."""
    most = max(500, len(splits.train) // 20)
    return splits.validation.subset(stratified_part(splits.validation, most, "learning curve"))


def snapshot(model: Classifier) -> dict[str, Tensor]:
    return {name: t.to("cpu", copy=True) for name, t in model.members.state_dict().items()}


def accuracy_on(model: Classifier, images: ImageSet, compute: Compute = compute_outputs) -> float:
    predicted = pool(compute(model, images.images)["logits"]).argmax(dim=1)
    return predicted.eq(images.known_labels).double().mean().item()


class OnStep(Observer):
    def __init__(self, callback: Callable[[Step], None]) -> None:
        self.callback = callback

    def after_step(self, members: nn.ModuleList, step: Step) -> None:
        self.callback(step)


class _History(Observer):
    _FIGURES = ("loss", "validation_accuracy")

    def __init__(self, learner: Learner, validation: ImageSet) -> None:
        self.learner, self.validation = learner, validation
        self.epochs: list[dict[str, float]] = []

    def after_epoch(self, members: nn.ModuleList, epoch: int, loss: float) -> None:
        accuracy = accuracy_on(self.learner.model, self.validation, self.learner.compute)
        self.epochs.append({"epoch": epoch + 1, "loss": loss, "validation_accuracy": accuracy})

    def state(self) -> dict[str, Tensor]:
        rows = [[epoch[key] for key in self._FIGURES] for epoch in self.epochs]
        return {"history": torch.tensor(rows, dtype=torch.float64)}

    def restore(self, state: Mapping[str, Tensor], members: nn.ModuleList) -> None:
        self.epochs[:] = [
            {"epoch": number, **dict(zip(self._FIGURES, row, strict=True))}
            for number, row in enumerate(state["history"].tolist(), start=1)
        ]
