"""The recommendation, and all that a reader should know before acting on it."""

from typing import Any

from shiftproof.core.set_names import SHIFT
from shiftproof.report.results import Record, Results
from shiftproof.report.wording import left_out

_MOST_SHIFTED = 3


def view(results: Results) -> dict[str, Any]:
    record = results.record
    standings = [(method, results.standing(method)) for method in results.rivals]
    hurting = [(method, line) for method, line in standings if line and line["status"] == "hurts"]
    # Harm and corruptions get flagged lines of their own, so notes that say the same are left out.
    flagged = (*(f"{method.name} hurts:" for method, _ in hurting), "This verdict rests on synth")
    notes = results.verdict["notes"] if results.verdict else []
    alarms, reason = record.get("alarms", []), record["recommendation"]["reason"]
    return {
        "alarms": alarms,
        "recommendation": record["recommendation"],
        "reason": reason.removeprefix(f"{alarms[0]} ") if alarms else reason,
        "shifted": _shifted(results),
        "on_corruptions": bool(results.verdict and results.verdict.get("stand_in")),
        "standing": results.standing(results.chosen),
        "left_out": left_out(record),
        "hurting": hurting,
        "notes": [note for note in notes if not note.startswith(flagged)],
        "missing_controls": record["missing_controls"],
        "failed_runs": record["failed_runs"],
        "warnings": record["warnings"],
    }


def _shifted(results: Results) -> list[Record]:
    """The recommended method on the labelled shifted sets: those of the goal, the hardest first."""
    rows = results.record["recommendation"].get("shifted") or [
        {"set": name, "n": results.sizes[name], "accuracy": accuracy, "low": None, "high": None}
        for name in results.labelled_sets  # Earlier results hold no intervals.
        if name.startswith(SHIFT)
        and (accuracy := results.chosen.mean(name, "accuracy")) is not None
    ]
    goal = results.verdict.get("sets", ()) if results.verdict else ()
    return sorted(rows, key=lambda row: (row["set"] not in goal, row["accuracy"]))[:_MOST_SHIFTED]
