"""The recommendation, and all that a reader should know before acting on it."""

from typing import Any

from shiftproof.report.results import Results


def view(results: Results) -> dict[str, Any]:
    record = results.record
    standings = [(method, results.standing(method)) for method in results.rivals]
    hurting = [(method, line) for method, line in standings if line and line["status"] == "hurts"]
    # Harm gets a flagged line of its own, so a note that says the same is left out.
    flagged = tuple(f"{method.name} hurts:" for method, _ in hurting)
    notes = results.verdict["notes"] if results.verdict else []
    return {
        "recommendation": record["recommendation"],
        "standing": results.standing(results.chosen),
        "hurting": hurting,
        "notes": [note for note in notes if not note.startswith(flagged)],
        "missing_controls": record["missing_controls"],
        "failed_runs": record["failed_runs"],
        "warnings": record["warnings"],
    }
