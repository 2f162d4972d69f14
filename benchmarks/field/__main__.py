"""Measure `auto` on real shifts, and print the tables. Run it again to go on."""

import argparse
import json
import tempfile
import warnings
from functools import partial
from pathlib import Path

from benchmarks.field import tables, trials
from benchmarks.field.shift import Shift
from shiftproof import InputWarning
from shiftproof.core import files
from shiftproof.core.allocator import keep_freed_memory

DRAWS = {
    "frozen": 100,
    "random_labels": 100,
    "skewed": 24,
    "options": 10,
    "catching": 100,
    "commands": 2,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("root", type=Path, help="holds NAME/train and NAME/field for each shift")
    parser.add_argument("--out", type=Path, default=Path("studies/field"), help="for the results")
    parser.add_argument("--draws", type=int, help="for each trial; each has a default of its own")
    parser.add_argument("--shifts", nargs="+", metavar="NAME", help="all by default")
    parser.add_argument("--only", nargs="*", choices=DRAWS, default=list(DRAWS), metavar="TRIAL")
    arguments = parser.parse_args()
    keep_freed_memory()
    warnings.simplefilter("ignore", InputWarning)
    for name in arguments.shifts or sorted(x.parent.name for x in arguments.root.glob("*/field")):
        shift, scratch = None, arguments.out / "scratch" / name
        for trial in arguments.only:
            work = (
                partial(trials.commands, scratch=scratch)
                if trial == "commands"
                else getattr(trials, trial)
            )
            for draw in range(arguments.draws or DRAWS[trial]):
                if not (path := arguments.out / trial / f"{name}-{draw}.json").exists():
                    with tempfile.TemporaryDirectory() as folder:
                        shift = shift or Shift.read(arguments.root / name, Path(folder))
                    files.write_bytes(
                        path, json.dumps(list(work(shift, draw))).encode(), durable=False
                    )
    print("\n".join(tables.lines(arguments.out)))


if __name__ == "__main__":
    main()
