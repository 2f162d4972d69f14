"""The field job's results in a few lines, for a terminal or a notebook."""

from pathlib import Path

from shiftproof.report.field import alarms, wording
from shiftproof.report.field.wording import Record


def summary_lines(results: Record, folder: Path) -> list[str]:
    auto, (step, command) = results.get("auto"), wording.next_step(results)
    return [
        *filter(None, [results.get("remark")]),
        *alarms.alarms(results),
        results["methods"][0]["summary"],
        wording.accuracy_sentence(results["field"]),
        wording.abstention_sentence(results),
        *filter(None, [wording.size_sentence(results)]),
        f"\nNext: {step}\n  {command}\n",
        *([f"Model:  {folder / 'model'}"] if auto else []),
        *([f"Label:  {folder / 'label.html'}"] if results["field"].get("unlabelled") else []),
        f"Report: {folder / 'report.html'}",
    ]
