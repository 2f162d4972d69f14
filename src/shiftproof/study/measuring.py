"""Run a study's saved models over its sets, and keep their logits and the report's pictures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from shiftproof.core import files
from shiftproof.corruptions import corrupt
from shiftproof.data.image_set import ImageSet
from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation.figures import confident_mistakes
from shiftproof.evaluation.logits import compute_logits, seconds_per_image
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.study import members
from shiftproof.study.folder import RunFolder, StudyFolder, pictures_of
from shiftproof.study.pictures import save_picture
from shiftproof.study.progress import Progress
from shiftproof.study.sets import Sets, cell_name, cells, logit_names
from shiftproof.study.verdict.goals import CORRUPTED, TEST

_MODEL_BYTES_AT_ONCE = 2 * 1024**3


def measure(
    folder: StudyFolder,
    runs: Sequence[RunFolder],
    sets: Sets,
    *,
    device: torch.device,
    builder: Builder | None,
    progress: Progress,
    seconds: float,
    spectrum: Callable[[], Spectrum] | None = None,
) -> None:
    """Save the logits that `runs` still lack. All models see each corrupted set as it is made.

    `spectrum` gives the training images' principal components, where those are at hand.
    """
    recipes = {cell_name(*cell): cell for cell in cells(sets.corruptions)}
    names = logit_names(sets.images, sets.corruptions)
    runs = [run for run in runs if not all(map(run.has_logits, names))]
    units = sum(sets.count_images(run.seed) for run in runs)
    with progress.task("Measuring", units, seconds) as advance:
        for group in _fitting_in_memory(runs):
            models = {run: saved.load(run.model, builder).place(device) for run in group}
            # A probe has the same weights with every seed.
            digests = {run: run.weights_digest() for run in group}
            for name in names:
                source = sets.images[CORRUPTED if name in recipes else name]
                if name in recipes and not all(run.has_logits(name) for run in group):
                    source = replace(source, images=corrupt(source.images, *recipes[name]))
                    save_picture(folder.path / folder.picture(name, 0), source.images[0])
                # Gradients on the images that get corrupted, or severity 0 would be other images.
                sample = sets.images.get(CORRUPTED, source) if name == TEST else source
                known: dict[object, Tensor] = {}
                for run in group:
                    own, key = source.tested_by(run.seed), (digests[run], source.fold_of(run.seed))
                    if not run.has_logits(name):
                        if key not in known:
                            known[key] = compute_logits(models[run], own.images)
                        outputs = {"logits": known[key]}
                        _keep(folder, run, models[run], name, own, outputs, sample, spectrum)
                    advance(len(own))
    if sets.corruptions:
        save_picture(folder.path / folder.picture(CORRUPTED, 0), sets.images[CORRUPTED].images[0])


def _keep(
    folder: StudyFolder,
    run: RunFolder,
    model: Classifier,
    name: str,
    source: ImageSet,
    outputs: dict[str, Tensor],
    gradient_sample: ImageSet,
    spectrum: Callable[[], Spectrum] | None,
) -> None:
    images, labels = source.images, source.labels
    pictures = pictures_of(name, source.fold_of(run.seed))
    if labels is not None and not name.startswith(CORRUPTED):
        for mistake in confident_mistakes(outputs["logits"], model.temperature, labels):
            index = mistake["index"]
            save_picture(folder.path / folder.picture(pictures, index), images[index])
    if labels is not None and len(model.members) > 1:
        outputs |= members.measure_diversity(model, gradient_sample.tested_by(run.seed), spectrum)
        if name == TEST:
            members.save_saliency(folder, run, model, pictures, images, labels)
    run.write_outputs(name, outputs)


def model_facts(run: RunFolder, model: Classifier, images: Tensor) -> dict[str, Any]:
    """What it costs to use `model`, which was loaded from `run`."""
    return {
        "temperature": model.temperature,
        "predict_seconds": seconds_per_image(model, images),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "model_bytes": _model_bytes(run),
    }


def _fitting_in_memory(runs: Sequence[RunFolder]) -> Iterator[Sequence[RunFolder]]:
    at_once = max(1, _MODEL_BYTES_AT_ONCE // max(map(_model_bytes, runs), default=1))
    return (runs[start : start + at_once] for start in range(0, len(runs), at_once))


def _model_bytes(run: RunFolder) -> int:
    try:
        return (run.model / saved.WEIGHTS).stat().st_size
    except OSError as error:
        raise files.damaged(run.model, error.strerror) from error
