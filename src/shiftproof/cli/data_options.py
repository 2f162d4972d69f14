"""The options that say how to read data, as groups like those of `options`."""

from pathlib import Path
from typing import Annotated

from shiftproof.cli.options import DataRoot
from shiftproof.cli.options import _option as option

_TABLES = "Tables"

Encoding = Annotated[
    str | None,
    option(_TABLES, "NAME", "Of text files, such as cp1251. Default: UTF-8 or UTF-16."),
]
PathColumn = Annotated[str | None, option(_TABLES, "NAME", "The column that names the images.")]
ImageRoot = Annotated[Path | None, option(_TABLES, "DIR", "The folder that holds the images.")]


Bgr = Annotated[
    bool | None, option(_TABLES, None, "An .npz file's arrays are BGR, not RGB.", "--bgr")
]


class DataOptions:
    data_root: DataRoot
    encoding: Encoding
    path_column: PathColumn
    label_column: Annotated[str | None, option(_TABLES, "NAME", "The column of the classes.")]
    image_root: ImageRoot
    units: Annotated[
        Path | None, option(_TABLES, "FILE", "A table path,unit: each image's patient or clip.")
    ]
    unit_column: Annotated[
        str | None, option(_TABLES, "NAME", "The column of the patients or clips, or `none`.")
    ]
    folders: Annotated[
        str | None,
        option(_TABLES, "LEVELS", "What nested folders name, such as group/class or class/unit."),
    ]
    bgr: Bgr


class FileListOptions:
    """For a table whose labels, if it has any, are not read."""

    encoding: Encoding
    path_column: PathColumn
    image_root: ImageRoot
    bgr: Bgr
