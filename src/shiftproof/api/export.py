"""One file to deploy."""

from collections.abc import Sequence
from pathlib import Path

import torch

from shiftproof.api.public import public
from shiftproof.core import out_file
from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.seeds import generator
from shiftproof.core.settings import StrPath, choose
from shiftproof.core.text import counted
from shiftproof.data.inputs import Inputs, Item, items
from shiftproof.evaluation.heatmaps import heatmaps_of
from shiftproof.evaluation.prediction import predictions
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.models.export import (
    METADATA,
    Runner,
    assessment_in,
    snippet_source,
    to_onnx,
    to_program,
)
from shiftproof.models.shortcuts.eight_bit import dequantised, has_eight_bits

_WRITERS = {".onnx": to_onnx, ".pt2": to_program}
_NOISE_IMAGES, _MOST_COMPARED = 10, 200


@public
def export(
    model: StrPath,
    *,
    out: StrPath,
    build: Builder | None = None,
    snippet: StrPath | None = None,
    precision: str | None = None,
    compare_on: Inputs | None = None,
    heatmaps: bool = False,
    progress: bool = True,
) -> Path:
    """Write the saved `model` as ONNX (`.onnx`) or for `torch.export.load` (`.pt2`).

    Input 0 and output 0 are those of `load`, at any batch size. The other outputs are those of
    the loaded model's `assess`. The file is run and compared with PyTorch before it is written.
    Another model's export is never replaced.

    Args:
        snippet: Where to write the program that an ONNX file carries. It prepares images as
            `predict` does, and runs the file without shiftproof or PyTorch.
        precision: "float32" gives an 8-bit model ordinary layers, which TensorRT needs.
        compare_on: Images on which to count the answers that differ from those of `predict`.
        heatmaps: Add a last output, `heatmap` (batch, 64, 64), which covers the file's input.
    """
    path = Path(out)
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: the name must end in .onnx, or in .pt2 for torch.export.")
    if precision is not None:
        choose(precision, ("float32",), "--precision")
    out_file.check_replaceable(path, lambda file: METADATA.encode() in file.read())
    if snippet is not None:
        _check_snippet(Path(snippet), path)
    loaded = exported = saved.load(model, build)
    if loaded.architecture.source == "onnx":
        raise InputError(f"{model}: came from an ONNX file, and cannot be exported again.")
    fingerprint, images = saved.fingerprint(Path(model)), _images(loaded, compare_on)
    if heatmaps:  # A network that has none is refused here, and not by the exporter.
        heatmaps_of(loaded, loaded.preprocessing.geometry.blank(1).byte())
    if precision and has_eight_bits(loaded):
        dequantised(exported := saved.load(model, build))
    _check_same_model(path, fingerprint)
    content, run = _WRITERS[path.suffix.lower()](exported, fingerprint, heatmaps)
    comparison = _compared(loaded, run, images, is_noise=compare_on is None)
    with out_file.writing(path) as file:
        _check_same_model(path, fingerprint)  # Another command may have written it meanwhile.
        file.write(content)
    if snippet is not None:
        with out_file.writing(Path(snippet)) as file:
            file.write(snippet_source().encode())
    Progress(progress).note(comparison)
    return path


def _check_same_model(path: Path, fingerprint: str) -> None:
    earlier = path.read_bytes() if path.is_file() else b""
    if earlier and fingerprint.encode() not in earlier:
        raise InputError(
            f"{path}: holds the export of another model, which may be in use. Delete it, or choose "
            "another --out."
        )


def _check_snippet(snippet: Path, out: Path) -> None:
    if out.suffix.lower() != ".onnx" or snippet.suffix != ".py":
        raise InputError("--snippet takes a name that ends in .py, and --out one in .onnx.")
    # One that the user has changed is the user's work.
    out_file.check_replaceable(
        snippet, lambda file: file.read() == snippet_source().encode(), "--snippet"
    )


def _images(model: Classifier, given: Inputs | None) -> list[Item]:
    if given is None:
        given = torch.rand(_NOISE_IMAGES, *model.input_shape, generator=generator(0, "noise"))
    found = list(items(given, model.input_shape[0]))
    order = torch.randperm(len(found), generator=generator(0, "compared"))
    return [found[index] for index in order[:_MOST_COMPARED].tolist()]


def _compared(model: Classifier, run: Runner, images: Sequence[Item], *, is_noise: bool) -> str:
    ours = predictions(model.eval(), iter(images))
    theirs = predictions(model, iter(images), lambda pixels: assessment_in(run(pixels / 255)))
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a.confidence and b.confidence]
    if not pairs:
        raise InputError("--compare-on: none of its images can be read. Check them with predict.")
    gap = max(abs((a.confidence or 0) - (b.confidence or 0)) for a, b in pairs)
    labels = counted(sum(a.label != b.label for a, b in pairs), "label")
    abstentions = counted(sum(a.abstain != b.abstain for a, b in pairs), "abstention")
    text = (
        f"Against `predict` on {counted(len(pairs), 'image')}{' of noise' * is_noise}: {labels} "
        f"and {abstentions} differ, and the confidence by at most {gap:.2g}."
    )
    if is_noise and has_eight_bits(model):
        text += (
            " Each runtime rounds an 8-bit model in its own way, so a few close answers will "
            "differ. --compare-on IMAGES counts them on yours."
        )
    return text
