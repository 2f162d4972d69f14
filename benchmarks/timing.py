"""Ratios from timings that take turns."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

Timer = Callable[[], float]
"""Does some work, and returns its seconds."""


class Options(NamedTuple):
    scratch: Path
    data_root: Path | None
    peers: Path
    seconds: float
    seeds: int


class Row(NamedTuple):
    what: str
    against: str
    target: str
    measured: str


def timer(work: Callable[[], object], wait: Callable[[], None] = lambda: None) -> Timer:
    """`wait` lets a device finish."""

    def timed() -> float:
        started = time.perf_counter()
        work()
        wait()
        return time.perf_counter() - started

    return timed


def python(*words: object) -> Timer:
    """A new interpreter with these arguments, from start to exit."""
    command = [sys.executable, *map(str, words)]
    return timer(lambda: subprocess.run(command, check=True, capture_output=True))


IMPORT_TORCH = python("-c", "import torch")


def watched(words: list) -> tuple[float, list[int]]:
    """A command's seconds, and its memory as time goes by, which is read from Linux's /proc."""
    command, memory = [sys.executable, "-m", "shiftproof", *map(str, words), "--quiet"], []
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            memory += [1024 * int(x) for x in re.findall(r"RssAnon:\s*(\d+)", status)]
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{words[0]} failed.")
    return time.perf_counter() - started, memory


def ratio(above: Timer, below: Timer, seconds: float, *, warm: bool = False) -> str:
    """The median ratio of neighbouring timings, and the range of its middle 95% by bootstrap.

    The sides take turns at going first, for `seconds` and at least four times. Unless they are
    `warm`, one turn before that is not counted.
    """
    if not warm:
        above(), below()
    ratios, deadline = [], time.perf_counter() + seconds
    while len(ratios) < 4 or time.perf_counter() < deadline:
        first, second, third, fourth = above(), below(), below(), above()
        ratios += [first / second, fourth / third]
    medians = np.median(np.random.default_rng(0).choice(ratios, (2000, len(ratios))), axis=1)
    middle, low, high = np.median(ratios), *np.quantile(medians, [0.025, 0.975])
    digits = 3 if middle < 1.1 else 2 if middle < 10 else 1
    return f"{middle:.{digits}f}× ({low:.{digits}f} to {high:.{digits}f})"
