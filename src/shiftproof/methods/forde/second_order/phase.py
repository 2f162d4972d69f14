"""Which of its two backward passes a layer is in."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Phase:
    """The first pass wants only the gradient of `inputs`, and the second only the weights'."""

    inputs: Tensor
    wants_input_gradient: bool = False
