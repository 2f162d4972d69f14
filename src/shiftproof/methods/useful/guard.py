"""Wrong labels look slow. This tells them from the examples that are only hard."""

from torch import Tensor

_UNLIKELY = 0.1


def doubtful(logits: Tensor, labels: Tensor) -> Tensor:
    """(N,) bool: the label's probability is under a tenth, and under its class's share of the data.

    The image is then evidence against its label. The share keeps a rare class from being doubted
    as a whole.
    """
    own = logits.softmax(dim=1).gather(1, labels[:, None])[:, 0]
    return own < (labels.bincount() / len(labels)).clamp_max(_UNLIKELY)[labels]
