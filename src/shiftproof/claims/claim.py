"""What a claim is, and what its experiment returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from matplotlib.figure import Figure

from shiftproof.claims.findings import Finding
from shiftproof.core.progress import Progress
from shiftproof.data.reading import Reading

SCALES = ("small", "gpu", "paper")


@dataclass(frozen=True)
class ClaimContext:
    """`studies` holds the studies that claims share. `command` repeats this claim."""

    studies: Path
    data_root: Path | None
    device: str | None
    progress: Progress
    command: str
    workers: int | None = None
    scheduler: str | None = None

    @property
    def reading(self) -> Reading:
        return Reading(data_root=self.data_root)


@dataclass(frozen=True)
class Evidence:
    """What was found, a table for people, the figures behind it, and a plot.

    It `is_complete` unless a run failed.
    """

    setting: str
    findings: Sequence[Finding]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[dict[str, Any]]
    plot: Figure
    is_complete: bool = True


class Experiment(Protocol):
    @property
    def expected_time(self) -> str: ...

    def run(self, place: ClaimContext) -> Evidence: ...


@dataclass(frozen=True, kw_only=True)
class Claim:
    """Its experiment at each scale.

    Attributes:
        small: For a CPU. None where a CPU cannot decide the claim.
        gpu: The `paper` scale's main comparison, on CIFAR-10 alone.
        paper: None for a question of the paper's reviewers, or of our own.
    """

    name: str
    statement: str
    small: Experiment | None = None
    gpu: Experiment | None = None
    paper: Experiment | None = None

    @property
    def experiments(self) -> dict[str, Experiment]:
        return {scale: own for scale in SCALES if (own := getattr(self, scale))}
