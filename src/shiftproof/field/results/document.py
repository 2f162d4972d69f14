"""`results.json` of the field job: a study's keys, and `field`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shiftproof.field.folder import Kind
from shiftproof.jobs.echo import flags
from shiftproof.jobs.results import Results, new_results
from shiftproof.models.classifier import Classifier
from shiftproof.report.field.wording import accuracy_sentence


def commands(words: Sequence[str], options: Mapping[str, Any], out: Path) -> tuple[str, str]:
    """The command with and without its `--labels`. Options that say nothing are left out."""
    # Labels that were given in Python are in labels.csv by now.
    typed = {
        name: value
        for name, value in options.items()
        if (value is not False or name == "fine_tune")
        and not (name == "labels" and isinstance(value, Mapping))
    }
    every, rest = (flags(**own, out=out) for own in (typed, typed | {"labels": None}))
    return shlex.join(["shiftproof", *words, *every]), shlex.join(["shiftproof", *words, *rest])


def assemble(
    kind: Kind,
    model: Classifier,
    *,
    place: str,
    summary: str,
    setup: Mapping[str, Any],
    commands: tuple[str, str],
    field: Mapping[str, Any],
) -> Results:
    """`place` is where the model lies. `commands` repeat the job, with and without `--labels`."""
    method = "auto" if kind == "auto" else "model"
    measured = {key: field[key] for key in ("accuracy",) if field[key] is not None}
    run = {"method": method, "seed": 0, "model": place, "thresholds": asdict(model.thresholds)}
    means = {key: {"mean": value, "std": None} for key, value in measured.items()}
    return new_results(kind, model.classes, setup, commands[0]) | {
        "command_without_labels": commands[1],
        "recommendation": run | {"clear": False, "reason": accuracy_sentence(field)},
        "methods": [
            {"method": method, "summary": summary, "sets": {"field": means} if means else {}}
        ],
        "runs": [run | {"sets": {"field": measured} if measured else {}}],
        "field": dict(field),
    }
