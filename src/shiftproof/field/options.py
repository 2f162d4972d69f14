"""What the user asked of the field job, checked before any work starts."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.settings import StrPath, flag
from shiftproof.core.text import a_few
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting.options import NetworkOptions
from shiftproof.jobs.pools import WorkerOptions
from shiftproof.models.metadata import ModelMetadata
from shiftproof.training.hardware import PRECISIONS

INT8 = "int8"


@dataclass(frozen=True, kw_only=True)
class FieldOptions(Reading):
    """The field images and their labels."""

    field: Data | None = None
    labels: StrPath | Sequence[StrPath] | Mapping[Any, object] | None = None

    def __post_init__(self) -> None:
        if self.field is None and self.given_labels:
            raise InputError("--labels names images of the field. Add --field DATA.")

    @property
    def given_labels(self) -> list[Path | Mapping[Any, object]]:
        if isinstance(self.labels, Mapping):
            return [self.labels] if self.labels else []
        return [Path(file).expanduser() for file in _listed("labels", self.labels)]


@dataclass(frozen=True, kw_only=True)
class AutoOptions(FieldOptions, NetworkOptions, WorkerOptions):
    """None leaves a choice to `auto`. `budget` is in minutes."""

    classes: str | Sequence[str] | None = None
    add_class: str | Sequence[str] | None = None
    normal: str | None = None
    same_mix: bool = False
    budget: float | None = None
    model: StrPath | Sequence[StrPath] | None = None
    fine_tune: bool = True
    cost: Mapping[str, float | str] = dataclasses.field(default_factory=dict)
    recall: Mapping[str, float | str] = dataclasses.field(default_factory=dict)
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
            if value is not None and not (is_number and 0 < value < math.inf):
                raise InputError(f"{flag(name)} must be a number above 0, got {value!r}.")
        if not isinstance(self.same_mix, bool):
            raise InputError(f"same_mix must be True or False, got {self.same_mix!r}.")
        if self.field is None and (self.same_mix or self.added_classes):
            raise InputError("--same-mix and --add-class are about the field. Add --field DATA.")
        if len(set(self.models)) < len(self.models):
            raise InputError("--model names one backbone twice. Give each once.")
        self.target, self.costs, self.recalls, self.class_names  # noqa: B018  (They check themselves.)
        if self.precision not in (None, INT8, *PRECISIONS):
            known = ", ".join([INT8, *PRECISIONS])
            raise InputError(f"Unknown precision {self.precision!r}. Choose {known}.")

    def renamed(self, names: Mapping[str, str]) -> "AutoOptions":
        """`normal` keeps the data's own name."""
        if not names:
            return self
        by_class: dict[str, Any] = {
            option: {names.get(name, name): x for name, x in getattr(self, option).items()}
            for option in ("cost", "recall", "describe")
        }
        classes, added = (
            [names.get(name, name) for name in own] or None
            for own in (self.class_names, self.added_classes)
        )
        return dataclasses.replace(self, classes=classes, add_class=added, **by_class)

    def check_names(self, classes: Sequence[str]) -> None:
        for option, names in (("--cost", self.costs), ("--recall", self.recalls)):
            if unknown := [name for name in names if name not in classes]:
                raise InputError(
                    f"{option}: there is no class {unknown[0]!r}"
                    f"{did_you_mean(unknown[0], classes)}. The classes are {a_few(classes, 10)}."
                )

    @property
    def class_names(self) -> tuple[str, ...]:
        if self.classes is None:
            return ()
        return (
            ModelMetadata(classes=self.classes)
            .with_classes_read(self.encoding)
            .class_names("auto", None)
        )

    @property
    def costs(self) -> dict[str, float]:
        return _by_class("--cost", self.cost, math.inf, "above 0, as in defective=20")

    @property
    def recalls(self) -> dict[str, float]:
        return _by_class("--recall", self.recall, 1, "between 0 and 1, as in defective=0.9")

    @property
    def minutes(self) -> float:
        return self.budget or 10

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


def _by_class(option: str, given: object, above: float, rule: str) -> dict[str, float]:
    fault = InputError(f"{option} takes a class and a number {rule}; got {given!r}.")
    try:
        found = {str(name): float(value) for name, value in given.items()}  # type: ignore[attr-defined]
    except (AttributeError, TypeError, ValueError):
        raise fault from None
    if not all(0 < value < above for value in found.values()):
        raise fault
    return found
