"""A study's results as one HTML page that needs no network and no script.

A section is a view in `sections/`, a template of the same name, and a line in `SECTIONS`.
"""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from shiftproof.core.folders import without_folders
from shiftproof.report import charts, shades, wording
from shiftproof.report.results import Results
from shiftproof.report.sections import (
    abstention,
    breakdown,
    classes,
    confusion,
    corruptions,
    curves,
    field,
    figures,
    gains,
    groups,
    members,
    merging,
    mistakes,
    pace,
    reliability,
    setup,
    sharpness,
    verdict,
)


@dataclass(frozen=True)
class Section:
    """`view` returns the template's values, or None if the study has nothing to show here."""

    name: str
    title: str
    view: Callable[[Results], Mapping[str, Any] | None]


SECTIONS = (
    Section("verdict", "Verdict", verdict.view),
    Section("gains", "Gain against cost", gains.view),
    Section("breakdown", "How the classifier breaks", breakdown.view),
    Section("field", "Without labels", field.view),
    Section("groups", "The worst group", groups.view),
    Section("corruptions", "Corruptions", corruptions.view),
    Section("reliability", "Can its confidence be trusted?", reliability.view),
    Section("abstention", "When it abstains", abstention.view),
    Section("classes", "Class by class", classes.view),
    Section("confusion", "What is taken for what", confusion.view),
    Section("mistakes", "Most confident mistakes", mistakes.view),
    Section("figures", "More metrics", figures.view),
    Section("merging", "Before and after fine-tuning", merging.view),
    Section("pace", "Fast and slow training images", pace.view),
    Section("members", "Inside the ensembles", members.view),
    Section("sharpness", "Sharpness", sharpness.view),
    Section("curves", "Training curves", curves.view),
    Section("setup", "Set-up and command", setup.view),
)


def render(results: Mapping[str, Any], folder: Path) -> str:
    """The page for the content of a `results.json`, whose pictures lie in `folder`."""
    words = shlex.split(results["command"])
    own = without_folders({**results, "command": words}, [*words, str(folder.absolute())])
    own |= {"command": shlex.join(own["command"]), "classes": results["classes"]}
    study = Results(own, folder)
    with charts.house_style():
        views = [(section, section.view(study)) for section in SECTIONS]
    shown = [(section, view) for section, view in views if view is not None]
    page = environment().get_template("page.html").render(results=study, sections=shown)
    # A file name that is not UTF-8 holds lone surrogates, which could not be written.
    return page.encode(errors="replace").decode()


class _KeysFirst(jinja2.Environment):
    """Reads `record.clear` as the key. Plain Jinja finds `dict.clear`, which is always true."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


@cache
def environment() -> jinja2.Environment:
    environment = _KeysFirst(
        loader=jinja2.PackageLoader("shiftproof.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(wording.FILTERS)
    environment.filters.update(shade_accuracy=shades.accuracy, shade_change=shades.change)
    return environment
