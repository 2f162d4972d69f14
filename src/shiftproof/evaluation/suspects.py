"""Labels that a model doubts, and the file that lists them."""

from collections.abc import Iterable
from pathlib import Path

from torch import Tensor

from shiftproof.core.tables import write_csv

FILE = "suspect-labels.csv"


def suspects(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Positions of the images for which another class is likelier than the label.

    The most suspect comes first: the one with the highest odds of its likeliest class against its
    label. A difference of probabilities would put true labels of look-alike classes as high.

    Args:
        probabilities: (N, K), best from a model that did not train on these labels.
        labels: (N,) class indices.
    """
    odds = probabilities.amax(dim=1) / probabilities.gather(1, labels[:, None])[:, 0]
    order = odds.argsort(descending=True, stable=True)
    return order[odds[order] > 1]


def write_suspects(folder: Path, rows: Iterable[tuple[str, str, str]]) -> None:
    """Each row is an image's path, its label and the class that the model suggests."""
    write_csv(folder / FILE, ("path", "label", "suggested"), rows)
