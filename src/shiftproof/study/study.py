"""A study from top to bottom: prepare, run, measure, judge, report."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.progress import Progress
from shiftproof.fitting.fit import fits_of
from shiftproof.jobs.folder import Manifest, check_outside
from shiftproof.jobs.pools import Pool
from shiftproof.jobs.results import Results
from shiftproof.methods.spec import parse_spec
from shiftproof.models.damage import describe_damage
from shiftproof.study.execute import scheduler
from shiftproof.study.execute.parallel import runner_on
from shiftproof.study.execute.runner import LocalRunner, Runner
from shiftproof.study.options import StudyOptions
from shiftproof.study.prepare.backbones import PreparedBackbone, prepare_backbones
from shiftproof.study.results import assemble, command_line
from shiftproof.study.results.alarms import unmet_bound
from shiftproof.study.storage import manifest
from shiftproof.study.storage.folder import StudyFolder


class _Plan(NamedTuple):
    """One backbone's work. `runner` does what workers can share, and `local` the rest."""

    local: LocalRunner
    runner: Runner
    schedule: scheduler.Schedule


def run_study(options: StudyOptions, out: Path, progress: Progress) -> Results:
    """Train each method on each backbone with each seed, measure them all, and recommend one."""
    folder = StudyFolder(out)
    check_outside(folder.path, [options.data, *options.sets.all_data()])
    begun = manifest.begun_in(folder)
    opened_pool = options.open_pool(options.training.device)
    with collected_warnings() as warnings, opened_pool as pool:
        # Prepare. Whatever is wrong with the input stops the study here.
        backbones = prepare_backbones(options, folder.checkpoints, begun, progress)
        requested = _manifest(options, backbones)
        manifest.continued(folder, requested)
        plans = {each.tag: _plan(each, folder, pool, progress) for each in backbones}
        schedules = [plan.schedule for plan in plans.values()]
        scheduler.announce(schedules, progress, in_parallel=pool is not None)

        with manifest.opened(folder, requested, backbones[0].sets) as study:
            # Run.
            for _, runner, schedule in plans.values():
                failures = runner.train(schedule.training_seconds)
                manifest.keep_failures(study, schedule.runs, failures)
                manifest.keep_warnings(folder, study, warnings)
            if not folder.all_finished_runs(study):
                _tidy_up(list(plans.values()))
                cause = study["failed_runs"][0]["cause"]
                raise InputError(f"Every run failed: {cause}. No report was written.")

            # Measure.
            for tag, (local, runner, schedule) in plans.items():
                runs = folder.runs_on(tag, study)
                runner.measure(runs, schedule.sets_seconds)
                local.measure_parents(runs, schedule.parents_seconds)
                if options.sharpness:
                    local.measure_sharpness(runs, schedule.sharpness_seconds)

            # Judge. After folds, the winner is trained once more, on nearly all the images.
            if backbones[0].context.folds:
                best = parse_spec(assemble.recommended_method(folder, study, options.criteria))
                local, _, schedule = plans[best.backbone]
                local.train_final(best, schedule.estimates.get(best))

            # Report.
            manifest.keep_warnings(folder, study, warnings)
            _tidy_up(list(plans.values()))
            results = assemble.publish(folder, study, options.criteria)
    if unmet := unmet_bound(results, options.target.max_error):
        raise InputError(
            f"{unmet} {folder.report} shows what they give; `shiftproof calibrate` sets others."
        )
    return results


def _manifest(options: StudyOptions, backbones: Sequence[PreparedBackbone]) -> Manifest:
    command = command_line.compare_words(options, [each.context for each in backbones])
    requested = manifest.of_comparison(backbones, command, options.criteria)
    return requested | {"repeat_with": options.repeat_with}


def _plan(
    backbone: PreparedBackbone, folder: StudyFolder, pool: Pool | None, progress: Progress
) -> _Plan:
    takes_steps = any(fits_of(spec, 0) for spec in backbone.specs)
    backbone.context.announce(progress, takes_steps=takes_steps, with_data=backbone.tag is None)
    local = LocalRunner(folder, backbone.context, backbone.sets, progress)
    runner = runner_on(pool, local, backbone)
    schedule = scheduler.schedule_runs(local, backbone.specs, backbone.options)
    for spec, seed in schedule.training_seconds:
        if (run := folder.run(spec.text, seed)).is_damaged:
            progress.note(describe_damage(run.model, "It is trained again."))
    return _Plan(local, runner, schedule)


def _tidy_up(plans: Sequence[_Plan]) -> None:
    for local, _, schedule in plans:
        local.tidy_up(schedule.runs)
