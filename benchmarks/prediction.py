"""The speed and the memory of prediction."""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import TensorDataset

import shiftproof
from benchmarks.timing import Options, Row, ratio, timer
from shiftproof.evaluation.logits import batch_size
from shiftproof.models.exported import Exported
from shiftproof.models.foreign import OnnxNetwork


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
