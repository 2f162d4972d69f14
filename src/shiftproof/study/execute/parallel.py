"""Deal a study's work out to a pool."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from shiftproof.core.errors import InputError, warn
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import logit_names
from shiftproof.core.text import counted, file_name
from shiftproof.fitting.fit import fits_of
from shiftproof.jobs.pools import Pool
from shiftproof.study.execute.job import Job, fingerprint_of
from shiftproof.study.execute.runner import Failure, LocalRunner, RunKey, Runner
from shiftproof.study.options import StudyOptions
from shiftproof.study.prepare.backbones import PreparedBackbone
from shiftproof.study.prepare.study import prepare_study
from shiftproof.study.storage.folder import RunFolder, StudyFolder

_KILLED = "one worker after another died on it, perhaps for lack of memory"


def runner_on(pool: Pool | None, local: LocalRunner, backbone: PreparedBackbone) -> Runner:
    """`local` itself, or with a pool, a runner whose workers each prepare one like it."""
    if pool is None:
        return local
    training = replace(backbone.options.training, precision=local.context.hardware.precision)
    options = replace(backbone.options, training=training)
    prepare = partial(_worker_runner, options, local.folder, backbone.checkpoints)
    try:
        # With a key of its own, since a worker keeps its last runner, and files may change.
        request = cloudpickle.dumps((uuid.uuid4(), prepare))
    except Exception as error:  # An object may refuse in any way.
        raise InputError(
            f"The data or the model cannot be sent to workers ({error}). Let a Dataset open "
            "its files when it is first read, or drop --workers and --scheduler."
        ) from error
    return ParallelRunner(pool, local, request, fingerprint_of(local))


def _worker_runner(
    options: StudyOptions, folder: StudyFolder, checkpoints: Path, device: str | None
) -> LocalRunner:
    training = replace(options.training, device=device or options.training.device)
    quiet = Progress(visible=False)
    context, sets = prepare_study(replace(options, training=training), checkpoints, quiet)
    return LocalRunner(folder, context, sets, quiet)


@dataclass(frozen=True)
class ParallelRunner:
    """`request` and `fingerprint` are those of each `Job`."""

    pool: Pool
    local: LocalRunner
    request: bytes
    fingerprint: Mapping[str, Any]

    def train(self, runs: Mapping[RunKey, float]) -> list[Failure]:
        by_fit = _sharing_fits(list(runs))
        groups = list(by_fit.values())
        jobs = [
            self._job(name, partial(LocalRunner.train, runs=dict.fromkeys(group, 0.0)))
            for name, group in by_fit.items()
        ]
        runner, failures = self.local, {}
        with runner.progress.task("Training", len(runs), sum(runs.values())) as advance:
            size = self.pool.size
            where = f"on {counted(size, 'worker')}" if size else "once a `dask worker` joins"
            runner.progress.note(f"Training {counted(len(runs), 'run')} {where}")
            for index, outcome in self.pool.finished(jobs):
                causes = {
                    (own["method"], own["seed"]): own["cause"] for own in _result(outcome) or ()
                }
                advance(len(groups[index]))
                for run in groups[index]:
                    spec, seed = run
                    if runner.is_finished(run):
                        left = runner.progress.time_left()
                        runner.progress.note(
                            f"{spec.text}, {runner.context.repeat} {seed}: done; {left}"
                        )
                    else:
                        failures[run] = runner.failure(run, causes.get((spec.text, seed), _KILLED))
        return [failures[run] for run in runs if run in failures]

    def measure(self, runs: Sequence[RunFolder], seconds: float) -> None:
        """By set, so that each corruption is made once. What a worker fails at is done here."""
        sets = self.local.sets
        names = logit_names(sets.images, sets.corruptions)
        names = [name for name in names if not all(run.has_logits(name) for run in runs)]
        count = min(len(names), 4 * max(1, self.pool.size))
        jobs = [
            self._job(f"measuring-{index}", partial(_measure, runs=runs, names=names[index::count]))
            for index in range(count)
        ]
        with self.local.progress.task("Measuring", count, seconds) as advance:
            for _, outcome in self.pool.finished(jobs):
                _result(outcome)
                advance(1)
        self.local.measure(runs, 0)

    def _job(self, name: str, work: Callable[[LocalRunner], Any]) -> Job:
        folder = self.local.folder.checkpoints.absolute()
        folder.mkdir(exist_ok=True)
        return Job(
            self.request, self.fingerprint, Path.cwd(), folder / f"{file_name(name)}.lock", work
        )


def _sharing_fits(runs: Sequence[RunKey]) -> dict[str, list[RunKey]]:
    """Runs with a fit in common go to one worker, which makes it once."""
    groups: dict[str, list[RunKey]] = {}
    for spec, seed in runs:
        fits = fits_of(spec, seed)  # Any two that share a fit share their first.
        groups.setdefault(fits[0].name if fits else f"{spec.text}-{seed}", []).append((spec, seed))
    return groups


def _measure(runner: LocalRunner, runs: Sequence[RunFolder], names: Sequence[str]) -> None:
    runner.measure(runs, 0, names)


def _result(outcome: tuple[Any, list[str]] | None) -> Any:
    result, messages = outcome or (None, [])
    for message in messages:
        warn(message)
    return result
