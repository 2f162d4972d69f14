"""What a study measures and reports of ensembles alone."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Images
from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation import diversity
from shiftproof.methods.forde.objective import Settings
from shiftproof.models.classifier import Classifier
from shiftproof.study.storage.folder import RunFolder, StudyFolder
from shiftproof.study.storage.thumbnails import save_picture

_GRADIENT_IMAGES = 32
_SALIENCY_IMAGES = 4
_PER_CELL = ("epistemic", "gradient_diversity", "weighted_diversity", "repelled_distance")


def measure_diversity(
    model: Classifier, sample: ImageSet, spectrum: Callable[[], Spectrum] | None
) -> dict[str, Tensor]:
    """Figures to keep beside a set's logits. `spectrum` gives that of the training images."""
    picks = spread_over(len(sample), _GRADIENT_IMAGES)
    gradients = diversity.input_gradients(model, sample.images[picks], sample.known_labels[picks])
    if gradients is None:
        return {}
    figures = {"gradient_diversity": diversity.gradient_diversity(gradients)}
    if spectrum is not None:
        figures["weighted_diversity"] = diversity.gradient_diversity(gradients, spectrum())
        figures["repelled_distance"] = repelled_distance(gradients, spectrum())
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in figures.items()}


def repelled_distance(gradients: Tensor, spectrum: Spectrum) -> float:
    """In the metric of FoRDE's default, so that all ensembles are measured alike."""
    return diversity.gradient_distance(gradients, Settings().metric(lambda rank: spectrum))


def save_saliency(
    folder: StudyFolder,
    run: RunFolder,
    model: Classifier,
    set_name: str,
    images: Images,
    labels: Tensor,
) -> None:
    picks = spread_over(len(images), _SALIENCY_IMAGES)
    gradients = diversity.input_gradients(model, images[picks], labels[picks])
    if gradients is None:
        return
    for position, index in enumerate(picks):
        save_picture(folder.path / folder.picture(set_name, index), images[index])
        for member, gradient in enumerate(gradients[:, position]):
            save_picture(run.saliency(index, member), diversity.saliency(gradient))


def saliency_rows(
    folder: StudyFolder, run: RunFolder, set_name: str, labels: Tensor, members: int
) -> list[dict[str, Any]]:
    return [
        {
            "label": int(labels[index]),
            "picture": folder.picture(set_name, index),
            "maps": [folder.relative(run.saliency(index, member)) for member in range(members)],
        }
        for index in spread_over(len(labels), _SALIENCY_IMAGES)
    ]


def member_metrics(
    run: RunFolder, logit_names: Iterable[str], labels: Tensor
) -> tuple[dict[str, Any], list[dict[str, float | None]]]:
    """The mean figures over one or more versions of a set, and each version's."""
    each: list[dict[str, float | None]] = []
    curves = []
    for name in logit_names:
        saved = run.read_outputs(name)
        figures = {key: float(saved[key]) if key in saved else None for key in _PER_CELL}
        each.append(figures | {"epistemic": diversity.epistemic_uncertainty(saved["logits"])})
        curves.append(diversity.accuracy_by_members(saved["logits"], labels))
    means = {key: _mean([figures[key] for figures in each]) for key in _PER_CELL}
    return means | {"accuracy_by_members": torch.stack(curves).mean(dim=0).tolist()}, each


def _mean(values: Sequence[Any]) -> float | None:
    return None if None in values else fmean(values)


def spread_over(images: int, count: int) -> list[int]:
    """Evenly spaced indices, since a set is often sorted by class."""
    count = min(count, images)
    return [position * images // count for position in range(count)]
