"""The field's results as one HTML page that needs no network and no script.

A section is a template in `templates/field/`, and a line in `_sections`.
"""

import re
import shlex
from functools import partial
from pathlib import Path

from markupsafe import Markup

from shiftproof.core.folders import without_folders
from shiftproof.report import pictures
from shiftproof.report.charts import house_style
from shiftproof.report.field import charts, findings, views, wording
from shiftproof.report.field.advice import next_step
from shiftproof.report.field.alarms import alarms
from shiftproof.report.field.findings import Record
from shiftproof.report.page import environment

_LARGEST_SIDE = 512


def render(results: Record, folder: Path) -> str:
    """The page for the content of a `results.json`, whose pictures lie in `folder`."""
    step, command = next_step(results, results["setup"].get("out", str(folder)))
    own = _to_hand_on({**results, "next": command}, folder)
    template = environment().get_template("field/page.html")
    with house_style():
        return template.render(
            results=own,
            field=own["field"],
            auto=findings.own_model(own),
            sections=_sections(own),
            alarms=alarms(own),
            step=step,
            is_shortened=own["next"] != command,
            **{"wording": wording, "findings": findings, "views": views, "charts": charts},
            embed=partial(pictures.embed, folder, side=_LARGEST_SIDE),
            wrappable=_wrappable,
        )


def _sections(results: Record) -> dict[str, str]:
    """The title of each that has something to show, by its template's name."""
    field = results["field"]
    is_measured = field["accuracy"] is not None
    every = (
        ("drift", "Has the field changed?", field.get("drift")),
        ("decision", "What it catches", any(map(findings.is_measured, findings.watched(field)))),
        ("comparison", "The old model and the new", results.get("comparison")),
        ("mistakes", "Its mistakes", is_measured and field["accuracy"] < 1),
        ("labels", "What the labels show", is_measured),
        ("parts", "Each " + " and ".join(views.parts(field)), views.parts(field)),
        (
            "classes",
            "Class by class",
            not is_measured,
        ),  # Its pictures are then all there is to see.
        ("abstention", "When it abstains", field["images"]),
        ("suspects", "Suspect labels", field.get("suspects")),
        ("classes", "Class by class", is_measured),
        ("history", "History", len(results.get("history", ())) > 1),
        ("model", "The model", True),
    )
    return {name: title for name, title, is_shown in every if is_shown}


def _to_hand_on(results: Record, folder: Path) -> Record:
    """With no path above the data's folder."""
    commands = {key: shlex.split(results[key]) for key in ("command", "next")}
    # Only a warning can name the place that the folder was moved to.
    given = commands["command"] + [str(folder) for x in results["warnings"] if str(folder) in x]
    own = without_folders({**results, **commands}, given)
    return {**own, **{key: shlex.join(own[key]) for key in commands}}


def _wrappable(name: str) -> Markup:
    """A class's or a file's name, escaped, that wraps between its words and not within one."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/])", name))
