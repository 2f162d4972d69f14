"""The folder of the field job.

field.json                  what kind of job it is, and what its classes were
model/                      the newest model
previous/N/                 each model that was replaced, with its results and report
to-label.csv, label.html    what to label next
labels.csv                  every label that was ever given
labelled/                   the labelled pictures, which go on training when their field is gone
suspect-labels.csv          labels that look wrong
results.json, report.html, pictures/
backbones/                  the trained member's networks, from which its training goes on
study/                      what `evaluate` measured on other sets
"""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

from shiftproof.core import files, formats, out_folder
from shiftproof.core.errors import InputError, warn
from shiftproof.field.labelling.renaming import Landmarks, Names
from shiftproof.jobs.folder import JobFolder
from shiftproof.models import saved
from shiftproof.models.damage import describe_damage, is_whole
from shiftproof.models.sharing import share_networks
from shiftproof.report.field.page import render

FORMAT = 1
IDENTITY = "identity"
_COMMANDS = {"auto": "auto", "field-evaluation": "evaluate --field"}

Kind = Literal["auto", "field-evaluation"]


class FieldFolder(JobFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "field.json", FORMAT)
        self.model = path / "model"
        self.backbones = path / "backbones"
        self.labelled = path / "labelled"
        self._holds_interim = False
        self.study = path / "study"

    def check_ours(self, kind: Kind) -> None:
        """Refuse a folder that holds other work."""
        if (found := (self.read_manifest() or {"kind": kind}).get("kind")) != kind:
            raise InputError(
                f"{self.path}: holds the work of `{_COMMANDS.get(str(found), found)}`, and "
                "nothing is overwritten. Choose another --out."
            )

    @contextmanager
    def opened(self, kind: Kind) -> Iterator[None]:
        with out_folder.locked(self.path):
            self.check_ours(kind)
            if not self.manifest.is_file():
                self.write_manifest({"kind": kind})
            yield

    @property
    def landmarks(self) -> Landmarks | None:
        return (self.read_manifest() or {}).get("landmarks")

    def keep_landmarks(self, landmarks: Landmarks) -> None:
        if landmarks != self.landmarks:
            self.write_manifest((self.read_manifest() or {}) | {"landmarks": landmarks})

    @property
    def names(self) -> Names:
        return (self.read_manifest() or {}).get("names", {})

    def keep_names(self, names: Names) -> None:
        self.write_manifest((self.read_manifest() or {}) | {"names": names})

    def models(self) -> list[Path]:
        """Those that are whole, the newest first."""
        numbered = [x for x in self.path.glob("previous/*") if x.name.isdecimal()]
        older = [x / self.model.name for x in sorted(numbered, key=lambda x: -int(x.name))]
        return list(filter(is_whole, [self.model, *older]))

    def described(self, key: str) -> Any:
        """What the model's description has for `key`. None if there is no whole model."""
        try:
            return saved.describe(self.model).get(key) if is_whole(self.model) else None
        except InputError:
            return None

    def replace_model(self, write: Callable[[Path], None], *, interim: bool) -> Path | None:
        """Returns where the old model went. An `interim` one stays only if the job ends with it."""
        if self.model.exists() and not is_whole(self.model):
            warn(describe_damage(self.model, "It was made again."))
        new, old, kept = (*(self.path / f".{x}{files.PARTIAL}" for x in ("model", "old")), None)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        write(new)
        try:
            if self._holds_interim:
                self.model.rename(old)
            elif self.model.exists():
                places = (self.path / "previous" / str(number) for number in count(1))
                kept = next(place for place in places if not (place / self.model.name).exists())
                kept.mkdir(parents=True, exist_ok=True)
                # The results go first, so that no kill leaves them beside another model.
                for each in (self.results, self.report, self.model):
                    if each.exists():
                        each.replace(kept / each.name)
            new.rename(self.model)
        except OSError as error:
            raise files.unwritable(self.model, error.strerror) from error
        self._holds_interim = interim
        shutil.rmtree(old, ignore_errors=True)
        if kept and is_whole(kept / self.model.name):
            share_networks(kept / self.model.name, self.models())
        return kept

    def publish(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the results as they now stand in the file."""
        formats.write_json(self.results, results)
        return self.write_report()

    def write_report(self) -> dict[str, Any]:
        results = self.read_results()
        if results["kind"] == "auto" and not is_whole(self.model):
            damage = describe_damage(self.model, "It cannot be used. Run auto again to mend it.")
            warn(damage)
            results["warnings"].append(damage)
        self.write_page(render(results, self.path))
        return results
