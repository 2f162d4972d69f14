"""Results of the field job, made by its own code from given labels and guesses."""

from types import SimpleNamespace

import numpy as np
import torch

from shiftproof.field.labelling.answers import UNLABELLED, Answers
from shiftproof.field.results import rates
from shiftproof.field.results.catching import decision_figures
from shiftproof.field.solving.decision import Aims
from shiftproof.models.abstention import Thresholds

TWO = ("good", "defective")
MEMBERS = [("pooled", 0.335, 109.46), ("layout", 0.335, 2.74), ("patches", 0.33, 28.88)]


def field_results(pairs, classes=TWO, *, aims=None, unverified=False, units=None, **changes):
    """`pairs` maps (label, guess) to a number of images. `changes` go into `field` or `auto`."""
    labels, guesses = torch.tensor([pair for pair, n in pairs.items() for _ in range(n)]).T
    order = (labels == UNLABELLED).argsort(stable=True)
    labels, guesses, rows = labels[order], guesses[order], torch.arange(len(order))
    draws = torch.rand(2, len(rows), generator=torch.Generator().manual_seed(0))
    logits = torch.eye(len(classes))[guesses] * (0.1 + 8 * draws[0, :, None])
    limits = {"confidence": 0.6, "anomaly": 0.935, "promises": {"coverage": 0.9}}
    thresholds = Thresholds(**limits, unverified=unverified)
    said = thresholds.assess(logits.log_softmax(dim=1), draws[1])
    answered, own = int((labels != UNLABELLED).sum()), rows % (units or len(rows))
    answers = Answers(labels, labels, own, rows, answered, rows)
    column = units and SimpleNamespace(codes=own.numpy(), names=[f"clip{x}" for x in range(units)])
    images = SimpleNamespace(
        answers=answers,
        marks=SimpleNamespace(
            codes=labels.numpy(), blind=labels.numpy(), is_chosen=np.zeros(len(rows), bool)
        ),
        listing=SimpleNamespace(source=SimpleNamespace(units=column, groups=None)),
        **{"rows": rows.numpy(), "order": rows.numpy(), "sample": rows},
    )
    field = rates.field_figures(images, said, classes) | {
        "ground": None if unverified else "labels",
        "earlier_labels": 0,
        "decision": decision_figures(
            aims or Aims(), classes, said.log_probabilities, labels, answers.random
        ),
        **{"gallery": [], "mistakes": [], "refused": [], "suspects": [], "suspect_labels": 0},
    }
    auto = {
        "backbones": [
            {"name": reads, "title": reads, "reads": reads, "used": True, "share": share}
            | {"size": 224, "megabytes": megabytes, "text_weight": 0.5}
            for reads, share, megabytes in MEMBERS
        ],
        "megabytes": 136.27,
        "training_accuracy": {"accuracy": 0.95, "low": 0.9, "high": 0.98},
        "training_mix": [1 / len(classes)] * len(classes),
        "training_counts": [50] * len(classes),
        **{"size_limit": None, "notes": [], "training_alarms": [], "set_aside": 0, "unmet": None},
    }
    for key, value in changes.items():
        (auto if key in auto else field)[key] = value
    command = "shiftproof auto /home/ann/secret/photos --field /home/ann/secret/march"
    return {
        "kind": "auto",
        "classes": list(classes),
        "setup": {"data": "/home/ann/secret/photos", "field": "/home/ann/secret/march", "out": "r"},
        **{"command": command, "command_without_labels": command, "warnings": []},
        "recommendation": {"model": "model", "thresholds": vars(thresholds)},
        "methods": [{"summary": "The model is a linear head."}],
        **{"field": field, "auto": auto, "comparison": None, "history": []},
    }


def with_comparison(results, kept_old):
    """The model that stays has the figures of `field`."""
    field = results["field"]
    sizes = [row["labels"] for row in field["classes"]]
    misses = [round(row["labels"] * (1 - row["recall"])) for row in field["classes"]]
    best = {key: field[key] for key in ("accuracy", "low", "high")} | {"misses": misses, "cost": 1}
    worst = {"accuracy": 0.0, "low": 0.0, "high": 0.1, "misses": sizes, "cost": 2}
    old, new = (best, worst) if kept_old else (worst, best)
    found = {"labels": sum(sizes), "by_class": sizes, "old": old, "new": new, "kept_old": kept_old}
    return results | {"comparison": found}


def with_history(results, earlier="/home/ann/secret/february"):
    figures = {x: results["field"][x] for x in ("images", "labels", "measured", "accuracy")}
    now = {"date": "2025-03-01", "field": results["setup"]["field"], "model": "model"}
    now |= figures | {"low": 0.7, "high": 0.9}
    then = {"date": "2025-02-01", "field": earlier, "model": "previous/1/model"}
    return results | {"history": [now | then, now]}


GOOD = {(0, 0): 48, (0, 1): 2, (1, 1): 47, (1, 0): 3}
HALF_PASS = {(0, 0): 115, (0, 1): 4, (1, 1): 16, (1, 0): 17}
CAUGHT = {(0, 0): 50, (0, 1): 30, (1, 1): 19, (1, 0): 1}
NO_LABELS = {(UNLABELLED, 0): 30, (UNLABELLED, 1): 30}
COSTLY = Aims(costs={1: 20})
MANY = [f"arla_ecological_milk_{index:02}" for index in range(81)]
# The last 20 classes are taken for the first 20.
SOME_NEVER = {(label, k % 61): 2 for k in range(81) for label in (k, UNLABELLED)}
