"""Measure `auto` on real shifts, and print the tables. Run it again to go on."""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import torch

from benchmarks.field import tables, trials
from benchmarks.field.shift import Shift
from shiftproof.core import files
from shiftproof.core.allocator import keep_freed_memory
from shiftproof.core.progress import Progress
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import BEST
from shiftproof.field.options import AutoOptions
from shiftproof.training.hardware import Hardware

TRIALS = ("without-labels", "with-labels", "small-file", "skewed", "check", "baseline")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("root", type=Path, help="holds NAME/train and NAME/field for each shift")
    parser.add_argument("--out", type=Path, default=Path("studies/field"), help="for the results")
    parser.add_argument("--draws", type=int, default=10, help="random halvings with labels")
    parser.add_argument("--precision", help="as in auto; give another --out for each")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS, metavar="TRIAL")
    arguments = parser.parse_args()
    keep_freed_memory()
    folders, progress = sorted(x.parent for x in arguments.root.glob("*/field")), Progress(True)

    @cache
    def backbones() -> list:
        options = AutoOptions(precision=arguments.precision)
        hardware = Hardware.choose(precision=options.float_precision)
        available = Loader((3, 256, 256), hardware, progress, options)
        return available.load([each.name for each in BEST])

    @cache
    def shift(folder: Path) -> Shift:
        return Shift.read(folder, backbones(), progress)

    def work(trial: str, folder: Path, draw: int) -> Iterator[dict]:
        if trial == "baseline":
            return trials.baseline(folder, arguments.out / "wise" / folder.name)
        if trial == "check":
            return trials.check(shift(folder), folder)
        if trial == "without-labels":
            others = torch.cat([shift(other).features for other in folders if other != folder])
            return trials.without_labels(shift(folder), draw, others)
        return getattr(trials, trial.replace("-", "_"))(shift(folder), draw)

    draws = {"without-labels": 5, "with-labels": arguments.draws, "small-file": 5, "skewed": 3}
    results: dict = defaultdict(dict)
    for trial in TRIALS:
        # One shift is enough to check the commands, which take most of the time.
        for folder in folders[:1] if trial == "check" else folders:
            paths = [
                arguments.out / trial / f"{folder.name}-{draw}.json"
                for draw in range(draws.get(trial, 1))
            ]
            for draw, path in enumerate(paths if trial in arguments.only else ()):
                _once(path, partial(work, trial, folder, draw), progress)
            if all(path.exists() for path in paths):
                results[trial][folder.name] = [json.loads(path.read_text()) for path in paths]
    if all(len(results[trial]) == len(folders) for trial in TRIALS[:2]):
        print("\n".join(tables.lines(results)))


def _once(path: Path, work: Callable[[], Iterator[dict]], progress: Progress) -> None:
    if not path.exists():
        files.write_bytes(path, json.dumps(list(work())).encode())
        progress.now_and_then(f"Done: {path}")


if __name__ == "__main__":
    main()
