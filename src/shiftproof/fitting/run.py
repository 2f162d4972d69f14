"""One run: fit, merge, calibrate."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from shiftproof.core.batch import Step
from shiftproof.core.progress import Advance, Progress
from shiftproof.data.image_set import ImageSet
from shiftproof.evaluation.alarms import alarms, at_chance
from shiftproof.evaluation.calibration import (
    References,
    fit_feature_bank,
    set_thresholds,
)
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.scoring import score_labelled
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.fitting.context import FitContext
from shiftproof.fitting.fit import Fitted, accuracy_on, fits_of, fitted, snapshot
from shiftproof.fitting.learner import Learner
from shiftproof.methods.findings import Findings, LearningSpeed
from shiftproof.methods.merging.methods import Merging
from shiftproof.methods.merging.weights import interpolate
from shiftproof.methods.spec import Spec
from shiftproof.models.classifier import Classifier
from shiftproof.models.saved import as_stored
from shiftproof.models.weight_files import State
from shiftproof.training.checkpoints import NOWHERE
from shiftproof.training.hardware import is_out_of_memory
from shiftproof.training.loop import DivergenceError, Effort

_VALIDATION = "validation images"


class RunError(Exception):
    """One run failed, for a reason that need not touch the others."""

    @property
    def may_pass(self) -> bool:
        """A run that diverged would do so again, but memory may be free next time."""
        return not isinstance(self.__cause__, DivergenceError)


@dataclass(frozen=True)
class Trained:
    """A calibrated model, how it was made (for `model.json`), and its record (for the results)."""

    model: Classifier
    provenance: dict[str, Any]
    record: dict[str, Any]
    speed: LearningSpeed | None
    parents: tuple[State, State] | None
    unmet: str | None
    alarms: list[str]
    at_chance: str | None


@dataclass(frozen=True)
class Learned:
    """`learner.model` has its last weights, and is not calibrated. `parents` are an average's."""

    learner: Learner
    fits: list[Fitted]
    parents: tuple[State, State] | None

    @property
    def findings(self) -> list[Findings]:
        return [self.learner.run.findings, *(fit.findings for fit in self.fits)]

    @property
    def efforts(self) -> list[Effort]:
        extra = {key: own for found in self.findings for key, own in found.extra_fits.items()}
        return [*(fit.effort for fit in self.fits), *extra.values()]


def learn(context: FitContext, spec: Spec, seed: int, advance: Advance) -> Learned:
    """`advance` counts one unit for each fit."""
    keys, parents = fits_of(spec, seed), None
    checkpoints = NOWHERE if spec.merging else context.checkpoints / keys[0].name
    learner = Learner.of(context, spec, seed, checkpoints=checkpoints)
    fits = [fitted(context, key, learner, _by_step(advance)) for key in keys]
    if fits and spec.merging:
        validation = learner.parts.unspent(context.splits.validation)
        parents = _merge(learner.model, spec.merging, fits, validation)
    elif fits:
        learner.model.members.load_state_dict(fits[0].state)
    return Learned(learner, fits, parents)


def train_run(
    context: FitContext,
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
    title = f"{spec.text}, " + ("the final model" if final else f"{context.repeat} {seed}")
    units = len(fits_of(spec, seed))
    with as_run_error(), progress.task(f"Training {title}", units, seconds) as advance:
        learned = learn(context, spec, seed, advance)
        learner, fits, efforts = learned.learner, learned.fits, learned.efforts
        model, validation = learner.model, learner.parts.unspent(context.splits.validation)
        model.seen = context.seen
        metrics, references = _calibrate(learner, validation, context.splits.train, temperature)
        calibration = context.splits.calibration
        outputs = learner.compute(model, calibration.images, features=references is not None)
        unmet = set_thresholds(
            model,
            calibration,
            context.target,
            outputs,
            references=references,
            compute=learner.compute,
        )
        unmet = unmet and f"{title}: {unmet}"
    record = {
        "method": spec.text,
        "seed": seed,
        "train_seconds": sum(each.seconds for each in efforts),
        "total_seconds": time.perf_counter() - started + learner.shared_work.saved_seconds,
        "steps": sum(each.steps for each in efforts),
        "validation": {key: metrics[key] for key in ("accuracy", "nll")},
        "history": fits[0].history if fits else [],
    }
    if speed := learned.findings[-1].speed:
        progress.note(speed.summary(spec.text))
        speed.warn_of_unsplit(spec.text, context.factory.classes)
    counts = ClassCounts.read(model.classes, [metrics])
    if not final:
        score = f"{counts.accuracy:.1%} on validation images"
        score += f" ({counts.balanced_accuracy:.1%} balanced)" * bool(counts.rare)
        progress.note(f"{title}: {score}; {progress.time_left()}")
    provenance = {
        "method": spec.on(None).text,
        "summary": learner.spec.on(None).summary,
        "settings": spec.settings,
        "seed": seed,
        "pretrained": context.factory.pretrained,
        "recipe": asdict(learner.recipe),
    }
    parents = learned.parents if spec.has_two_parents else None
    training = context.splits.train.known_labels.bincount().tolist()
    found = [
        x for x in alarms(counts, _VALIDATION, training) if x != at_chance(counts, _VALIDATION)
    ]
    guessing = _why_at_chance(spec, learner, counts)
    return Trained(model, provenance, record, speed, parents, unmet, found, guessing)


def _why_at_chance(spec: Spec, learner: Learner, counts: ClassCounts) -> str | None:
    """The same for every seed, so that a study says it once."""
    rare = ", the method balance" * (bool(counts.rare) and "balance" not in spec.settings)
    remedy = f"Try a lower --lr than {learner.recipe.lr:g}{rare} or more --epochs"
    if not counts.is_at_chance:
        return None
    return (
        f"{spec.text} did little or no better than chance on the {_VALIDATION}. {remedy}, and "
        "check the labels."
    )


def _by_step(advance: Advance) -> Callable[[Step], None]:
    """One unit for a fit, which may go on from a checkpoint."""
    shown = 0

    def on_step(step: Step) -> None:
        nonlocal shown
        advance((step.index + 1 - shown) / step.total)
        shown = step.index + 1

    return on_step


def _merge(
    model: Classifier, merging: Merging, fits: list[Fitted], validation: ImageSet
) -> tuple[State, State]:
    """Move `model` from its start towards its fine-tunings, and return both ends."""

    def accuracy(state: State) -> float:
        model.members.load_state_dict(state)
        return accuracy_on(model, validation)

    start = snapshot(model)
    tuned = merging.combine([fit.state for fit in fits], accuracy)
    model.members.load_state_dict(interpolate(start, tuned, merging.interpolation_weight()))
    return as_stored(model, start), as_stored(model, tuned)


@contextmanager
def as_run_error() -> Iterator[None]:
    try:
        yield
    except DivergenceError as error:
        raise RunError(str(error)) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunError("it ran out of memory; try a lower --batch-size or --size") from error


def _calibrate(
    learner: Learner, validation: ImageSet, train: ImageSet, temperature: float | None
) -> tuple[dict[str, Any], References | None]:
    """Set the model's temperature and bank. Returns its validation figures, and the references."""
    model = learner.model
    logits, references = fit_feature_bank(model, validation, train, learner.compute)
    if not logits.isfinite().all():
        raise DivergenceError("the trained model's outputs are not finite; try a lower lr")
    model.temperature = temperature or fit_temperature(logits, validation.known_labels)
    return score_labelled(logits, model.temperature, validation.known_labels).metrics, references
