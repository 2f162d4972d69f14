"""What can be said of shifted sets without their labels."""

from typing import Any

from shiftproof.core.set_names import SHIFT
from shiftproof.report.results import Results, mean


def view(results: Results) -> dict[str, Any] | None:
    rows = []
    for name in results.all_sets:
        found = results.covering(results.chosen, name)
        if name.startswith(SHIFT) and found and "distance" in found[0]:
            keys = ("distance", "accuracy")
            rate = mean((one["abstention"] or {}).get("rate") for one in found)
            figures = {key: mean(one.get(key) for one in found) for key in keys}
            rows.append({"name": name, "rate": rate, **figures})
    return {"rows": rows} if rows else None
