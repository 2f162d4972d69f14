"""The options of the field job, in groups as those of `options` are."""

from pathlib import Path
from typing import Annotated

import typer

from shiftproof.cli.options import Bands, Fit, PixelRange
from shiftproof.cli.options import _option as option

_FIELD, _MODEL = "The field", "The model"

AutoData = Annotated[
    str | None, typer.Argument(metavar="[DATA]", help="The labelled images.", show_default=False)
]
AutoOut = Annotated[Path, option("Options", "DIR", "The folder for the model and report.", "--out")]


class FieldOptions:
    field: Annotated[
        str | None,
        option(_FIELD, "DATA", "Images from where the model must work. They need no labels."),
    ]
    labels: Annotated[
        list[Path] | None,
        option(_FIELD, "FILE.csv", "Field labels, such as label.html saves. Repeats."),
    ]


class AutoOptions:
    classes: Annotated[
        str | None, option(_FIELD, "A,B", "With no DATA: start from these class names alone.")
    ]
    normal: Annotated[
        str | None,
        option(
            _MODEL, "CLASS", "The class with no defect, or none. Default: one named good, ok or so."
        ),
    ]
    cost: Annotated[
        list[str] | None,
        option(_MODEL, "CLASS=N", "Missing that class costs N times another error. Repeats."),
    ]
    recall: Annotated[
        list[str] | None,
        option(_MODEL, "CLASS=X", "Find at least this share of that class. Repeats."),
    ]
    add_class: Annotated[
        list[str] | None, option(_FIELD, "NAME", "A class that only the field has. Repeats.")
    ]
    same_mix: Annotated[
        bool | None,
        option(
            _FIELD,
            None,
            "Each class is about as common in the field as in DATA, so adapt without labels.",
            "--same-mix",
        ),
    ]
    budget: Annotated[
        float | None,
        option(_MODEL, "MINUTES", "The time to spend. Default: about 10 on two cores."),
    ]
    model: Annotated[
        list[str] | None,
        option(_MODEL, "NAME", "A backbone: a timm name, hf:NAME or a saved model. Repeats."),
    ]
    fine_tune: Annotated[
        bool | None,
        option(_MODEL, None, "Train a network where the frozen ones fall short. Default: yes."),
    ]
    max_megabytes: Annotated[
        float | None, option(_MODEL, "N", "The size limit for the model and its export.")
    ]
    max_error: Annotated[
        float | None,
        option(_MODEL, "X", "Guarantee this error among its answers in the field. Needs labels."),
    ]
    coverage: Annotated[
        float | None,
        option(
            _MODEL, "X", "The share of the field to answer, verified or not. Default: up to 0.95."
        ),
    ]
    precision: Annotated[
        str | None,
        option(_MODEL, "TYPE", "int8, float32, bfloat16 or float16. Default: the fastest."),
    ]
    workers: Annotated[
        int | None,
        option("Options", "N", "Processes that run the backbones. They take the GPUs in turn."),
    ]
    scheduler: Annotated[
        str | None,
        option("Options", "ADDRESS", "A Dask scheduler, or its file, whose workers run them."),
    ]
    fit: Fit
    pixel_range: PixelRange
    bands: Bands
    skip_bad: Annotated[
        bool | None, option("Options", None, "Leave out images that cannot be read.")
    ]
