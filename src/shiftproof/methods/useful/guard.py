"""Wrong labels look slow. This tells them from the examples that are only hard."""

from torch import Tensor

_UNLIKELY = 1 / 3  # Chance, with two classes, would leave out every mistake.


def doubtful(logits: Tensor, labels: Tensor) -> Tensor:
    """(N,) bool: the label's probability is below chance, so the image is evidence against it.

    Chance is 1/K, or the class's share of the data if that is less. Otherwise a rare class would
    be doubted as a whole.
    """
    own = logits.softmax(dim=1).gather(1, labels[:, None])[:, 0]
    shares = labels.bincount() / len(labels)
    return own < shares.clamp_max(min(1 / logits.shape[1], _UNLIKELY))[labels]
