"""Run the benchmarks, and print their table. The machine should be idle."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Options
from shiftproof.core.allocator import keep_freed_memory

BENCHMARKS = {  # name: (module, function)
    "step": ("step", "against_a_bare_step"),
    "epoch": ("epoch", "plain"),
    "augmentation": ("epoch", "augmented"),
    "corruptions": ("corruptions", "speed"),
    "agreement": ("corruptions", "agreement"),
    "prediction": ("prediction", "speed"),
    "one-image": ("prediction", "one_image"),
    "large-photos": ("prediction", "large_photos"),
    "interfaces": ("interfaces", "speed"),
    "heatmaps": ("heatmaps", "on_tiles"),
    "evaluation": ("evaluation", "six_runs"),
    "help": ("startup", "help_page"),
    "anchoring": ("methods", "anchoring"),
    "forde": ("methods", "forde"),
    "second-derivatives": ("methods", "second_derivatives"),
    "sam": ("methods", "sam"),
    "warm-up": ("methods", "warm_up"),
    "blocks": ("fine_tuning", "last_blocks"),
    "forde-by-default": ("methods", "forde_by_default"),
    "forde-memory": ("methods", "forde_memory"),
    "predict-memory": ("prediction", "memory"),
    "files": ("growth", "files"),
    "photos": ("growth", "photos"),
    "features": ("features", "speed"),
    "other-passes": ("features", "alternatives"),
    "eight-bits": ("eight_bits", "against_libraries"),
    "small-file": ("features", "small_file"),
    "auto": ("auto", "speed"),
    "auto-memory": ("auto", "memory"),
    "app": ("app", "waits"),
    "device-logits": ("accelerator", "logits"),
    "device-features": ("accelerator", "features"),
    "baseline": ("baseline", "on_a_cpu"),
    "gpu": ("baseline", "on_a_gpu"),
}


def run_here(name: str, arguments: argparse.Namespace) -> None:
    keep_freed_memory()  # As the command line does.
    module, function = BENCHMARKS[name]
    rows = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHIFTPROOF_CACHE"] = str(Path(scratch, "cache"))
        options = Options(
            Path(scratch), arguments.data_root, arguments.peers, arguments.seconds, arguments.seeds
        )
        for row in rows(options):
            print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--data-root", type=Path, help="where CIFAR-10 is, or is downloaded to")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="made if absent")
    parser.add_argument("--seconds", type=float, default=20, help="of turns for each ratio")
    parser.add_argument("--seeds", type=int, default=3, help="for the two baselines")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        run_here(arguments.here, arguments)
        return
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")
    print("| What | Against | Target | Measured |\n|---|---|---|---|", flush=True)
    # A process each, so that none inherits another's heap, threads or peak memory.
    command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--here"]
    failed = [name for name in arguments.names or BENCHMARKS if subprocess.call([*command, name])]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
