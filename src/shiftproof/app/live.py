"""The open job, kept solved while labels arrive."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from itertools import count
from typing import NamedTuple

from shiftproof.core.errors import InputError, warn
from shiftproof.core.progress import Advance, Progress
from shiftproof.field.job import FieldJob
from shiftproof.field.results.outcome import Outcome


class Watched(Progress):
    """Also tells a listener what is being done, or "" once that is over."""

    def __init__(self, visible: bool) -> None:
        super().__init__(visible)
        self.listener: Callable[[str], None] = lambda activity: None

    @contextmanager
    def task(self, title: str, units: float, seconds: float = 0.0) -> Iterator[Advance]:
        done = 0.0
        with super().task(title, units, seconds) as advance:

            def both(amount: float) -> None:
                nonlocal done
                advance(amount)
                done += amount
                self.listener(f"{title}: {min(done / max(units, 1), 1):.0%}")

            try:
                yield both
            finally:
                self.listener("")


class Solved(NamedTuple):
    """`number` counts from 1."""

    number: int
    outcome: Outcome


class LiveJob:
    """`learn` does the long work. The rest is for the server's threads.

    Attributes:
        version: Grows whenever a page has something new to show.
        networks: Held while the job solves or saves, or its model runs.
    """

    def __init__(self, job: FieldJob, progress: Watched) -> None:
        self.job, self.networks = job, threading.Lock()
        self.solved: Solved | None = None
        self.version, self.activity, self.problem = 0, "", ""
        self.listeners: list[Callable[[Solved], None]] = []
        self._versions, self._numbers = count(1), count(1)
        self._stale, self._stop = threading.Event(), threading.Event()
        self._trainer: threading.Thread | None = None
        self._may_train = True
        progress.listener = self._tell

    @property
    def outcome(self) -> Outcome:
        if self.solved is None:
            raise InputError("The model is not ready yet. Try again in a moment.")
        return self.solved.outcome

    def changed(self) -> None:
        """The labels, the classes or the aims are new."""
        self._stale.set()
        self._announce()

    def learn(self) -> None:
        """Read the images, and then solve after every change, until `stop` or Ctrl-C."""
        try:
            self.job.read()
            self._stale.set()
            while not self._stop.is_set():
                # Windows cannot interrupt a wait that has no end.
                if self._stale.wait(0.5):
                    self._stale.clear()
                    self._solve()
                    self._train_if_wanted()
        finally:
            self.stop()
            if self._trainer:
                self._trainer.join()

    def stop(self) -> None:
        self._stop.set()

    def _solve(self) -> None:
        try:
            with self.networks:
                solved = Solved(next(self._numbers), self.job.solve())
            for listener in self.listeners:
                listener(solved)
            self.solved, self.problem = solved, ""
        except InputError as error:
            if self.solved is None:
                raise
            self.problem = f"The figures are not up to date. {error}"
        self._announce()

    def _train_if_wanted(self) -> None:
        if self._may_train and self.job.wants_training():
            self._may_train = False
            self._trainer = threading.Thread(target=copy_context().run, args=[self._train])
            self._trainer.start()

    def _train(self) -> None:
        try:
            self.job.train_members(self._stop)
        except InputError as error:
            warn(f"No network is trained until the app starts again. {error}")
        else:
            self._may_train = True
        self.changed()

    def _tell(self, activity: str) -> None:
        if activity != self.activity:
            self.activity = activity
            self._announce()

    def _announce(self) -> None:
        self.version = next(self._versions)
