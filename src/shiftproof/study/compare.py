"""Train each method with each seed, measure them all, and recommend one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.text import duration
from shiftproof.data.sources import Data, open_data
from shiftproof.data.splits import warn_of_leaks
from shiftproof.methods.catalogue import DEFAULT_METHODS
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import Spec, parse_specs
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.study import command, manifest, results
from shiftproof.study.folder import RunFolder, StudyFolder
from shiftproof.study.measuring import measure, model_facts
from shiftproof.study.progress import Progress
from shiftproof.study.runs import train_run, try_out
from shiftproof.study.sets import TEST, Sets, open_sets, read_sets, with_corruptions
from shiftproof.study.settings import (
    SetOptions,
    StrPath,
    TrainingOptions,
    check_outside,
    check_whole,
    optional_path,
)
from shiftproof.study.setup import Setup, prepare
from shiftproof.study.verdict import Criteria, check_goal
from shiftproof.training.loop import DivergenceError


def compare(
    data: Data,
    *,
    out: StrPath,
    methods: str | Sequence[str] | None = None,
    seeds: int = 3,
    model: str | Builder | None = None,
    pretrained: bool = False,
    size: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    flip: bool | None = None,
    limit: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    test: Data | None = None,
    shift: Mapping[str, Data] | None = None,
    anomaly: Mapping[str, Data] | None = None,
    corruptions: str = "quick",
    corrupted_images: int | None = None,
    data_root: StrPath | None = None,
    goal: str | None = None,
    max_clean_loss: float = 0.02,
    max_cost: float | None = None,
    controls: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Compare training methods on `data`, and write a study with its report into `out`.

    The arguments are the options of `shiftproof compare`. Any data may also be a
    `torch.utils.data.Dataset` of (image, label), and `model` a function that builds an
    `nn.Module`. Called again with the same `out`, it goes on from the finished runs.

    Returns:
        The content of `results.json`.

    Raises:
        InputError: Before training starts, if an input cannot be used.
    """
    specs = parse_specs(DEFAULT_METHODS if methods is None else methods)
    check_whole("seeds", seeds, 1)
    criteria = Criteria(goal, max_clean_loss, max_cost)
    training = TrainingOptions(
        model=model,
        pretrained=pretrained,
        size=size,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        weight_decay=weight_decay,
        flip=flip,
        limit=limit,
        device=device,
        precision=precision,
    )
    set_options = SetOptions(
        test=test,
        shift=shift or {},
        anomaly=anomaly or {},
        corruptions=corruptions,
        corrupted_images=corrupted_images,
    )
    folder, display = StudyFolder(Path(out)), Progress(progress)
    check_outside(folder.path, [data, *set_options.all_data()])
    folder.read_manifest()

    with collected_warnings() as warnings:
        setup, sets = _read(data, training, set_options, optional_path(data_root), display)
        check_goal(goal, sets.truths)
        if controls:
            specs = _with_controls(specs, setup.recipe.epochs)
        words = ["shiftproof", "compare", command.word(data)]
        words += command.training_flags(training, setup) + command.set_flags(set_options)
        new = manifest.new_manifest(
            kind="comparison",
            command=words + command.flags(data_root=data_root),
            classes=setup.blueprint.classes,
            setup=setup.describe(),
            settings=setup.settings(),
            inputs=setup.fingerprints(),
            sets=sets,
            methods=[manifest.method_entry(spec, setup.recipe.epochs) for spec in specs],
            criteria=criteria,
        )
        manifest.continued(folder, new)
        setup.announce(display)
        schedule = _Schedule(folder, setup, sets, specs, seeds, display)

    with manifest.opened(folder, new | {"warnings": warnings}, sets) as study:
        with collected_warnings(already=warnings):
            study["failed_runs"] = schedule.train()
        folder.write_manifest(study)
        schedule.measure(study)
        return results.publish(folder, study, criteria)


def _read(
    data: Data, training: TrainingOptions, options: SetOptions, root: Path | None, display: Progress
) -> tuple[Setup, Sets]:
    parts = open_data(data, root=root)
    classes = parts["train"].classes
    sources = open_sets(options, classes, root)
    if TEST in sources:
        parts[TEST] = sources.pop(TEST)
    setup = prepare(parts, training, display, needs_test=True)
    assert setup.splits.test is not None
    images = {TEST: setup.splits.test}
    images |= read_sets(sources, setup.blueprint.geometry, classes, display)
    warn_of_leaks(setup.splits.train, images)
    return setup, with_corruptions(images, options)


def _with_controls(specs: list[Spec], default_epochs: int) -> list[Spec]:
    """`specs` and their controls. A control that is dear gets its own."""
    controls = (control_for(spec, default_epochs) for spec in specs)
    extended = list(dict.fromkeys([*specs, *filter(None, controls)]))
    return specs if extended == specs else _with_controls(extended, default_epochs)


class _Schedule:
    """The work that a study still has to do, and how long each piece should take."""

    def __init__(
        self,
        folder: StudyFolder,
        setup: Setup,
        sets: Sets,
        specs: Sequence[Spec],
        seeds: int,
        progress: Progress,
    ) -> None:
        self.folder, self.setup, self.sets, self.progress = folder, setup, sets, progress
        # Seed by seed, so that a change in the machine's speed touches every method alike.
        runs = [(spec, seed) for seed in range(seeds) for spec in specs]
        self.pending = [run for run in runs if not folder.run(run[0].text, run[1]).is_finished]
        self.estimates = {spec: try_out(setup, spec) for spec in specs}

        per_image = sum(self.estimates[spec].seconds_per_image for spec, _ in runs)
        self.measuring_seconds = per_image * sets.count_images()
        training_seconds = sum(self.estimates[spec].run_seconds for spec, _ in self.pending)
        total = training_seconds + self.measuring_seconds
        done = len(runs) - len(self.pending)
        progress.note(
            f"Study:  {', '.join(spec.text for spec in specs)}; seeds: {seeds}; "
            + (f"{done} of {len(runs)} runs are finished already; " if done else "")
            + f"expect {'about' if self.pending else 'at most'} {duration(total)}"
        )
        progress.expect(total)

    def train(self) -> list[dict[str, Any]]:
        """Train the pending runs, and return those that failed. The others go on regardless."""
        failures = []
        for spec, seed in self.pending:
            try:
                self._train(spec, seed, self.folder.run(spec.text, seed))
            except (DivergenceError, torch.OutOfMemoryError, MemoryError) as error:
                diverged = isinstance(error, DivergenceError)
                cause = str(error) if diverged else "it ran out of memory; try a lower batch size"
                self.progress.note(f"{spec.text}, seed {seed} failed: {cause}")
                failures.append({"method": spec.text, "seed": seed, "cause": cause})
        return failures

    def measure(self, study: manifest.Manifest) -> None:
        runs = self.folder.all_finished_runs(study)
        if not runs:
            raise InputError(
                f"Every run failed: {study['failed_runs'][0]['cause']}. No report was written."
            )
        measure(
            self.folder,
            runs,
            self.sets,
            device=self.setup.hardware.device,
            builder=self.setup.blueprint.builder,
            progress=self.progress,
            seconds=self.measuring_seconds,
        )

    def _train(self, spec: Spec, seed: int, run: RunFolder) -> None:
        if run.is_finished:  # By another command, just before this one took the lock.
            return
        setup = self.setup
        trained = train_run(setup, spec, seed, self.progress, self.estimates[spec].run_seconds)
        run.clear()
        saved.save(trained.model, run.model, trained.provenance)
        shipped = saved.load(run.model, setup.blueprint.builder).place(setup.hardware.device)
        run.write_record(trained.record | model_facts(run, shipped, setup.splits.train.images))
