"""The images that the recommended model got wrong while surest of itself."""

from typing import Any

from shiftproof.report.pictures import embed
from shiftproof.report.results import Results

_SHOWN = 12


def view(results: Results) -> dict[str, Any] | None:
    galleries = []
    for name in results.labelled_sets:
        found = results.covering(results.chosen, name)
        mistakes = [mistake for one in found for mistake in one.get("mistakes", ())]
        mistakes.sort(key=lambda mistake: -(mistake["confidence"] or 0))
        if shown := [(one, embed(results.folder, one.get("picture"))) for one in mistakes[:_SHOWN]]:
            galleries.append((name, shown))
    return {"galleries": galleries} if galleries else None
