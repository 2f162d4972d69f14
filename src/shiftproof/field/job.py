"""The open job: the images, their features and their labels, in memory and in one folder."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.progress import Progress
from shiftproof.data.mirroring import mirrored_classes, named_as_mirrored
from shiftproof.data.sources import Data
from shiftproof.field.folder import FieldFolder
from shiftproof.field.images import earlier, units
from shiftproof.field.images.inputs import Inputs, open_inputs
from shiftproof.field.images.listing import FieldListing, Marks
from shiftproof.field.images.sample import FieldImages, rows_to_read
from shiftproof.field.labelling import asking, renaming
from shiftproof.field.labelling.answers import FEWEST_RANDOM, Answers
from shiftproof.field.labelling.asking import Examples
from shiftproof.field.labelling.spelling import tidy_name
from shiftproof.field.labelling.to_label import Ask
from shiftproof.field.members.knowing import Knowing
from shiftproof.field.members.team import Posed, Team
from shiftproof.field.options import AutoOptions
from shiftproof.field.results.outcome import Outcome
from shiftproof.field.results.publishing import publish
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import solve
from shiftproof.field.solving.teaching import worth_teaching
from shiftproof.field.solving.validation import WORTH
from shiftproof.jobs.folder import check_outside
from shiftproof.jobs.results import Results


class _StoppedError(Exception):
    pass


class FieldJob:
    """Open it with `opened`. It then takes labels, solves and saves as often as it is asked.

    Labels may be given and asked for in any thread, while others solve and train.
    """

    def __init__(
        self, data: Data | None, inputs: Inputs, folder: FieldFolder, warnings: list[str]
    ) -> None:
        self.data, self.inputs, self.folder, self._warnings = data, inputs, folder, warnings
        self._labelling, self._working = threading.RLock(), threading.RLock()
        self._field: FieldImages | None = None
        self._knowing: Knowing | None = None
        self._posed: Posed | None = None
        self._outcome: Outcome | None = None
        self._teaching: list[int] = []

    @classmethod
    @contextmanager
    def opened(
        cls, data: Data | None, options: AutoOptions, out: Path, progress: Progress
    ) -> Iterator["FieldJob"]:
        """Whatever is wrong with the lists and the labels stops the job here."""
        folder = FieldFolder(out)
        check_outside(out, [data, options.field])
        folder.check_ours("auto")
        with collected_warnings() as warnings, options.open_pool(options.device) as pool:
            inputs = replace(open_inputs(data, options, folder, progress), pool=pool)
            with folder.opened("auto"):
                if inputs.listing:
                    inputs.listing.ledger.write()
                if inputs.source and inputs.listing:
                    folder.keep_landmarks(renaming.landmarks_of(inputs.source))
                yield cls(data, inputs, folder, warnings)

    @property
    def listing(self) -> FieldListing:
        assert self.inputs.listing is not None
        return self.inputs.listing

    @property
    def labels_held(self) -> AbstractContextManager[object]:
        """Nobody changes the labels or the classes within this block."""
        return self._labelling

    def examples(self) -> Examples:
        return self._examples

    def asks(self, most: int | None = None) -> list[Ask]:
        """What to label next. It needs nothing read, and knows more after each `solve`."""
        marks, field = self._marks(), self._field
        assert marks is not None
        return asking.asks(marks, field.order if field else marks.order, self._teaching, most)

    def give(self, row: int, label: str, purpose: str) -> None:
        with self._changing_labels():
            self.listing.ledger.give(row, label, purpose)

    def withdraw(self, row: int) -> None:
        with self._changing_labels():
            self.listing.ledger.withdraw(self.listing.ledger.pictures[row])

    def add_class(self, name: str) -> None:
        with self._changing_labels():
            renaming.check_free(name, self.listing.ledger, self.folder.names)
            self.listing.ledger.add_classes([name])

    def rename_class(self, old: str, new: str) -> None:
        """The folder remembers it, so the data and the command can keep the old name."""
        if old not in self.listing.offered:
            raise InputError(f"There is no class {old!r}.")
        with self._working, self._labelling:
            names = {old: tidy_name(new)}
            renaming.check_free(new, self.listing.ledger, self.folder.names, old)
            self.folder.keep_names(renaming.joined(self.folder.names, names))
            self.listing.rename(names)
            self.inputs = self.inputs.renamed(names)
            vars(self).pop("_examples", None)
            if team := getattr(self, "_team", None):
                train = replace(team.train, classes=self.inputs.training_classes)
                self._team = replace(team, inputs=self.inputs, train=train)
            self.listing.ledger.write()

    def decide(
        self, *, cost: Mapping[str, float], recall: Mapping[str, float], coverage: float | None
    ) -> None:
        options = replace(self.inputs.options, cost=cost, recall=recall, coverage=coverage)
        options.check_names(self.listing.offered)
        with self._working:
            self.inputs, self._outcome = replace(self.inputs, options=options), None

    def read(self) -> None:
        """Choose the members, and read the images."""
        with self._working:
            self._team = Team.of(self.inputs, self.folder.backbones)
            train = self._team.train
            is_mirrored = (
                mirrored_classes(train)
                if len(train.known_labels.unique()) > 1
                else named_as_mirrored(train.classes)
            )
            self._mirrors = not is_mirrored
            self._read_field(self._marks())

    def ask(self) -> None:
        """Write the list and the page."""
        if self.inputs.listing:
            with self._labelling:
                asking.write_asks(self.folder.path, self.listing, self.asks(), self.examples())

    def solve(self) -> Outcome:
        """For the labels so far. It computes the features that are still missing."""
        with self._working:
            self._catch_up()
            if self._outcome is None:
                self._outcome = self._solved()
            return self._outcome

    def wants_training(self) -> bool:
        outcome, team = self.solve(), self._team
        if not (
            team.tuner
            and team.falls_short(outcome.posed.problem, outcome.solution, outcome.answers)
        ):
            return False
        return not team.tuner.has_started or self._is_behind(outcome)

    def train_members(self, stop: threading.Event | None = None) -> None:
        """Each network that is done is kept, also if it is stopped."""

        def check() -> None:
            if stop and stop.is_set():
                raise _StoppedError

        tuner = self._team.tuner
        assert tuner is not None
        try:
            with suppress(_StoppedError):
                if not tuner.has_started:
                    tuner.train_start(check)
                if (outcome := self.solve()).field and self._is_behind(outcome):
                    images = outcome.field.images.images
                    tuner.train_on_labels(images, outcome.answers, outcome.classes, check)
        finally:
            with self._working:
                self._posed = self._outcome = None

    def save(self, remark: str | None = None, *, interim: bool = False) -> Results:
        """Write everything. `remark` opens the report. No copy stays of an `interim` model."""
        with self._working:
            outcome = self.solve()
            self.ask()
            if outcome.field:
                with self._labelling:
                    earlier.keep(self.folder.labelled, outcome.field)
            return publish(outcome, self.data, self.folder, self._warnings, remark, interim=interim)

    def _is_behind(self, outcome: Outcome) -> bool:
        team, field, answers = self._team, outcome.field, outcome.answers
        has_labels = team.trains_on_labels and (answers.codes >= 0).sum() >= FEWEST_RANDOM
        return bool(
            field
            and has_labels
            and team.tuner
            and team.tuner.is_behind(field.images.images, answers, outcome.classes)
        )

    @cached_property
    def _examples(self) -> Examples:
        return asking.examples_of(self.inputs.source)

    @contextmanager
    def _changing_labels(self) -> Iterator[None]:
        with self._labelling, self.listing.ledger.changing():
            yield

    def _marks(self) -> Marks | None:
        with self._labelling:
            return self.listing.marks() if self.inputs.listing else None

    def _catch_up(self) -> None:
        """With the labels. Most change no image that is read, and so leave the problem as it is."""
        if (field := self._field) is None or (marks := self._marks()) is None:
            return
        if marks.classes != field.marks.classes or not np.array_equal(
            rows_to_read(marks, field.sampled), field.asked
        ):
            self._read_field(marks)
        elif not all(map(np.array_equal, vars(marks).values(), vars(field.marks).values())):
            self._field, self._outcome = replace(field, marks=marks), None

    def _read_field(self, marks: Marks | None) -> None:
        team, inputs, field = self._team, self.inputs, None
        if marks:
            most, skip_bad = team.plan.field_images, inputs.options.skip_bad
            field = FieldImages.read(
                self.listing, marks, most, team.canvas, inputs.progress, skip_bad
            )
            field = replace(field, worth=WORTH)
            with self._labelling:
                field = earlier.with_earlier(self.folder.labelled, field, team.canvas)
        train, self._field = units.with_units(team.train, field, mirrors=self._mirrors)
        classes = marks.classes if marks else train.classes
        if self._knowing is None or self._knowing.classes != classes:
            self._knowing = Knowing(inputs, team.frozen, train, classes)
        self._team, self._posed, self._outcome = replace(team, train=train), None, None

    def _solved(self) -> Outcome:
        field, options, known = self._field, self.inputs.options, self._knowing
        assert known is not None
        posed = self._posed = self._posed or self._team.pose(known, field)
        answers = field.answers if field else Answers.none()
        aims = Aims.by_name(known.classes, options.costs, options.recalls, options.target)
        solution = solve(posed.problem, answers, aims)
        self._teaching = []
        # A guarantee needs random labels, and a model needs some before it knows what it lacks.
        if field and options.max_error is None and answers.followed >= asking.FIRST_CHECKS:
            chosen = worth_teaching(posed.problem, answers, solution.said.log_probabilities)
            self._teaching = field.rows[chosen].tolist()
        return Outcome(self.inputs, self._team, posed, field, answers, aims, solution)
