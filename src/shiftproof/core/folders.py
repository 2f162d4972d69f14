"""Keep the names of a user's folders out of the files that they hand on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_OUTSIDE = re.compile(r"(?:hf:|[^/\\=@]*[=@](?:hf:)?)?((?:~|\.\.|[A-Za-z]:)?[/\\].*[^/\\])[/\\]*")
"""A path that does not start from the working folder, perhaps after `hf:`, `NAME=` or `METHOD@`."""


def without_folders(content: Any, given: Iterable[str] = ()) -> Any:
    """JSON `content` in which each such path has only its last name, or what tells it from another.

    The paths are those that are `given`, and the texts in `content` that are nothing else.
    """
    paths = _paths(given)
    inside = tuple(path + separator for path in paths for separator in "/\\")
    paths |= {path for path in _paths(_texts(content)) if not path.startswith(inside)}
    parts = {path: re.split(r"[/\\]", path) for path in paths}
    ends = Counter(tuple(own[-n:]) for own in parts.values() for n in range(1, len(own) + 1))
    short = {f"{folder}/": "" for folder in (Path.cwd(), Path("~").expanduser()) if folder.name}
    for path, own in parts.items():
        kept = next((n for n in range(1, len(own)) if ends[tuple(own[-n:])] == 1), 1)
        short[path] = "/".join(own[-kept:])
        if len(own) > 2:  # Messages may name a file beside it.
            short.setdefault(path.removesuffix(own[-1]), "")
    known = "|".join(map(re.escape, sorted(short, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![\w./~-])(?:{known})")

    def shortened(value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda found: short[found[0]], value)
        if isinstance(value, Mapping):
            return {shortened(key): shortened(own) for key, own in value.items()}
        return type(value)(map(shortened, value)) if isinstance(value, list | tuple) else value

    return shortened(content)


def _paths(texts: Iterable[str]) -> set[str]:
    return {found[1] for text in texts if (found := _OUTSIDE.fullmatch(text))}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str) and ": " not in value:  # A message may begin with a path.
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for own in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(own)
