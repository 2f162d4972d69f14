"""The best model for the field, with the command's options as keywords."""

import dataclasses
import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.data.sources import Data
from shiftproof.field.auto import run_auto
from shiftproof.field.options import AutoOptions
from shiftproof.report.field.summary import summary_lines


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, AutoOptions):
    data: Data | None = dataclasses.field(default=None, kw_only=False)
    out: StrPath


class _Results(dict[str, Any]):
    """A notebook shows the summary in place of every key."""

    def _repr_html_(self) -> str:
        lines = html.escape("\n".join(summary_lines(self, Path(self["setup"]["out"]))))
        return f'<pre style="white-space: pre-wrap">{lines}</pre>'

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text("\n".join(summary_lines(self, Path(self["setup"]["out"]))))


@taking(_Arguments)
def auto(given: _Arguments) -> dict[str, Any]:
    """Make the most accurate model for the images in `field`, and write it into `out/model`.

    The arguments are the options of `shiftproof auto`. `data` and `field` may also be data in
    memory, and `labels` a dict from a path, or a position in the field, to its class. `cost` and
    `recall` are dicts by class. Called again with more `labels`, it updates `out`.

    Returns:
        The content of `results.json`. Its `field` has the accuracy there and its interval.

    Raises:
        InputError: If an input cannot be used. Also if the labels cannot show `max_error`; the
            model is then saved with the usual thresholds.
    """
    options, out = given.group(AutoOptions), Path(given.out)
    return _Results(run_auto(given.data, options, out, Progress(given.progress)))
