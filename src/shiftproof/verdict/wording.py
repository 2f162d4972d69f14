"""The verdict in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftproof.core.text import counted
from shiftproof.verdict.goals import Goal
from shiftproof.verdict.intervals import ROUNDING, Margin
from shiftproof.verdict.recommendation import (
    SAME_COST,
    SEEDS_TO_PROVE,
    Choice,
    Standing,
    Status,
    held_back,
)

STAND_IN = (
    "This verdict rests on synthetic corruptions, and proves nothing about the field. To learn "
    "what works there, add labelled images from the field as --shift NAME=DATA."
)


@dataclass(frozen=True)
class Wording:
    """The headline and the notes of one verdict.

    Attributes:
        missing_baseline: The baseline that was asked for, if none of its runs finished.
        repeat: What tells one run of a method from the next: "seed" or "fold".
    """

    standings: Sequence[Standing]
    choice: Choice
    goal: Goal
    missing_baseline: str | None
    repeat: str

    def reason(self) -> str:
        """One sentence: what to use, and on what evidence."""
        clauses = self._winner() if self.choice.clear else self._no_winner()
        if not (base := self._baseline).eligible:
            clauses.append(f"{base.method} is ruled out, because {base.excluded_because}")
        if self.missing_baseline:
            clauses.append(f"{self.missing_baseline}, the intended baseline, has no finished run")
        return "; ".join(clauses) + "."

    def notes(self) -> list[str]:
        base = self._baseline.method
        notes = [STAND_IN] if self.goal.stand_in else []
        if self.missing_baseline:
            notes.append(
                f"No run of {self.missing_baseline} finished, so {base} is the baseline instead."
            )
        notes += [
            f"{rival.method} would have been recommended, but {rival.excluded_because}."
            for rival in held_back(self.standings)
        ]
        for rival in self.standings:
            if rival.status is Status.HURTS:
                notes.append(f"{rival.method} hurts: it scores {self._gain(rival)}.")
            if not rival.is_baseline and not rival.gain:
                notes.append(f"{rival.method} cannot be judged: {rival.excluded_because}.")
            elif rival.seeds < self._baseline.seeds:
                notes.append(
                    f"{rival.method} is compared on the {counted(rival.seeds, self.repeat)} that "
                    f"both it and {base} finished."
                )
        if doubtful := self._rival_in_doubt():
            if not self.choice.clear:
                notes.append(_what_would_settle(doubtful, self.repeat))
            elif doubtful.eligible and doubtful.lead > self.choice.best.lead + ROUNDING:
                notes.append(
                    f"{doubtful.method} scores higher than {self.choice.chosen.method}, but its "
                    "gain is not proven."
                )
        return notes

    @property
    def _baseline(self) -> Standing:
        return next(each for each in self.standings if each.is_baseline)

    def _winner(self) -> list[str]:
        chosen, best = self.choice.chosen, self.choice.best
        clauses = [
            f"Use {chosen.method}: it scores {self._gain(chosen)} in {self.goal.description}, "
            f"with {_price(chosen)}"
        ]
        if best.lead > chosen.lead + ROUNDING:
            clauses.append(
                f"{best.method} scores {_points(best.lead - chosen.lead)} more, but takes "
                f"{_times(best.cost / chosen.cost)} as long to train"
            )
        return clauses

    def _no_winner(self) -> list[str]:
        base, measure = self._baseline, self.goal.description
        rivals = [each for each in self.standings if each.gain]
        if not rivals:
            others = ["no other method could be compared with it"] * (len(self.standings) > 1)
            return [f"{base.method} scores {base.score:.1%} in {measure}", *others]
        # A proven gain that a limit rules out matters most, then an eligible rival that is ahead.
        leader = max(
            rivals,
            key=lambda each: (
                each.status is Status.HELPS,
                each.eligible and each.lead > ROUNDING,
                each.lead,
            ),
        )
        result = f"{leader.method} scores {self._gain(leader)} in {measure}"
        if not leader.eligible and leader.lead > ROUNDING:
            finding = f"{result}, but {leader.excluded_because}"
        elif leader.lead > ROUNDING:
            finding = f"{result}, {_doubt(leader, self.repeat)}"
        else:
            finding = "the nearest rival " * (len(rivals) > 1) + result
        return [f"No clear winner: {finding}", self._meanwhile(leader)]

    def _meanwhile(self, leader: Standing) -> str:
        """What to use while nothing is proven, given that `leader` has just been described."""
        chosen, best = self.choice.chosen, self.choice.best
        advice = f"meanwhile use {chosen.method}"
        if not chosen.is_baseline:
            if chosen is not leader:
                advice += f", which scores {self._gain(chosen)}"
            return f"{advice}, with {_price(chosen)}"
        if best.lead <= ROUNDING:
            return advice
        cost = "less" if best.cost > SAME_COST else "about the same"
        return f"{advice}, which is within a point of {best.method} and costs {cost}"

    def _rival_in_doubt(self) -> Standing | None:
        """The undecided rival that more evidence is most likely to turn into a winner."""
        undecided = [
            each
            for each in self.standings
            if each.status is Status.UNCLEAR and each.gain is not None
        ]
        return max(undecided, key=lambda each: (each.eligible, each.lead), default=None)

    def _gain(self, rival: Standing) -> str:
        """As in "3.2 points above erm (95% interval +1.1 to +5.3)"."""
        if abs(rival.lead) < ROUNDING:
            text = f"the same as {self._baseline.method}"
        else:
            side = "above" if rival.lead > 0 else "below"
            text = f"{_points(rival.lead)} {side} {self._baseline.method}"
        if rival.gain and (interval := rival.gain.interval):
            text += f" (95% interval {_signed(interval[0])} to {_signed(interval[1])})"
        return text


def _doubt(rival: Standing, repeat: str) -> str:
    """Why a rival's lead is not proven."""
    if rival.seeds < SEEDS_TO_PROVE:
        return f"but {counted(rival.seeds, repeat)} cannot prove a gain"
    if rival.gain and rival.gain.margin is None:
        return "but there are too few independent images to prove a gain"
    return "which could be chance"


def _what_would_settle(rival: Standing, repeat: str) -> str:
    margin = rival.gain.margin if rival.gain else None
    if rival.seeds < SEEDS_TO_PROVE:
        return (
            f"With {counted(rival.seeds, repeat)}, no gain of {rival.method} could have been "
            f"proven, however large. That takes at least {SEEDS_TO_PROVE} finished {repeat}s "
            f"(--{repeat}s)."
        )
    if margin is None:
        return (
            "No gain could have been proven, because a score rests on a single image or unit. "
            f"Add labelled images from other units; more {repeat}s would not help."
        )
    if margin.half_width >= 1:
        reach = f"This study is too small to have proven any gain of {rival.method}."
    else:
        reach = (
            f"This study could have proven a gain of {rival.method} only if it measured more "
            f"than about {_points(margin.half_width)}."
        )
    if repeat == "fold":
        return f"{reach} More labelled images would narrow that."
    return f"{reach} {_remedy(rival.lead, margin)}"


def _remedy(lead: float, margin: Margin) -> str:
    if ROUNDING < lead <= min(margin.from_seeds, margin.from_images):
        return (
            f"To settle a gain of {_points(lead)} takes both more seeds and more labelled images."
        )
    if margin.from_seeds >= margin.from_images:
        return "More seeds would do more to settle it than more labelled images."
    return "More labelled images would do more to settle it than more seeds."


def _price(rival: Standing) -> str:
    """As in "clean accuracy 0.4 points lower and 1.3 times the training time"."""
    if 1 / SAME_COST <= rival.cost <= SAME_COST:
        cost = "about the same training time"
    else:
        cost = f"{_times(rival.cost)} the training time"
    if rival.clean_change is None:
        return cost
    if abs(rival.clean_change) < ROUNDING:
        return f"clean accuracy unchanged and {cost}"
    side = "higher" if rival.clean_change > 0 else "lower"
    return f"clean accuracy {_points(rival.clean_change)} {side} and {cost}"


def _size(value: float) -> str:
    """One decimal, or as many as it takes for a small value not to read as zero."""
    size = abs(value)
    decimals = next((n for n in range(1, 5) if round(size, n)), 1)
    return f"{size:.{decimals}f}"


def _points(rate: float) -> str:
    return f"{_size(100 * rate)} points"


def _signed(rate: float) -> str:
    return f"{'-' if rate < -ROUNDING else '+'}{_size(100 * rate)}"


def _times(ratio: float) -> str:
    return f"{ratio:.2f} times" if 0.9 < ratio < 1.2 else f"{_size(ratio)} times"
