"""Train each method with each seed, measure them all, and recommend one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shiftproof.core.errors import collected_warnings
from shiftproof.data.sources import Data, open_data
from shiftproof.methods.catalogue import DEFAULT_METHODS
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import Spec, parse_specs
from shiftproof.models.architectures import Builder
from shiftproof.study import command, manifest, results
from shiftproof.study.folder import StudyFolder
from shiftproof.study.progress import Progress
from shiftproof.study.schedule import Schedule
from shiftproof.study.sets import open_sets, with_corruptions
from shiftproof.study.settings import (
    SetOptions,
    StrPath,
    TrainingOptions,
    check_outside,
    check_whole,
    optional_path,
)
from shiftproof.study.setup import prepare
from shiftproof.study.verdict import Criteria, check_goal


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
        root = optional_path(data_root)
        parts = open_data(data, root=root)
        reported = open_sets(set_options, parts["train"].classes, root)
        setup = prepare(parts, training, display, reported)
        sets = with_corruptions(setup.reported, set_options)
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
        schedule = Schedule(folder, setup, sets, specs, seeds, display)

        with manifest.opened(folder, new, sets) as study:
            study["failed_runs"] = schedule.train(study["failed_runs"])
            study["warnings"] = list(dict.fromkeys(study["warnings"] + warnings))
            folder.write_manifest(study)
            schedule.measure(study)
            return results.publish(folder, study, criteria)


def _with_controls(specs: list[Spec], default_epochs: int) -> list[Spec]:
    """`specs` and their controls. A control that is dear gets its own."""
    controls = (control_for(spec, default_epochs) for spec in specs)
    extended = list(dict.fromkeys([*specs, *filter(None, controls)]))
    return specs if extended == specs else _with_controls(extended, default_epochs)
