"""The field job's results on standard output."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftproof.cli.tables import say


def show_field(results: Mapping[str, Any], folder: Path) -> None:
    # It needs Jinja and PyTorch, which --help does not.
    from shiftproof.report.field.summary import summary_lines

    say("\n".join(summary_lines(results, folder)))
