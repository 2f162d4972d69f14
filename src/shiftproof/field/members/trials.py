"""What `auto` tries beyond one frozen backbone: whether that is worth its time, and its gain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from shiftproof.features.backbones import Frozen
from shiftproof.field.head.choosing import MORE_RIGHT
from shiftproof.field.head.lineup import Backbones
from shiftproof.field.members import planning
from shiftproof.field.members.planning import Plan
from shiftproof.field.members.tuning import Tuner
from shiftproof.field.options import AutoOptions
from shiftproof.field.solving.problem import Problem

_POOR = 0.2  # From this error on, fine-tuning is worth its minutes even if nobody asked for it.


def with_tunings(plan: Plan, problem: Problem, tuner: Tuner, deadline: float) -> Plan:
    """Fine-tunes, unless the plan has settled that. So a run that only adds labels stays quick."""
    if plan.tuned is not None and tuner.has(plan.tuned):
        return plan
    options = tuner.inputs.options
    if plan.is_cut_short or not is_worth_trying(problem, asked=options.budget > AutoOptions.budget):
        return replace(plan, tuned=[], tuning_notes=[])
    tuned, notes = tuner.tune_until(deadline, len(tuner.train) + len(problem.field))
    return replace(plan, tuned=tuned, tuning_notes=notes)


def is_worth_trying(problem: Problem, *, asked: bool) -> bool:
    """It does not look at what the field's labels say, or they could not measure the outcome."""
    wrong = ~problem.right_at_home(problem.lineup.frozen)
    could_prove_itself = int(wrong.sum()) >= MORE_RIGHT or problem.has_field_evidence
    return could_prove_itself and (asked or _is_poor(wrong))


def notes(plan: Plan, problem: Problem, tuner: Tuner) -> list[str]:
    is_untried = tuner.tunings and not (plan.tuned or plan.tuning_notes)
    if is_untried and _is_poor(~problem.right_with(problem.lineup.frozen)):
        more = f"--budget {3 * max(tuner.inputs.options.budget, AutoOptions.budget):g}"
        return [f"The model makes many mistakes. With {more}, it may try a fine-tuned backbone."]
    return list(plan.tuning_notes)


def _is_poor(wrong: Tensor) -> bool:
    return int(wrong.sum()) >= max(MORE_RIGHT, _POOR * len(wrong))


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
