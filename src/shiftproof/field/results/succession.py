"""This model against the one for the earlier field, and the history of the folder's models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import torch
from scipy.special import bdtr
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.data.fingerprints import exactly_among
from shiftproof.evaluation.cached import through_the_cache
from shiftproof.evaluation.evidence import Evidence
from shiftproof.evaluation.familiar import among
from shiftproof.field.folder import FieldFolder
from shiftproof.field.labelling.answers import FEWEST_RANDOM
from shiftproof.field.results.outcome import Outcome
from shiftproof.field.results.rates import rate
from shiftproof.models import saved
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier

REQUEST = "aims"
_SAME_FIELD = 0.8  # A model that knows this share of the sample was made for this field.
_CLEARLY, _AT_ONCE = 0.025, 64
_IN_HISTORY = ("images", "labels", "measured", "accuracy", "low", "high", "balanced_accuracy")


@dataclass(frozen=True, eq=False)
class Rival:
    """The earlier field's model. `said` is what it says of this field, if it is to stay."""

    folder: Path
    model: Classifier
    figures: dict[str, Any]
    said: Assessment | None


def request_of(outcome: Outcome) -> dict[str, Any]:
    """An earlier model can only stay if it was asked to do the same."""
    options = outcome.inputs.options
    asked = {"cost": options.costs, "recall": options.recalls}
    asked |= {x: getattr(options, x) for x in ("max_error", "coverage", "max_megabytes")}
    return {name: value for name, value in asked.items() if value}


def rival_of(outcome: Outcome, folder: FieldFolder) -> Rival | None:
    """Both are measured on the random labels that the earlier one has not seen."""
    field, answers, classes = outcome.field, outcome.answers, outcome.classes
    if field is None or len(answers.random) < FEWEST_RANDOM:
        return None
    sample = field.images.images.subset(field.sample)
    for place in folder.models():
        described = saved.describe(place)
        known = " ".join(described.get(key, "") for key in ("seen", "calibrated_on")).split()
        if exactly_among(known, sample).double().mean() < _SAME_FIELD:
            break
    else:
        return None
    model = saved.load(place).place(outcome.team.loader.hardware.device)
    drawn = answers.random.rows
    seen = torch.zeros(len(answers.units), dtype=torch.bool)
    seen[drawn] = among(model.seen, field.images.subset(drawn))
    evidence = replace(Evidence.of(answers.units, seen=seen, drawn=drawn), worth=answers.worth)
    names = [x if x in classes else folder.names.get(x, x) for x in model.classes]
    # A class that is gone may have been renamed by its folder, and would count as always missed.
    is_comparable = set(names) <= set(classes) and len(evidence) >= FEWEST_RANDOM
    if not is_comparable or model.preprocessing.geometry != outcome.team.canvas:
        return None

    assess = through_the_cache(model, outcome.team.loader.hardware.dtype)

    @torch.no_grad()
    def said_of(rows: Tensor) -> Assessment:
        parts = [assess(x) for x in field.images.images.subset(rows).split(_AT_ONCE)]
        return Assessment(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))

    positions = torch.tensor([classes.index(name) for name in names])
    new, truth = outcome.solution.said.log_probabilities.argmax(dim=1), answers.blind
    old = new.index_copy(
        0, evidence.rows, positions[said_of(evidence.rows).log_probabilities.argmax(1)]
    )
    costs = outcome.aims.cost_of_each(len(classes))[truth.clamp_min(0)]
    gains = (costs * ((new == truth).float() - (old == truth).float()))[evidence.rows]
    by_unit = evidence.units.unique(return_inverse=True)[1].bincount(gains)
    worse, better = int((by_unit < 0).sum()), int((by_unit > 0).sum())
    chance = bdtr(better, worse + better, 0.5)  # The sign test.
    may_stay = model.classes == classes and described.get(REQUEST, {}) == request_of(outcome)
    stays = bool(
        may_stay and not model.thresholds.unverified and gains.sum() < 0 and chance < _CLEARLY
    )

    def of(guesses: Tensor) -> dict[str, Any]:
        wrong = (guesses != truth)[evidence.rows]
        misses = truth[evidence.rows][wrong].bincount(minlength=len(classes)).tolist()
        cost = (costs[evidence.rows] * wrong).mean().item()
        return rate(evidence, guesses == truth) | {"misses": misses, "cost": cost}

    sizes = truth[evidence.rows].bincount(minlength=len(classes)).tolist()
    figures = {"labels": len(evidence), "by_class": sizes, "old": of(old), "new": of(new)}
    said = said_of(torch.arange(len(new))) if stays else None
    return Rival(place, model, figures | {"kept_old": stays}, said)


def history_before(folder: FieldFolder) -> list[dict[str, Any]]:
    """The oldest first. Results from before there was a history start one."""
    try:
        results = folder.read_results()
    except InputError:
        return []
    made = date.fromtimestamp(folder.results.stat().st_mtime)
    return list(results.get("history") or [entry(results["field"], results["setup"], made)])


def entry(field: Mapping[str, Any], setup: Mapping[str, Any], made: date) -> dict[str, Any]:
    figures = {key: field.get(key) for key in _IN_HISTORY}
    return {"date": made.isoformat(), "field": setup["field"], "model": "model", **figures}
