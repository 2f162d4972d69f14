"""What the user asked for, checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.settings import StrPath, check_whole
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting.options import TrainingOptions
from shiftproof.jobs.pools import WorkerOptions
from shiftproof.methods.spec import Spec
from shiftproof.models.start import Model
from shiftproof.verdict import Criteria

_CORRUPTION_MODES = ("none", "quick", "all", "bar")


@dataclass(frozen=True, kw_only=True)
class SetOptions:
    """What to measure on."""

    test: Data | None = None
    shift: Mapping[str, Data] = field(default_factory=dict)
    unlabelled: Mapping[str, Data] = field(default_factory=dict)
    anomaly: Mapping[str, Data] = field(default_factory=dict)
    restrict: Sequence[str] = ()
    corruptions: StrPath = "quick"
    corrupted_images: int | None = None
    adapt: bool = False

    def __post_init__(self) -> None:
        if self.official is not None and not self.official.is_dir():
            raise InputError(
                f"--corruptions must be none, quick, all, bar or a folder; got '{self.corruptions}'"
                f"{did_you_mean(str(self.corruptions), _CORRUPTION_MODES)}."
            )
        check_whole("corrupted_images", self.corrupted_images, 1)
        for kind, sets in (
            (kind, getattr(self, kind)) for kind in ("shift", "unlabelled", "anomaly")
        ):
            if not isinstance(sets, Mapping) or not all(isinstance(n, str) and n for n in sets):
                raise InputError(
                    f'{kind} must give each set a name, as in {kind}={{"night": "data/night"}}.'
                )

        if twice := self.shift.keys() & self.unlabelled.keys():
            raise InputError(f"Two sets are named {twice.pop()!r}. Give each its own name.")
        if isinstance(self.restrict, str) or not set(self.restrict) <= self.shift.keys():
            raise InputError(f"--restrict takes names of --shift sets, got {self.restrict!r}.")

    @property
    def official(self) -> Path | None:
        """The folder of corrupted images, if they are read and not made."""
        is_mode = self.corruptions in _CORRUPTION_MODES
        return None if is_mode else Path(str(self.corruptions)).expanduser()

    def all_data(self) -> list[Data | None]:
        named = (self.shift, self.unlabelled, self.anomaly)
        return [self.test, self.official, *(data for sets in named for data in sets.values())]


@dataclass(frozen=True, kw_only=True)
class PlanOptions(Reading, WorkerOptions):
    """Which runs a study makes, and where.

    Attributes:
        seeds, folds: With neither, few images get folds, and others three seeds.
    """

    seeds: int | None = None
    folds: int | None = None
    controls: bool = False
    sharpness: bool = False

    def __post_init__(self) -> None:
        check_whole("seeds", self.seeds, 1)
        check_whole("folds", self.folds, 2)
        super().__post_init__()
        if self.seeds and self.folds:
            raise InputError("--folds take the place of --seeds. Give one of the two.")


@dataclass(frozen=True, kw_only=True)
class StudyOptions(PlanOptions):
    """All that a study is asked for.

    Attributes:
        specs: None for the defaults, which depend on the network.
        more_models: The backbones that follow `training.model`.
        begun_with: The settings of the study that this one continues.
        known_copies, quick_images: Those of the study's first backbone, for a later one.
        shifted_images: The most to keep of each shifted set.
        recipe: Fields of the recipe that no option sets, as a paper's schedule.
        repeat_with: The whole command that repeats the study, where `compare` cannot.
    """

    data: Data
    specs: Sequence[Spec] | None
    training: TrainingOptions
    sets: SetOptions
    target: Target = field(default_factory=Target)
    criteria: Criteria = field(default_factory=Criteria)
    shifted_images: int | None = None
    recipe: Mapping[str, Any] = field(default_factory=dict)
    repeat_with: str | None = None
    more_models: Sequence[Model] = ()
    begun_with: Mapping[str, Any] | None = None
    known_copies: Mapping[str, Tensor] = field(default_factory=dict)
    quick_images: int | None = None
