"""One run: fit, merge, calibrate."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import torch

from shiftproof.core.batch import Step
from shiftproof.core.errors import InputError, warn
from shiftproof.data.image_set import ImageSet
from shiftproof.data.wording import a_few
from shiftproof.evaluation.calibration import (
    FEWEST_FAMILIAR,
    check_score,
    familiar_outputs,
    set_thresholds,
)
from shiftproof.evaluation.figures import score_labelled
from shiftproof.evaluation.logits import seconds_per_image
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.methods.findings import Pace
from shiftproof.methods.merging.methods import Merging
from shiftproof.methods.merging.weights import interpolate
from shiftproof.methods.spec import Spec
from shiftproof.models.classifier import Classifier
from shiftproof.models.heads import has_layers
from shiftproof.models.weight_files import State
from shiftproof.study.attempt import Attempt
from shiftproof.study.fitting import Fitted, OnStep, accuracy_on, fits_of, fitted, snapshot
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
    parents: tuple[State, State] | None
    unmet: str | None


@dataclass(frozen=True)
class Estimate:
    """`head_seconds` are those of a pretrained network's first head."""

    fit_seconds: float
    fits: int
    head_seconds: float
    calibration_seconds: float
    seconds_per_image: float

    @property
    def run_seconds(self) -> float:
        return self.head_seconds + self.fits * self.fit_seconds + self.calibration_seconds


def train_run(
    setup: Setup,
    spec: Spec,
    seed: int,
    progress: Progress,
    seconds: float,
    *,
    temperature: float | None = None,
) -> Trained:
    """Train one method with one seed. `seconds` is the estimate that progress goes by.

    The final run after folds may train on its validation images, so it is given a `temperature`.
    """
    started, final = time.perf_counter(), temperature is not None
    title = f"{spec.text}, " + ("the final model" if final else f"{setup.repeat} {seed}")
    keys, parents = fits_of(spec, seed), None
    with _as_run_error(), progress.task(f"Training {title}", len(keys), seconds) as advance:
        attempt = Attempt(setup, spec, seed)
        model, validation = attempt.model, attempt.parts.unspent(setup.splits.validation)
        fits = [
            fitted(setup, key, attempt.shared_work, lambda step: advance(1 / step.total))
            for key in keys
        ]
        if fits and spec.merging:
            parents = _merge(model, spec.merging, fits, validation)
        elif fits:
            model.members.load_state_dict(fits[0].state)
        model.seen = setup.seen
        figures = _calibrate(model, validation, setup.splits.train, temperature)
        if unmet := set_thresholds(model, setup.splits.calibration, setup.target):
            unmet = f"{title}: {unmet}"
    findings = [attempt.run.findings, *(fit.findings for fit in fits)]
    probes = {key: effort for found in findings for key, effort in found.probes.items()}
    efforts = [*(fit.effort for fit in fits), *probes.values()]
    record = {
        "method": spec.text,
        "seed": seed,
        "train_seconds": sum(each.seconds for each in efforts),
        "total_seconds": time.perf_counter() - started + attempt.shared_work.saved_seconds,
        "steps": sum(each.steps for each in efforts),
        "validation": figures,
        "history": fits[0].history if fits else [],
    }
    if pace := findings[-1].pace:
        _tell_of(pace, spec, setup.blueprint.classes, progress)
    if not final:
        accuracy = figures["accuracy"]
        progress.note(f"{title}: {accuracy:.1%} on validation images; {progress.time_left()}")
    provenance = {
        "method": spec.text,
        "summary": spec.summary,
        "settings": spec.settings,
        "seed": seed,
        "pretrained": setup.blueprint.pretrained,
        "recipe": asdict(attempt.recipe),
    }
    parents = parents if spec.has_two_parents else None
    return Trained(model, provenance, record, pace, parents, unmet)


def _merge(
    model: Classifier, merging: Merging, fits: list[Fitted], validation: ImageSet
) -> tuple[State, State]:
    """Move `model` from its start towards its fine-tunings, and return both ends."""

    def accuracy(state: State) -> float:
        model.members.load_state_dict(state)
        return accuracy_on(model, validation)

    start = snapshot(model)
    tuned = merging.combine([fit.state for fit in fits], accuracy)
    model.members.load_state_dict(interpolate(start, tuned, merging.share()))
    return start, tuned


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
    attempt = Attempt(setup, spec, seed=0, trial=True)
    examples, recipe, fits = setup.examples, attempt.recipe, len(fits_of(spec, 0))
    check_score(attempt.model, setup.target, has_features=has_layers(attempt.model.members[0]))
    for fold in range(1, setup.folds.count if setup.folds and spec.needs_validation else 0):
        Attempt(setup.for_seed(fold), spec, fold, trial=True)  # Its validation images may not do.
    validation = setup.splits.validation.images
    per_step = _seconds_per_step(setup, attempt) if fits else 0
    per_image = seconds_per_image(attempt.model, validation)
    per_epoch = per_step * examples.steps_per_epoch(recipe.batch_size) + per_image * len(validation)
    needs_head = setup.blueprint.pretrained and not spec.frozen
    return Estimate(
        per_epoch * spec.fitting.expected_epochs(recipe.epochs),
        fits,
        needs_head * per_image * len(examples),
        per_image * (max(len(validation), FEWEST_FAMILIAR) + len(setup.splits.calibration)),
        per_image,
    )


def _seconds_per_step(setup: Setup, attempt: Attempt) -> float:
    examples, recipe = setup.examples, attempt.recipe
    batch_size = min(recipe.batch_size, len(examples))
    visits = torch.arange(_TRIAL_STEPS * batch_size) % len(examples)
    few = replace(examples, indices=visits, weights=examples.weights[visits])
    moments: list[float] = []

    def clock(_: Step) -> None:
        setup.hardware.synchronize()
        moments.append(time.perf_counter())

    # No learning: a rate that diverges is the failure of a run, not of the study.
    attempt.fit(few, replace(recipe, epochs=1, batch_size=batch_size, lr=0.0), [OnStep(clock)])
    return min(later - earlier for earlier, later in pairwise(moments))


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


def _calibrate(
    model: Classifier, validation: ImageSet, train: ImageSet, temperature: float | None
) -> dict[str, float]:
    """Set the model's temperature and bank, and return its validation figures."""
    assert validation.labels is not None
    logits = familiar_outputs(model, validation, train)
    if not logits.isfinite().all():
        raise DivergenceError("the trained model's outputs are not finite; try a lower lr")
    model.temperature = temperature or fit_temperature(logits, validation.labels)
    figures = score_labelled(logits, model.temperature, validation.labels).figures
    return {"accuracy": figures["accuracy"], "nll": figures["nll"]}
