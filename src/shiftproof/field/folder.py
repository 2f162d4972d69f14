"""The folder of the field job.

field.json                  what kind of job it is, and the choices that a second run repeats
model/                      the newest model
previous/N/                 each model that was replaced, with its results and report
to-label.csv, label.html    what to label next
labels.csv                  every label that was ever given
results.json, report.html, pictures/
backbones/                  networks that were trained or fine-tuned to serve as backbones
study/                      what `evaluate` measured on other sets
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, Literal

from shiftproof.core import files, formats, out_folder
from shiftproof.core.errors import InputError, warn
from shiftproof.field.members.planning import Plan
from shiftproof.jobs.folder import JobFolder
from shiftproof.models import saved
from shiftproof.models.classifier import Classifier
from shiftproof.models.damage import describe_damage, is_whole
from shiftproof.report.field.page import render

FORMAT = 1
_IDENTITY = "identity"
_COMMANDS = {"auto": "auto", "field-evaluation": "evaluate --field"}

Kind = Literal["auto", "field-evaluation"]


class FieldFolder(JobFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "field.json", FORMAT)
        self.model = path / "model"
        self.backbones = path / "backbones"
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

    def stored_plan(self, request: Mapping[str, Any]) -> Plan | None:
        """The earlier choices, if they were made for this very request."""
        stored = self._read()
        with formats.expecting_our_format(self.manifest):
            return Plan(**stored["plan"]) if stored.get("request") == request else None

    def store_plan(self, request: Mapping[str, Any], plan: Plan) -> None:
        self.write_manifest(self._read() | {"request": request, "plan": asdict(plan)})

    def update_plan(self, plan: Plan) -> None:
        self.store_plan(self._read()["request"], plan)

    def replace_model(
        self, model: Classifier, provenance: Mapping[str, Any], identity: str
    ) -> Path | None:
        """Returns where the old model went. One with the same `identity` stays as it is."""
        if self._holds(identity):
            return None
        if self.model.exists() and not is_whole(self.model):
            warn(describe_damage(self.model, "It was made again."))
        new, kept = self.path / f".model{files.PARTIAL}", None
        shutil.rmtree(new, ignore_errors=True)
        saved.save(model, new, {**provenance, _IDENTITY: identity})
        try:
            if self.model.exists():
                places = (self.path / "previous" / str(number) for number in count(1))
                kept = next(place for place in places if not (place / self.model.name).exists())
                kept.mkdir(parents=True, exist_ok=True)
                # The results go first, so that no kill leaves them beside another model.
                for old in (self.results, self.report, self.model):
                    if old.exists():
                        old.replace(kept / old.name)
            new.rename(self.model)
        except OSError as error:
            raise files.unwritable(self.model, error.strerror) from error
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

    def _holds(self, identity: str) -> bool:
        try:
            return is_whole(self.model) and saved.describe(self.model).get(_IDENTITY) == identity
        except InputError:
            return False

    def _read(self) -> dict[str, Any]:
        return self.read_manifest() or {}
