"""Put one of the papers' claims to the test."""

import io
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shiftproof.api.public import public
from shiftproof.claims import anchor, best_recipe, forde, merging, useful
from shiftproof.claims.claim import SCALES, Claim, ClaimContext, Evidence, Experiment
from shiftproof.claims.shifts import claims as on_shifts
from shiftproof.core import files, formats, out_folder
from shiftproof.core.errors import InputError, did_you_mean
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath, choose, optional_path
from shiftproof.jobs.echo import flags
from shiftproof.models.saved import versions
from shiftproof.report.charts import house_style
from shiftproof.study.storage.folder import FORMAT
from shiftproof.training.hardware import choose_device

_MODULES = (on_shifts, anchor, forde, useful, merging, best_recipe)
CLAIMS = {claim.name: claim for module in _MODULES for claim in module.CLAIMS}

MAIN = ("anchor-corruptions", "useful-accuracy", "bang-zero-shot", "forde-corruptions")
"""One for each line of research. Those that a CPU decides least well come first."""

OUT = "shiftproof-claims"
_RESULT, _TABLE, _PLOT = "result.json", "table.md", "plot.png"


def list_claims() -> list[dict[str, Any]]:
    """Each claim's `name`, `statement`, and expected time at `small`, `gpu` and `paper` scale."""
    return [
        {
            "name": claim.name,
            "statement": claim.statement,
            **dict.fromkeys(SCALES),
            **{scale: own.expected_time for scale, own in claim.experiments.items()},
        }
        for claim in CLAIMS.values()
    ]


@public
def reproduce(
    name: str,
    *,
    scale: str = "small",
    out: StrPath = OUT,
    data_root: StrPath | None = None,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Run the experiment for a claim, and write its table and plot into `out`/NAME-SCALE.

    Called again with the same `out`, it goes on from the finished runs.

    Returns:
        The content of `result.json`, with the `folder` that holds it.

    Raises:
        InputError: Before training starts, if the claim is unknown or its data is missing.
    """
    claim, experiment = _find(name, scale)
    choose_device(device)
    folder, display = Path(out) / f"{name}-{scale}", Progress(progress)
    if not (folder / _RESULT).is_file():
        out_folder.check_free(folder)
    options = flags(scale=scale, data_root=data_root, device=device, out=out)
    typed = shlex.join(["shiftproof", "reproduce", name, *options])
    display.note(f"Claim:  {claim.statement}\nExpect: {experiment.expected_time}")
    place = ClaimContext(
        Path(out) / "studies", optional_path(data_root), device, display, typed, workers, scheduler
    )
    evidence = experiment.run(place)
    table = [list(evidence.header), *map(list, evidence.rows)]
    result = {
        "format": FORMAT,
        "claim": name,
        "statement": claim.statement,
        "scale": scale,
        "versions": versions(),
        "setting": evidence.setting,
        "complete": evidence.is_complete,
        "findings": [finding.entry() for finding in evidence.findings],
        "table": table,
        "figures": list(evidence.figures),
    }
    with out_folder.locked(folder):
        formats.write_json(folder / _RESULT, result)  # First: it marks the folder as ours.
        files.write_bytes(folder / _TABLE, markdown_table(table).encode())
        files.write_bytes(folder / _PLOT, _png(evidence))
    return result | {"folder": str(folder)}


def main_claims_left(out: StrPath) -> list[str]:
    """Those that lack a result at the `gpu` scale, or lack a run in it."""
    results = {name: Path(out) / f"{name}-gpu" / _RESULT for name in MAIN}
    return [
        name
        for name, path in results.items()
        if not (path.is_file() and formats.read_json(path, FORMAT).get("complete"))
    ]


def _find(name: str, scale: str) -> tuple[Claim, Experiment]:
    if name not in CLAIMS:
        raise InputError(
            f"Unknown claim {name!r}{did_you_mean(str(name), CLAIMS)}. "
            f"Choose from {', '.join(CLAIMS)}."
        )
    claim = CLAIMS[name]
    if choose(scale, SCALES, "--scale") not in claim.experiments:
        raise InputError(
            f"{name} has no experiment at the {scale} scale. "
            f"Give --scale {' or '.join(claim.experiments)}."
        )
    return claim, claim.experiments[scale]


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *body))


def _png(evidence: Evidence) -> bytes:
    content = io.BytesIO()
    with house_style():
        evidence.plot.savefig(content, format="png", dpi=110)
    return content.getvalue()
