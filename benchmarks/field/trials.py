"""What is measured on one shift in one draw. Each result is plain JSON."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path

import torch

import shiftproof
from benchmarks.field.shift import ROUNDS, Shift, scores
from shiftproof.evaluation.thresholds import Target
from shiftproof.field.solving import guarantee
from shiftproof.field.solving.abstaining import thresholds_of
from shiftproof.field.solving.decision import Aims
from shiftproof.field.solving.solution import proven, solve

usual = partial(solve, aims=Aims())
_COST, _RECALL, _MOST_LOOKED_AT = 20, 0.9, 150


def _measured(shift: Shift, problem, answers, solution, scored) -> dict:
    said, labels = shift.said(problem, solution, scored), shift.labels[scored]
    figure = answers.random.rate(solution.said.log_probabilities.argmax(dim=1) == answers.blind)
    found = scores(said.log_probabilities.argmax(dim=1), said.abstain, labels)
    known = solution.references, solution.said.log_probabilities, solution.at_home
    at_80 = thresholds_of(problem, answers, *known, 0.8).assess(
        said.log_probabilities, said.anomaly
    )
    return found | {
        "figure": figure,
        "scored units": len(shift.problem.units[scored].unique()),
        "ground": solution.ground,
        "answered at 0.8": 1 - at_80.abstain.double().mean().item(),
    }


def frozen(shift: Shift, draw: int, *, skewed: bool = False) -> Iterator[dict]:
    """As `--no-fine-tune`, with labels in rounds."""
    given, scored = shift.halves(draw, skewed=skewed)
    problem = shift.given(given)
    for count, answers, solution in shift.in_rounds(given, problem, usual):
        yield {"labels": count} | _measured(shift, problem, answers, solution, scored)


skewed = partial(frozen, skewed=True)


def random_labels(shift: Shift, draw: int) -> Iterator[dict]:
    """With no `teach` row. `--max-error` can change only at its checkpoints, so all are tried."""
    given, scored = shift.halves(draw)
    problem, max_error = shift.given(given), (0.2, 0.1)[draw // 2 % 2]
    for count in ROUNDS[2:]:
        answers = shift.answers(given, count)
        yield {"labels": count} | _measured(
            shift, problem, answers, usual(problem, answers), scored
        )
    most = min(_MOST_LOOKED_AT, len(problem.units.unique()))
    for each in takewhile(lambda x: x.labels <= most, guarantee.checkpoints(max_error)):
        answers = shift.answers(given, each.labels)
        if solution := proven(problem, answers, Aims(Target(max_error=max_error))):
            found = _measured(shift, problem, answers, solution, scored)
            error = found["wrong answers"] / max(found["answered"], 1e-9)
            yield {"max_error": max_error, "passed at": each.labels, "error": error}
            return
    yield {"max_error": max_error, "passed at": None}


def options(shift: Shift, draw: int) -> Iterator[dict]:
    """`--same-mix`, no field at all, and DINOv2 with the layout, which fit in 30 MB."""
    given, scored = shift.halves(draw)
    for name, rows, count, changes in (
        ("same mix", given, 0, {"same_mix": True}),
        ("no field", given[:0], 0, {}),
        ("small", given, 50, {"members": (1, 3)}),
    ):
        problem, answers = shift.given(rows, **changes), shift.answers(rows, count)
        yield {"option": name} | _measured(shift, problem, answers, usual(problem, answers), scored)


def catching(shift: Shift, draw: int) -> Iterator[dict]:
    """`--cost` and `--recall` for the first class, where there are two."""
    given, scored = shift.halves(draw)
    problem, is_defect = shift.given(given), shift.labels[scored] == 0
    for aims in (
        (Aims(costs={0: _COST}), Aims(recalls={0: _RECALL})) if len(shift.classes) == 2 else ()
    ):
        for count, _, solution in shift.in_rounds(given, problem, partial(solve, aims=aims)):
            flagged = shift.said(problem, solution, scored).log_probabilities.argmax(dim=1) == 0
            misses, alarms = int((is_defect & ~flagged).sum()), int((flagged & ~is_defect).sum())
            trivial = min(_COST * int(is_defect.sum()), int((~is_defect).sum()))
            yield {
                "aim": "cost" if aims.costs else "recall",
                "labels": count,
                "cost": (_COST * misses + alarms) / trivial,
                "recall": 1 - misses / int(is_defect.sum()),
                "false alarms": alarms / int((~is_defect).sum()),
            }


def commands(shift: Shift, draw: int, scratch: Path) -> Iterator[dict]:
    """`auto` and `predict` themselves, with default settings, and so with the trained member."""
    (given, scored), folder, work = shift.halves(draw), shift.folder, scratch / f"draw-{draw}"
    shutil.rmtree(work, ignore_errors=True)
    settings = shift.copied(given, work)
    # The trained member's start does not depend on the field, so the draws share it.
    starts, labels = scratch / "backbones", {}
    if starts.exists():
        shutil.copytree(starts, work / "out/backbones")
        (work / "out/field.json").write_text('{"format": 1, "kind": "auto"}')
    for count in ROUNDS:
        labels |= shift.next_labels(work / "out", count - len(labels))
        started = time.perf_counter()
        results = shiftproof.auto(folder / "train", labels=labels, progress=False, **settings)
        seconds = time.perf_counter() - started
        if not starts.exists() and (work / "out/backbones").exists():
            shutil.copytree(work / "out/backbones", starts, ignore=shutil.ignore_patterns("fold-*"))
        said = shiftproof.predict(work / "out/model", [shift.files[x] for x in scored], cache=True)
        guesses = torch.tensor([shift.classes.index(each.label) for each in said])
        found = results["field"]
        yield scores(guesses, torch.tensor([x.abstain for x in said]), shift.labels[scored]) | {
            "labels": count,
            "figure": found["accuracy"] and [found[key] for key in ("accuracy", "low", "high")],
            "scored units": len(shift.problem.units[scored].unique()),
            "shares": {
                each["title"]: round(each["share"], 2) for each in results["auto"]["backbones"]
            },
            "seconds": seconds,
        }
    shutil.rmtree(work)
