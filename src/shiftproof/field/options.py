"""What the user asked of the field job, checked before any work starts."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.core.settings import StrPath, flag
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting.options import NetworkOptions
from shiftproof.jobs.pools import WorkerOptions
from shiftproof.training.hardware import PRECISIONS

INT8 = "int8"


@dataclass(frozen=True, kw_only=True)
class FieldOptions(Reading):
    """The field images and their labels."""

    field: Data | None = None
    labels: StrPath | Sequence[StrPath] | None = None

    def __post_init__(self) -> None:
        if self.field is None and self.label_files:
            raise InputError("--labels names images of the field. Add --field DATA.")

    @property
    def label_files(self) -> list[Path]:
        return [Path(file).expanduser() for file in _listed("labels", self.labels)]


@dataclass(frozen=True, kw_only=True)
class AutoOptions(FieldOptions, NetworkOptions, WorkerOptions):
    """None leaves a choice to `auto`. `budget` is in minutes."""

    add_class: str | Sequence[str] | None = None
    same_mix: bool = False
    budget: float = 10
    model: StrPath | Sequence[StrPath] | None = None
    fine_tune: bool = True
    max_error: float | None = None
    coverage: float | None = None
    max_megabytes: float | None = None

    def __post_init__(self) -> None:
        FieldOptions.__post_init__(self)
        NetworkOptions.__post_init__(self)
        WorkerOptions.__post_init__(self)
        for name in ("budget", "max_megabytes"):
            value = getattr(self, name)
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and 0 < value < math.inf) and (name, value) != (
                "max_megabytes",
                None,
            ):
                raise InputError(f"{flag(name)} must be a number above 0, got {value!r}.")
        if not isinstance(self.same_mix, bool):
            raise InputError(f"same_mix must be True or False, got {self.same_mix!r}.")
        if self.field is None and (self.same_mix or self.added_classes):
            raise InputError("--same-mix and --add-class are about the field. Add --field DATA.")
        if len(set(self.models)) < len(self.models):
            raise InputError("--model names one backbone twice. Give each once.")
        self.target  # noqa: B018  (It checks itself.)
        if self.precision not in (None, INT8, *PRECISIONS):
            known = ", ".join([INT8, *PRECISIONS])
            raise InputError(f"Unknown precision {self.precision!r}. Choose {known}.")

    @property
    def target(self) -> Target:
        return Target(max_error=self.max_error, coverage=self.coverage)

    @property
    def float_precision(self) -> str | None:
        """That of training, and of the backbones that have no 8-bit form."""
        return None if self.precision == INT8 else self.precision

    @property
    def models(self) -> list[str]:
        return _listed("model", self.model)

    @property
    def added_classes(self) -> list[str]:
        return _listed("add_class", self.add_class)


def _listed(name: str, given: object) -> list[str]:
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError(f"{name} takes a name or a path, or a list of them; got {given!r}.")
    return list(map(str, items))
