"""What fine-tuning only the last blocks saves. Each side starts with an empty cache."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import shiftproof
from benchmarks.timing import Options, Row
from shiftproof.fitting.defaults import BEST


def last_blocks(options: Options) -> Iterator[Row]:
    """On the 500 photos of `office/field` in the data root."""
    if options.data_root is None or not (data := options.data_root / "office/field").is_dir():
        yield Row("`wise:blocks=2`", "", "", "Needs office/field in --data-root")
        return
    part, whole = (_seconds(data, options.scratch, method) for method in ("wise:blocks=2", "wise"))
    yield Row(
        "`train --method wise:blocks=2`: DINOv2 on 500 photos at 224 px",
        "`wise` on the whole network",
        "≤ 0.33× the time",
        f"{part / whole:.2f}× ({part:.0f} s and {whole:.0f} s)",
    )


def _seconds(data: Path, scratch: Path, method: str) -> float:
    folder = scratch / method.replace(":", "-")
    os.environ["SHIFTPROOF_CACHE"] = str(folder / "cache")
    started = time.perf_counter()
    shiftproof.train(data, model=BEST, method=method, out=folder / "model", progress=False)
    return time.perf_counter() - started
