"""How time and memory grow with the data. The memory is read from Linux's /proc."""

import io
import multiprocessing
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.timing import Options, Row, ratio, timer
from shiftproof import compare
from shiftproof.data.batches import Examples
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_data

PHOTOS = 32


def files(options: Options) -> Iterator[Row]:
    """A whole study from a cold cache, imports aside. A tiny network leaves the data's own cost."""
    draws, found = np.random.default_rng(0), []
    for count in (10_000, 100_000):
        folder = options.scratch / str(count)
        for label in range(10):
            (folder / str(label)).mkdir(parents=True)
        for index in range(count):
            blots = Image.fromarray(draws.integers(256, size=(4, 4, 3), dtype=np.uint8))
            blots.resize((64, 64)).save(folder / str(index % 10) / f"{index}.jpg")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            found.append(fresh.submit(_study, folder).result())
    (seconds, peak), (more_seconds, more_peak) = found
    what, against = "A study of 100,000 image files", "One of 10,000"
    times = f"{more_seconds / seconds:.1f}× ({more_seconds:.0f} s and {seconds:.0f} s)"
    yield Row(what, against, "≤ 11× the time", times)
    peaks = f"{more_peak / peak:.2f}× ({more_peak / 1e6:,.0f} MB and {peak / 1e6:,.0f} MB)"
    yield Row("Its peak memory, mapped files aside", "The same", "≤ 1.5×", peaks)


def _study(folder: Path) -> tuple[float, int]:
    def watch() -> None:
        while True:
            status = Path("/proc/self/status").read_text()
            peaks.append(1024 * int(re.findall(r"RssAnon:\s*(\d+)", status)[0]))
            time.sleep(0.01)

    def tiny(classes: int) -> nn.Module:
        return nn.Sequential(nn.AvgPool2d(16), nn.Flatten(), nn.Linear(48, classes))

    peaks: list[int] = []
    threading.Thread(target=watch, daemon=True).start()
    out, started = folder.with_suffix(".study"), time.perf_counter()
    # A tenth of the test images are corrupted, so that this grows with the data too.
    corrupted = sum(1 for _ in folder.glob("*/*")) // 50
    options = {"methods": "erm", "seeds": 1, "epochs": 1, "batch_size": 128, "progress": False}
    compare(folder, model=tiny, corrupted_images=corrupted, out=out, **options)
    return time.perf_counter() - started, max(peaks)


def photos(options: Options) -> Iterator[Row]:
    """Our side also lists the folder and checks every file for changes, each time."""
    folder, content = options.scratch / "photos", io.BytesIO()
    scene = np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((4000, 3000)))
    grain = np.random.default_rng(0).integers(8, size=scene.shape, dtype=np.uint8)
    Image.fromarray(np.minimum(scene, 247) + grain).save(content, "JPEG", quality=90)
    for index in range(PHOTOS):
        (folder / str(index % 2)).mkdir(parents=True, exist_ok=True)
        (folder / str(index % 2) / f"{index}.jpg").write_bytes(content.getvalue())

    def from_the_cache() -> None:
        images, cpu = open_data(folder)["train"].read(Geometry(3, 224, 224)), torch.device("cpu")
        list(Examples.of(images, cpu).batches(8, 0, 0, cpu))

    transform = v2.Compose([v2.Resize(224), v2.CenterCrop(224), v2.PILToTensor()])
    workers = {"num_workers": torch.get_num_threads(), "persistent_workers": True}
    loader = DataLoader(ImageFolder(folder, transform), 8, shuffle=True, **workers)
    theirs, ours = timer(lambda: list(loader)), timer(from_the_cache)
    theirs()
    first = ours() / theirs()
    against = "torchvision's `ImageFolder`, with a worker for each core"
    found = ratio(theirs, ours, options.seconds / 2)
    yield Row(
        "Loading an epoch of 12-megapixel photos from the cache", against, "≥ 10× as fast", found
    )
    yield Row("Filling that cache", "One such epoch", "", f"{first:.2f}× the time")
