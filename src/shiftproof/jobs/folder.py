"""A command's output folder: whose work it holds, and whether a new command may go on with it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shiftproof.core import files, formats, out_folder
from shiftproof.core.errors import InputError


def check_outside(out: Path, inputs: Iterable[object], flag: str = "--out") -> None:
    """Refuse to write inside a folder of images: the next read would take it for a class."""
    for data in inputs:
        is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
        if is_folder and out.resolve().is_relative_to(Path(str(data)).resolve()):
            raise InputError(f"{out}: lies inside the data in {data}. Put {flag} outside it.")


Manifest = dict[str, Any]


_LATER_SETTINGS = {"by_class": None, "blocks": None}
"""What earlier work had, where it does not say."""


def differences_between(old: Manifest, new: Manifest) -> list[str]:
    if old["kind"] != new["kind"]:
        return [f"it is of the kind {old['kind']!r}"]
    settings = [
        f"{key} is {before} there, and {new['settings'].get(key)} here"
        for key, before in (_LATER_SETTINGS | old["settings"]).items()
        if new["settings"].get(key) != before
    ]
    if settings:  # Another size changes every fingerprint too, which would only add noise.
        return settings
    return [
        f"{name!r} {'differs' if name in new[part] else 'is there, and is not given here'}"
        for part in ("inputs", "sets")
        for name, fingerprint in old[part].items()
        if new[part].get(name) != fingerprint
    ]


class JobFolder:
    """A manifest that marks the folder as ours, and the results with their report."""

    def __init__(self, path: Path, manifest: str, newest_format: int) -> None:
        self.path, self._format = path, newest_format
        self.manifest = path / manifest
        self.results = path / "results.json"
        self.report = path / "report.html"

    def read_manifest(self) -> Manifest | None:
        """None for a folder that is absent or empty. Refuses one that holds other work."""
        if self.manifest.is_file():
            return formats.read_json(self.manifest, self._format)
        out_folder.check_free(self.path)
        return None

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        formats.write_json(self.manifest, {"format": self._format, **manifest})

    def read_results(self) -> dict[str, Any]:
        return formats.read_json(self.results, self._format)

    def write_page(self, page: str) -> None:
        files.write_bytes(self.report, page.encode(errors="replace"))
