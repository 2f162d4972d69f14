"""Whether a batch differs from the field that a model was checked on. It needs no labels.

Two permutation tests compare one image of each unit: one the means of the features, and one a few
measures of light, colour and sharpness, which the networks have learnt to ignore.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.seeds import generator
from shiftproof.data.pixels import Pixels
from shiftproof.data.units import one_of_each
from shiftproof.models.classifier import Classifier

CHECKED_ON = "checked_on"
FALSE_ALARMS = 0.04  # at most, for both tests together
LOOKS = ("brightness", "colour", "colour", "contrast", "sharpness")
_MOST_KEPT, _FEWEST, _SHUFFLES = 300, 8, 499


@dataclass(frozen=True, eq=False)
class Drift:
    """`in_what` is "content" or one of the `LOOKS`, and `oddest` are the batch's positions."""

    differs: bool
    p_value: float
    in_what: str
    oddest: Tensor


def record(images: Pixels, rows: Tensor, units: Tensor, references: int) -> dict[str, Any]:
    """For a model's description. The `rows` of `images` are the last of its `references`."""
    chosen = one_of_each(units[rows])[:_MOST_KEPT]
    return {
        "references": references,
        "rows": (references - len(rows) + chosen).tolist(),
        "looks": [
            " ".join(f"{x:.4g}" for x in own)
            for own in looks_of(images.subset(rows[chosen])).tolist()
        ],
    }


def checked_field(model: Classifier, provenance: Mapping[str, Any]) -> tuple[Tensor, Tensor] | None:
    """Its features and looks, unless `calibrate` has since changed the references."""
    known = provenance.get(CHECKED_ON)
    if not (known and model.bank and len(model.bank.features) == known["references"]):
        return None
    looks = torch.tensor([list(map(float, own.split())) for own in known["looks"]])
    return model.bank.features.cpu()[known["rows"]], looks


def drift(field: tuple[Tensor, Tensor], batch: tuple[Tensor, Tensor]) -> Drift | None:
    """Each is the features and the looks of independent images. None if they are too few."""
    if min(count := len(field[0]), len(batch[0])) < _FEWEST:
        return None
    features, looks = (torch.cat(own) for own in zip(field, batch, strict=True))
    looks = (looks - looks.mean(dim=0)) / (looks.std(dim=0) + 1e-3)
    by_content = _p_value(features, count, lambda gaps: gaps.norm(dim=1))
    by_looks = _p_value(looks, count, lambda gaps: gaps.abs().amax(dim=1))
    gaps = looks[count:].mean(dim=0) - looks[:count].mean(dim=0)
    if by_looks <= by_content:
        most = int(gaps.abs().argmax())
        in_what, oddness = LOOKS[most], gaps[most] * looks[count:, most]
    else:
        in_what, oddness = "content", -(batch[0] @ field[0].T).amax(dim=1)
    p_value = min(1.0, 2 * min(by_content, by_looks))
    return Drift(p_value <= FALSE_ALARMS, p_value, in_what, oddness.argsort(descending=True))


def looks_of(images: Pixels) -> Tensor:
    """(N, 5). All but the colours are logarithms, so that a darker batch moves by one step."""
    found = [torch.empty(0, len(LOOKS))]
    for piece in images.split(4):  # More would fall out of the processor's cache.
        colour = piece.expand(-1, 3, -1, -1).float() + 1
        grey, (red, green, blue) = colour.mean(dim=1, keepdim=True), colour.mean(dim=(2, 3)).T
        once = F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)
        twice = F.avg_pool2d(once, 5, 1, 2, count_include_pad=False)
        mean = grey.mean(dim=(1, 2, 3), keepdim=True)
        spread, fine, coarse = (
            x.abs().mean(dim=(1, 2, 3)) + 0.01 for x in (grey - mean, grey - once, once - twice)
        )
        measures = mean.flatten(), red / green, blue / green, spread / mean.flatten(), fine / coarse
        found.append(torch.stack(measures, dim=1).log())
    return torch.cat(found)


def _p_value(values: Tensor, first: int, size: Callable[[Tensor], Tensor]) -> float:
    """How often a random split's means lie as far apart as those of the `first` and the rest."""
    count = len(values)
    contrast = torch.where(torch.arange(count) < first, 1 / first, -1 / (count - first))
    shuffles = torch.rand(_SHUFFLES, count, generator=generator(0, "drift")).argsort(dim=1)
    sizes = size(torch.cat([contrast[None], contrast[shuffles]]) @ values)
    return (sizes >= sizes[0] - 1e-6).double().mean().item()
