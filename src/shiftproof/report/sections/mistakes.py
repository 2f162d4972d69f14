"""The images that the recommended model got wrong while surest of itself."""

from typing import Any

from shiftproof.report.pictures import embed
from shiftproof.report.results import Results


def view(results: Results) -> dict[str, Any] | None:
    measured = results.chosen_run["sets"]
    galleries = [
        (name, [(mistake, embed(results.folder, mistake.get("picture"))) for mistake in mistakes])
        for name in results.labelled_sets
        if (mistakes := measured.get(name, {}).get("mistakes"))
    ]
    return {"galleries": galleries} if galleries else None
