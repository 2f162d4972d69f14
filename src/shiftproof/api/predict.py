"""Answers, or abstentions, for new images."""

from collections.abc import Iterator
from pathlib import Path

from shiftproof.api.public import public
from shiftproof.core.errors import InputError, warn
from shiftproof.core.settings import StrPath
from shiftproof.data.inputs import Inputs, is_at_hand, items
from shiftproof.data.reading import Reading
from shiftproof.evaluation.cached import through_the_cache
from shiftproof.evaluation.heatmaps import overlay
from shiftproof.evaluation.prediction import Prediction, Predictor
from shiftproof.jobs import answer_folders
from shiftproof.jobs.folder import check_outside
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
    heatmaps: bool | StrPath = False,
    probabilities: bool = False,
    sort_into: StrPath | None = None,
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
        heatmaps: Give each answer its `heatmap`. With a folder, also write the coloured pictures.
        probabilities: Give each answer its `probabilities`.
        sort_into: Copy each file into a folder for its class here. Nothing is overwritten.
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
        heatmaps=heatmaps,
        probabilities=probabilities,
        sort_into=sort_into,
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
    heatmaps: bool | StrPath = False,
    probabilities: bool = False,
    sort_into: StrPath | None = None,
) -> Iterator[Prediction]:
    """Like `predict`, but reads and answers a batch at a time."""
    pictures = None if isinstance(heatmaps, bool) else _folder(heatmaps, "--heatmaps", images)
    copies = None if sort_into is None else _folder(sort_into, "--sort-into", images)
    if cache and heatmaps:
        raise InputError("Cached features do not say where the model looked. Drop --cache.")
    loaded = opened(model, device, build)
    if heatmaps and isinstance(loaded, Exported) and not loaded.has_heatmaps:
        raise InputError(f"{model}: gives no heat maps. Export the model again with --heatmaps.")
    if not loaded.thresholds.confidence and loaded.thresholds.anomaly is None:
        warn("This model has no thresholds, so it answers everything. See `shiftproof calibrate`.")
    reading = Reading(encoding=encoding, path_column=path_column, image_root=image_root, bgr=bgr)
    cached = through_the_cache(loaded, Hardware.choose(str(loaded.device)).dtype) if cache else None
    answers = Predictor(loaded, cached, bool(heatmaps), probabilities).answers(
        items(images, loaded.input_shape[0], reading),
        ahead=is_at_hand(images),
        preview=answer_folders.LONGEST_SIDE if pictures else None,
    )

    def rows() -> Iterator[Prediction]:
        for number, (item, picture, answer) in enumerate(answers):
            if copies:
                answer_folders.copy_sorted(copies, item, answer)
            if pictures and picture and answer.heatmap is not None:
                answer_folders.write_heatmap(
                    pictures, item, number, overlay(picture, answer.heatmap)
                )
            yield answer

    return rows()


def opened(model: StrPath | Classifier, device: str | None, build: Builder | None) -> Classifier:
    if isinstance(model, Classifier):
        return (model if device is None else model.place(choose_device(device))).eval()
    if Path(model).suffix.lower() != ".onnx":
        return saved.load(model, build).place(choose_device(device))
    if device not in (None, "auto", "cpu"):
        raise InputError(f"{model}: an ONNX file runs on the CPU here. Drop --device.")
    return Exported(OnnxNetwork.read(Path(model)), Path(model)).eval()


def _folder(given: StrPath, flag: str, images: Inputs) -> Path:
    folder = Path(given)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder. Choose another {flag}.")
    check_outside(folder, images if isinstance(images, list | tuple) else [images], flag)
    return folder
