"""One run: plan, build, fit, finish, calibrate."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from shiftproof.core.batch import Step
from shiftproof.core.errors import InputError, warn
from shiftproof.core.seams import Observer
from shiftproof.data.image_set import ImageSet
from shiftproof.data.wording import a_few
from shiftproof.evaluation.figures import score_labelled
from shiftproof.evaluation.logits import compute_logits, seconds_per_image
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.methods.findings import Pace
from shiftproof.methods.spec import Spec
from shiftproof.models.classifier import Classifier, pool
from shiftproof.study.attempt import Attempt
from shiftproof.study.progress import Progress
from shiftproof.study.setup import Setup
from shiftproof.training.hardware import is_out_of_memory, lacks_derivative
from shiftproof.training.loop import DivergenceError

_TRIAL_STEPS = 4


class RunError(Exception):
    """One run failed, for a reason that need not touch the others."""


@dataclass(frozen=True)
class Trained:
    """A calibrated model, how it was made (for `model.json`), and its record (for the results)."""

    model: Classifier
    provenance: dict[str, Any]
    record: dict[str, Any]
    pace: Pace | None


@dataclass(frozen=True)
class Estimate:
    run_seconds: float
    seconds_per_image: float


def train_run(setup: Setup, spec: Spec, seed: int, progress: Progress, seconds: float) -> Trained:
    """Train one method with one seed. `seconds` is the estimate that progress goes by."""
    started = time.perf_counter()
    validation = setup.splits.validation
    title = f"Training {spec.text}, seed {seed}"
    with _as_run_error(), progress.task(title, 1, seconds) as advance:
        attempt = Attempt(setup, spec, seed)
        history = _History(attempt.model, validation)
        examples = attempt.parts.plan(setup.examples)
        ticker = _OnStep(lambda step: advance(1 / step.total))
        effort = attempt.fit(examples, attempt.recipe, [history, ticker])
        attempt.parts.finish(attempt.model.members)
        figures = _calibrate(attempt.model, attempt.parts.unspent(validation))
    findings = attempt.run.findings
    efforts = [effort, *findings.probes.values()]
    record = {
        "method": spec.text,
        "seed": seed,
        "train_seconds": sum(each.seconds for each in efforts),
        "total_seconds": time.perf_counter() - started + attempt.shared_work.saved_seconds,
        "steps": sum(each.steps for each in efforts),
        "validation": figures,
        "history": history.epochs,
    }
    if findings.pace:
        _tell_of(findings.pace, spec, setup.blueprint.classes, progress)
    progress.note(
        f"{spec.text}, seed {seed}: {figures['accuracy']:.1%} on validation images; "
        f"{progress.time_left()}"
    )
    provenance = {
        "method": spec.text,
        "summary": spec.summary,
        "settings": spec.settings,
        "seed": seed,
        "pretrained": setup.blueprint.pretrained,
        "recipe": asdict(attempt.recipe),
    }
    return Trained(attempt.model, provenance, record, findings.pace)


def try_out(setup: Setup, spec: Spec) -> Estimate:
    """A few steps with a throwaway model: what cannot work fails now, and the rest is timed."""
    try:
        with _as_run_error():
            return _time_a_few_steps(setup, spec)
    except RunError as error:
        raise InputError(f"{spec.text} cannot be trained: {error}.") from error
    except RuntimeError as error:
        if not lacks_derivative(error):
            raise
        raise InputError(
            f"{spec.text} cannot train this network, because PyTorch's {error}. "
            "Choose another --model or method."
        ) from error


def _time_a_few_steps(setup: Setup, spec: Spec) -> Estimate:
    attempt = Attempt(setup, spec, seed=0)
    examples, recipe = setup.examples, attempt.recipe
    batch_size = min(recipe.batch_size, len(examples))
    visits = torch.arange(_TRIAL_STEPS * batch_size) % len(examples)
    few = replace(examples, indices=visits, weights=examples.weights[visits])
    moments: list[float] = []

    def clock(_: Step) -> None:
        setup.hardware.synchronize()
        moments.append(time.perf_counter())

    # No learning: a rate that diverges is the failure of a run, not of the study.
    attempt.fit(few, replace(recipe, epochs=1, batch_size=batch_size, lr=0.0), [_OnStep(clock)])
    per_step = min(later - earlier for earlier, later in pairwise(moments))
    validation = setup.splits.validation.images
    per_image = seconds_per_image(attempt.model, validation)
    per_epoch = per_step * examples.steps_per_epoch(batch_size) + per_image * len(validation)
    return Estimate(per_epoch * spec.expected_epochs(recipe.epochs), per_image)


@contextmanager
def _as_run_error() -> Iterator[None]:
    try:
        yield
    except DivergenceError as error:
        raise RunError(str(error)) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunError("it ran out of memory; try a lower --batch-size or --size") from error


def _tell_of(pace: Pace, spec: Spec, classes: tuple[str, ...], progress: Progress) -> None:
    progress.note(
        f"{spec.text}: {int(pace.slow.sum()):,} images were slow after epoch {pace.epoch}, and "
        f"{int(pace.stressed.sum()):,} got more weight"
    )
    for cause in dict.fromkeys(pace.unsplit.values()):
        names = [classes[label] for label, own in pace.unsplit.items() if own == cause]
        warn(f"{spec.text} repeats no image of a class with {cause}: {a_few(names)}.")


def _calibrate(model: Classifier, validation: ImageSet) -> dict[str, float]:
    """Set the model's temperature, and return its validation figures."""
    assert validation.labels is not None
    logits = compute_logits(model, validation.images)
    if not logits.isfinite().all():
        raise DivergenceError("the trained model's outputs are not finite; try a lower lr")
    model.temperature = fit_temperature(logits, validation.labels)
    figures = score_labelled(logits, model.temperature, validation.labels).figures
    return {"accuracy": figures["accuracy"], "nll": figures["nll"]}


class _History(Observer):
    def __init__(self, model: Classifier, validation: ImageSet) -> None:
        self.model, self.validation = model, validation
        self.epochs: list[dict[str, float]] = []

    def after_epoch(self, members: nn.ModuleList, epoch: int, loss: float) -> None:
        assert self.validation.labels is not None
        predicted = pool(compute_logits(self.model, self.validation.images)).argmax(dim=1)
        accuracy = predicted.eq(self.validation.labels).double().mean().item()
        self.epochs.append({"epoch": epoch + 1, "loss": loss, "validation_accuracy": accuracy})


class _OnStep(Observer):
    def __init__(self, callback: Callable[[Step], None]) -> None:
        self.callback = callback

    def after_step(self, members: nn.ModuleList, step: Step) -> None:
        self.callback(step)
