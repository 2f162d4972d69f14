"""The parts of a claim, each as a difference between cells of its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shiftproof.claims.findings import HIGHER, Estimate, Expectation, Finding
from shiftproof.claims.measures.measure import Answers, Column, Measure
from shiftproof.claims.study import Finished
from shiftproof.verdict import goals
from shiftproof.verdict.intervals import compare_one
from shiftproof.verdict.scores import Scorer, Scores


class Cell(NamedTuple):
    """A study's name, a method, and a measure's title."""

    study: str
    method: str
    measure: str


class Reading(NamedTuple):
    """A figure for each seed. An accuracy also has `scores`, which know its images."""

    by_seed: Mapping[int, float]
    scores: Scores | None = None


Readings = Mapping[Cell, Reading]


def read(study: Finished, method: str, measure: Measure) -> Reading | None:
    found = {run.seed: measure.read(study, run) for run in study.runs(method)}
    return reading_of(found, measure.kind)


def reading_of(
    found: Mapping[int, float | Answers | None], kind: goals.Measure = goals.Measure.ACCURACY
) -> Reading | None:
    """From what each seed gave."""
    if figures := {seed: own for seed, own in found.items() if isinstance(own, float | int)}:
        return Reading(figures)
    answers = {seed: own for seed, own in found.items() if isinstance(own, Mapping) and own}
    if not answers:
        return None
    truths = {name: truth for name, (truth, _) in next(iter(answers.values())).items()}
    correct = {name: np.array([own[name][1] for own in answers.values()]) for name in truths}
    scores = Scorer(goals.Goal(kind, tuple(truths)), truths)(list(answers), correct)
    return Reading(dict(zip(answers, scores.values.tolist(), strict=True)), scores)


def difference(readings: Readings, plus: Sequence[Cell], minus: Sequence[Cell]) -> Estimate | None:
    """Σ plus − Σ minus, seed by seed. None if no seed has them all.

    Two accuracies of one study get the verdict's interval, which allows for the images too.
    """
    cells = [*plus, *minus]
    seeds = set.intersection(*(set(readings[c].by_seed if c in readings else ()) for c in cells))
    if not seeds:
        return None
    titles = {cell.measure for cell in cells}
    pool = {
        str(cell): reading.scores
        for cell, reading in readings.items()
        if reading.scores and cell.study == plus[0].study and cell.measure in titles
    }
    if len(plus) == len(minus) == 1 and all(str(cell) in pool for cell in cells):
        gain = compare_one(pool, *map(str, cells))
        return Estimate(gain.value, *gain.interval or ())

    def total(some: Sequence[Cell], seed: int) -> float:
        return sum(readings[cell].by_seed[seed] for cell in some)

    return Estimate.of_repeats([total(plus, seed) - total(minus, seed) for seed in sorted(seeds)])


@dataclass(frozen=True)
class Check:
    text: str
    plus: Sequence[Cell]
    minus: Sequence[Cell] = ()
    expected: Expectation = HIGHER
    paper: str | None = None

    def finding(self, readings: Readings, measures: Sequence[Column]) -> Finding:
        in_points = next(m.in_points for m in measures if m.title == self.plus[0].measure)
        estimate = difference(readings, self.plus, self.minus)
        return Finding(self.text, estimate, self.expected, self.paper, in_points)


def versus(
    text: str,
    study: str,
    method: str,
    against: str,
    measure: Column,
    expected: Expectation = HIGHER,
    paper: str | None = None,
) -> Check:
    """`method` less `against`."""
    plus, minus = (Cell(study, each, measure.title) for each in (method, against))
    return Check(text, [plus], [minus], expected, paper)
