"""Measure `auto` on real shifts, and print the tables. Run it again to go on."""

import argparse
import json
import tempfile
import warnings
from functools import partial
from pathlib import Path

from benchmarks.field import checks, methods, tables, trials
from benchmarks.field.shift import Shift
from shiftproof import InputWarning
from shiftproof.core import files
from shiftproof.core.allocator import keep_freed_memory

TRIALS = {
    "frozen": (trials.frozen, 100),
    "random_labels": (trials.random_labels, 100),
    "skewed": (trials.skewed, 24),
    "options": (trials.options, 10),
    "catching": (trials.catching, 100),
    "batches": (checks.batches, 100),
    "suspects": (checks.suspects, 3),
    "commands": (trials.commands, 2),
    "methods": (methods.methods, 2),
}
"""Each with its usual number of draws."""
_FOR_METHODS = ("meters", "blood", "maize")  # Here the frozen members fall short.


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("root", type=Path, help="holds NAME/train and NAME/field for each shift")
    parser.add_argument("--out", type=Path, default=Path("studies/field"), help="for the results")
    parser.add_argument("--draws", type=int, help="for each trial; each has a default of its own")
    parser.add_argument("--shifts", nargs="+", metavar="NAME", help="all by default")
    parser.add_argument("--only", nargs="*", choices=TRIALS, default=list(TRIALS), metavar="TRIAL")
    arguments = parser.parse_args()
    keep_freed_memory()
    warnings.simplefilter("ignore", InputWarning)
    for name in arguments.shifts or sorted(x.parent.name for x in arguments.root.glob("*/field")):
        shift, scratch = None, arguments.out / "scratch" / name
        for trial in arguments.only:
            work, draws = TRIALS[trial]
            if trial == "methods" and name not in _FOR_METHODS:
                continue
            work = partial(work, scratch=scratch) if trial in ("commands", "methods") else work
            for draw in range(arguments.draws or draws):
                if not (path := arguments.out / trial / f"{name}-{draw}.json").exists():
                    with tempfile.TemporaryDirectory() as folder:
                        shift = shift or Shift.read(arguments.root / name, Path(folder))
                    files.write_bytes(
                        path, json.dumps(list(work(shift, draw))).encode(), durable=False
                    )
    print("\n".join(tables.lines(arguments.out)))


if __name__ == "__main__":
    main()
