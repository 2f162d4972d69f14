"""A study on disk. Whatever is there is complete, so a stopped study goes on from it.

study.json                  the settings, and fingerprints of the data
results.json, report.html   made from the rest, at any time
sets/                       each labelled set's labels, units, groups and file names
pictures/                   what the report shows
runs/METHOD/seed-N/         model/, run.json (written last), logits/, and what only some runs
                            have: saliency/, pace.json, suspect-labels.csv, sharpness.json,
                            merging.json
runs/METHOD/final/          after folds, the recommended method's model
parents/                    the weights that averaged models lie between
checkpoints/                what unfinished runs go on from
"""

import hashlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from shiftproof.core import files, formats
from shiftproof.core.text import file_name, stored_name
from shiftproof.jobs.folder import JobFolder
from shiftproof.models import saved
from shiftproof.models.damage import is_whole
from shiftproof.training import checkpoints
from shiftproof.verdict import GroundTruth

FORMAT = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def seed(self) -> int:
        return int(self.path.name.removeprefix("seed-"))

    def file_digest(self) -> str:
        with (self.model / saved.WEIGHTS).open("rb") as weights:
            return hashlib.file_digest(weights, "sha256").hexdigest()

    def weights_digest(self) -> str:
        """As that of a file in `parents/` with the same weights."""
        tensors = formats.read_tensors(self.model / saved.WEIGHTS)
        weights = {key: t for key, t in tensors.items() if not key.startswith(saved.BANK)}
        return hashlib.sha256(formats.tensor_bytes(weights, saved.FORMAT)).hexdigest()

    def prediction_rule(self) -> str:
        """Anchored models with equal weights may differ in this."""
        return str(saved.describe(self.model)["anchoring"])

    @property
    def has_record(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def is_finished(self) -> bool:
        """A run whose model was damaged since is made again."""
        return self.has_record and is_whole(self.model)

    @property
    def is_damaged(self) -> bool:
        return self.has_record and not self.is_finished

    def clear(self) -> None:
        """Remove what an unfinished attempt left."""
        shutil.rmtree(self.path, ignore_errors=True)

    def write_record(self, record: Mapping[str, Any]) -> None:
        self.write_note("run", record)

    def read_record(self) -> dict[str, Any]:
        return self._read(self.path / "run.json")

    def write_note(self, name: str, content: Mapping[str, Any]) -> None:
        formats.write_json(self.path / f"{name}.json", {"format": FORMAT, **content})

    def read_note(self, name: str) -> dict[str, Any] | None:
        path = self.path / f"{name}.json"
        return self._read(path) if path.is_file() else None

    def has_logits(self, set_name: str) -> bool:
        return self._logits(set_name).is_file()

    def write_outputs(self, set_name: str, outputs: Mapping[str, Tensor]) -> None:
        formats.write_tensors(self._logits(set_name), outputs, FORMAT)

    def read_outputs(self, set_name: str) -> dict[str, Tensor]:
        """`logits`, the anomaly scores that need more, and for an ensemble its diversity."""
        return formats.read_tensors(self._logits(set_name))

    def read_logits(self, set_name: str) -> Tensor:
        """(members, images, classes)."""
        return self.read_outputs(set_name)["logits"]

    def saliency(self, index: int, member: int) -> Path:
        return self.path / "saliency" / f"{index}-{member}.png"

    def _read(self, path: Path) -> dict[str, Any]:
        content = formats.read_json(path, FORMAT)
        del content["format"]
        return content

    def _logits(self, set_name: str) -> Path:
        return _set_path(self.path / "logits", set_name, ".safetensors")


class StudyFolder(JobFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "study.json", FORMAT)
        self.checkpoints = path / checkpoints.FOLDER

    def run(self, method: str, seed: int) -> RunFolder:
        return RunFolder(self.path / "runs" / file_name(method) / f"seed-{seed}")

    def final(self, method: str) -> RunFolder:
        return RunFolder(self.run(method, 0).path.with_name("final"))

    def parent(self, digest: str) -> Path:
        return self.path / "parents" / f"{file_name(digest)}.safetensors"

    def finished_runs(self, method: str) -> list[RunFolder]:
        records = self.run(method, 0).path.parent.glob("seed-*/run.json")
        return sorted((RunFolder(record.parent) for record in records), key=lambda run: run.seed)

    def all_finished_runs(self, manifest: Mapping[str, Any]) -> list[RunFolder]:
        return [run for entry in manifest["methods"] for run in self.finished_runs(entry["method"])]

    def runs_on(self, tag: str | None, manifest: Mapping[str, Any]) -> list[RunFolder]:
        """The finished runs of one backbone. The first has no `tag`."""
        own = [entry for entry in manifest["methods"] if entry.get("backbone") == tag]
        return self.all_finished_runs({"methods": own})

    def relative(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def picture(self, set_name: str, index: int) -> str:
        """The place of one image's picture, relative to the study."""
        return self.relative(_set_path(self.path / "pictures", set_name) / f"{index}.png")

    def write_truth(self, set_name: str, truth: GroundTruth, names: tuple[str, ...]) -> None:
        content = {
            "format": FORMAT,
            "names": names,
            "labels": truth.labels.tolist(),
            "units": truth.units.tolist(),
            "groups": None if truth.groups is None else truth.groups.tolist(),
            "group_names": truth.group_names,
            "folds": None if truth.folds is None else truth.folds.tolist(),
        }
        formats.write_json(self._truth(set_name), content)

    def read_truth(self, set_name: str) -> tuple[GroundTruth, list[str]]:
        """A labelled set's truth, and its images' names."""
        content = formats.read_json(self._truth(set_name), FORMAT)
        groups, folds = (
            None if content.get(key) is None else np.array(content[key])
            for key in ("groups", "folds")
        )
        labels, units = np.array(content["labels"]), np.array(content["units"])
        return GroundTruth(labels, units, groups, tuple(content["group_names"]), folds), content[
            "names"
        ]

    def holds_results(self, manifest: Mapping[str, Any]) -> bool:
        is_begun = any(path.is_file() for path in self.checkpoints.rglob("[!.]*"))
        return is_begun or self.results.exists() or bool(self.all_finished_runs(manifest))

    def sweep(self) -> None:
        """Remove what killed writers and finished workers left."""
        files.remove_partial_files(self.path)
        for path in [*sorted(self.checkpoints.rglob("*"), reverse=True), self.checkpoints]:
            with suppress(OSError):
                (path.unlink if path.suffix == ".lock" else path.rmdir)()

    def _truth(self, set_name: str) -> Path:
        return _set_path(self.path / "sets", set_name, ".json")


def pictures_of(set_name: str, fold: int | None) -> str:
    """The name under which a set's pictures lie. Each fold numbers its images from 0."""
    return set_name if fold is None else f"{set_name}/fold-{fold}"


def _set_path(folder: Path, set_name: str, suffix: str = "") -> Path:
    *kind, name = set_name.split("/", 1)
    folder = folder.joinpath(*map(file_name, kind))
    return folder / stored_name(folder, name, suffix)
