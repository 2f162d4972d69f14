"""What was run, on what, and the command that runs it again."""

from typing import Any

from shiftproof.report.results import Results


def view(results: Results) -> dict[str, Any]:
    record = results.record
    return {"command": record["command"], "versions": record["versions"], **record["setup"]}
