"""The peak memory of `shiftproof predict` on 50,000 files, against that on 5,000."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = (5_000, 50_000)
COMMAND = (sys.executable, "-m", "shiftproof")


def peak_bytes(*words: object) -> int:
    process = subprocess.Popen([*COMMAND, *map(str, words), "--quiet"])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a saved model")
    model = parser.parse_args().model
    content = io.BytesIO()
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(content, "JPEG")
    peaks = []
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for index in range(count):
                (folder / f"{index}.jpg").write_bytes(content.getvalue())
            peaks.append(peak_bytes("predict", model, folder, "--out", folder / "out.csv"))
            assert len((folder / "out.csv").read_text().splitlines()) == count + 1
        print(f"{count:,} files: {peaks[-1] / 1e6:,.0f} MB")
    print(f"Ratio: {peaks[1] / peaks[0]:.3f}")


if __name__ == "__main__":
    main()
