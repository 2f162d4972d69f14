"""How long someone who labels in the app has to wait. The browser's drawing is not counted."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from PIL import Image

from benchmarks.timing import Options, Row

_LABELS, _SECONDS_A_LABEL, _BEFORE_THE_MODEL = 200, 0.3, 30


def waits(options: Options) -> Iterator[Row]:
    """On `meters`, where a member trains. The field is filled up with crops of its images."""
    if options.data_root is None or not (shift := options.data_root / "meters").is_dir():
        yield Row("The app", "", "", "Needs meters/train and meters/field in --data-root")
        return
    for count in (1000, 10_000):
        work = options.scratch / str(count)
        _write_field(sorted(shift.glob("field/*/*")), work / "field", count)
        command = [sys.executable, "-m", "shiftproof", "app", shift / "train", "--no-browser"]
        command += ["--field", work / "field", "--out", work / "out", "--quiet"]
        started, cold = time.perf_counter(), os.environ | {"SHIFTPROOF_CACHE": str(work / "cache")}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=cold) as process:
            try:
                found = _label(process.stdout.readline().strip(), started)
            finally:
                process.kill()
        for what, seconds in found.items():
            middle, long = np.quantile(seconds, [0.5, 0.95])
            measured = f"{middle:.3g} s; {long:.3g} s at the 95th percentile of {len(seconds)}"
            yield Row(f"{what}, with {count:,} field images", "", "", measured)


def _label(address: str, started: float) -> dict[str, list[float]]:
    def get(path: str, body: dict | None = None) -> bytes:
        with urlopen(address + path, body and json.dumps(body).encode()) as response:
            return response.read()

    def state_when_solved(after: int) -> dict:
        state = json.loads(get("state"))
        while state["solved"] <= after:
            state = json.loads(get(f"state?after={state['version']}") or "null") or state
        return state

    found, state = defaultdict(list), state_when_solved(-1)
    get(f"pictures/{state['asks'][0]['id']}")
    found["The first image"].append(time.perf_counter() - started)
    for given in range(_LABELS):
        if given == _BEFORE_THE_MODEL:
            state = state_when_solved(0)
            found["The first figures"].append(time.perf_counter() - started)
        time.sleep(_SECONDS_A_LABEL)
        ask, asked = state["asks"][0], time.perf_counter()
        label = ask["name"].partition("-")[0]
        state = json.loads(get("answers", {"row": ask["id"], "label": label, **ask}))
        get(f"pictures/{state['asks'][0]['id']}")
        when = ", while a member trains" * state["activity"].startswith("Training")
        found[f"The next image{when}"].append(time.perf_counter() - asked)
        if state["solved"]:
            state = state_when_solved(state["solved"])
            found[f"New figures{when}"].append(time.perf_counter() - asked)
    return found


def _write_field(files: list[Path], folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    for index, cuts in enumerate(np.random.default_rng(0).uniform(0, 0.15, (count, 4))):
        with Image.open(file := files[index % len(files)]) as picture:
            box = abs(cuts - (0, 0, 1, 1)) * (picture.size * 2)
            picture.crop(box.tolist()).save(folder / f"{file.parent.name}-{index}.jpg")
