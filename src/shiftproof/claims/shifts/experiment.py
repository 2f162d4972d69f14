"""An experiment whose figures are means over some shifts in the data root."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Protocol

from torch import Tensor

from shiftproof.claims.checks import Cell, Check, Reading, reading_of
from shiftproof.claims.claim import ClaimContext, Evidence
from shiftproof.claims.measures.measure import Column, answers
from shiftproof.claims.table import tabulated
from shiftproof.core.errors import InputError
from shiftproof.data.image_set import ImageSet
from shiftproof.data.sources import check_present
from shiftproof.data.storage import default_root

FIELD, LABELLED, HOME = Column("No labels"), Column("20 labels"), Column("At home")
CONFIDENCE = Column("Confidence")
RESCUED, LOST = Column("FalseFalseTrue"), Column("TrueTrueFalse")
STEPS = Column("Steps", in_points=False)


class Rates(NamedTuple):
    """`values` (N,) from 0 to 1, such as how often each of the `images` was classified right."""

    images: ImageSet
    values: Tensor


class Outcome(NamedTuple):
    """What one method gave with one seed on one shift."""

    method: str
    seed: int
    found: Mapping[Column, Rates | float]


class Trial(Protocol):
    """Methods that can be held against each other. The table's gains are over the first."""

    @property
    def name(self) -> str: ...

    @property
    def methods(self) -> Sequence[str]: ...

    @property
    def setting(self) -> str: ...

    def outcomes(self, shift: Path, place: ClaimContext) -> Iterator[Outcome]: ...


@dataclass(frozen=True)
class OnShifts:
    """`shifts` names those of each trial."""

    trials: Sequence[Trial]
    shifts: Mapping[str, Sequence[str]]
    columns: Sequence[Column]
    checks: Sequence[Check]
    expected_time: str

    def run(self, place: ClaimContext) -> Evidence:
        names = list(dict.fromkeys(name for own in self.shifts.values() for name in own))
        folders = {name: find_shift(name, place) for name in names}
        found: dict[Cell, dict[int, dict[str, Rates | float]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for trial in self.trials:
            for shift in (folders[name] for name in self.shifts[trial.name]):
                for method, seed, own in trial.outcomes(shift, place):
                    alone = {Column(shift.name): own[FIELD]}
                    for column, value in (alone | dict(own)).items():
                        found[Cell(trial.name, method, column.title)][seed][shift.name] = value
        readings = {cell: _over_shifts(by_seed) for cell, by_seed in found.items()}
        findings = [check.finding(readings, self.columns) for check in self.checks]
        setting = [
            "Each figure is a mean over shifts.",
            *(f"{x.setting} Its shifts are {', '.join(self.shifts[x.name])}." for x in self.trials),
        ]
        methods = {trial.name: trial.methods for trial in self.trials}
        columns = [*self.columns, *map(Column, names)]
        return tabulated(" ".join(setting), findings, methods, columns, readings)


def find_shift(name: str, place: ClaimContext) -> Path:
    shift = (place.data_root or default_root()) / "shifts" / name
    if not (shift / "field").is_dir():
        raise InputError(
            f"{shift}: is missing. Put that shift there as {name}/train and {name}/field, both "
            "with class folders, or give another --data-root."
        )
    for part in ("train", "field"):
        check_present(shift / part, place.reading)
    return shift


def _over_shifts(by_seed: Mapping[int, Mapping[str, Rates | float]]) -> Reading:
    reading = reading_of(
        {
            seed: {n: answers(n, *x)[n] for n, x in own.items() if isinstance(x, Rates)}
            or fmean(x for x in own.values() if not isinstance(x, Rates))
            for seed, own in by_seed.items()
        }
    )
    assert reading is not None
    return reading
