"""Misses against false alarms, beside the rules that need no model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from shiftproof.evaluation.evidence import Evidence
from shiftproof.field.results.rates import rate
from shiftproof.field.solving.decision import Aims, is_shown

_MOST_POINTS = 40


def decision_figures(
    aims: Aims, classes: Sequence[str], said: Tensor, labels: Tensor, evidence: Evidence
) -> dict[str, Any] | None:
    """`said` (M, K) are the log-probabilities. A cost is that of one image, on average."""
    if not (watched := sorted({*aims.costs, *aims.recalls})):
        return None
    guesses, truth, costs = (
        said.argmax(dim=1),
        labels[evidence.rows],
        aims.cost_of_each(len(classes)),
    )
    found: dict[str, Any] = dict.fromkeys(("cost", "always", "always_cost"))
    if len(truth):
        at_stake = truth.bincount(costs[truth], len(classes)) / len(truth)
        found = {
            "cost": (costs[truth] * (guesses[evidence.rows] != truth)).mean().item(),
            "always": classes[int(at_stake.argmax())],
            "always_cost": (at_stake.sum() - at_stake.max()).item(),
        }
    rows = []
    for index in watched:
        own, others = evidence.among(labels == index), evidence.among(labels != index)
        aim, is_flagged = aims.recalls.get(index), guesses == index
        rows.append(
            {
                "class": classes[index],
                "cost": aims.costs.get(index),
                "recall": aim,
                "holds_on_average": aim is not None and is_shown(aim, own.unit_count),
                "images": len(own),
                "others": len(others),
                "misses": rate(own, ~is_flagged, "rate"),
                "false_alarms": rate(others, is_flagged, "rate"),
                "curve": _curve(said, index, own.rows, others.rows),
            }
        )
    return found | {"classes": rows}


def _curve(said: Tensor, index: int, own: Tensor, others: Tensor) -> list[tuple[float, float]]:
    """(misses, false alarms) at each threshold that finds one more image of the class."""
    if not (len(own) and len(others)):
        return []
    leads = said[:, index] - said.index_fill(1, torch.tensor(index), -torch.inf).amax(dim=1)
    thresholds = leads[own].sort().values[:: -(-len(own) // _MOST_POINTS), None]
    misses, alarms = leads[own] < thresholds, leads[others] >= thresholds
    points = zip(misses.double().mean(1).tolist(), alarms.double().mean(1).tolist(), strict=True)
    return [(0.0, 1.0), *points, (1.0, 0.0)]
