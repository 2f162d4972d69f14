"""Which level of nested folders names the classes, which the units and which the groups."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from shiftproof.core.errors import InputError, warn
from shiftproof.core.settings import choose
from shiftproof.core.text import a_few, in_unicode
from shiftproof.data.class_names import match_key, tidy
from shiftproof.data.readers.conventions import IMAGE_FOLDERS
from shiftproof.data.readers.listing import Listing, NoLabelsError
from shiftproof.data.readers.walking import Tree

Folders = Sequence[tuple[str, ...]]
"""For each image, the folders on the way to it."""

Levels = tuple[str, ...]
"""What each level names, from the top. Deeper levels name nothing."""

_ROLES = ("class", "unit", "group", "any")
_FEWEST_UNITS = 5  # Fewer folders are more often cameras or days than patients or clips.


def parse_levels(text: str | None) -> Levels:
    """From --folders, such as "group/class"."""
    parts = str(text).replace("\\", "/").strip("/").split("/") if text else []
    levels = tuple(choose(part.strip().lower(), _ROLES, "--folders") for part in parts)
    if any(levels.count(role) > 1 for role in _ROLES[:-1]):
        raise InputError(f"--folders {text}: names a level twice. Call the other one `any`.")
    return levels


def folders_to(files: Sequence[Path], top: Tree) -> Folders:
    start = top.path.parts
    inside = (x.parts[len(start) : -1] if x.parts[: len(start)] == start else () for x in files)
    spelt = cache(lambda folders: tuple(map(in_unicode, folders)))
    return list(map(spelt, inside))


def with_levels(listing: Listing, top: Tree, levels: Levels) -> Listing:
    """With the units and groups that its images' folders name, if they lie so deep."""
    if listing.home is None or not {"unit", "group"} & set(levels):
        return listing
    folders = folders_to(listing.home.files, top)
    if "class" in levels and not _reaches(folders, levels.index("class")):
        return listing
    units, groups = (
        [tidy(_name_at(own, levels.index(role))) if role in levels else "" for own in folders]
        for role in ("unit", "group")
    )
    return listing.declaring(units, groups)


def class_levels(folders: Folders, given: Levels, origin: str) -> Levels:
    """`given` may be meant for another of the command's sets, which is deeper."""
    if "class" in given and _reaches(folders, given.index("class")):
        return given
    if len(top := _names(folders, 0)) > 1 and not IMAGE_FOLDERS.isdisjoint(map(match_key, top)):
        raise NoLabelsError(
            f"{origin}: its folders {a_few(top)} seem only to store files. Put each image in a "
            "folder named after its class, give a table of their labels, or give --folders class."
        )
    below = _parting_level(folders, 0)
    if below is None:
        return ("class",)
    homes = defaultdict(set)
    for own in folders:
        homes[match_key(_name_at(own, below))].add(own[:1])
    if _reaches(folders, below) and any(len(x) > 1 for name, x in homes.items() if name):
        skipped = "any/" * (below - 1)
        raise InputError(
            f"{origin}: the classes could be {a_few(top, 3)}, or the folders inside "
            f"those, {a_few(_names(folders, below), 3)}. Say what each level is: --folders "
            f"group/{skipped}class for sites, unit/{skipped}class or class/{skipped}unit for "
            "patients or clips, or class alone to ignore the subfolders."
        )
    _warn_of_large_units(folders, below, origin)
    return ("class", *["any"] * (below - 1), "unit")


def field_levels(folders: Folders, given: Levels, classes: Sequence[str]) -> Levels:
    """A model's `classes` show which level is theirs, if any is."""
    known = set(map(match_key, classes))
    hits = Counter(
        at for own in set(folders) for at, name in enumerate(own) if match_key(name) in known
    )
    level = min(hits, key=lambda at: (-hits[at], at), default=None)
    if level is None and given:
        return tuple(role for role in given if role != "class") or ("any",)
    if level is not None and given[level : level + 1] == ("class",):
        return given
    levels = dict.fromkeys(range(max(map(len, folders))), "any")
    for at in (0, _parting_level(folders, level)) if level else (_parting_level(folders, level),):
        if at is not None and (count := len(_names(folders, at))) > 1:
            role = "unit" if count >= _FEWEST_UNITS else "group"
            levels[at] = "any" if role in levels.values() else role
    return tuple("class" if at == level else role for at, role in levels.items())


def _name_at(folders: tuple[str, ...], level: int) -> str:
    return folders[level] if level < len(folders) else ""


def _names(folders: Folders, level: int) -> list[str]:
    return sorted({_name_at(own, level) for own in folders} - {""})


def _reaches(folders: Folders, level: int) -> bool:
    """Whether most images lie that deep."""
    return 2 * sum(len(own) > level for own in folders) > len(folders)


def _parting_level(folders: Folders, above: int | None) -> int | None:
    """The first level below `above` that parts its images. Others only wrap, as in cat/images."""
    start, distinct = 0 if above is None else above + 1, set(folders)
    count = len({own[:start] for own in distinct})
    depths = range(start, max(map(len, distinct)))
    return next((at for at in depths if len({own[: at + 1] for own in distinct}) > count), None)


def _warn_of_large_units(folders: Folders, level: int, origin: str) -> None:
    sizes = Counter(own[: level + 1] for own in folders if len(own) > level)
    largest, size = sizes.most_common(1)[0]
    if size > 1 and 3 * size > sum(own[:1] == largest[:1] for own in folders):
        warn(
            f"{origin}: each subfolder of a class stays in one split, as a patient or a clip must, "
            f"and {'/'.join(largest)!r} is much of its class. If the images in it are independent, "
            "give --folders class."
        )
