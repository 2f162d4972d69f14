"""An outcome as files: the model, the suspect labels, the results and the report."""

from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import date
from functools import partial
from typing import Any

import torch

from shiftproof.data.sources import Data
from shiftproof.evaluation.suspects import write_suspects
from shiftproof.field.folder import IDENTITY, FieldFolder
from shiftproof.field.results import document, drift, gallery, members, succession
from shiftproof.field.results.gallery import Album
from shiftproof.field.results.outcome import Outcome
from shiftproof.field.results.rates import rate
from shiftproof.field.results.succession import Rival
from shiftproof.field.solving import shipping
from shiftproof.field.solving.validation import learning_curve
from shiftproof.jobs.echo import word
from shiftproof.jobs.results import Results, setup_of
from shiftproof.models import saved


def publish(
    outcome: Outcome,
    data: Data | None,
    folder: FieldFolder,
    warnings: Sequence[str],
    remark: str | None,
    *,
    interim: bool,
) -> Results:
    rival, history = succession.rival_of(outcome, folder), succession.history_before(folder)
    staying = rival if rival and rival.said else None
    if staying:
        model, provenance = staying.model, saved.provenance(staying.folder)
        write = partial(saved.copy, staying.folder)
    else:
        model, provenance = outcome.model(), _provenance(outcome)
        write = partial(saved.save, model, training=provenance)
    if folder.described(IDENTITY) == provenance.get(IDENTITY):
        history = history[:-1]
    elif kept := folder.replace_model(write, interim=interim):
        history[-1:] = [
            x | {"model": f"{kept.parent.name}/{kept.name}/model"} for x in history[-1:]
        ]
        outcome.inputs.progress.note(f"The model that this one replaces is kept in {kept}.")
    else:
        history = history[:-1]

    identity = provenance.get(IDENTITY) or saved.fingerprint(folder.model)
    inputs, field = outcome.inputs, _field_results(outcome, folder, staying, identity)
    setup = setup_of(model, provenance) | members.setup(outcome, folder)
    typed = {
        each.name: value
        for each in fields(inputs.options)
        if (value := getattr(inputs.options, each.name)) is not None and value != each.default
    }
    typed |= {"classes": ",".join(inputs.options.class_names)} if "classes" in typed else {}
    content = document.assemble(
        "auto",
        model,
        place=folder.model.name,
        summary=provenance["summary"],
        setup=setup,
        commands=document.commands(
            ["auto", *([] if data is None else [word(data)])], typed, folder.path
        ),
        field=field,
    )
    content |= {
        "auto": members.model_results(outcome, folder.model),
        "comparison": rival and rival.figures,
        "history": [*history, succession.entry(field, setup, date.today())],
    }
    return folder.publish(content | {"remark": remark, "warnings": list(warnings)})


def _provenance(outcome: Outcome) -> dict[str, Any]:
    used, references, field = outcome.posed.used, outcome.solution.references, outcome.field
    checked = field and drift.record(
        field.images.images, references.field, field.images.units, len(references.features)
    )
    return {
        "method": "auto",
        "summary": members.summary(outcome),
        "seed": 0,
        "pretrained": not any(each.architecture.source == "shiftproof" for each in used),
        succession.REQUEST: succession.request_of(outcome),
        drift.CHECKED_ON: checked,
        IDENTITY: shipping.identity(used, outcome.solution, outcome.model()),
    }


def _field_results(
    outcome: Outcome, folder: FieldFolder, staying: Rival | None, identity: str
) -> Results:
    source, field, answers = outcome.inputs.source, outcome.field, outcome.answers
    training = Album(folder.path, source, outcome.posed.knowing.train) if source else None
    album = Album(folder.path, field.listing.source, field.images) if field else None
    said = staying.said if staying and staying.said else outcome.solution.said
    guesses = said.log_probabilities.argmax(dim=1)
    found = outcome.figures(said) | _suspects(outcome, folder, training, album)
    found["gallery"] = gallery.by_class(outcome.classes, training, album, answers, guesses)
    if album is None:
        return found
    curve = {} if staying else learning_curve(outcome.posed.problem, answers)
    model = staying.model if staying else outcome.model()
    return (
        found
        | gallery.of_answers(album, said, answers, model, identity)
        | {
            "learning_curve": [
                {"labels": n, **rate(replace(answers.random, unknown=0), own)}
                for n, own in curve.items()
            ]
        }
        | {"unlike_training": members.unlike_training(outcome)}
    )


def _suspects(
    outcome: Outcome, folder: FieldFolder, training: Album | None, field: Album | None
) -> Results:
    found, rows, shown = outcome.suspects(), [], list[gallery.Shown]()
    files = {
        x: dict(zip(x.source.names, x.source.files, strict=False)) for x in (training, field) if x
    }
    for each in found:
        album = field if each.in_field else training
        assert album is not None
        name = album.images.names[each.row]
        rows.append(
            (
                str(files[album][name].absolute()) if files[album] else name,
                each.label,
                each.suggested,
            )
        )
        if len(shown) < gallery.A_ROW:
            about = {"in_field": each.in_field, "label": each.label, "suggested": each.suggested}
            shown.append(album.pictures(torch.tensor([each.row]))[0] | about)
    write_suspects(folder.path, rows)
    return {"suspects": shown, "suspect_labels": len(found)}
