"""From a command's options to its function's keyword arguments."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from shiftproof.cli.config import read_config
from shiftproof.core.errors import InputError

Command = TypeVar("Command", bound=Callable[..., None])

_SET = "NAME=DATA", "night=data/night", "two sets are named {!r}. Give each its own name."
_PAIRS = dict.fromkeys(("shift", "unlabelled", "anomaly"), _SET) | {
    "describe": ("CLASS=TEXT", "'c3=cracked wall'", "{!r} is described twice. Keep one."),
    "cost": ("CLASS=N", "defective=20", "{!r} has two costs. Keep one."),
    "recall": ("CLASS=X", "defective=0.9", "{!r} has two recalls. Keep one."),
}


def taking(*groups: type) -> Callable[[Command], Command]:
    """Give a command the options of these groups, in place of its `**options`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for group in groups
            for name, kind in inspect.get_annotations(group).items()
        ]
        vars(command)["__signature__"] = signature.replace(parameters=own + shared)
        command.__annotations__ = {each.name: each.annotation for each in own + shared}
        return command

    return decorate


def keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's `arguments` that were typed, over those in `--config`."""
    options = {name: value for name, value in arguments.items() if name != "options"}
    options |= arguments.get("options", {})
    typed = {name: value for name, value in options.items() if value is not None}
    from_file = read_config(typed.pop("config"), options) if "config" in typed else {}
    for name in _PAIRS:
        if name in typed:
            typed[name] = from_file.get(name, {}) | _pairs(name, typed[name])
    if "quiet" in typed:
        typed["progress"] = not typed.pop("quiet")
    return from_file | typed


def _pairs(option: str, typed: list[str]) -> dict[str, str]:
    """`NAME=DATA` or `CLASS=TEXT` words as a mapping."""
    form, example, twice = _PAIRS[option]
    pairs: dict[str, str] = {}
    for word in typed:
        name, _, value = word.partition("=")
        if not name or not value:
            raise InputError(f"--{option} {word}: write {form}, as in --{option} {example}.")
        if name in pairs:
            raise InputError(f"--{option}: {twice.format(name)}")
        pairs[name] = value
    return pairs
