"""One shift, on whose features `auto`'s own steps run for any part of its field."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.progress import Progress
from shiftproof.core.seeds import generator
from shiftproof.core.tables import write_csv
from shiftproof.data.readers.delimited import read_delimited
from shiftproof.field.job import FieldJob
from shiftproof.field.labelling.answers import UNLABELLED, Answers, followed, in_turns
from shiftproof.field.options import AutoOptions
from shiftproof.field.results.outcome import Outcome
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.solution import Solution
from shiftproof.field.solving.teaching import worth_teaching
from shiftproof.field.solving.validation import WORTH
from shiftproof.models.abstention import Assessment

ROUNDS = (0, 20, 50, 100)


def units_of(folder: Path) -> Path | None:
    return folder / "units.csv" if (folder / "units.csv").exists() else None


@dataclass(frozen=True, eq=False)
class Shift:
    """`problem` has the whole field, with the frozen members. `labels` are its true classes."""

    folder: Path
    classes: tuple[str, ...]
    problem: Problem
    labels: Tensor
    files: list[Path]
    outcome: Outcome

    @classmethod
    def read(cls, folder: Path, scratch: Path) -> "Shift":
        options = AutoOptions(field=folder / "field", units=units_of(folder))
        with FieldJob.opened(folder / "train", options, scratch, Progress(False)) as job:
            job.read()
            outcome = job.solve()
        files = [outcome.field.listing.source.files[row] for row in outcome.field.rows]
        return cls(
            folder, outcome.classes, outcome.posed.problem, outcome.answers.codes, files, outcome
        )

    def halves(self, draw: int, *, skewed: bool = False) -> tuple[Tensor, Tensor]:
        """The half that `auto` is given, in a random order, and the half that scores it.

        No unit is in both, and each second draw swaps the two. In a skewed field, a third of the
        classes stay whole, and a tenth of each other class.
        """
        draws, labels, units = generator(draw // 2, "halves"), self.labels, self.problem.units
        rows = torch.randperm(len(labels), generator=draws)
        if skewed:
            third = draw // 2 % min(3, len(self.classes))
            by_class = (rows[labels[rows] == label] for label in range(len(self.classes)))
            kept = [
                x if at % 3 == third else x[: -(-len(x) // 10)] for at, x in enumerate(by_class)
            ]
            rows = rows[torch.isin(rows, torch.cat(kept))]
        every = units[rows].unique()
        given = every[torch.randperm(len(every), generator=draws)][draw % 2 :: 2]
        is_given = torch.isin(units[rows], given)
        given = rows[is_given]
        return given[in_turns(units[given].numpy())], rows[~is_given]

    def copied(self, rows: Tensor, work: Path) -> dict[str, Path]:
        """`auto`'s options for a flat field in `work`, whose files are named by these `rows`."""
        (field := work / "field").mkdir(parents=True)
        copies = {self.files[x]: field / f"{x}{self.files[x].suffix}" for x in rows.tolist()}
        for file, copy in copies.items():
            shutil.copy(file, copy)
        options = {"field": field, "out": work / "out"}
        if units := units_of(self.folder):
            table = {self.folder / x.cells["path"]: x.cells for x in read_delimited(units).rows}
            kept = copies | {x: x for x in table if x.is_relative_to(self.folder / "train")}
            lines = [(str(copy.absolute()), table[file]["unit"]) for file, copy in kept.items()]
            write_csv(options.setdefault("units", work / "units.csv"), ["path", "unit"], lines)
        return options

    def next_labels(self, out: Path, count: int) -> dict[str, str]:
        """The true answers to the top open rows of the list of a `copied` field."""
        listed = read_delimited(out / "to-label.csv").rows if count else ()
        paths = [row.cells["path"] for row in listed if not row.cells["label"]][:count]
        return {path: self.classes[self.labels[int(Path(path).stem)]] for path in paths}

    def given(self, rows: Tensor, **changes: object) -> Problem:
        """These `rows` are the field folder, in the order of its list."""
        features, units = [own[rows] for own in self.problem.features], self.problem.units[rows]
        sample = torch.arange(len(rows))
        return replace(self.problem, features=features, sample=sample, units=units, **changes)

    def answers(self, rows: Tensor, checks: int, taught: list[int] | None = None) -> Answers:
        """The first `checks` open rows are answered, and the `taught` ones."""
        is_chosen = np.isin(np.arange(len(rows)), taught or [])
        is_answered = is_chosen | ((~is_chosen).cumsum() <= checks)
        codes = self.labels[rows].where(torch.from_numpy(is_answered), UNLABELLED)
        order, reached = torch.arange(len(rows)), followed(is_answered, is_chosen)
        return Answers(codes, codes, self.problem.units[rows], order, reached, order, worth=WORTH)

    def in_rounds(
        self, rows: Tensor, problem: Problem, solve
    ) -> Iterator[tuple[int, Answers, Solution]]:
        """As a user labels the list: from the top, with a run after each round."""
        taught, chosen, before = [], [], 0
        for count in ROUNDS:
            taught += chosen[: (count - before) // 2]
            answers = self.answers(rows, count - len(taught), taught)
            yield count, answers, (solution := solve(problem, answers))
            if before := count:
                chosen = worth_teaching(problem, answers, solution.said.log_probabilities)

    def said(self, problem: Problem, solution: Solution, rows: Tensor) -> Assessment:
        """What the saved model says. The `commands` trial holds this against `predict`."""
        features = [self.problem.features[index][rows] for index in problem.members]
        pooled = torch.cat(features[: len(problem.knowledge.pooled(problem.members))], dim=1)
        anomaly = 1 - (F.normalize(pooled) @ solution.references.features.T).amax(dim=1)
        logits = solution.head(torch.cat(features, dim=1))
        return solution.thresholds.assess(logits.log_softmax(dim=1), anomaly)


def scores(guesses: Tensor, abstains: Tensor, labels: Tensor) -> dict[str, float]:
    right = (guesses == labels).double()
    return {
        "accuracy": right.mean().item(),
        "balanced": float(np.mean([right[labels == label].mean() for label in labels.unique()])),
        "answered": 1 - abstains.double().mean().item(),
        "wrong answers": ((1 - right) * ~abstains).mean().item(),
        "scored": len(labels),
    }
