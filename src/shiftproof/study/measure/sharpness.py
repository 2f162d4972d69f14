"""The sharpness of a study's saved models, measured on request."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from scipy.sparse.linalg import ArpackError

from shiftproof.core.errors import warn
from shiftproof.core.progress import Progress
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import stratified_part
from shiftproof.evaluation.logits import batch_size_for
from shiftproof.evaluation.sharpness import Landscape
from shiftproof.models.classifier import Classifier
from shiftproof.models.shortcuts.eight_bit import dequantised
from shiftproof.study.measure.loader import ModelLoader
from shiftproof.study.storage.folder import RunFolder
from shiftproof.training.hardware import is_out_of_memory, lacks_derivative

IMAGES = 500
_EIGENVALUES = 5
_DIRECTIONS = 3
_DISTANCES = [step / 20 for step in range(-6, 7)]
# About 30 Hessian products at 12 forward passes each, and the slices.
FORWARD_PASSES = IMAGES * (30 * 12 + _DIRECTIONS * len(_DISTANCES))


def measure_sharpness(
    runs: Sequence[RunFolder],
    images: ImageSet,
    source: str,
    loader: ModelLoader,
    progress: Progress,
    seconds: float,
) -> None:
    """Measure the `runs` that lack it on a fixed part of `images`, the `source` images."""
    part = images.subset(stratified_part(images, IMAGES, "sharpness"))
    where = {"source": source, "images": len(part), "fingerprint": part.fingerprint()}
    with progress.task("Measuring sharpness", len(runs), seconds) as advance:
        for run in runs:
            if not where.items() <= (run.read_note("sharpness") or {}).items():
                model = loader.load_as_trained(run)
                run.write_note(
                    "sharpness", where | _figures(landscape_of(model, part, loader.device))
                )
            advance(1)


@torch.no_grad()
def landscape_of(model: Classifier, images: ImageSet, device: torch.device) -> Landscape:
    """The first member's. Each member has a loss of its own, and they are alike but for chance."""
    # A second derivative holds many times the memory of a prediction.
    size = batch_size_for(*model.input_shape[1:], torch.device("cpu"))
    pairs = zip(images.images.split(size), images.known_labels.split(size), strict=True)
    batches = [
        (model.network_inputs(pixels.to(device)), labels.to(device)) for pixels, labels in pairs
    ]
    return Landscape(dequantised(model.members[0]), batches)


def _figures(landscape: Landscape) -> dict[str, Any]:
    try:
        eigenvalues = landscape.top_eigenvalues(_EIGENVALUES)
    except (RuntimeError, MemoryError) as error:  # The study's other results must not be lost.
        if not (
            lacks_derivative(error) or is_out_of_memory(error) or isinstance(error, ArpackError)
        ):
            raise
        warn(f"λmax could not be measured, and is left out ({str(error) or 'out of memory'}).")
        eigenvalues = []
    has_ratio = len(eigenvalues) == _EIGENVALUES and eigenvalues[-1] > 0
    slices = [landscape.loss_slice(_DISTANCES, seed) for seed in range(_DIRECTIONS)]
    return {
        "lambda_max": eigenvalues[0] if eigenvalues else None,
        "ratio": eigenvalues[0] / eigenvalues[-1] if has_ratio else None,
        "eigenvalues": eigenvalues,
        "distances": _DISTANCES,
        "slices": [[loss if math.isfinite(loss) else None for loss in one] for one in slices],
    }
