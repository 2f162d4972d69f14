"""The best model for the field, with the command's options as keywords."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.data.sources import Data
from shiftproof.field.auto import run_auto
from shiftproof.field.options import AutoOptions


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, AutoOptions):
    data: Data = dataclasses.field(kw_only=False)
    out: StrPath


@taking(_Arguments)
def auto(given: _Arguments) -> dict[str, Any]:
    """Make the most accurate model for the images in `field`, and write it into `out/model`.

    The arguments are the options of `shiftproof auto`. `data` and `field` may also be a
    `torch.utils.data.Dataset`. Called again with more `labels`, it updates `out` in seconds.

    Returns:
        The content of `results.json`. Its `field` has the accuracy there and its interval.

    Raises:
        InputError: If an input cannot be used. Also if the labels cannot show `max_error`; the
            model is then saved with the usual thresholds.
    """
    return run_auto(given.data, given.group(AutoOptions), Path(given.out), Progress(given.progress))
