"""What an estimate says of one part of a claim."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.special import stdtrit

from shiftproof.report import wording

HOLDS, REVERSED, UNCLEAR, NOT_RUN = "holds", "reversed", "too small to tell", "not run"


class Estimate(NamedTuple):
    """A difference and its 95% interval. A single seed gives none."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of_repeats(cls, values: Sequence[float]) -> "Estimate":
        """The mean of independent repeats, with Student's interval."""
        mean, count = fmean(values), len(values)
        if count < 2:
            return cls(mean)
        margin = float(stdtrit(count - 1, 0.975)) * stdev(values) / count**0.5
        return cls(mean, mean - margin, mean + margin)

    def written(self, *, in_points: bool) -> str:
        if in_points:
            return wording.with_interval(*self)
        value, low, high = (f"{number or 0:+.3g}".replace("-", "−") for number in self)
        return value if self.low is None else f"{value} ({low} to {high})"


@dataclass(frozen=True)
class Expectation:
    """The claim is that a difference lies strictly between these."""

    least: float = -float("inf")
    most: float = float("inf")

    def outcome(self, estimate: Estimate | None) -> str:
        if estimate is None:
            return NOT_RUN
        _, low, high = estimate
        if low is None or high is None:
            return UNCLEAR
        if self.least < low and high < self.most:
            return HOLDS
        return REVERSED if high < self.least or self.most < low else UNCLEAR


HIGHER, LOWER = Expectation(least=0), Expectation(most=0)
WITHIN_A_POINT = Expectation(-0.01, 0.01)


@dataclass(frozen=True)
class Finding:
    """`paper` is the paper's own figure, where we have it. `in_points` is for rates."""

    text: str
    estimate: Estimate | None
    expected: Expectation = HIGHER
    paper: str | None = None
    in_points: bool = True

    def entry(self) -> dict[str, Any]:
        """As `result.json` holds it."""
        found = self.estimate
        return {
            "text": self.text,
            "paper": self.paper,
            "ours": found.written(in_points=self.in_points) if found else wording.UNKNOWN,
            "outcome": self.expected.outcome(found),
            **(found._asdict() if found else dict.fromkeys(Estimate._fields)),
        }
