"""The command that serves the live page."""

import gc
import sys
from typing import Annotated, Any

from shiftproof.cli import field_options as f
from shiftproof.cli import options as o
from shiftproof.cli.data_options import DataOptions
from shiftproof.cli.keywords import keywords, taking
from shiftproof.cli.options import _option as option

_Port = Annotated[int | None, option("Options", "N", "The port. Default: any that is free.")]
_Browser = Annotated[bool, option("Options", None, "Open the page in the browser.")]


@taking(f.FieldOptions, f.AutoOptions, o.TextOptions, DataOptions, o.DeviceOptions)
def app(
    out: f.AutoOut,
    data: f.AutoData = None,
    port: _Port = None,
    browser: _Browser = True,
    quiet: o.Quiet = False,
    **options: Any,
) -> None:
    """Label the field in a live page, watch the model learn, and download it."""
    given = keywords(locals())
    # It needs PyTorch, which --help does not. Collecting among its objects takes half a second,
    # each time, so they are kept out of the collector's sight.
    gc.disable()
    from shiftproof.app.run import run_app

    gc.freeze()
    gc.enable()
    sys.setswitchinterval(0.001)  # A request takes many turns with the thread that learns.
    run_app(**given)
