"""The command that tests the papers' claims, one at a time or against the clock."""

import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import shiftproof
from shiftproof.cli import options as o
from shiftproof.cli import tables
from shiftproof.cli.keywords import keywords
from shiftproof.core.errors import InputError
from shiftproof.jobs.echo import flags

# A process of its own can be stopped at any moment, and takes its workers and its memory along.
# loky's tracker then cleans up after them, and need not say so.
PROGRAM: Sequence[str] = (sys.executable, "-W", "ignore:resource_tracker", "-m", "shiftproof")
_AT_ONCE = 3  # One network on 32 px images leaves most of a GPU idle.


def reproduce(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A claim. Without one, they are listed.")
    ] = None,
    scale: o.Scale = None,
    minutes: o.Minutes = None,
    out: o.ClaimsOut = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Put one of the papers' claims to the test. Run it again to resume."""
    arguments = keywords(locals())
    if minutes is not None:
        _against_the_clock(**arguments)
    elif name is None:
        tables.show_claims(shiftproof.list_claims())
    else:
        tables.show_evidence(shiftproof.reproduce(**arguments))


def _against_the_clock(
    minutes: float, progress: bool, name: str | None = None, **options: Any
) -> None:
    if not 0 < minutes < float("inf"):
        raise InputError(f"--minutes must be above 0 and finite, got {minutes}.")
    deadline = time.monotonic() + 60 * minutes
    names = [name] if name else _main_claims(options)
    words, status = flags(**options) + ["--quiet"] * (not progress), 0
    for position, each in enumerate(names):
        command = [*PROGRAM, "reproduce", each, *words]
        try:
            ended = subprocess.run(command, timeout=deadline - time.monotonic()).returncode
        except subprocess.TimeoutExpired:
            left = ", ".join(names[position:])
            tables.say(f"The time is up. Run the same command again to go on with {left}.")
            break
        status = status or (ended if ended >= 0 else 1)  # One failure does not stop the rest.
    else:
        if not (status or name):
            tables.say("Every main claim has its result.")
    raise typer.Exit(status)


def _main_claims(options: dict[str, Any]) -> list[str]:
    """Those that are left. `options` get this mode's defaults."""
    from shiftproof.api.reproduce import OUT, main_claims_left  # PyTorch is slow to import.
    from shiftproof.training.hardware import choose_device

    if options.setdefault("scale", "gpu") != "gpu":
        raise InputError("With no claim named, --minutes runs at --scale gpu. Drop --scale.")
    if "scheduler" not in options:
        if choose_device(options.get("device")).type == "cpu" and options.get("device") != "cpu":
            raise InputError("PyTorch finds no GPU. To run for weeks on the CPU, add --device cpu.")
        options.setdefault("workers", _AT_ONCE)
    return main_claims_left(options.get("out", OUT))
