"""The runs of a study in their order, and how long the work that is left should take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shiftproof.core.progress import Progress
from shiftproof.core.set_names import CORRUPTED, logit_names
from shiftproof.core.text import duration
from shiftproof.fitting.dry_run import Estimate, dry_run
from shiftproof.fitting.fit import FitKey, fits_of
from shiftproof.methods.spec import Spec
from shiftproof.study.execute.runner import LocalRunner, RunKey
from shiftproof.study.measure import interpolation
from shiftproof.study.measure.sharpness import FORWARD_PASSES
from shiftproof.study.options import StudyOptions

_SEEDS = 3


@dataclass(frozen=True)
class Schedule:
    """`training_seconds` holds the runs that are not finished. `repeat` is "seed" or "fold"."""

    runs: Sequence[RunKey]
    repeat: str
    estimates: Mapping[Spec, Estimate]
    training_seconds: Mapping[RunKey, float]
    sets_seconds: float
    parents_seconds: float
    sharpness_seconds: float

    @property
    def seconds(self) -> float:
        measuring = self.sets_seconds + self.parents_seconds + self.sharpness_seconds
        return sum(self.training_seconds.values()) + measuring

    @property
    def final_seconds(self) -> float:
        """The most that the final model after folds should take."""
        has_final = self.repeat == "fold" and bool(self.training_seconds)
        return has_final * max(estimate.run_seconds for estimate in self.estimates.values())


def announce(schedules: Sequence[Schedule], progress: Progress, *, in_parallel: bool) -> None:
    """Those of all backbones together."""
    specs = [spec for each in schedules for spec in each.estimates]
    runs = sum(len(each.runs) for each in schedules)
    done = runs - sum(len(each.training_seconds) for each in schedules)
    seconds = sum(each.seconds for each in schedules)
    seconds += max(each.final_seconds for each in schedules)
    progress.note(
        f"Study:  {', '.join(spec.text for spec in specs)}; "
        f"{schedules[0].repeat}s: {runs // len(specs)}; "
        + (f"{done} of {runs} runs are finished already; " if done else "")
        + f"expect about {duration(seconds)}"
        + (" on one device" if in_parallel else "")
    )
    progress.expect(seconds)


def schedule_runs(runner: LocalRunner, specs: Sequence[Spec], options: StudyOptions) -> Schedule:
    """Takes a few steps of each method, to time it."""
    context, sets = runner.context, runner.sets
    seeds = context.folds.count if context.folds else options.seeds or _SEEDS
    # Seed by seed, so that a change in the machine's speed touches every method alike.
    runs = [(spec, seed) for seed in range(seeds) for spec in specs]
    estimates = {spec: dry_run(context, spec) for spec in specs}
    pending = [run for run in runs if not runner.is_finished(run)]
    training = _training_seconds(pending, estimates, has_folds=context.folds is not None)

    last = logit_names(sets.images, sets.corruptions)[-1]
    samples = sum(interpolation.sample_sizes(sets, context.hardware.device).values())
    on_sets = on_parents = on_sharpness = 0.0
    cached: dict[int | None, int] = {}
    fronts: set[tuple[int | None, int]] = set()
    for spec, seed in runs:
        run, estimate = runner.folder.run(spec.text, seed), estimates[spec]
        per_image, again = estimate.seconds_per_image, estimate.cached_seconds_per_image
        blocks = spec.with_blocks(context.blocks).blocks
        if not run.has_logits(last):
            images, front = sets.count_images(seed), (blocks, seed * bool(context.folds))
            read = cached.get(blocks, 0) * estimate.caches_outputs
            read = images if blocks and front in fronts else read
            on_sets += per_image * (images - read) + again * read
            if estimate.caches_outputs:
                fronts.add(front)
                cached[blocks] = sum(
                    len(own)
                    for name, own in sets.images.items()
                    if own.folds is None and name != CORRUPTED
                )
        if spec.has_two_parents and not run.read_note(interpolation.NOTE):
            later = len(interpolation.ALPHAS) - 3
            on_parents += samples * (per_image + later * again)
        if options.sharpness and not run.read_note("sharpness"):
            on_sharpness += FORWARD_PASSES * per_image / spec.networks
    return Schedule(runs, context.repeat, estimates, training, on_sets, on_parents, on_sharpness)


def _training_seconds(
    pending: Sequence[RunKey], estimates: Mapping[Spec, Estimate], *, has_folds: bool
) -> dict[RunKey, float]:
    """Shared work counts for the first run that needs it."""
    seconds, fits, heads = {}, set[FitKey](), set[int]()
    for spec, seed in pending:
        estimate, own = estimates[spec], set(fits_of(spec, seed))
        fold = seed if has_folds and not estimate.caches_features else 0
        seconds[spec, seed] = estimate.fit_seconds * len(own - fits) + estimate.calibration_seconds
        if estimate.head_seconds and fold not in heads:
            seconds[spec, seed] += estimate.head_seconds
            heads.add(fold)
        fits |= own
    return seconds
