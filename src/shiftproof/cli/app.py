"""The program: its commands, its messages and its exit status."""

import atexit
import errno
import gc
import io
import sys
import warnings
from contextlib import suppress
from typing import Annotated, Any

import typer

import shiftproof
from shiftproof.cli import tables
from shiftproof.cli.commands import images, live, models, reproduce, studies
from shiftproof.core.allocator import keep_freed_memory
from shiftproof.core.errors import InputError, InputWarning, warn
from shiftproof.core.files import unwritable
from shiftproof.core.launch import launched_as
from shiftproof.core.text import printable

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        tables.say(f"shiftproof {shiftproof.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Image classifiers that work on images unlike their training images. Start with auto."""
    place = launched_as()
    if place.processes > 1 and context.invoked_subcommand != "train":
        if place.rank:
            raise typer.Exit
        warn("Only train uses all of torchrun's processes. For compare, see --workers.")


for command in (
    *(studies.auto, live.app, studies.demo, studies.compare, models.train, studies.evaluate),
    *(models.predict, models.export, models.calibrate, models.adapt, models.merge),
    *(images.corrupt, images.check, studies.report, reproduce.reproduce),
):
    app.command()(command)


@app.command()
def methods() -> None:
    """List the methods and their settings."""
    tables.show_methods(shiftproof.list_methods())


def main() -> None:
    """Exit with 0 when done, 2 when the input is at fault, and 1 for anything else."""
    keep_freed_memory()
    atexit.register(gc.freeze)  # A last search for garbage would take half a second.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal keeps its locale's encoding. A file or a pipe gets that of --out.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            _run()
        except InputError as error:
            print(printable(f"Error: {error}"), file=sys.stderr)
            sys.exit(2)


def _run() -> None:
    try:
        try:
            app(prog_name="shiftproof")
        finally:
            with suppress(BrokenPipeError):
                print(end="", flush=True)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        with suppress(OSError):
            sys.stdout.close()  # Or Python would try again as it exits, and print the error.
        raise unwritable(error.filename or "The output", error.strerror) from error


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    kind = "Warning" if category is InputWarning else category.__name__
    if not launched_as().rank:
        print(printable(f"{kind}: {message}"), file=sys.stderr)
