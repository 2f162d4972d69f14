"""A few steps before the long work: they find what cannot work, and time the rest."""

import time
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise

import torch

from shiftproof.core.batch import Step
from shiftproof.core.errors import InputError
from shiftproof.evaluation.calibration import (
    FEWEST_REFERENCES,
    check_score,
)
from shiftproof.evaluation.logits import seconds_per_image
from shiftproof.fitting.context import FitContext
from shiftproof.fitting.fit import OnStep, fits_of
from shiftproof.fitting.learner import Learner
from shiftproof.fitting.run import RunError, as_run_error
from shiftproof.methods.spec import Spec
from shiftproof.models.heads import has_layers
from shiftproof.training.hardware import lacks_derivative

_DRY_STEPS = 4


@dataclass(frozen=True)
class Estimate:
    """How long the parts of a run take.

    Attributes:
        head_seconds: Those of the features that a pretrained network's first head is fitted on.
        caches_features: They are then computed once for all folds.
        caches_outputs: The model reads no image twice, apart from corrupted copies.
        cached_seconds_per_image: What is left to do for an image that it has read.
    """

    fit_seconds: float
    fits: int
    head_seconds: float
    calibration_seconds: float
    seconds_per_image: float
    caches_features: bool
    caches_outputs: bool
    cached_seconds_per_image: float

    @property
    def run_seconds(self) -> float:
        return self.head_seconds + self.fits * self.fit_seconds + self.calibration_seconds


def dry_run(context: FitContext, spec: Spec) -> Estimate:
    """The model is thrown away."""
    try:
        with as_run_error():
            return _time_a_few_steps(context, spec)
    except RunError as error:
        raise InputError(f"{spec.text} cannot be trained: {error}.") from error
    except RuntimeError as error:
        if not lacks_derivative(error):
            raise
        raise InputError(
            f"{spec.text} cannot train this network, because PyTorch's {error}. "
            "Choose another --model or method."
        ) from error


def _time_a_few_steps(context: FitContext, spec: Spec) -> Estimate:
    if context.factory.pretrained:  # Or its second would count against the first backbone alone.
        import_module("sklearn.linear_model")
    learner = Learner.of(context, spec, seed=0, dry_run=True)
    spec = learner.spec
    examples, recipe, fits = context.examples, learner.recipe, len(fits_of(spec, 0))
    check_score(learner.model, context.target, has_features=has_layers(learner.model.members[0]))
    for fold in range(1, context.folds.count if context.folds and spec.needs_validation else 0):
        Learner.of(
            context.for_seed(fold), spec, fold, dry_run=True
        )  # Its validation images may not do.
    validation = context.splits.validation.images
    per_step = _seconds_per_step(context, learner) if fits else 0
    per_image = seconds_per_image(learner.model, validation)
    backbone = context.frozen_backbone(under_heads=spec.frozen, blocks=spec.blocks)
    caches_outputs = backbone is not None and spec.keeps_features
    again = 0 if caches_outputs else per_image
    if caches_outputs and spec.blocks:
        again = _seconds_per_tail(learner)
        per_image -= (len(learner.learning) - 1) * (per_image - again) / len(learner.learning)
    per_epoch = per_step * examples.steps_per_epoch(recipe.batch_size) + again * len(validation)
    if backbone:
        own = context.folds.images if context.folds else context.splits.train
        unread = backbone.extractor.unread(own.images)
    else:
        unread = len(examples) * (context.factory.pretrained and not spec.frozen)
    return Estimate(
        fit_seconds=per_epoch * spec.fitting.expected_epochs(recipe.epochs),
        fits=fits,
        head_seconds=per_image * unread,
        calibration_seconds=again
        * (max(len(validation), FEWEST_REFERENCES) + len(context.splits.calibration)),
        seconds_per_image=per_image,
        caches_features=backbone is not None,
        caches_outputs=caches_outputs,
        cached_seconds_per_image=again,
    )


def _seconds_per_tail(learner: Learner) -> float:
    few = replace(learner.run.examples, images=learner.run.examples.images[:8])
    started = time.perf_counter()
    for tail in learner.learning:
        learner.run.outputs(tail, few, features=False)
    return (time.perf_counter() - started) / len(few.images)


def _seconds_per_step(context: FitContext, learner: Learner) -> float:
    examples, recipe = context.examples, learner.recipe
    batch_size = min(recipe.batch_size, len(examples))
    visits = torch.arange(_DRY_STEPS * batch_size) % len(examples)
    few = replace(examples, indices=visits, weights=examples.weights[visits])
    moments: list[float] = []

    def clock(_: Step) -> None:
        context.hardware.synchronize()
        moments.append(time.perf_counter())

    # No learning: a rate that diverges is the failure of a run, not of the study.
    learner.fit(few, replace(recipe, epochs=1, batch_size=batch_size, lr=0.0), [OnStep(clock)])
    return min(later - earlier for earlier, later in pairwise(moments))
