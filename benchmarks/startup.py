"""How long the command takes to say what it can do."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Options, Row, ratio, timer


def help_page(options: Options) -> Iterator[Row]:
    ours, floor = (
        timer(partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True))
        for words in (["-m", "shiftproof", "--help"], ["-c", "import torch"])
    )
    found = ratio(ours, floor, options.seconds / 2)
    yield Row("`shiftproof --help`", "`import torch`", "≤ 0.2× the time", found)
