"""The page, and the parts of it that show the model's figures."""

from functools import cache
from typing import Any

import jinja2

from shiftproof.app.live import LiveJob, Solved
from shiftproof.core.text import counted
from shiftproof.evaluation.prediction import Prediction
from shiftproof.field.labelling import page as offline
from shiftproof.field.results.members import unsaved_results
from shiftproof.report.field import wording
from shiftproof.report.field.advice import advice
from shiftproof.report.field.alarms import alarms
from shiftproof.report.field.findings import FEWEST_LABELS, Record

_TEMPLATES = jinja2.ChoiceLoader([jinja2.PackageLoader("shiftproof.app"), offline.TEMPLATES])
_SCRIPTS = ("connection.js", "labelling.js", "review.js", "classes.js", "ship.js", "views.js")
_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "script-src 'sha256-{}'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@cache
def page() -> tuple[str, str]:
    """With its content security policy."""
    content, digest = offline.render(_TEMPLATES, "app.html", _SCRIPTS)
    return content, _POLICY.format(digest)


def sentence_of(answer: Prediction) -> str:
    guess = f"{answer.label}, with a confidence of {wording.share(answer.confidence)}"
    if answer.abstain:
        return f"It abstains, as {answer.reason}. Its best guess is {guess}."
    return f"It answers {guess}."


class Figures:
    """`latest` has the HTML of each part, by the id of its element."""

    def __init__(self, live: LiveJob) -> None:
        self.latest: dict[str, object] = {}
        self._history: dict[int, dict[str, float]] = {}
        environment = jinja2.Environment(
            loader=_TEMPLATES, autoescape=True, undefined=jinja2.StrictUndefined
        )
        environment.globals |= {"share": wording.share, "span": wording.span, "counted": counted}
        self._parts: Any = environment.get_template("figures.html").module
        live.listeners.append(self._update)

    def _update(self, solved: Solved) -> None:
        field, labels = solved.outcome.figures(), (solved.outcome.answers.codes >= 0).sum()
        self._history = {n: x for n, x in self._history.items() if n < labels}
        if field["accuracy"] is not None:
            self._history[int(labels)] = {x: field[x] for x in ("accuracy", "low", "high")}
        classes, sentences = _classes(field), _sentences(field, unsaved_results(solved.outcome))
        self.latest = {
            "solved": solved.number,
            "score": self._parts.score(field) if field["measured"] >= FEWEST_LABELS else "",
            "results-view": self._parts.results(field, sentences, classes, self._history),
            "trade": self._parts.trade(field, sentences, classes),
        }


def _sentences(field: Record, auto: Record) -> dict[str, object]:
    """The report's own."""
    found = [*alarms({"field": field, "auto": auto}), auto["unmet"]]
    notes = [wording.ground_sentence(field, auto), *wording.evidence_sentences(field)]
    return {
        "accuracy": wording.accuracy_sentence(field),
        "alarms": list(filter(None, found)),
        "notes": list(filter(None, notes)),
        "advice": advice(field, auto).text,
        "weakest": wording.weakest_sentence(field),
        "decision": wording.decision_sentences(field),
    }


def _classes(field: Record) -> list[dict[str, Any]]:
    """Each with its errors on the random labels. The one that is missed most comes first."""
    rows = [
        row | {"index": index, "misses": 0, "false_alarms": 0}
        for index, row in enumerate(field["classes"])
    ]
    for truth, guess, images in field["confusion"]:
        rows[truth]["misses"] += images * (truth != guess)
        rows[guess]["false_alarms"] += images * (truth != guess)
    return sorted(rows, key=lambda row: (-row["misses"], row["predicted"]))
