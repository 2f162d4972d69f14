"""A network that reads [reference, input − reference], and its three ways to predict."""

import copy
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.models.anchoring import first_layer
from shiftproof.models.unfilled import is_unfilled


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """How an anchored network picks references for a new input.

    Attributes:
        predict: `one` fixed reference, the `mean` of the outputs over several, or the `nearest`:
            the one whose residual looks most like a residual from training.
        passes: How many references `mean` and the uncertainty use.
        rescale: Multiply the mean logits by 1 / (1 + exp(uncertainty)).
    """

    predict: Literal["one", "mean", "nearest"] = "one"
    passes: int = 8
    rescale: bool = False

    def __post_init__(self) -> None:
        if self.predict not in ("one", "mean", "nearest"):
            raise InputError(f"anchor: predict must be one, mean or nearest, got {self.predict!r}.")
        if self.passes < 2:
            raise InputError(
                f"anchor: passes must be at least 2, got {self.passes}. "
                "For a single pass, use predict=one."
            )
        if self.rescale and self.predict != "mean":
            raise InputError("anchor: rescale needs several references. Add predict=mean.")


class AnchoredNetwork(nn.Module):
    """Takes ready pairs, as in training, or plain inputs, which it pairs with its own references.

    References never come from the batch, so no output depends on its neighbours.
    """

    references: Tensor

    def __init__(
        self,
        network: nn.Module,
        references: Tensor,
        prediction: Prediction,
        generator: torch.Generator | None = None,
    ) -> None:
        """Wrap a widened copy of `network`: fresh with a generator, else with its function kept."""
        super().__init__()
        self._layer_name, self._axis = first_layer.find_first_layer(network, references[:1])
        self.prediction = prediction
        self.register_buffer("references", references)
        if not is_unfilled():  # A saved one was checked when it was made.
            self._check_can_anchor(network)
        self.network = self._widened(network, generator)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.shape[self._axis] == 2 * self.references.shape[self._axis]:
            return self.network(inputs)
        if inputs.shape[1:] != self.references.shape[1:]:
            raise InputError(
                f"An input has shape {tuple(inputs.shape[1:])}, but the references have "
                f"{tuple(self.references.shape[1:])}. Resize it to match."
            )
        if self.prediction.predict == "one":
            return self._predict_with(self.references[:1], inputs)
        if self.prediction.predict == "nearest":
            return self._predict_with(self.references[self._nearest_reference(inputs)], inputs)
        outputs = self.outputs_by_reference(inputs)
        if self.prediction.rescale:
            return outputs.mean(dim=0) / (1 + _spread(outputs).exp()).unsqueeze(1)
        return outputs.mean(dim=0)

    def outputs_by_reference(self, inputs: Tensor) -> Tensor:
        """(passes, N, …): the output under each of the first `passes` references."""
        references = self.references[: self.prediction.passes].split(1)
        return torch.stack([self._predict_with(reference, inputs) for reference in references])

    def uncertainty(self, inputs: Tensor) -> Tensor:
        """The standard deviation of sigmoid(logits) over references, averaged over the classes."""
        if len(self.references) < 2:
            raise InputError("The uncertainty needs two references or more; this model has one.")
        return _spread(self.outputs_by_reference(inputs))

    @property
    def channel_axis(self) -> int:
        return self._axis

    def _nearest_reference(self, inputs: Tensor) -> Tensor:
        """(N,): the k for which x − r_k lies nearest to a training residual r_i − r_j.

        Transduction, after Netanyahu et al. 2023. The references are like training inputs, so
        their differences stand for the training residuals.
        """
        references = self.references.flatten(1)
        gram, dots = references @ references.T, inputs.flatten(1) @ references.T
        basis = torch.eye(len(references), dtype=gram.dtype, device=gram.device)
        # x − r_k − (r_i − r_j) = x − c·R, with one row c of coefficients for each (k, i, j).
        k, i, j = basis[:, None, None], basis[None, :, None], basis[None, None, :]
        coefficients = k + i - j
        # i = j is no residual, and j = k cancels the reference, so that every k would tie.
        useless = ((k + i) * j).sum(dim=-1) > 0
        lengths = ((coefficients @ gram) * coefficients).sum(dim=-1).masked_fill(useless, torch.inf)
        distances = lengths - 2 * torch.einsum("nr,kijr->nkij", dots, coefficients)  # less ‖x‖²
        # k and i can swap places, so the best pair is a tie: take the one nearer to x.
        best = distances.amin(dim=3).flatten(1).argmin(dim=1)
        tied = torch.stack([best // len(references), best % len(references)], dim=1)
        from_input = (gram.diagonal() - 2 * dots).gather(1, tied)
        return tied.gather(1, from_input.argmin(dim=1, keepdim=True))[:, 0]

    def folded(self) -> nn.Module:
        """A copy that predicts with the first reference, at a plain network's cost.

        A first layer that standardises its weights cannot take the reference in. Such a network
        keeps its wide layer.
        """
        reference = self.references[:1]
        pair_of_zero = torch.cat([reference, -reference], dim=self._axis)
        folded = first_layer.fold(self.network, self._layer_name, pair_of_zero)
        if folded is None:
            folded = copy.deepcopy(self)
            folded.prediction = Prediction(predict="one")
        return folded.eval()

    def _predict_with(self, references: Tensor, inputs: Tensor) -> Tensor:
        return self.network(pair(inputs, references, axis=self._axis))

    def _widened(self, network: nn.Module, generator: torch.Generator | None) -> nn.Module:
        wide = copy.deepcopy(network)
        first_layer.widen(wide.get_submodule(self._layer_name), generator)
        return wide

    def _trace(self, network: nn.Module, inputs: Tensor) -> list[Any]:
        """The first layer's outputs and the network's, which alone may hardly vary when new."""
        outputs: list[Any] = []
        layer = network.get_submodule(self._layer_name)
        with layer.register_forward_hook(lambda _, __, output: outputs.append(output.clone())):
            outputs.append(first_layer.run_once(network, inputs))
        return outputs

    def _check_can_anchor(self, network: nn.Module) -> None:
        """[W, W] must keep the function. It does not if any other layer reads the input."""
        inputs = self.references[:1]
        far = 3 * torch.randn(inputs.shape, generator=torch.Generator()).to(inputs)
        expected = self._trace(network, inputs)
        try:
            found = self._trace(self._widened(network, None), pair(inputs, far, axis=self._axis))
            kept = _agree(found, expected)
        except (RuntimeError, AssertionError, ValueError, KeyError):
            kept = False
        if not kept:
            raise InputError(
                f"{type(network).__name__} cannot be anchored: its input must go straight into "
                f"one ungrouped convolution or linear layer ({self._layer_name!r}) and nowhere "
                "else. Move other uses of the input out of the network, or choose another."
            )


def pair(
    inputs: Tensor, references: Tensor, masked: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    """[r, x − r] along `axis`, or [0, x − r] for the examples where `masked` (N,) is true."""
    references = references.to(inputs.dtype)
    residuals = inputs - references
    # The residuals' memory layout, which `cat` keeps only if both halves have it.
    visible = torch.ones_like(residuals)
    if masked is not None:
        visible.mul_((~masked).to(inputs.dtype).view(-1, *[1] * (inputs.ndim - 1)))
    return torch.cat([visible.mul_(references), residuals], dim=axis)


def _spread(outputs: Tensor) -> Tensor:
    return outputs.sigmoid().std(dim=0).mean(dim=1)


def _agree(found: Any, expected: Any) -> bool:
    if isinstance(expected, dict):  # As torchvision's segmentation networks return.
        return all(_agree(found[key], expected[key]) for key in expected)
    if isinstance(expected, tuple | list):
        return all(map(_agree, found, expected))
    # Loose enough for TF32 convolutions.
    tolerance = 0.02 * expected.abs().max() + 1e-6
    return found.shape == expected.shape and bool((found - expected).abs().max() <= tolerance)
