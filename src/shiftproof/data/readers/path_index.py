"""Which of some files a path means, though it was written on another machine or by a server."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from shiftproof.data.class_names import match_key, tidy
from shiftproof.data.readers.conventions import is_image_name

# Label Studio puts eight hex digits before an upload's name, and Roboflow a hash after it.
_UPLOAD = re.compile(r"(?:^|/)(?:[0-9a-f]{8}-([^/]+)|([^/]+?)\.rf\.\w+\.\w+)$")


class Match(NamedTuple):
    images: Sequence[int]
    depth: int
    """How many of the path's last parts they share."""


class PathIndex:
    """The work is linear in the number of paths."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._loose, self._strict = _Suffixes(paths, match_key), _Suffixes(paths, tidy)
        self._uploads = _Suffixes(paths, _as_uploaded)

    def longest(self, path: str) -> Match:
        """The images that share the longest ending with `path`, which may lack its suffix."""
        best = max(map(self._longest, _spellings(path)), key=lambda match: match.depth)
        if not best.images and (upload := _UPLOAD.search(unquote(path))):
            return self._uploads.longest(upload[1] or upload[2])
        return best

    def _longest(self, path: str) -> Match:
        match = self._loose.longest(path)
        if len(match.images) > 1 and (strict := self._strict.longest(path)).depth == match.depth:
            return strict
        return match


def parts_of(path: str) -> list[str]:
    """Last first."""
    return [part for part in path.replace("\\", "/").split("/")[::-1] if part not in ("", ".")]


def _spellings(path: str) -> Iterator[str]:
    yield path
    if "%" in path or "?" in path:
        address, _, query = path.partition("?")
        yield unquote(query[2:] if query.startswith("d=") else address)  # Label Studio's own files


def _as_uploaded(name: str) -> str:
    """Both tools drop or replace a name's odd characters."""
    return re.sub(r"[-_. ]+", "-", re.sub(r"[^-\w. ]", "", match_key(name)))


class _Suffixes:
    """A trie of the paths from their ends, of which only the visited branches are built."""

    def __init__(self, paths: Sequence[str], key: Callable[[str], str]) -> None:
        self._paths, self._key = paths, key
        self._branches: dict[tuple[str, ...], dict[str, list[int]]] = {}

    def longest(self, path: str) -> Match:
        images: Sequence[int] = range(len(self._paths))
        suffix: tuple[str, ...] = ()
        for part in map(self._key, parts_of(path)):
            if not (narrower := self._branch(suffix, images).get(part)):
                break
            images, suffix = narrower, (*suffix, part)
        return Match(images if suffix else (), len(suffix))

    def _branch(self, suffix: tuple[str, ...], images: Sequence[int]) -> dict[str, list[int]]:
        if (branch := self._branches.get(suffix)) is None:
            branch, stems, numbers = defaultdict(list), defaultdict(list), defaultdict(list)
            for image in images:
                for part in map(self._key, parts_of(self._paths[image])[len(suffix) :][:1]):
                    branch[part].append(image)
                    if not suffix and is_image_name(part):
                        stems[stem := part.rpartition(".")[0]].append(image)
                        if stem.isdecimal():  # A spreadsheet drops an id's leading zeros.
                            numbers[stem.lstrip("0") or "0"].append(image)
            branch = numbers | stems | branch
            if len(images) > 1:
                self._branches[suffix] = branch
        return branch
