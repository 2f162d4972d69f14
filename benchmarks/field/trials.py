"""What is measured on one shift in one draw. Each result is plain JSON."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

import shiftproof
from benchmarks.field.shift import Shift
from shiftproof.core.seeds import generator
from shiftproof.core.tables import write_csv
from shiftproof.evaluation.thresholds import Target
from shiftproof.field.results import rates
from shiftproof.field.solving.solution import solve

LABELS = (20, 50, 100)
MEGABYTES = 30
_CHECKED = 24


def halves(rows: Tensor, draw: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The half that `auto` is given and the half that scores it, and then the two swapped."""
    first, second = rows[torch.randperm(len(rows), generator=generator(draw, "halves"))].chunk(2)
    yield from ((first, second), (second, first))


def without_labels(shift: Shift, draw: int, others: Tensor) -> Iterator[dict]:
    """`others` are the features of the other shifts' fields."""
    for given, scored in halves(torch.arange(len(shift.labels)), draw):
        solution = solve(shift.given(given), Target())
        correct, said = shift.correct(solution, scored)
        yield {
            "no field": shift.accuracy(shift.problem, scored),
            "no labels": _mean(correct),
            "same mix": shift.accuracy(shift.given(given, same_mix=True), scored),
            "field refused": _mean(said.anomalous),
            "others refused": _mean(shift.said(solution, others).anomalous),
        }


def with_labels(shift: Shift, draw: int) -> Iterator[dict]:
    max_error = (0.2, 0.1)[draw % 2]
    for given, scored in halves(torch.arange(len(shift.labels)), draw):
        for count in LABELS:
            problem = shift.given(given, count)
            solution, random = solve(problem, Target()), problem.answers.random
            guesses = solution.said.log_probabilities[random].argmax(dim=1)
            figure = rates.rate(
                guesses == problem.answers.codes[random], worth=rates.CROSS_VALIDATED
            )
            correct, said = shift.correct(solution, scored)
            surest = said.confidence.argsort(descending=True)[: round(0.8 * len(scored))]

            promised = solve(problem, Target(max_error=max_error))
            right, told = shift.correct(promised, scored)
            yield {
                "labels": count,
                "figure": figure,
                "truth": _mean(correct),
                "scored": len(scored),
                "error of the surest": _mean(~correct[surest]),
                "abstains": _mean(said.abstain),
                "backbones": len(solution.backbones),
                "max_error": None if promised.unmet else max_error,
                "error among answers": _mean(~right[~told.abstain]),
                "answers": [round(x, 4) for x in (said.confidence * (2 * correct - 1)).tolist()]
                * (count == 50),
            }


def small_file(shift: Shift, draw: int) -> Iterator[dict]:
    for given, scored in halves(torch.arange(len(shift.labels)), draw):
        full = shift.given(given, 50)
        small = replace(full, lineup=replace(full.lineup, limit=MEGABYTES))
        yield {"full": shift.accuracy(full, scored), "small": shift.accuracy(small, scored)}


def skewed(shift: Shift, draw: int) -> Iterator[dict]:
    """A third of the classes stays whole, and a tenth of each other class."""
    labels = shift.labels
    shuffled = torch.randperm(len(labels), generator=generator(draw, "skew"))
    by_class = [shuffled[labels[shuffled] == label] for label in labels.unique()]
    for third in range(min(3, len(by_class))):
        kept = [
            own if i % 3 == third else own[: -(-len(own) // 10)] for i, own in enumerate(by_class)
        ]
        for given, scored in halves(torch.cat(kept), draw):
            yield {
                "no field": shift.accuracy(shift.problem, scored),
                "no labels": shift.accuracy(shift.given(given), scored),
                "20 labels": shift.accuracy(shift.given(given, 20), scored),
            }


def check(shift: Shift, folder: Path) -> Iterator[dict]:
    """The commands themselves on one half with 20 labels, against the steps that the rest uses."""
    given, scored = next(halves(torch.arange(len(shift.labels)), 0))
    files = [folder / "field" / name for name in shift.field.names]
    with tempfile.TemporaryDirectory() as scratch:
        flat, out, labels = (Path(scratch, name) for name in ("field", "out", "labels.csv"))
        flat.mkdir()
        for row in given.tolist():
            shutil.copy(files[row], flat / f"{row}{files[row].suffix}")
        options = {"field": flat, "out": out, "budget": 600, "fine_tune": False, "progress": False}
        shiftproof.auto(folder / "train", **options)
        paths = [
            line.rpartition(",")[0]
            for line in (out / "to-label.csv").read_text("utf-8-sig").splitlines()[1:]
        ]
        order = torch.tensor([int(Path(path).stem) for path in paths])
        names = [shift.field.classes[label] for label in shift.labels[order[:20]]]
        write_csv(labels, ["path", "label"], zip(paths, names, strict=False))
        shiftproof.auto(folder / "train", labels=labels, **options)
        answers = shiftproof.predict(out / "model", [files[row] for row in scored[:_CHECKED]])
    said = shift.correct(solve(shift.given(order, 20), Target()), scored[:_CHECKED])[1]
    ours = zip(said.log_probabilities.argmax(dim=1), said.abstain, strict=True)
    yield {
        "images": len(answers),
        "same": sum(
            (answer.label, answer.abstain) == (shift.field.classes[guess], bool(abstain))
            for answer, (guess, abstain) in zip(answers, ours, strict=True)
        ),
    }


def baseline(folder: Path, out: Path) -> Iterator[dict]:
    """`wise` with the defaults of release 0.1.0 on a CPU. The whole field scores it."""
    options = {"model": "hf:facebook/dinov2-small", "size": 112, "epochs": 3, "lr": 3e-5}
    model = shiftproof.train(folder / "train", method="wise", out=out, progress=False, **options)
    answers = shiftproof.predict(model, folder / "field")
    yield {"wise": sum(x.label == Path(x.path).parent.name for x in answers) / len(answers)}


def _mean(chosen: Tensor) -> float:
    return chosen.double().mean().item() if len(chosen) else 0.0
