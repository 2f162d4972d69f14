"""The field job's results on standard output."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftproof.cli.tables import say


def show_field(results: Mapping[str, Any], folder: Path) -> None:
    # These need Jinja and PyTorch, which --help does not.
    from shiftproof.report.field import alarms, wording

    auto, (step, command) = results.get("auto"), wording.next_step(results)
    trials = auto["trials"] if auto else {"tried": []}
    is_tuned = any(each["method"] for each in trials["tried"])
    lines = [
        *filter(None, [results.get("remark")]),
        *alarms.alarms(results),
        results["methods"][0]["summary"],
        *([wording.choice_sentence(auto)] if auto and auto["reason"] != "all" else []),
        *(wording.trial_sentences(trials) if is_tuned else []),
        wording.accuracy_sentence(results["field"]),
        wording.abstention_sentence(results),
        *filter(None, [wording.size_sentence(results)]),
        f"\nNext: {step}\n  {command}\n",
        *([f"Model:  {folder / 'model'}"] if auto else []),
        *([f"Label:  {folder / 'label.html'}"] if results["field"].get("unlabelled") else []),
        f"Report: {folder / 'report.html'}",
    ]
    say("\n".join(lines))
