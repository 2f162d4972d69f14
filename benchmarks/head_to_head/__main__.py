"""Run `auto` and its peers on real shifts, and print the table. Run it again to go on."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.head_to_head.contest import LABELS, Contest
from benchmarks.head_to_head.environments import REQUIREMENTS
from benchmarks.head_to_head.table import table
from shiftproof.core import files

OURS = {"auto": [], "auto-same-mix": ["--same-mix"], "auto-quick": ["--budget", "2"]}
TOOLS = (*OURS, *REQUIREMENTS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.head_to_head", description=__doc__)
    parser.add_argument("root", type=Path, help="holds NAME/train and NAME/field for each shift")
    parser.add_argument("--out", type=Path, default=Path("studies/peers"), help="for the results")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="made if absent")
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=TOOLS, metavar="TOOL")
    arguments = parser.parse_args()
    folders = sorted(field.parent for field in arguments.root.glob("*/field"))
    paths = {tool: [arguments.out / tool / f"{x.name}.json" for x in folders] for tool in TOOLS}
    for tool in dict.fromkeys(["auto", *arguments.only]):  # It chooses the images to label.
        for folder, path, first in zip(folders, paths[tool], paths["auto"], strict=True):
            if not path.exists():
                with tempfile.TemporaryDirectory() as scratch:
                    contest = Contest(folder, Path(scratch))
                    if tool in OURS:
                        found = contest.auto(OURS[tool], timed=tool != "auto-same-mix")
                    else:
                        labelled = json.loads(first.read_text())["labelled"]
                        found = contest.peer(tool, arguments.peers, labelled)
                files.write_bytes(path, json.dumps(found).encode())
    results = {
        tool: [json.loads(path.read_text()) for path in own]
        for tool, own in paths.items()
        if all(path.exists() for path in own)
    }
    for labels in ("0", str(LABELS)):
        own = {tool: [shift[labels] for shift in shifts] for tool, shifts in results.items()}
        print("\n".join(table(f"{labels} labels", [x.name for x in folders], own)), end="\n\n")


if __name__ == "__main__":
    main()
