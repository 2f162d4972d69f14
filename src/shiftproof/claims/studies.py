"""An experiment that is a few comparisons, one table of their methods, and some checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shiftproof.claims.checks import Cell, Check, Reading, Readings, read
from shiftproof.claims.claim import ClaimContext, Evidence
from shiftproof.claims.measures.measure import Measure
from shiftproof.claims.study import Finished, StudyConfig
from shiftproof.claims.table import tabulated
from shiftproof.data.sources import check_present


@dataclass(frozen=True)
class Studies:
    """The table's gain is in the first of the `measures`.

    `checks` gives those of each study by its name, and `across` has those between studies.
    """

    studies: Sequence[StudyConfig]
    measures: Sequence[Measure]
    checks: Callable[[str], Sequence[Check]]
    expected_time: str
    across: Sequence[Check] = ()

    @property
    def all_checks(self) -> list[Check]:
        """Those of the methods that a study has. With several studies, each names its own."""
        return [
            replace(check, text=check.text + f" ({study.name})" * (len(self.studies) > 1))
            for study in self.studies
            for check in self.checks(study.name)
            if {cell.method for cell in (*check.plus, *check.minus)} <= set(study.methods)
        ] + list(self.across)

    def run(self, place: ClaimContext) -> Evidence:
        self._check_data(place)
        readings: dict[Cell, Reading] = {}
        settings, is_complete = [], True
        for study in self.studies:
            finished = study.run(place)
            settings.append(finished.setting)
            readings |= self._read(finished)
            is_complete &= all(len(finished.runs(each)) == study.seeds for each in study.methods)
        findings = [check.finding(readings, self.measures) for check in self.all_checks]
        methods = {study.name: study.methods for study in self.studies}
        evidence = tabulated(" ".join(settings), findings, methods, self.measures, readings)
        return replace(evidence, is_complete=is_complete)

    def _check_data(self, place: ClaimContext) -> None:
        """The last study's data must not be missed after hours."""
        needed = {data: True for study in self.studies for data in study.needed_data}
        for measure in self.measures:
            needed = {**measure.needs(place.data_root), **needed}
        for data, labelled in needed.items():
            check_present(data, place.reading, labelled=labelled)

    def _read(self, finished: Finished) -> Readings:
        study, readings = finished.declared, {}
        finished.place.progress.expect(0)  # Nothing has estimated these measures.
        with finished.place.progress.task("Measuring for the claim", len(study.methods)) as advance:
            for method in study.methods:
                for measure in self.measures:
                    if reading := read(finished, method, measure):
                        readings[Cell(study.name, method, measure.title)] = reading
                advance(1)
        return readings
