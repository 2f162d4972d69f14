"""The speed and the memory of prediction."""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import TensorDataset

import shiftproof
from benchmarks.timing import IMPORT_TORCH, Options, Row, python, ratio, timer, watched
from shiftproof.evaluation.logits import batch_size
from shiftproof.models.classifier import Classifier
from shiftproof.models.exported import Exported
from shiftproof.models.foreign import OnnxNetwork

_LARGE_PHOTOS = 2000


def speed(options: Options) -> Iterator[Row]:
    """With the anomaly score and the abstention, on both sides."""
    for name, side in (("quick-cnn", 32), ("resnet18", 224)):
        folder = _model(options, name, side)
        file = shiftproof.export(folder, out=folder.with_suffix(".onnx"))
        eager, exported = shiftproof.load(folder), Exported(OnnxNetwork.read(file), file)
        for count in (batch_size(eager), 1):
            images = torch.randint(256, (count, *eager.input_shape), dtype=torch.uint8)
            sides = [timer(partial(_a_while, model, images)) for model in (eager, exported)]
            found = ratio(*sides, options.seconds / 2)
            what = f"Prediction in ONNX Runtime: `{name}`, {side} px, batch {count}"
            yield Row(what, "The eager model", "≥ 1.3× as fast", found)


@torch.no_grad()
def _a_while(model: Exported, images: torch.Tensor) -> None:
    """Long enough for the other side's threads, which spin after their work, to have stopped."""
    for _ in range(8 if len(images) > 1 else 16 * 224 // images.shape[-1]):
        model.assess(images)


def one_image(options: Options) -> Iterator[Row]:
    """The whole command, from start to exit."""
    one, joined = photo(options.scratch / "one.jpg", 640, 480), auto_model(options)
    models = {
        "`auto`'s model": joined,
        "`quick-cnn`": _model(options, "quick-cnn", 32),
    }
    for name, model in models.items():
        ours = python("-m", "shiftproof", "predict", model, one)
        found = ratio(ours, IMPORT_TORCH, options.seconds)
        yield Row(
            f"One image through `predict`: {name}", "`import torch`", "≤ 2.5× the time", found
        )


def large_photos(options: Options) -> Iterator[Row]:
    """The whole command, once. Its floors are timed on a few photos, before it and after."""
    folder, photos = auto_model(options), options.scratch / "photos"
    model, few = shiftproof.load(folder), 48
    photos.mkdir()
    files = [photo(photos / f"{seed}.jpg", 4000, 3000, seed) for seed in range(few)]
    for index in range(few, _LARGE_PHOTOS):
        (photos / f"{index}.jpg").hardlink_to(files[index % few])

    def floor(reduced_to: tuple[int, int] | None = None) -> None:
        decode_all(files, reduced_to)
        bare_passes(model, few)

    floors = {
        "decoding every pixel": timer(floor),
        "decoding an eighth a side": timer(partial(floor, model.input_shape[1:])),
    }
    bare_passes(model, 4)
    before = {name: [own(), own()] for name, own in floors.items()}
    seconds, memory = watched(["predict", folder, photos, "--out", options.scratch / "out.csv"])
    what = f"`predict` on {_LARGE_PHOTOS:,} photos of 12 megapixels"
    for name, own in floors.items():
        least = np.median([*before[name], own(), own()]) * _LARGE_PHOTOS / few
        found = f"{seconds / least:.2f}× ({seconds:.0f} s)"
        yield Row(what, f"The bare passes, and {name}", "≤ 1.15× the time", found)
    early = max(memory[: len(memory) // 10])
    found = f"{max(memory) / early:.2f}× ({max(memory) / 1e6:,.0f} MB)"
    yield Row("Its peak memory, mapped files aside", "That of its first tenth", "Flat", found)


def decode_all(files: list[Path], reduced_to: tuple[int, int] | None = None) -> None:
    def decode(file: Path) -> None:
        with Image.open(file) as picture:
            if reduced_to:
                picture.draft("RGB", reduced_to)
            picture.load()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, files))


@torch.no_grad()
def bare_passes(model: Classifier, count: int) -> None:
    for batch in torch.rand(count, *model.input_shape).split(batch_size(model)):
        model(batch)


def photo(file: Path, width: int, height: int, seed: int = 0) -> Path:
    """Noise that is enlarged compresses about as well as a photo."""
    shape = (height // 8, width // 8, 3)
    pixels = np.random.default_rng(seed).integers(256, size=shape, dtype="u1")
    Image.fromarray(pixels).resize((width, height)).save(file, quality=90)
    return file


def auto_model(options: Options) -> Path:
    images = torch.randint(256, (40, 3, 256, 256), dtype=torch.uint8)
    data, out = TensorDataset(images, torch.arange(40) % 2), options.scratch / "auto"
    shiftproof.auto(data, out=out, fine_tune=False, budget=60, progress=False)
    return out / "model"


def memory(options: Options) -> Iterator[Row]:
    model, content, peaks = _model(options, "slim-cnn", 32), io.BytesIO(), []
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(content, "JPEG")
    for count in (5_000, 50_000):
        folder = options.scratch / str(count)
        folder.mkdir()
        for index in range(count):
            (folder / f"{index}.jpg").write_bytes(content.getvalue())
        words = ["predict", model, folder, "--out", folder / "out.csv", "--quiet"]
        process = subprocess.Popen([sys.executable, "-m", "shiftproof", *words])
        peaks.append(os.wait4(process.pid, 0)[2].ru_maxrss)
        assert len((folder / "out.csv").read_text().splitlines()) == count + 1
    what = "The peak memory of `predict` on 50,000 files"
    yield Row(what, "That on 5,000", "≤ 1.2×", f"{peaks[1] / peaks[0]:.3f}×")


def _model(options: Options, name: str, side: int) -> Path:
    images = torch.randint(256, (60, 3, side, side), dtype=torch.uint8)
    data = TensorDataset(images, torch.arange(60) % 10)
    return shiftproof.train(data, model=name, epochs=1, out=options.scratch / name, progress=False)
