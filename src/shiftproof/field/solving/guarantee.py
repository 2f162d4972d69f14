"""How many of the field's labels a bound on the error takes."""

import math

import numpy as np
from scipy.special import bdtr
from torch import Tensor

from shiftproof.core.text import counted
from shiftproof.evaluation.thresholds import DELTA
from shiftproof.metrics.selective import images_to_prove

_MOST_LABELS = 5000


def labels_to_set_aside(random_labels: int, max_error: float) -> int:
    """Two thirds, since a proof takes far more labels than a head; none if it is hopeless."""
    least = _least_to_prove(max_error)
    return 0 if random_labels < least else max(least, 2 * random_labels // 3)


def why_not_guaranteed(max_error: float, confidence: Tensor, correct: Tensor) -> str:
    """With the number of further labels that would do, if the model errs as it has so far."""
    opening = f"--max-error {max_error:g} is not guaranteed"
    if not len(correct):
        return f"{opening}: it takes at least {_least_to_prove(max_error):,} random field labels"
    wrong = (~correct[confidence.argsort(descending=True)]).double()
    needs = []
    for share in (1.0, 0.9, 0.8, 0.7, 0.6, 0.5):
        error = float(wrong[: math.ceil(share * len(wrong))].mean())
        answers = np.arange(1, _MOST_LABELS)
        mistakes = np.ceil(error * answers).astype(int).clip(None, answers)
        proves = bdtr(mistakes, answers, max_error) <= DELTA / (1 if share == 1 else 3)
        needs += [math.ceil(1.5 * answers[proves][0] / share)] if proves.any() else []
    if not needs:
        return (
            f"{opening}: even among the surer half of the answers {error:.0%} are wrong, so no "
            "number of labels would prove it. Ask for less, or improve the model with more labels"
        )
    more = max(min(needs) - len(correct), _least_to_prove(max_error) - len(correct), 10)
    return (
        f"{opening}: {counted(len(correct), 'random field label')} cannot show it. It would take "
        f"about {more:,} more labels"
    )


def _least_to_prove(max_error: float) -> int:
    """With room for a few images that are refused as anomalous."""
    return math.ceil(1.1 * images_to_prove(max_error, DELTA))
