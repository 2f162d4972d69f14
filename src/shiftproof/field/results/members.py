"""What the model is made of, and how it does on training images, as values of `results.json`."""

from pathlib import Path
from typing import Any

from shiftproof.evaluation import alarms
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.field.folder import FieldFolder
from shiftproof.field.members import extraction, planning
from shiftproof.field.options import INT8
from shiftproof.field.results.outcome import Outcome
from shiftproof.field.results.rates import rate
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import solve
from shiftproof.models.readouts import POOLED

_NOTICEABLE = 0.01  # of a text head's full weight
_USUAL_DISTANCE = 0.95  # of the training images lie at most this far from another one.


def summary(outcome: Outcome) -> str:
    """One sentence on what the model is."""
    problem, labels = outcome.posed.problem, outcome.solution.trained_on
    known, images = problem.knowledge, len(outcome.team.train)
    reads_names = any(
        (known.training.trust[x] or 0) >= _NOTICEABLE for x in known.pooled(problem.members)
    )
    taught_by = [f"{images:,} training images"] * bool(images) + ["the class names"] * reads_names
    taught_by += [f"{labels:,} field label{'s' * (labels > 1)}"] * bool(labels)
    taught_by += ["the unlabelled field images"] * bool(outcome.field)
    names = planning.titles(list(map(extraction.title, outcome.posed.used)))
    return f"The model is a linear head on {names}, fitted on {planning.titles(taught_by)}."


def setup(outcome: Outcome, folder: FieldFolder) -> dict[str, Any]:
    source, hardware = outcome.inputs.source, outcome.team.loader.hardware
    pooled = (each.backbone for each in outcome.posed.used if each.backbone.readout == POOLED)
    precisions = (INT8 if each.shortcuts.eight_bit else hardware.precision for each in pooled)
    return {
        "out": str(folder.path),
        "data": source and source.origin,
        "field": outcome.field and outcome.field.listing.source.origin,
        "device": hardware.device.type,
        "precision": " and ".join(dict.fromkeys(precisions)),
        "splits": {"train": len(outcome.team.train)},
    }


def model_results(outcome: Outcome, saved: Path) -> dict[str, Any]:
    return unsaved_results(outcome) | {
        "size_limit": _cost_of_the_size_limit(outcome),
        "megabytes": sum(file.stat().st_size for file in saved.iterdir()) / 1e6,
    }


def unsaved_results(outcome: Outcome) -> dict[str, Any]:
    """Those that are quick, and need no file."""
    posed, solution, source = outcome.posed, outcome.solution, outcome.inputs.source
    known, used = posed.problem.knowledge, posed.problem.members
    trust, pooled = known.training.trust, known.pooled(used)
    shares = dict.fromkeys(pooled, solution.shares[0] / len(pooled))
    shares |= zip(known.special(used), solution.shares[1:], strict=True)
    counts = [0] * len(outcome.classes)
    for label in () if source is None or source.labels is None else source.labels.tolist():
        counts[label] += 1
    rows, guesses = outcome.at_home.rows, solution.at_home.argmax(dim=1)
    home = ClassCounts.of(outcome.classes, guesses[rows], known.labels[rows])
    measures = len(known.labels[rows].unique()) > 1
    # Beside the field's figures, only what is wrong with the training data itself is worth saying.
    found = (alarms.missed_classes, alarms.at_chance) if outcome.field else ()
    images = "held-out training images"
    said = (
        []
        if not measures
        else [x(home, images) for x in found]
        if found
        else alarms.alarms(home, images, counts)
    )
    return {
        "backbones": [
            {
                "name": each.name,
                "title": extraction.title(each),
                "reads": each.backbone.readout,
                "used": index in used,
                "share": shares.get(index, 0.0),
                "size": each.backbone.preprocessing.geometry.height,
                "megabytes": posed.megabytes[index],
                "text_weight": trust[index] if index < len(trust) else None,
            }
            for index, each in enumerate(posed.members)
        ],
        "notes": list(outcome.team.plan.notes),
        "training_accuracy": rate(outcome.at_home, guesses == known.labels) if measures else None,
        "training_mix": [count / max(1, sum(counts)) for count in counts],
        "training_counts": counts,
        "training_alarms": list(filter(None, said)),
        "trained_on": solution.trained_on,
        "set_aside": solution.set_aside,
        "unmet": solution.unmet,
    }


def unlike_training(outcome: Outcome) -> float | None:
    """The share of the field that is farther from the training images than they usually are."""
    problem = outcome.posed.problem
    count, (features, units) = len(problem.knowledge.labels), problem.every_image
    if not count:
        return None
    nearest = (
        (features @ features[:count].T).masked_fill(units[:, None] == units[:count], -1).amax(1)
    )
    is_far = nearest[count + problem.sample] < nearest[:count].quantile(1 - _USUAL_DISTANCE)
    return is_far.double().mean().item()


def _cost_of_the_size_limit(outcome: Outcome) -> dict[str, Any] | None:
    """The model that would be made without it, on the same field images and labels."""
    problem, answers, aims = outcome.posed.problem, outcome.answers, outcome.aims
    if outcome.field is None or problem.members == problem.knowledge.everyone:
        return None
    full = solve(problem.unlimited, answers, Aims(costs=aims.costs, recalls=aims.recalls))
    theirs, ours = (x.said.log_probabilities.argmax(dim=1) for x in (full, outcome.solution))
    return {
        "full_megabytes": sum(outcome.posed.megabytes),
        "full_accuracy": rate(answers.random, theirs == answers.blind)["accuracy"],
        "disagreement": (theirs != ours)[problem.sample].double().mean().item(),
    }
