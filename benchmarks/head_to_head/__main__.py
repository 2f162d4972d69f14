"""Run `auto` and its peers on real shifts, and print the tables. Run it again to go on."""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.head_to_head.contest import LABELS, Contest
from benchmarks.head_to_head.environments import REQUIREMENTS
from benchmarks.head_to_head.table import table
from shiftproof.core import files

OURS = {"auto": [], "auto-same-mix": ["--same-mix"]}
TOOLS, COUNTS = (*OURS, *REQUIREMENTS, "skada-linear"), (0, LABELS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.head_to_head", description=__doc__)
    parser.add_argument("root", type=Path, help="holds NAME/train and NAME/field for each shift")
    parser.add_argument("--out", type=Path, default=Path("studies/peers"), help="for the results")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="made if absent")
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=TOOLS, metavar="TOOL")
    parser.add_argument("--labels", nargs="+", type=int, choices=COUNTS, default=COUNTS)
    arguments = parser.parse_args()
    names = sorted(field.parent.name for field in arguments.root.glob("*/field"))
    path = arguments.out / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    tools = dict.fromkeys(["auto", *arguments.only])  # `auto` chooses the images to label.
    for tool, labels, name in product(tools, arguments.labels, names):
        if _key(tool, labels, name) in results:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            contest = Contest(arguments.root / name, Path(scratch))
            if tool in OURS:
                found = contest.auto(OURS[tool], timed=tool == "auto")
            else:
                labelled = results[_key("auto", LABELS, name)]["labelled"][:labels]
                found = {labels: contest.peer(tool, arguments.peers, labelled)}
        results |= {_key(tool, count, name): own for count, own in found.items()}
        files.write_bytes(path, json.dumps(results).replace("}, ", "},\n ").encode())
    for labels in arguments.labels:
        every = {tool: [results.get(_key(tool, labels, x)) for x in names] for tool in TOOLS}
        whole = {tool: own for tool, own in every.items() if all(own)}
        print("\n".join(table(f"{labels} labels", names, whole)), end="\n\n")


def _key(tool: str, labels: int, shift: str) -> str:
    return f"{tool}/{labels}/{shift}"


if __name__ == "__main__":
    main()
