"""A command's options from a TOML file, with the same names as on the command line."""

import inspect
import tomllib
import typing
from collections.abc import Collection
from pathlib import Path
from typing import Any

from shiftproof.cli import data_options
from shiftproof.cli import options as declared
from shiftproof.core.errors import InputError, did_you_mean

Kind = tuple[str, tuple[type, ...]]
"""What a value must be, in words and as TOML's types."""

_BY_TYPE: dict[object, Kind] = {
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
    bool: ("true or false", (bool,)),
    str: ("text in quotes", (str,)),
    Path: ("text in quotes", (str,)),
    list[str]: ("a list of texts", (list,)),
}
_ONE_OR_MORE: Kind = ("text or a list of texts", (str, list))
_BY_METAVAR: dict[object, Kind] = {
    "SPEC,SPEC…": _ONE_OR_MORE,
    "CLASS=TEXT": ('a table of class = "text"', (dict,)),
    "NAME=DATA": ('a table of name = "data"', (dict,)),
}


def _kind_of(option: Any) -> Kind:
    optional, described = typing.get_args(option)
    return _BY_METAVAR.get(described.metavar) or _BY_TYPE[typing.get_args(optional)[0]]


_KINDS = {
    name: _kind_of(option)
    for module in (declared, data_options)
    for _, group in inspect.getmembers(module, inspect.isclass)
    if group.__module__ == module.__name__
    for name, option in inspect.get_annotations(group).items()
} | {"model": _ONE_OR_MORE}


def read_config(path: Path, options: Collection[str]) -> dict[str, Any]:
    """The file's values for a command that has these `options`. Paths are relative to the file."""
    known = [key for key in options if key in _KINDS]
    config: dict[str, Any] = {}
    for typed, value in _parse(path).items():
        key = typed.replace("-", "_")
        if key not in known:
            raise InputError(
                f"{path}: unknown key {typed!r}{did_you_mean(key, known)}. "
                f"This command takes {', '.join(known)}, at the top of the file."
            )
        if key in config:
            raise InputError(f"{path}: {key} is set twice. Set it once.")
        kind, types = _KINDS[key]
        items = value.values() if isinstance(value, dict) else value
        if type(value) not in types or (
            isinstance(value, dict | list) and not all(isinstance(item, str) for item in items)
        ):
            raise InputError(f"{path}: {typed} must be {kind}, got {value!r}.")
        try:
            config[key] = _resolve(key, value, path.parent)
        except (OSError, RuntimeError, ValueError) as error:  # Too long, or "~nobody".
            raise InputError(
                f"{path}: {typed} holds no usable path ({error}). Check it."
            ) from error
    return config


def _parse(path: Path) -> dict[str, Any]:
    from shiftproof.data.readers.delimited import read_text  # It needs PyTorch too.

    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: is not valid TOML: {error}. Write one key = value a line, with text in "
            "quotes and Windows paths in single quotes."
        ) from error


def _resolve(key: str, value: Any, folder: Path) -> Any:
    if key in ("data_root", "image_root", "units"):
        return folder / Path(value).expanduser()
    if key == "test":
        return _locate(value, folder)
    if key == "corruptions" and value not in ("none", "quick", "all", "bar"):
        return str(folder / Path(value).expanduser())
    if key == "scheduler" and (folder / value).is_file():
        return str(folder / value)
    if key == "model" and isinstance(value, list):
        return [_resolve(key, each, folder) for each in value]
    if key == "model":
        name, equals, file = value.rpartition("=")
        for start, rest in (("", value), (name + equals, file), ("hf:", value.removeprefix("hf:"))):
            if (folder / rest).exists():
                return f"{start}{folder / rest}"
    if isinstance(value, dict) and key != "describe":
        return {name: _locate(data, folder) for name, data in value.items()}
    return value


def _locate(data: str, folder: Path) -> str:
    from shiftproof.data.readers.named import known_name  # It needs PyTorch, which --help does not.

    path = folder / Path(data).expanduser()
    return data if known_name(data) and not path.exists() else str(path)
