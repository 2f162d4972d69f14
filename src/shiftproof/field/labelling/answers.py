"""What the labels of the field are good for: every label trains, and the random ones measure."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import bdtrc
from torch import Tensor

from shiftproof.evaluation.evidence import Evidence

UNLABELLED, JUNK, CANT_TELL_CODE = -1, -2, -3
FEWEST_RANDOM = 10
_GAP = 2  # A gap outweighs this many answers, so the list is followed while a third is blank.
_BY_LUCK = 0.001


@dataclass(frozen=True, eq=False)
class Answers:
    """Of the M field images that were read.

    Attributes:
        codes: (M,) a class, or `UNLABELLED`, `JUNK` ("none of these") or `CANT_TELL_CODE`.
        blind: (M,) the same, from the answers that were given without seeing a guess.
        order: The random draw, as the list has it. It has no image of a unit that the model knows.
        followed: How far down the order the answers reach. Those further on may have been picked.
        turns: (M,) lower for a label that was given earlier.
        left_out: How many labelled images the model knows.
        worth: What a unit counts for in an interval.
    """

    codes: Tensor
    blind: Tensor
    units: Tensor
    order: Tensor
    followed: int
    turns: Tensor
    left_out: int = 0
    worth: float = 1.0

    @classmethod
    def none(cls) -> "Answers":
        nothing = torch.arange(0)
        return cls(nothing, nothing, nothing, nothing, 0, nothing)

    @cached_property
    def drawn(self) -> Evidence:
        """The random labels, with the junk that lay among them. Any answer to junk is wrong."""
        reached = self.order[: self.followed]
        rows = reached[(self.blind[reached] >= 0) | (self.blind[reached] == JUNK)]
        return Evidence(rows, self.units[rows], self.left_out, len(reached) - len(rows), self.worth)

    @cached_property
    def random(self) -> Evidence:
        """Those that name a class."""
        return replace(self.drawn.among(self.blind >= 0), unknown=self.drawn.unknown)

    @property
    def firsts(self) -> Tensor:
        """The first image of each unit that the answers reach, answered or not."""
        reached = self.order[: self.followed]
        return reached[np.sort(np.unique(self.units[reached].numpy(), return_index=True)[1])]

    def only(self, kept: Tensor, followed: int) -> "Answers":
        """As if no other image than the `kept` (M,) had been labelled."""
        codes, blind = (own.where(kept, UNLABELLED) for own in (self.codes, self.blind))
        return replace(self, codes=codes, blind=blind, followed=followed)


def followed(is_answered: NDArray[np.bool_], is_chosen: NDArray[np.bool_]) -> int:
    """How many rows from the top of a random order were answered in turn.

    A row that the model has chosen fills its place, but shows nothing of how far a person came.
    """
    balance = np.where(is_answered, 1, -_GAP).cumsum()
    own = np.flatnonzero(is_answered & ~is_chosen)
    if not len(own) or balance[own].max() <= 0:
        return 0
    length = int(own[balance[own] == balance[own].max()][-1]) + 1
    # Labels that are scattered over the whole list begin with a few in a row by luck.
    if beyond := int((own >= length).sum()):
        density = beyond / (own[-1] + 1 - length)
        if bdtrc(int(is_answered[:length].sum()) - 1, length, density) > _BY_LUCK:
            return 0
    return length


def in_turns(units: NDArray[np.int64]) -> NDArray[np.int64]:
    """Positions that keep the order, but take one image of every unit before a second of any."""
    grouped = units.argsort(kind="stable")
    rounds = np.empty(len(units), np.int64)
    rounds[grouped] = np.arange(len(units)) - np.searchsorted(units[grouped], units[grouped])
    return rounds.argsort(kind="stable")
