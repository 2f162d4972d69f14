"""A comparison that claims draw on, and what they can read from it once it has run."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from torch import Tensor

from shiftproof.claims.claim import ClaimContext
from shiftproof.core.progress import Progress
from shiftproof.fitting.options import TrainingOptions
from shiftproof.methods.spec import parse_specs
from shiftproof.models import saved
from shiftproof.models.classifier import Classifier
from shiftproof.study.execute.runner import LocalRunner
from shiftproof.study.options import SetOptions, StudyOptions
from shiftproof.study.prepare.study import prepare_study
from shiftproof.study.storage.folder import RunFolder, StudyFolder
from shiftproof.study.study import run_study
from shiftproof.verdict import Criteria

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class StudyConfig:
    """`name` is its folder. Claims that give the same name and settings share its runs."""

    name: str
    data: str
    training: TrainingOptions
    methods: Sequence[str] = ()
    test: str | None = None
    shift: Mapping[str, str] = field(default_factory=dict)
    shifted_images: int | None = None
    goal: str | None = "test"
    seeds: int = 3
    recipe: Mapping[str, Any] = field(default_factory=dict)

    @property
    def needed_data(self) -> list[str]:
        return [data for data in (self.data, self.test, *self.shift.values()) if data]

    def of(self, *methods: str) -> "StudyConfig":
        """The table holds each method against the first."""
        return replace(self, methods=methods)

    def run(self, place: ClaimContext) -> "Finished":
        options = StudyOptions(
            data=self.data,
            specs=parse_specs(self.methods),
            seeds=self.seeds,
            training=replace(self.training, device=place.device),
            sets=SetOptions(test=self.test, shift=self.shift, corruptions="none"),
            criteria=Criteria(goal=self.goal, max_clean_loss=1),
            data_root=place.data_root,
            shifted_images=self.shifted_images,
            recipe=self.recipe,
            repeat_with=place.command,
            workers=place.workers,
            scheduler=place.scheduler,
        )
        folder = StudyFolder(place.studies / self.name)
        return Finished(
            self, place, options, folder, run_study(options, folder.path, place.progress)
        )


@dataclass(frozen=True, eq=False)
class Finished:
    declared: StudyConfig
    place: ClaimContext
    options: StudyOptions
    folder: StudyFolder
    results: Mapping[str, Any]
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def runner(self) -> LocalRunner:
        """The images, read again only for the measures that need them."""
        context, sets = prepare_study(self.options, self.folder.checkpoints, Progress(False))
        return LocalRunner(self.folder, context, sets, self.place.progress)

    @property
    def setting(self) -> str:
        setup, seeds = self.results["setup"], self.declared.seeds
        altered = f" with {setup['alteration']}" if setup["alteration"] else ""
        return (
            f"`{self.declared.name}` is `{setup['model']}` on {setup['splits']['train']:,} images "
            f"of {self.declared.data}{altered}, for {setup['recipe']['epochs']} epochs in "
            f"{setup['precision']}, over {seeds} seed{'s' * (seeds > 1)}."
        )

    def runs(self, method: str) -> list[RunFolder]:
        return [run for run in self.folder.finished_runs(method) if run.seed < self.declared.seeds]

    def record(self, run: RunFolder) -> Mapping[str, Any]:
        """The run's entry in `results.json`."""
        model = self.folder.relative(run.model)
        return next(entry for entry in self.results["runs"] if entry["model"] == model)

    def model(self, run: RunFolder, *, folded: bool = True) -> Classifier:
        context, load = self.runner.context, saved.load if folded else saved.load_as_trained
        return load(run.model, context.factory.builder).place(context.hardware.device)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Made once for all the runs."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def kept(
        self, run: RunFolder, name: str, compute: Callable[[], Mapping[str, Tensor]]
    ) -> dict[str, Tensor]:
        """Saved with the run, so that other claims and later calls find it."""
        if not run.has_logits(place := f"claims/{name}"):
            run.write_outputs(place, compute())
        return run.read_outputs(place)
