"""One shift, with the same images and labels for every tool."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import shiftproof
from benchmarks.field.shift import ROUNDS, Shift
from benchmarks.head_to_head import environments
from shiftproof.core.tables import write_csv
from shiftproof.data.sources import open_data
from shiftproof.field.members.extraction import extract
from shiftproof.training.hardware import Hardware

_LABELS = 50


@dataclass(frozen=True)
class Contest:
    """Half of the field is given, and the other half scores."""

    shift: Shift
    scratch: Path

    def auto(self) -> dict:
        """The command itself, once for each round of labels, with a cold cache at first."""
        options, labels = self.shift.copied(self.shift.halves(0)[0], self.scratch), {}
        options["labels"], seconds = self.scratch / "labels.csv", []
        cold = os.environ | {"SHIFTPROOF_CACHE": str(self.scratch / "cache")}
        for count in (x for x in ROUNDS if x <= _LABELS):
            labels |= self.shift.next_labels(options["out"], count - len(labels))
            write_csv(options["labels"], ["path", "label"], list(labels.items()))
            command = [sys.executable, "-m", "shiftproof", "auto", self.shift.folder / "train"]
            command += [f"--{x}={options[x]}" for x in options if labels or x != "labels"]
            started = time.perf_counter()
            subprocess.run(command, check=True, env=cold, stdout=sys.stderr)
            seconds.append(time.perf_counter() - started)
        answers = shiftproof.predict(options["out"] / "model", self._scored, cache=True)
        found = self._outcome([each.label for each in answers], sum(seconds))
        return found | {"runs": seconds, "labelled": [int(Path(path).stem) for path in labels]}

    def peer(self, name: str, places: Path, ours: dict) -> dict:
        """It gets the labels that `auto` got, and may take as long."""
        train, labelled = open_data(self.shift.folder / "train")["train"], ours["labelled"]
        files = [*train.files, *(self.shift.files[row] for row in labelled)]
        task = {
            "paths": [str(file.absolute()) for file in files],
            "labels": [file.parent.name for file in files],
            "from_the_field": len(labelled),
            "scored": [str(file.absolute()) for file in self._scored],
            "features": str(self.scratch / "all.npz"),
            "bfloat16": Hardware.choose("cpu").precision == "bfloat16",
            "seconds": ours["seconds"],
        }
        if on_features := name == "skada":
            np.savez(task["features"], **self._features(train, labelled))
        guesses, seconds = environments.ask(name, places, task, self.scratch)
        # Its time would leave out the features, which are nearly all of the work.
        return self._outcome(guesses, None if on_features else seconds)

    def _outcome(self, guesses: Sequence[str], seconds: float | None) -> dict:
        """A string for each class, with a 1 for each of its images that was guessed right."""
        right = {}
        for guess, file in zip(guesses, self._scored, strict=True):
            right.setdefault(file.parent.name, []).append(str(int(guess == file.parent.name)))
        return {"seconds": seconds, "right": ["".join(own) for own in right.values()]}

    def _features(self, train, labelled: list[int]) -> dict[str, np.ndarray]:
        (given, scored), team = self.shift.halves(0), self.shift.outcome.team
        images, pooled = train.read(team.canvas).images, team.frozen[: len(team.plan.backbones)]
        parts = extract(pooled, {"train": images}, team.inputs.progress)["train"]
        field = self.shift.problem.pooled_features
        return {
            "train": np.hstack([each.values for each in parts]),
            "field": field[[*labelled, *(x for x in given.tolist() if x not in labelled)]].numpy(),
            "scored": field[scored].numpy(),
        }

    @property
    def _scored(self) -> list[Path]:
        return [self.shift.files[row] for row in self.shift.halves(0)[1]]
