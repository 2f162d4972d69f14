"""The rows that may measure. Every figure, threshold and guarantee is made from these alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from shiftproof.data.units import one_of_each
from shiftproof.metrics.intervals import exact_interval


class Rate(NamedTuple):
    """A share, and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """Images that were drawn at random and that the model has not seen, in independent units.

    Attributes:
        rows, units: (n,) their positions in the whole set, in the order of the draw, and units.
        left_out: How many drawn images are not among them, because the model has seen their unit.
        unknown: How many further images were drawn, and got no answer.
        worth: What one unit counts for in an interval.
    """

    rows: Tensor
    units: Tensor
    left_out: int = 0
    unknown: int = 0
    worth: float = 1.0

    @classmethod
    def of(cls, units: Tensor, *, seen: Tensor, drawn: Tensor | None = None) -> "Evidence":
        """`units` and `seen` (N,) are of the whole set. Without `drawn`, it is a random sample."""
        drawn = torch.arange(len(units)) if drawn is None else drawn
        rows = drawn[~torch.isin(units[drawn], units[seen])]
        return cls(rows, units[rows], len(drawn) - len(rows))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def unit_count(self) -> int:
        return len(self.units.unique())

    @property
    def independent(self) -> Tensor:
        """One random row of each unit, for a test that counts each row as a draw of its own."""
        return self.rows[one_of_each(self.units)]

    def among(self, chosen: Tensor) -> "Evidence":
        """The rows where `chosen` (N,) is true, such as one class's. Only those have an answer."""
        kept = chosen[self.rows]
        return replace(self, rows=self.rows[kept], units=self.units[kept], unknown=0)

    def rate(self, hits: Tensor) -> Rate | None:
        """The share of the rows where `hits` (N,) is true, or None if there is no row.

        N images in units of mᵤ count as N² / Σ mᵤ², as if each unit's were all right or all wrong.
        The low end takes every unknown for a miss, and the high end for a hit.
        """
        if not len(self):
            return None
        share, sizes = hits[self.rows].double().mean().item(), self.units.unique(return_counts=True)
        count = len(self) ** 2 / int(sizes[1].square().sum())
        unknown = self.unknown * count / len(self)
        right, whole = self.worth * share * count, self.worth * (count + unknown)
        most = min(right + self.worth * unknown, whole)
        return Rate(share, exact_interval(right, whole)[0], exact_interval(most, whole)[1])
