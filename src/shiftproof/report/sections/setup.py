"""What was run, on what, and the command that runs it again."""

from typing import Any

from shiftproof.report.results import Results


def view(results: Results) -> dict[str, Any]:
    record = results.record
    own = {key: record[key] for key in ("command", "versions")}
    own["takes_steps"] = any(run.get("steps") != 0 for run in record["runs"])  # A probe takes none.
    return {**own, **record["setup"], "backbones": record.get("backbones", [record["setup"]])}
