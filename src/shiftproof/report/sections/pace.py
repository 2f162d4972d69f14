"""Each class's fast and slow training images, and the labels that look wrong."""

from typing import Any

from shiftproof.report.pictures import Picture, embed
from shiftproof.report.results import Results


def view(results: Results) -> dict[str, Any] | None:
    pace = results.record.get("pace")
    if not pace:
        return None

    def pictures(paths: list[str]) -> list[Picture]:
        return [picture for path in paths if (picture := embed(results.folder, path))]

    rows = [
        row
        | {"label": label}
        | {key: pictures(row[key]) for key in ("fast_pictures", "slow_pictures")}
        for label, row in zip(results.classes, pace["classes"], strict=True)
    ]
    return {
        "pace": pace,
        "totals": {key: sum(row[key] or 0 for row in rows) for key in ("n", "slow", "stressed")},
        "rows": [row for row in rows if row["fast_pictures"] or row["slow_pictures"]],
        "suspects": [(row, embed(results.folder, row["picture"])) for row in pace["suspects"]],
    }
