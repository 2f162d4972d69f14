"""Answers, or abstentions, for new images."""

import csv
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import astuple, fields
from pathlib import Path

from shiftproof.core import files
from shiftproof.core.errors import InputError, warn
from shiftproof.core.tables import as_text
from shiftproof.core.text import printable
from shiftproof.data.inputs import Inputs, items
from shiftproof.evaluation.prediction import Prediction, predictions
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.models.exported import Exported
from shiftproof.models.foreign import OnnxNetwork
from shiftproof.study.progress import Progress
from shiftproof.study.settings import StrPath
from shiftproof.training.hardware import choose_device

_COLUMNS = [column.name for column in fields(Prediction)]


def predict(
    model: StrPath | Classifier,
    images: Inputs,
    *,
    device: str | None = None,
    build: Builder | None = None,
) -> list[Prediction]:
    """One `Prediction` for each image, in order. An unreadable file gives one that abstains.

    Args:
        model: A saved model's folder, its ONNX export, which is faster on a CPU, or what `load`
            returned, which stays on its device.
        images: A file, a folder, a Pillow image, an array or tensor of one image or of several
            (uint8, or floats in [0, 1]), or any iterable of those.
    """
    return list(iter_predictions(model, images, device=device, build=build))


def iter_predictions(
    model: StrPath | Classifier,
    images: Inputs,
    *,
    device: str | None = None,
    build: Builder | None = None,
) -> Iterator[Prediction]:
    """Like `predict`, but reads and answers a batch at a time."""
    if not isinstance(model, Classifier) and Path(model).suffix.lower() == ".onnx":
        if device not in (None, "auto", "cpu"):
            raise InputError(f"{model}: an ONNX file runs on the CPU here. Drop --device.")
        model = Exported(OnnxNetwork.read(Path(model)), Path(model))
    elif not isinstance(model, Classifier):
        model = saved.load(model, build).place(choose_device(device))
    elif device is not None:
        model.place(choose_device(device))
    if not model.thresholds.confidence and model.thresholds.anomaly is None:
        warn("This model has no thresholds, so it answers everything. See `shiftproof calibrate`.")
    return predictions(model.eval(), items(images, model.input_shape[0]))


def write_predictions(rows: Iterable[Prediction], out: Path | None, progress: Progress) -> None:
    """As CSV, row by row, into `out` or on standard output. Only predictions are overwritten."""
    if out is not None and out.exists() and not _holds_predictions(out):
        raise InputError(f"{out}: already holds other work. Choose another --out.")
    tally: Counter[str] = Counter()
    with nullcontext(sys.stdout) if out is None else files.writing_text(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        is_terminal = file.isatty()
        for row in rows:
            cells = [_cell(value) for value in astuple(row)]
            writer.writerow(map(printable, cells) if is_terminal else cells)
            tally[(row.reason or "answered").partition(":")[0]] += 1
            progress.now_and_then(f"{tally.total():,} images so far")
    progress.note(", ".join(f"{count:,} {outcome}" for outcome, count in tally.most_common()))


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.6g}"
        case tuple():
            return str(as_text("|".join(value)))
    return str(as_text(str(value)))


def _holds_predictions(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        first = file.readline(200)
    return not first or first.strip() == ",".join(_COLUMNS).encode()
