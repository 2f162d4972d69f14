"""The field job's results in a few lines, for a terminal or a notebook."""

import os
from pathlib import Path

from shiftproof.report.field import findings, wording
from shiftproof.report.field.advice import next_step
from shiftproof.report.field.alarms import alarms
from shiftproof.report.field.findings import Record


def summary_lines(results: Record, folder: Path) -> list[str]:
    field, auto = results["field"], findings.own_model(results)
    step, command = next_step(results, str(folder))
    drift = wording.drift_sentence(field)
    lines = [
        results.get("remark"),
        *alarms(results),
        results["methods"][0]["summary"],
        drift and f"{drift} {wording.drift_test_sentence(field)}",
        wording.comparison_sentence(results),
        *wording.decision_sentences(field, fitted=findings.is_fitted(results)),
        wording.accuracy_sentence(field),
        *wording.evidence_sentences(field, trains=bool(auto)),
        wording.ground_sentence(field, auto),
        wording.earlier_model_sentence(results, f"{folder}{os.sep}"),
        wording.abstention_sentence(results),
        wording.size_sentence(results),
        wording.suspects_sentence(field),
        f"\nNext: {step}\n  {command}\n",
        f"Model:  {folder / 'model'}" if auto else None,
        f"Label:  {folder / 'label.html'}" if field.get("unlabelled") else None,
        f"Report: {folder / 'report.html'}",
    ]
    return [line for line in lines if line]
