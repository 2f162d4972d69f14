"""Answers, or abstentions, for new images."""

from collections.abc import Iterator
from pathlib import Path

from shiftproof.api.public import public
from shiftproof.core.errors import InputError, warn
from shiftproof.core.settings import StrPath
from shiftproof.data.inputs import Inputs, items
from shiftproof.data.reading import Reading
from shiftproof.evaluation.cached import through_the_cache
from shiftproof.evaluation.prediction import Prediction, predictions
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.models.exported import Exported
from shiftproof.models.foreign import OnnxNetwork
from shiftproof.training.hardware import Hardware, choose_device


@public
def predict(
    model: StrPath | Classifier,
    images: Inputs,
    *,
    device: str | None = None,
    build: Builder | None = None,
    encoding: str | None = None,
    path_column: str | None = None,
    image_root: StrPath | None = None,
    bgr: bool = False,
    cache: bool = False,
) -> list[Prediction]:
    """One `Prediction` for each image, in order. An unreadable file gives one that abstains.

    Args:
        model: A saved model's folder, its ONNX export, which is faster on a CPU, or what `load`
            returned, which stays on its device.
        images: A file, a folder, a Pillow image, an array or tensor of one image or of several
            (RGB, as uint8 or floats in [0, 1]), any iterable of those, or a DataFrame. A file may
            be an archive or a table. `encoding`, `path_column` and `image_root` are as in `train`.
        bgr: The arrays are in OpenCV's order: blue, green, red.
        cache: Take the features that `auto` or an earlier call has cached, and store new ones.
    """
    rows = iter_predictions(
        model,
        images,
        device=device,
        build=build,
        encoding=encoding,
        path_column=path_column,
        image_root=image_root,
        bgr=bgr,
        cache=cache,
    )
    return list(rows)


@public
def iter_predictions(
    model: StrPath | Classifier,
    images: Inputs,
    *,
    device: str | None = None,
    build: Builder | None = None,
    encoding: str | None = None,
    path_column: str | None = None,
    image_root: StrPath | None = None,
    bgr: bool = False,
    cache: bool = False,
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
    reading = Reading(encoding=encoding, path_column=path_column, image_root=image_root, bgr=bgr)
    cached = None
    if cache:
        cached = through_the_cache(model.eval(), Hardware.choose(str(model.device)).dtype)
    return predictions(model.eval(), items(images, model.input_shape[0], reading), cached)
