"""Run `auto` and its peers on real shifts, and print the table. Run it again to go on."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.field.shift import Shift
from benchmarks.field.tables import SPECIALIST
from benchmarks.head_to_head.contest import Contest
from benchmarks.head_to_head.environments import REQUIREMENTS
from benchmarks.head_to_head.table import table
from shiftproof.core import files

TOOLS = ("auto", *REQUIREMENTS)  # `auto` comes first, since it chooses the images to label.


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.head_to_head", description=__doc__)
    parser.add_argument("root", type=Path, help="holds NAME/train and NAME/field for each shift")
    parser.add_argument("--out", type=Path, default=Path("studies/peers"), help="for the results")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="made if absent")
    parser.add_argument("--shifts", nargs="+", default=SPECIALIST, metavar="NAME")
    arguments = parser.parse_args()
    path, names = arguments.out / "results.json", arguments.shifts
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in names:
        if not (missing := [tool for tool in TOOLS if f"{tool}/{name}" not in results]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            contest = Contest(
                Shift.read(arguments.root / name, Path(scratch, "all")), Path(scratch)
            )
            for tool in missing:
                ours = results.get(f"auto/{name}")
                found = contest.peer(tool, arguments.peers, ours) if ours else contest.auto()
                results[f"{tool}/{name}"] = found
                files.write_bytes(path, json.dumps(results).replace("}, ", "},\n ").encode())
    print("\n".join(table(names, {x: [results[f"{x}/{y}"] for y in names] for x in TOOLS})))


if __name__ == "__main__":
    main()
