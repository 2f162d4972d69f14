"""Progress on standard error: bars in a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from shiftproof.core.text import duration, printable

Advance = Callable[[float], None]

_SECONDS_BETWEEN_LINES = 30
_TOO_FAST = 10  # A task that starts this much faster than its estimate goes on from a checkpoint.


class Progress:
    """Shows the present task and, once `expect` is called, the time left for all of them."""

    def __init__(self, visible: bool) -> None:
        self._console = Console(stderr=True, quiet=not visible, markup=False, emoji=False)
        self._expected = self._done = self._resumed = 0.0
        self._started = self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        self._console.print(printable(text), highlight=False, soft_wrap=True)
        self._last_line = time.monotonic()

    def now_and_then(self, text: str) -> None:
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.note(text)

    def expect(self, seconds: float) -> None:
        """Start the clock for tasks whose estimates add up to `seconds`."""
        self._expected, self._started = seconds, time.monotonic()
        self._done = self._resumed = 0.0

    @contextmanager
    def task(self, title: str, units: float, seconds: float = 0.0) -> Iterator[Advance]:
        """Show a bar of `units`, which is estimated to take `seconds`."""
        bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[left]}"),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            disable=not self._console.is_terminal or self._console.quiet,
        )
        bar = bars.add_task(printable(title), total=units, left="")
        whole = bars.add_task("In all", total=self._expected, left="", visible=self._expected > 0)
        done_before, started = self._done, time.monotonic()

        def advance(amount: float) -> None:
            is_first = not bars.tasks[0].completed
            bars.advance(bar, amount)
            share = bars.tasks[0].percentage / 100
            if is_first and seconds * share > _TOO_FAST * (time.monotonic() - started):
                self._resumed += seconds * share
            self._done = done_before + seconds * share
            bars.update(whole, completed=self._done, left=self.time_left())
            if bars.disable:
                self.now_and_then(f"{title}: {share:.0%}  {self.time_left()}".rstrip())

        if not bars.disable:
            advance(0)
            bars.start()
        try:
            yield advance
        finally:
            if not bars.disable:
                bars.stop()
            self._done = done_before + seconds

    def time_left(self) -> str:
        if not self._expected:
            return ""
        # The estimates are corrected by the pace so far, but gently until a tenth is done.
        timed = self._done - self._resumed
        late = time.monotonic() - self._started - timed
        pace = 1 + late / max(timed, self._expected / 10, 5)
        return f"about {duration(max(self._expected - self._done, 0) * pace)} left"
