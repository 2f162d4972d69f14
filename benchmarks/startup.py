"""How long the command takes to say what it can do."""

from collections.abc import Iterator

from benchmarks.timing import IMPORT_TORCH, Options, Row, python, ratio


def help_page(options: Options) -> Iterator[Row]:
    found = ratio(python("-m", "shiftproof", "--help"), IMPORT_TORCH, options.seconds / 2)
    yield Row("`shiftproof --help`", "`import torch`", "≤ 0.2× the time", found)
