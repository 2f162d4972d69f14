"""What an average of two models gains over them, from the logits of all three."""

import itertools
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from shiftproof.models.classifier import pool

RESCUED, LOST = "FalseFalseTrue", "TrueTrueFalse"


def compare_with_parents(
    logits: Mapping[float, Tensor], alpha: float, labels: Tensor
) -> tuple[dict[str, Any], list[int]]:
    """The figures of one set, and the images that only the average gets right.

    Args:
        logits: (M, N, K) for each α of the weights (1 − α)·θ₀ + α·θ₁, with 0, 1 and `alpha`.
    """

    def right(outputs: Tensor) -> Tensor:
        return pool(outputs).argmax(dim=1) == labels

    def share(chosen: Tensor) -> float:
        return chosen.double().mean().item()

    alphas = sorted(logits)
    start, tuned, merged = (right(logits[at]) for at in (0, 1, alpha))
    groups = {
        f"{a}{b}{c}": (start == a) & (tuned == b) & (merged == c)
        for a, b, c in itertools.product((False, True), repeat=3)
    }
    figures: dict[str, Any] = {
        "n": len(labels),
        "alphas": alphas,
        "weight_ensemble": [share(right(logits[at])) for at in alphas],
        "output_ensemble": [share(right(logits[0].lerp(logits[1], at))) for at in alphas],
        "confidence": [pool(logits[at]).exp().amax(dim=1).mean().item() for at in alphas],
        "groups": {name: share(chosen) for name, chosen in groups.items()},
    }
    return figures | gains(figures["groups"]), groups[RESCUED].nonzero().flatten().tolist()


def gains(groups: Mapping[str, float]) -> dict[str, float | None]:
    """From the eight groups' shares. `explained` is None where the average gains nothing."""
    outcomes = list(itertools.product((False, True), repeat=3))
    start, tuned, merged = (
        sum(groups["".join(map(str, outcome))] for outcome in outcomes if outcome[model])
        for model in range(3)
    )
    net, whole = groups[RESCUED] - groups[LOST], round(merged - max(start, tuned), 12)
    return {"net_gain": net, "whole_gain": whole, "explained": net / whole if whole > 0 else None}
