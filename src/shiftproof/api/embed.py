"""Images as vectors, for search, clustering or a classifier of the user's own."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from shiftproof.api.predict import opened
from shiftproof.api.public import public
from shiftproof.core.errors import InputError
from shiftproof.core.modes import without_tf32
from shiftproof.core.settings import StrPath
from shiftproof.data.fitted_batches import Fitted, map_batches, stacked
from shiftproof.data.inputs import Inputs, is_at_hand, items
from shiftproof.data.reading import Reading
from shiftproof.evaluation.logits import batch_size
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier


@public
def embed(
    model: StrPath | Classifier,
    images: Inputs,
    *,
    device: str | None = None,
    build: Builder | None = None,
    encoding: str | None = None,
    path_column: str | None = None,
    image_root: StrPath | None = None,
    bgr: bool = False,
) -> NDArray[np.float32]:
    """The model's features (N, D) of each whole image, at unit length.

    The arguments and the order of the rows are those of `predict`. An unreadable file is refused.
    """
    loaded = opened(model, device, build)
    geometry = loaded.preprocessing.geometry
    if loaded.architecture.source == "onnx":
        raise InputError("An ONNX file does not give its features. Give the model's folder.")

    @torch.no_grad()
    def features(pixels: torch.Tensor) -> NDArray[np.float32]:
        with without_tf32(loaded.device):
            return loaded.outputs(pixels.to(loaded.device), features=True)["features"].cpu().numpy()

    def run(batch: Sequence[Fitted]) -> NDArray[np.float32]:
        return features(stacked(batch))

    reading = Reading(encoding=encoding, path_column=path_column, image_root=image_root, bgr=bgr)
    found, rows = items(images, geometry.channels, reading), list[NDArray[np.float32]]()
    ahead = is_at_hand(images)
    for item, image, row in map_batches(
        run, found, geometry, batch_size(loaded), loaded.device, ahead
    ):
        if row is None:
            raise InputError(f"{item.path or f'Image {len(rows)}'}: {image}")
        rows.append(row)
    return np.stack(rows) if rows else features(geometry.blank(1))[:0]
