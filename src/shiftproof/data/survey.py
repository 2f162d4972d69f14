"""What is in some sets of images, and what is wrong with them. No image is kept in memory."""

import hashlib
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from shiftproof.data.class_names import match_key
from shiftproof.data.source import Source


class _Seen(NamedTuple):
    digest: bytes
    width: int
    height: int
    is_grey: bool


class _Copy(NamedTuple):
    set: str
    name: str
    label: str | None


class Survey(NamedTuple):
    """`found` has the `sets`, and the groups of identical images. `digests` are by set."""

    found: dict[str, Any]
    digests: dict[str, list[bytes]]


def survey(sources: Mapping[str, Source], advance: Callable[[int], None]) -> Survey:
    sets, digests = {}, {}
    copies: dict[bytes, list[_Copy]] = defaultdict(list)
    for title, source in sources.items():
        seen, unreadable = _look_at(source, advance)
        named = list(source.named_labels())
        for index in sorted(seen):
            copies[seen[index].digest].append(_Copy(title, *named[index]))
        digests[title] = [seen[index].digest for index in sorted(seen)]
        counts = Counter(named[index][1] for index in seen)
        sets[title] = {
            "origin": source.origin,
            "images": len(seen),
            "classes": {name: counts[name] for name in source.classes},
            "grey": sum(one.is_grey for one in seen.values()),
            "width": _range([one.width for one in seen.values()]),
            "height": _range([one.height for one in seen.values()]),
            "unreadable": unreadable,
        }
    groups = [group for group in copies.values() if len(group) > 1]
    kinds: dict[str, Callable[[list[_Copy]], bool]] = {
        "duplicates": lambda group: len({copy.set for copy in group}) < len(group),
        "leaks": lambda group: len({copy.set for copy in group}) > 1,
        "conflicts": lambda group: len({match_key(c.label) for c in group if c.label}) > 1,
    }
    found = {"sets": sets} | {
        kind: [[copy._asdict() for copy in group] for group in groups if applies(group)]
        for kind, applies in kinds.items()
    }
    return Survey(found, digests)


def _look_at(source: Source, advance: Callable[[int], None]) -> tuple[dict[int, _Seen], list[str]]:
    seen = {}

    def look(index: int) -> None:
        picture = source.picture(index)
        digest = hashlib.sha256(repr(picture.size).encode())
        digest.update(picture.convert("RGB").tobytes())
        seen[index] = _Seen(digest.digest(), *picture.size, picture.mode == "L")

    return seen, list(source.visit(look, advance).values())


def _range(values: list[int]) -> dict[str, int] | None:
    if not values:
        return None
    return {"least": min(values), "median": statistics.median_low(values), "most": max(values)}
