"""What a network from elsewhere takes and returns, decided once and stored with it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import generator
from shiftproof.models.preprocessing import Normalise, Preprocessing

_WHOLES = (1, 100, 255)  # What probabilities add up to: plain, in percent, and quantised.
_OVERDRIVE = 20


@dataclass(frozen=True, kw_only=True)
class Convention:
    """The defaults are those of a model that release 0.1.0 stored.

    Attributes:
        output: The position or key of the scores, among all that the network returns.
        probabilities: Whether the scores are those, and not logits. None until it is decided.
    """

    bgr: bool = False
    output: str = "0"
    probabilities: bool | None = None


class AsLogits(nn.Module):
    """RGB images to logits (N, classes). A single score is that of the second of two classes."""

    def __init__(self, network: nn.Module, convention: Convention) -> None:
        super().__init__()
        self.network, self.convention = network, convention

    def forward(self, inputs: Tensor) -> Tensor:
        scores, are_probabilities = self._scores(inputs), self.convention.probabilities
        if scores.shape[1] == 1:
            other = 1 - scores if are_probabilities else torch.zeros_like(scores)
            scores = torch.cat([other, scores], dim=1)
        return scores.clamp_min(1e-30).log() if are_probabilities else scores

    @torch.no_grad()
    def settle(self, preprocessing: Preprocessing, classes: int, outputs: str | None) -> bool:
        """Find the scores and their kind on made-up images, so that no set has a say in it.

        Returns:
            Whether `outputs`, which is the user's word on their kind, overrules what was found.
        """
        images, normalise = _probes(preprocessing.geometry.shape), Normalise(preprocessing)
        found = self.eval()._outputs(normalise(images))
        key = _key_of_scores(found, len(images), classes)
        self.convention = replace(self.convention, output=key)
        scores = _finite(found[key].reshape(len(images), -1).float())
        if outputs == "probabilities" and (scores < 0).any():
            raise InputError("its outputs can be negative, so drop --outputs probabilities")
        if _are_shares(scores):  # Small logits look the same, until the input is far too strong.
            with suppress(Exception):  # The network may refuse such an input in any way.
                strong = self._scores(normalise((images - 0.5) * _OVERDRIVE))
                scores = torch.cat([scores, _finite(strong)])
        seen = _are_shares(scores) if scores.shape[1] == 1 else _add_up(scores)
        if not (outputs or seen) and _are_shares(scores):
            raise InputError(
                "its outputs lie between 0 and 1, but do not add up to 1. Give --outputs "
                "probabilities if each comes from a sigmoid, or else --outputs logits"
            )
        said = seen if outputs is None else outputs == "probabilities"
        self.convention = replace(self.convention, probabilities=said)
        return said != seen

    def _scores(self, inputs: Tensor) -> Tensor:
        return self._outputs(inputs)[self.convention.output].reshape(inputs.shape[0], -1).float()

    def _outputs(self, inputs: Tensor) -> dict[str, Any]:
        outputs: Any = self.network(inputs.flip(1) if self.convention.bgr else inputs)
        outputs = getattr(outputs, "logits", outputs)
        if isinstance(outputs, Mapping):
            if "logits" not in outputs:
                return {str(key): value for key, value in outputs.items()}
            outputs = outputs["logits"]
        listed = outputs if isinstance(outputs, tuple | list) else [outputs]
        return {str(position): value for position, value in enumerate(listed)}


def _probes(shape: tuple[int, ...]) -> Tensor:
    """Black, white, noise, and one pure colour."""
    images = torch.zeros(4, *shape)
    images[1], images[3, 0] = 1, 1
    images[2] = torch.rand(shape, generator=generator(0, "probes"))
    return images


def _key_of_scores(outputs: Mapping[str, Any], images: int, classes: int) -> str:
    """Labels and features may come before them."""
    widths = {
        key: value.numel() // images
        for key, value in outputs.items()
        if isinstance(value, Tensor)
        and value.shape[:1] == (images,)
        and (value.is_floating_point() or (value.dtype == torch.uint8 and value.numel() > images))
    }
    if not widths:
        raise InputError("it returns only labels, so export it with its scores")
    return min(widths, key=lambda key: (widths[key] != classes, widths[key] + 1 != classes))


def _finite(scores: Tensor) -> Tensor:
    return scores[scores.isfinite().all(dim=1)]


def _are_shares(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _add_up(scores: Tensor) -> bool:
    sums = scores.sum(dim=1)
    is_whole = any(((sums / whole - 1).abs() < 0.02).all() for whole in _WHOLES)
    return is_whole and bool((scores >= 0).all())
