"""What the user asked for, checked before any work starts."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.settings import StrPath, check_whole
from shiftproof.data.alterations import parse_alteration
from shiftproof.data.image_options import ImageOptions
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data
from shiftproof.evaluation.thresholds import Target
from shiftproof.methods.spec import Spec
from shiftproof.models.architectures import Builder
from shiftproof.models.hugging_face.zero_shot import check_descriptions, check_prompts
from shiftproof.models.start import Model
from shiftproof.verdict import Criteria

_CORRUPTION_MODES = ("none", "quick", "all", "bar")


NEAR_COPIES = "--near-copies"


class Begun(NamedTuple):
    """What work that is continued began with.

    Attributes:
        network: Its network's fingerprint.
        is_from_first_release: Its images decided no range, near-copies or mirroring. It goes on so.
        blocks: How many of the network's last blocks learn, if not all.
    """

    network: str | None
    is_from_first_release: bool
    blocks: int | None = None

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> "Begun":
        network, settings = request["inputs"].get("network"), request["settings"]
        return cls(network, NEAR_COPIES not in settings, settings.get("blocks"))


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(ImageOptions):
    """None leaves a choice to `defaults`."""

    model: Model | None = None
    pretrained: bool | None = None
    prompt: Sequence[str] | None = None
    describe: Mapping[str, str] = field(default_factory=dict)
    build: Builder | None = None
    size: int | None = None
    blocks: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    weight_decay: float | None = None
    flip: bool | None = None
    near_copies: bool | None = None
    limit: int | None = None
    hold_out: Sequence[str] = ()
    skip_bad: bool = False
    alter: str | None = None
    device: str | None = None
    precision: str | None = None
    compile: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        smallest = {"size": 8, "blocks": 1, "epochs": 1, "batch_size": 2, "limit": 2}
        for name, least in smallest.items():
            check_whole(name, getattr(self, name), least)
        parse_alteration(self.alter)
        if not (
            isinstance(self.hold_out, list | tuple)
            and all(isinstance(g, str) for g in self.hold_out)
        ):
            raise InputError(f"hold_out must be a list of group names, got {self.hold_out!r}.")
        if self.prompt is not None:
            check_prompts(self.prompt)
        check_descriptions(self.describe)
        if self.lr is not None and not (isinstance(self.lr, Real) and 0 < self.lr < math.inf):
            raise InputError(f"--lr must be above 0 and finite, got {self.lr!r}.")
        decay = self.weight_decay
        if decay is not None and not (isinstance(decay, Real) and 0 <= decay < math.inf):
            raise InputError(f"--weight-decay must be at least 0 and finite, got {decay!r}.")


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
class PlanOptions(Reading):
    """Which runs a study makes, and where.

    Attributes:
        seeds, folds: With neither, few images get folds, and others three seeds.
    """

    seeds: int | None = None
    folds: int | None = None
    controls: bool = False
    sharpness: bool = False
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_whole("seeds", self.seeds, 1)
        check_whole("folds", self.folds, 2)
        check_workers(self.workers, self.scheduler)
        if self.seeds and self.folds:
            raise InputError("--folds take the place of --seeds. Give one of the two.")


def check_workers(workers: int | None, scheduler: str | None) -> None:
    check_whole("workers", workers, 1)
    if workers and scheduler:
        raise InputError("A Dask cluster has its own workers. Drop --workers or --scheduler.")


@dataclass(frozen=True, kw_only=True)
class StudyOptions(PlanOptions):
    """All that a study is asked for.

    Attributes:
        specs: None for the defaults, which depend on the network.
        more_models: The backbones that follow `training.model`.
        begun_with: What the study that this one continues says of itself.
        units, quick_images: Those of the study's first backbone, for a later one.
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
    begun_with: Begun | None = None
    units: Mapping[str, Tensor] = field(default_factory=dict)
    quick_images: int | None = None


def check_outside(out: Path, inputs: Iterable[Data | None]) -> None:
    """Refuse to write inside a folder of images: the next read would take it for a class."""
    for data in inputs:
        is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
        if is_folder and out.resolve().is_relative_to(Path(str(data)).resolve()):
            raise InputError(f"{out}: lies inside the data in {data}. Choose an --out outside it.")
