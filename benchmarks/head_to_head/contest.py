"""One shift, with the same images and labels for every tool."""

import csv
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

import shiftproof
from benchmarks.head_to_head import environments
from shiftproof.core.progress import Progress
from shiftproof.core.seeds import generator
from shiftproof.core.tables import write_csv
from shiftproof.data.sources import open_data
from shiftproof.field.members.extraction import extract
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import BEST
from shiftproof.training.hardware import Hardware

LABELS = 20


@dataclass(frozen=True)
class Contest:
    """Half of the field is given, as a flat folder in `scratch`, and the other half scores."""

    folder: Path
    scratch: Path

    def auto(self, options: Sequence[str], *, timed: bool) -> dict[int, dict]:
        """The command itself. If `timed`, its cache is cold. The second run adds to the first."""
        out, found = self.scratch / "out", {}
        command = [sys.executable, "-m", "shiftproof", "auto", self.folder / "train", *options]
        command += ["--field", self._flat, "--out", out]
        cold = os.environ | {"SHIFTPROOF_CACHE": str(self.scratch / "cache")} if timed else None
        seconds = 0.0
        for labels in (0, LABELS):
            more = ["--labels", self._answers(out)] if labels else []
            started = time.perf_counter()
            subprocess.run([*command, *more], check=True, env=cold, stdout=sys.stderr)
            seconds += time.perf_counter() - started
            answers = shiftproof.predict(out / "model", self._scored, cache=True)
            found[labels] = self._outcome([x.label for x in answers], seconds if timed else None)
        found[LABELS]["labelled"] = [int(x.stem) for x in self._listed(out)]
        return found

    def peer(self, tool: str, places: Path, labelled: Sequence[int]) -> dict:
        """`labelled` are the given images whose labels it gets."""
        name, _, variant = tool.partition("-")
        train = open_data(self.folder / "train")["train"]
        first = [self._given[index] for index in labelled]
        files = [file.absolute() for file in (*train.files, *first)]
        task = {
            "paths": list(map(str, files)),
            "labels": [file.parent.name for file in files],
            "variant": variant,
            "from_the_field": len(first),
            "scored": list(map(str, self._scored)),
            "features": str(self.scratch / "all.npz"),
            "bfloat16": Hardware.choose("cpu").precision == "bfloat16",
        }
        if on_features := name == "skada":
            field = [*first, *(file for file in self._given if file not in first)]
            parts = {"train": train.files, "field": field, "scored": self._scored}
            np.savez(task["features"], **self._features(parts))
        guesses, seconds = environments.ask(name, places, task, self.scratch)
        # Its time would leave out the features, which are nearly all of the work.
        return self._outcome(guesses, None if on_features else seconds)

    def _outcome(self, guesses: Sequence[str], seconds: float | None) -> dict:
        right = (x == file.parent.name for x, file in zip(guesses, self._scored, strict=True))
        return {"seconds": seconds, "right": "".join(str(int(own)) for own in right)}

    def _features(self, parts: dict[str, Sequence[Path]]) -> dict[str, np.ndarray]:
        progress, rows, every = Progress(False), {}, []
        loaded = Loader((3, 256, 256), Hardware.choose(), progress)
        backbones = loaded.load([each.name for each in BEST])
        for part in ("train", "field"):
            source = open_data(self.folder / part)["train"]
            rows |= {file.absolute(): len(rows) + at for at, file in enumerate(source.files)}
            images = source.read(backbones[0].backbone.canvas).images
            own = extract(backbones, {part: images}, progress)[part]
            every.append(np.hstack([each.values for each in own]))
        whole = np.vstack(every)
        return {name: whole[[rows[x.absolute()] for x in files]] for name, files in parts.items()}

    @cached_property
    def _halves(self) -> list[list[Path]]:
        files = open_data(self.folder / "field")["train"].files
        first = torch.randperm(len(files), generator=generator(0, "halves")).chunk(2)
        return [[files[row].absolute() for row in rows.tolist()] for rows in first]

    @property
    def _given(self) -> list[Path]:
        return self._halves[0]

    @property
    def _scored(self) -> list[Path]:
        return self._halves[1]

    @cached_property
    def _flat(self) -> Path:
        (flat := self.scratch / "field").mkdir()
        for index, file in enumerate(self._given):
            shutil.copy(file, flat / f"{index}{file.suffix}")
        return flat

    def _listed(self, out: Path) -> list[Path]:
        with (out / "to-label.csv").open(encoding="utf-8-sig", newline="") as file:
            return [Path(row["path"]) for row in csv.DictReader(file)][:LABELS]

    def _answers(self, out: Path) -> Path:
        rows = [(str(x), self._given[int(x.stem)].parent.name) for x in self._listed(out)]
        write_csv(self.scratch / "labels.csv", ["path", "label"], rows)
        return self.scratch / "labels.csv"
