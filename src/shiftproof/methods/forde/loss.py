"""FoRDE for your own loop."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.data.spectrum import principal_components
from shiftproof.methods.forde.objective import Settings, forde_loss


class FoRDELoss:
    """The loss of a whole ensemble: call it in place of the sum of the members' cross-entropies.

    Args:
        training_inputs: (N, …) floats as the networks take them, or a few thousand of them. Their
            principal components give the lengthscales.
        exact: The paper's algorithm, on the whole batch with strength 1.
        mix: Lengthscales from the identity (0) to the principal components (1); 0.9 unless exact.
        strength: The factor on the repulsion; 1 if exact, else 10 for every 128 in a batch.
        share: The part of each batch that repels; an eighth unless exact.
        rank: How many principal components; all for up to 4,096 values, else up to 256.
    """

    def __init__(
        self,
        training_inputs: Tensor,
        *,
        exact: bool = False,
        mix: float | None = None,
        strength: float | None = None,
        share: float | None = None,
        rank: int | None = None,
    ) -> None:
        if not training_inputs.is_floating_point() or training_inputs.ndim < 2:
            raise InputError(
                "training_inputs must be a batch of float inputs, prepared as for the networks; "
                f"got {training_inputs.dtype} of shape {tuple(training_inputs.shape)}."
            )
        self._shape = training_inputs.shape[1:]
        self._settings = Settings(exact=exact, mix=mix, strength=strength, share=share, rank=rank)
        self._metric = self._settings.metric(
            partial(principal_components, training_inputs.__getitem__, len(training_inputs))
        )

    def __call__(
        self, members: Sequence[nn.Module] | nn.ModuleList, inputs: Tensor, targets: Tensor
    ) -> Tensor:
        """`targets` are class indices (B,) or probabilities (B, K). Shuffle the batches."""
        if inputs.shape[1:] != self._shape:
            raise InputError(
                f"An input has shape {tuple(inputs.shape[1:])}, but the training inputs had "
                f"{tuple(self._shape)}. Prepare both in the same way."
            )
        if self._metric is not None:
            self._metric = self._metric.to(inputs.device)
        return forde_loss(
            members,
            inputs,
            targets,
            None,
            settings=self._settings,
            metric=self._metric,
            channels=inputs.shape[1],
        )
