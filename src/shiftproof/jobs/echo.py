"""Options as the words of a command line."""

import os
from collections.abc import Mapping

from shiftproof.core.settings import flag


def flags(**options: object) -> list[str]:
    """Options as words on the command line. Those that are None are left out."""
    words: list[str] = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, Mapping):
            for key, data in value.items():
                words += [flag(name), f"{key}={word(data)}"]
        elif isinstance(value, list | tuple):
            words += [each for item in value for each in (flag(name), word(item))]
        elif value is not None:
            words += [flag(name), word(value)]
    return words


def word(value: object) -> str:
    """What only Python can pass, a data set or a function, stands as its name in brackets."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, str | int | os.PathLike):
        return str(value)
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
