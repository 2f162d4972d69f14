"""`results.json` of the field job: a study's keys, and `field`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shiftproof.field.folder import Kind
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.answers import UNLABELLED
from shiftproof.field.results import gallery, rates
from shiftproof.field.results.gallery import Album
from shiftproof.jobs.echo import flags
from shiftproof.jobs.results import Results, new_results
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier
from shiftproof.report.field.wording import accuracy_sentence

NO_FIELD = {"images": 0, "labels": 0, "accuracy": None, "low": None, "high": None}


def field_results(field: FieldImages, album: Album, said: Assessment, worth: float) -> Results:
    answers = field.answers
    classes = field.listing.classes
    return {
        "images": len(field.listing.paths),
        **rates.field_metrics(said, answers, classes, worth),
        "read": len(field.images),
        "unlabelled": int((field.listing.codes[field.order] == UNLABELLED).sum()),
        **gallery.of_answers(album, said, answers, classes),
    }


def commands(words: Sequence[str], options: Mapping[str, Any], out: Path) -> tuple[str, str]:
    """The command with and without its `--labels`. Options that are None or False are left out."""
    typed = {name: value for name, value in options.items() if value is not False}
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
