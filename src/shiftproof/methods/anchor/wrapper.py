"""Anchoring for your own loop: any float input, any loss."""

from typing import Literal

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import generator as keyed_generator
from shiftproof.core.transfer import send
from shiftproof.methods.anchor.draws import draw_masked, draw_stored, warn_if_few
from shiftproof.methods.anchor.synthetic import SAMPLE, noise_like
from shiftproof.models.anchoring.network import AnchoredNetwork, Prediction, pair


class Anchored(AnchoredNetwork):
    """A copy of `network` that is trained on [r, x − r], and takes the same inputs as before.

    In training mode each example gets a random reference. In eval mode the references are a few
    fixed ones, which are part of the state dict. Build the optimiser after wrapping.

    Args:
        network: Its input must go straight into one convolution or linear layer.
        references: (R, …) training inputs, prepared as the network's inputs are.
        mask: The probability of hiding the reference.
        per: One masking draw a `batch`, or one a `sample`.
        pretrained: Start from exactly the function that `network` computes.
        store: Those fixed references are `synthetic` noise, or `real` training inputs.
        predict: `one` reference, the `mean` over `passes` of them, or the `nearest`.
        rescale: With `mean`, shrink logits by their spread over the references.
        generator: A CPU generator for the draws in training; PyTorch's global one if None.
    """

    def __init__(
        self,
        network: nn.Module,
        references: Tensor,
        *,
        mask: float = 0.2,
        per: Literal["batch", "sample"] = "batch",
        pretrained: bool = False,
        store: Literal["synthetic", "real"] = "synthetic",
        predict: Literal["one", "mean", "nearest"] = "one",
        passes: int = 8,
        rescale: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        if not references.is_floating_point() or references.ndim < 2 or len(references) == 0:
            raise InputError(
                "references must be a batch of float inputs, prepared as for the network; got "
                f"{references.dtype} of shape {tuple(references.shape)}."
            )
        if not 0 <= mask < 1:
            raise InputError(f"mask must be at least 0 and below 1, got {mask}.")
        if per not in ("batch", "sample"):
            raise InputError(
                f"per must be batch or sample, got {per!r}. For the penalty form, add the losses "
                "of model(x, masked=False) and model(x, masked=True)."
            )
        if store not in ("synthetic", "real"):
            raise InputError(f"store must be synthetic or real, got {store!r}.")
        warn_if_few(len(references), mask)
        references = references.detach()
        draws = keyed_generator(int(torch.randint(2**62, (), generator=generator)), "anchoring")
        stored = references[draw_stored(len(references), passes, draws)]
        super().__init__(
            network,
            stored.to(next(network.parameters(), stored).device),
            Prediction(predict=predict, passes=passes, rescale=rescale),
            None if pretrained else draws,
        )
        if store == "synthetic":
            sample = references[torch.randperm(len(references), generator=draws)[:SAMPLE]]
            self.references.copy_(noise_like(sample, len(stored), self._axis, draws))
        self._reference_set = references  # No buffer: it may be large, and stays where it is.
        self._mask, self._per, self._generator = mask, per, generator
        self.train(network.training)

    def forward(self, inputs: Tensor, *, masked: bool | None = None) -> Tensor:
        """`masked` overrides the masking draw in training mode."""
        if not self.training:
            return super().forward(inputs)
        count = len(inputs)
        picks = torch.randint(len(self._reference_set), (count,), generator=self._generator)
        references = send(self._reference_set[picks], inputs.device)
        chance = self._mask if masked is None else float(masked)
        hidden = draw_masked(count, chance, self._per, self._generator).contiguous()
        return self.network(pair(inputs, references, send(hidden, inputs.device), axis=self._axis))
