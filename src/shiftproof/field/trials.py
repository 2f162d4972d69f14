"""What `auto` tries beyond one frozen backbone: whether that is worth its time, and its gain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shiftproof.features.backbones import Frozen
from shiftproof.field import planning
from shiftproof.field.head.choosing import MORE_RIGHT
from shiftproof.field.head.lineup import Backbones
from shiftproof.field.planning import Plan
from shiftproof.field.solving import Problem
from shiftproof.field.tuning import Tuner

_FINE_TUNED = "fine-tuned"
_WORTH_A_TRY = 0.1  # The error under which minutes of fine-tuning seldom show any gain.


def has_room(problem: Problem) -> bool:
    """Whether the frozen backbones make enough known mistakes for a rival to prove itself."""
    wrong = ~problem.right_with(problem.lineup.frozen)
    return int(wrong.sum()) >= max(MORE_RIGHT, _WORTH_A_TRY * len(wrong))


def with_tunings(plan: Plan, problem: Problem, tuner: Tuner, seconds: float) -> Plan:
    """Settles which backbones are fine-tuned, given the `seconds` that the budget has left."""
    if not (tuner.tunings and has_room(problem)):
        return replace(plan, tuned=[])
    tuned, notes = tuner.within(seconds, len(tuner.train) + len(problem.field))
    return replace(plan, tuned=tuned, notes=[*plan.notes, *notes])


def unspent(plan: Plan, problem: Problem, tuner: Tuner) -> list[str]:
    """A note, where labels have shown mistakes that the stored plan did not know of."""
    is_said = plan.tuned or any(_FINE_TUNED in note for note in plan.notes)
    if is_said or not (tuner.tunings and has_room(problem)):
        return []
    return [f"A {_FINE_TUNED} backbone might do better. A higher --budget would try it."]


def gains(problem: Problem, backbones: Sequence[Frozen], used: Backbones) -> dict[str, Any]:
    """Each trial's gain in accuracy on the evidence, over what it would replace."""
    lineup = problem.lineup

    def accuracy(own: Backbones) -> float:
        return problem.right_with(own).double().mean().item()

    frozen, tried = accuracy(lineup.frozen), []
    if len(lineup.frozen) > 1:
        alone = {index: accuracy((index,)) for index in lineup.frozen}
        best = max(alone, key=alone.__getitem__)
        tried.append(
            {
                "title": "joining the frozen backbones",
                "method": None,
                "over": f"{planning.title(backbones[best].name)} alone",
                "gain": frozen - alone[best],
                "kept": len(set(used) & set(lineup.frozen)) > 1,
            }
        )
    tried += [
        {
            "title": f"a {backbones[index].name}",
            "method": backbones[index].tuned_by,
            "over": "the frozen backbones",
            "gain": max(map(accuracy, lineup.with_member(index))) - frozen,
            "kept": index in used,
        }
        for index in lineup.members
    ]
    return {
        "evidence": "field labels" if problem.has_field_evidence else "held-out training images",
        "images": len(problem.right_with(lineup.frozen)),
        "tried": tried,
    }
