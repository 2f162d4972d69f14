"""Run a study's saved models over its sets, and keep their logits and the report's pictures."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import to_pil_image

from shiftproof.core import files
from shiftproof.corruptions import corrupt
from shiftproof.evaluation.figures import confident_mistakes
from shiftproof.evaluation.logits import compute_logits, seconds_per_image
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.study.folder import RunFolder, StudyFolder
from shiftproof.study.progress import Progress
from shiftproof.study.sets import Sets, cell_name, cells, logit_names
from shiftproof.study.verdict.goals import CORRUPTED

_MODEL_BYTES_AT_ONCE = 2 * 1024**3
_PICTURE_SIDE = 128


def measure(
    folder: StudyFolder,
    runs: Sequence[RunFolder],
    sets: Sets,
    *,
    device: torch.device,
    builder: Builder | None,
    progress: Progress,
    seconds: float,
) -> None:
    """Save the logits that `runs` still lack. All models see each corrupted set as it is made."""
    recipes = {cell_name(*cell): cell for cell in cells(sets.corruptions)}
    with progress.task("Measuring", len(runs) * sets.count_images(), seconds) as advance:
        for group in _fitting_in_memory(runs):
            models = {run: saved.load(run.model, builder).place(device) for run in group}
            for name in logit_names(sets.images, sets.corruptions):
                images = sets.images[CORRUPTED if name in recipes else name].images
                pending = [run for run in group if not run.has_logits(name)]
                advance(len(images) * (len(group) - len(pending)))
                if pending and name in recipes:
                    images = corrupt(images, *recipes[name])
                    _save_picture(folder, name, images, 0)
                for run in pending:
                    logits = compute_logits(models[run], images)
                    if name in sets.labelled:
                        _save_mistakes(folder, name, sets, logits, models[run].temperature)
                    run.write_logits(name, logits)
                    advance(len(images))
    if sets.corruptions:
        _save_picture(folder, CORRUPTED, sets.images[CORRUPTED].images, 0)


def model_facts(run: RunFolder, model: Classifier, images: Tensor) -> dict[str, Any]:
    """What it costs to use `model`, which was loaded from `run`."""
    return {
        "temperature": model.temperature,
        "predict_seconds": seconds_per_image(model, images),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "model_bytes": _model_bytes(run),
    }


def _fitting_in_memory(runs: Sequence[RunFolder]) -> Iterator[Sequence[RunFolder]]:
    at_once = max(1, _MODEL_BYTES_AT_ONCE // max(map(_model_bytes, runs)))
    return (runs[start : start + at_once] for start in range(0, len(runs), at_once))


def _model_bytes(run: RunFolder) -> int:
    try:
        return (run.model / saved.WEIGHTS).stat().st_size
    except OSError as error:
        raise files.damaged(run.model, error.strerror) from error


def _save_mistakes(
    folder: StudyFolder, name: str, sets: Sets, logits: Tensor, temperature: float
) -> None:
    images = sets.images[name]
    assert images.labels is not None
    for mistake in confident_mistakes(logits, temperature, images.labels):
        _save_picture(folder, name, images.images, mistake["index"])


def _save_picture(folder: StudyFolder, set_name: str, images: Tensor, index: int) -> None:
    path = folder.path / folder.picture(set_name, index)
    if not path.exists():
        picture, content = to_pil_image(images[index]), io.BytesIO()
        picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        picture.save(content, "PNG")
        files.write_bytes(path, content.getvalue())
