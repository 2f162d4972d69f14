"""The recommendation, and all that a reader should know before acting on it."""

from typing import Any

from shiftproof.report.results import Results


def view(results: Results) -> dict[str, Any]:
    record = results.record
    standings = [(method, results.standing(method)) for method in results.rivals]
    return {
        "recommendation": record["recommendation"],
        "standing": results.standing(results.chosen),
        "hurting": [(m, line) for m, line in standings if line and line["status"] == "hurts"],
        "notes": results.verdict["notes"] if results.verdict else [],
        "missing_controls": record["missing_controls"],
        "failed_runs": record["failed_runs"],
        "warnings": record["warnings"],
    }
