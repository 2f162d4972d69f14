"""Whether heat maps find the defects of `tiles`, and what they cost."""

import csv
import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import distance_transform_edt

import shiftproof
from benchmarks.timing import Options, Row, ratio, timer
from shiftproof.metrics.intervals import exact_interval

_NEAR = 0.1  # of a side
_GRID = 256
_TIMED_IMAGES = 16


def on_tiles(options: Options) -> Iterator[Row]:
    """The model has seen the field's images, and none of its labels."""
    assert options.data_root, "give --data-root, the folder that holds shifts/tiles"
    tiles, field = options.data_root / "shifts/tiles", options.scratch / "field"
    field.mkdir()
    for file in tiles.glob("field/*/*"):
        (field / file.name).write_bytes(file.read_bytes())
    shutil.copytree(tiles / "train", train := options.scratch / "train")
    units, out = options.scratch / "units.csv", options.scratch / "result"
    units.write_text(re.sub(r"(?m)^field/\w+/", "field/", (tiles / "units.csv").read_text()))
    shiftproof.auto(train, field=field, units=units, out=out, fine_tune=False, budget=60)
    yield from measured(out / "model", tiles, options)


def measured(folder: Path, tiles: Path, options: Options) -> Iterator[Row]:
    model, files = shiftproof.load(folder), sorted(tiles.glob("field/defective/*"))
    near = [near_defect(tiles / "masks" / f"{file.stem}.png") for file in files]
    maps = [answer.heatmap for answer in shiftproof.predict(model, files, heatmaps=True)]
    hits = sum(own[hottest(heatmap)] for own, heatmap in zip(near, maps, strict=True))
    with (tiles / "units.csv").open() as table:
        units = len({row[1] for row in csv.reader(table) if row[0].startswith("field/defective")})
    low, high = exact_interval(units * hits / len(files), units)  # A tile's images err together.
    yield Row(
        f"The hottest spot is on or by the defect, in {len(files)} images of {units} tiles",
        f"{np.mean(near):.0%} by chance",
        "≥ 80%",
        f"{hits / len(files):.0%} ({low:.0%} to {high:.0%})",
    )
    some, turns = files[:_TIMED_IMAGES], (options.scratch / str(n) for n in itertools.count())
    written = timer(lambda: shiftproof.predict(model, some, heatmaps=next(turns)))
    found = ratio(written, timer(lambda: shiftproof.predict(model, some)), options.seconds)
    yield Row("`predict` with heat maps, pictures written", "Without", "≤ 1.3× the time", found)


def near_defect(mask: Path) -> NDArray[np.bool_]:
    """On a square grid, so that a distance is a share of the picture's height and width."""
    with Image.open(mask) as picture:
        defect = Image.fromarray(np.asarray(picture.convert("L")) > 127).convert("F")
    on_grid = np.asarray(defect.resize((_GRID, _GRID), Image.Resampling.BOX)) > 0
    return distance_transform_edt(~on_grid) <= _NEAR * _GRID


def hottest(heatmap: NDArray[np.float32]) -> tuple[int, ...]:
    place = np.add(np.unravel_index(heatmap.argmax(), heatmap.shape), 0.5) / heatmap.shape
    return tuple((place * _GRID).astype(int))
