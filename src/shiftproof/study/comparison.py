"""Train each method with each seed, measure them all, and recommend one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shiftproof.core.errors import collected_warnings
from shiftproof.data.sources import Data, open_data
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import Spec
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
    optional_path,
)
from shiftproof.study.setup import Setup, prepare
from shiftproof.study.verdict import Criteria, check_goal


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What is asked for.

    Attributes:
        recipe: Fields of the recipe that no option sets, as a paper's schedule.
        repeat_with: The whole command that repeats the study, where `compare` cannot.
    """

    data: Data
    specs: Sequence[Spec]
    seeds: int
    training: TrainingOptions
    sets: SetOptions
    criteria: Criteria = field(default_factory=Criteria)
    data_root: StrPath | None = None
    controls: bool = False
    sharpness: bool = False
    recipe: Mapping[str, Any] = field(default_factory=dict)
    repeat_with: str | None = None

    def run(self, out: Path, progress: Progress) -> results.Results:
        folder = StudyFolder(out)
        check_outside(folder.path, [self.data, *self.sets.all_data()])
        folder.read_manifest()

        with collected_warnings() as warnings:
            root = optional_path(self.data_root)
            parts = open_data(self.data, root=root)
            reported = open_sets(self.sets, parts["train"].classes, root)
            setup = prepare(parts, self.training, progress, reported, self.recipe)
            sets = with_corruptions(setup.reported, self.sets)
            check_goal(self.criteria.goal, sets.truths)
            epochs, specs = setup.recipe.epochs, list(self.specs)
            if self.controls:
                specs = _with_controls(specs, epochs)
            new = manifest.new_manifest(
                kind="comparison",
                command=self._words(setup),
                classes=setup.blueprint.classes,
                setup=setup.describe(),
                settings=setup.settings(),
                inputs=setup.fingerprints(),
                sets=sets,
                methods=[manifest.method_entry(spec, epochs) for spec in specs],
                criteria=self.criteria,
            ) | {"repeat_with": self.repeat_with}
            manifest.continued(folder, new)
            setup.announce(progress)
            schedule = Schedule(folder, setup, sets, specs, self.seeds, progress, self.sharpness)

            with manifest.opened(folder, new, sets) as study:
                study["failed_runs"] = schedule.train(study["failed_runs"])
                manifest.keep_warnings(folder, study, warnings)
                schedule.measure(study)
                manifest.keep_warnings(folder, study, warnings)
                return results.publish(folder, study, self.criteria)

    def _words(self, setup: Setup) -> list[str]:
        return [
            *("shiftproof", "compare", command.word(self.data)),
            *command.training_flags(self.training, setup),
            *command.set_flags(self.sets),
            *command.flags(sharpness=self.sharpness or None, data_root=self.data_root),
        ]


def _with_controls(specs: list[Spec], default_epochs: int) -> list[Spec]:
    """`specs` and their controls. A control that is dear gets its own."""
    controls = (control_for(spec, default_epochs) for spec in specs)
    extended = list(dict.fromkeys([*specs, *filter(None, controls)]))
    return specs if extended == specs else _with_controls(extended, default_epochs)
