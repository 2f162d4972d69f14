"""Heat maps for a set of images, and laid over the pictures that they came from."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageEnhance
from torch import Tensor

from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Images
from shiftproof.evaluation.logits import batch_size, in_batches
from shiftproof.models.classifier import Classifier
from shiftproof.models.heatmaps import SIDE, assess_with_heatmaps

_WARM, _HOT = (255, 0, 0), (255, 230, 0)
_MOST_OPAQUE = 0.6  # The defect must stay visible under the colour.
_SATURATION = 0.3  # A red brick must not pass for evidence.
_DOUBTFUL, _PALEST = -2.0, 0.3  # The mean, in logits, from which only so much colour is left.
_FAINT = 1.0  # A peak of fewer logits than this is drawn paler.


def heatmaps_of(model: Classifier, images: Images, classes: Tensor | None = None) -> Tensor:
    """uint8 images (N, C, H, W) at the model's size, to maps (N, h, w) over them, on the CPU.

    Each shows the evidence for its entry in `classes` (N,), or else for the predicted class. A
    model that knows a normal class always shows the evidence against that.
    """
    if not len(images):
        return torch.empty(0, SIDE, SIDE)
    wanted = iter(() if classes is None else classes.to(model.device).split(batch_size(model)))

    def run(batch: Tensor) -> dict[str, Tensor]:
        return {"maps": assess_with_heatmaps(model, batch, next(wanted, None))[1]}

    return in_batches(model, images, run)["maps"]


def over_picture(
    heatmap: NDArray[np.float32], geometry: Geometry, size: tuple[int, int]
) -> NDArray[np.float32]:
    """A map over a model's input, as one over the whole picture of that (width, height).

    What the model cropped off gets the map's lowest value.
    """
    stretch = math.sqrt(size[0] / size[1])
    shape = max(1, round(SIDE * stretch)), max(1, round(SIDE / stretch))
    box = np.multiply(geometry.extent(*size), heatmap.shape[::-1] * 2).tolist()
    whole = Image.fromarray(heatmap).transform(
        shape, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR, fillcolor=heatmap.min()
    )
    return np.array(whole)


def overlay(picture: Image.Image, heatmap: ArrayLike | Tensor) -> Image.Image:
    """The picture, red to yellow where the evidence is positive and above the map's median.

    Every image has a hottest spot, so the colour fades where the map as a whole says no.
    """
    values = np.nan_to_num(np.asarray(heatmap, np.float32))
    above = (values - max(float(np.median(values)), 0)).clip(min=0)
    strength = np.interp(values.mean(), (_DOUBTFUL, 0), (_PALEST, 1))
    heat = strength * (above / max(above.max(), _FAINT))[..., None]
    colours = np.add(_WARM, heat**2 * np.subtract(_HOT, _WARM))
    paint = np.dstack([colours, 255 * _MOST_OPAQUE * heat]).round().astype(np.uint8)
    layer = Image.fromarray(paint).resize(picture.size, Image.Resampling.BILINEAR)
    shown = ImageEnhance.Color(picture.convert("RGB")).enhance(_SATURATION)
    shown.paste(layer, mask=layer)
    return shown
