"""From a command's options to its function's keyword arguments."""

from typing import Any

from shiftproof.cli.config import read_config
from shiftproof.core.errors import InputError


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The `options` that were typed, over those in `--config`."""
    typed = {name: value for name, value in options.items() if value is not None}
    from_file = read_config(typed.pop("config"), options) if "config" in typed else {}
    for name in ("shift", "unlabelled", "anomaly"):
        if name in typed:
            typed[name] = from_file.get(name, {}) | _named_sets(name, typed[name])
    if "quiet" in typed:
        typed["progress"] = not typed.pop("quiet")
    return from_file | typed


def _named_sets(option: str, typed: list[str]) -> dict[str, str]:
    """`NAME=DATA` words as a mapping."""
    sets: dict[str, str] = {}
    for word in typed:
        name, _, data = word.partition("=")
        if not name or not data:
            raise InputError(
                f"--{option} {word}: write NAME=DATA, as in --{option} night=data/night."
            )
        if name in sets:
            raise InputError(f"--{option}: two sets are named {name!r}. Give each its own name.")
        sets[name] = data
    return sets
