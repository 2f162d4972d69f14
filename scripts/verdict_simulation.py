"""How often the verdict proves a gain that is not there, and how often one that is.

    python benchmarks/verdict_simulation.py [--studies 2000]

Simulated answers go through the product's own scores, intervals and recommendation. Every method
is eligible, so no limit hides a false alarm. Prints the tables of docs/results.md.
"""

import argparse
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from shiftproof.verdict import GroundTruth
from shiftproof.verdict.goals import resolve_goal
from shiftproof.verdict.intervals import compare
from shiftproof.verdict.recommendation import Standing, Status, recommend
from shiftproof.verdict.scores import Scorer, Scores

TRUE_GAIN = 0.03
# An image's chance of a right answer is Beta(0.7, 0.3): 70% on average, mostly near 0 or 1.
DIFFICULTY = (0.7, 0.3)
MEAN_DOUBT = 0.105  # E[p (1 − p)] under that distribution
# On this share of the units, a method's luck is the same in every seed. That is a method-by-image
# effect of mean zero, which no number of seeds averages away.
HABITUAL = 0.3


@dataclass(frozen=True)
class Cell:
    """One kind of study.

    Attributes:
        noise: The standard deviation of a run's true accuracy from seed to seed, in points.
        rival_noise: The same for the rivals, where it differs from the baseline's.
        units: If given, the images fall into this many units of uneven size, and share their luck.
        shares: The relative sizes of the classes, which also serve as groups.
        folds: The seeds are folds, and each image is answered by one of them.
    """

    noise: float = 1
    images: int = 1000
    seeds: int = 3
    methods: int = 2
    rival_noise: float | None = None
    units: int | None = None
    goal: str | None = None
    shares: tuple[float, ...] = (1,)
    folds: bool = False


UNEVEN = (0.6, 0.25, 0.13, 0.02)
HARD_CASES = {
    "Baseline with 2 points of noise, 7 rivals with none; 5,000 images": Cell(
        noise=2, rival_noise=0, methods=8, images=5000
    ),
    "The same with 5 seeds": Cell(noise=2, rival_noise=0, methods=8, images=5000, seeds=5),
    "100 units of uneven size": Cell(units=100),
    "10 units of uneven size": Cell(units=10),
    "`balanced`; classes of 600, 250, 130 and 20 images": Cell(goal="balanced", shares=UNEVEN),
    "`worst-group`; groups of those sizes": Cell(goal="worst-group", shares=UNEVEN),
    "`worst-group`; four groups of 250": Cell(goal="worst-group", shares=(0.25,) * 4),
}


def simulate(cell: Cell, studies: int, rng: np.random.Generator) -> tuple[float, float]:
    """The share of studies that are clear where no method differs, and that prove a true gain."""
    sets = {"test": make_truth(cell, rng)}
    scorer = Scorer(resolve_goal(cell.goal, sets), sets)
    seeds = range(cell.seeds)
    false_alarms = proofs = 0
    for _ in range(studies):
        alike, improved = draw_answers(cell, sets["test"].units, rng)
        if cell.folds:
            own = sets["test"].folds == np.arange(cell.seeds)[:, None]
            alike, improved = (np.where(own, answers, np.nan) for answers in (alike, improved))
        scores = {str(method): scorer(seeds, {"test": runs}) for method, runs in enumerate(alike)}
        false_alarms += recommend(standings(scores)).clear
        scores["1"] = scorer(seeds, {"test": improved})
        proofs += standings(scores)[1].status is Status.HELPS
    return false_alarms / studies, proofs / studies


def make_truth(cell: Cell, rng: np.random.Generator) -> GroundTruth:
    sizes = [round(share * cell.images) for share in cell.shares]
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    if cell.units is None:
        folds = rng.permutation(cell.images) % cell.seeds if cell.folds else None
        return GroundTruth(labels, np.arange(cell.images), labels, folds=folds)
    units = rng.choice(cell.units, cell.images, p=rng.dirichlet(np.full(cell.units, 2)))
    return GroundTruth(labels, units, labels)


def draw_answers(
    cell: Cell, units: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(methods, seeds, images) answers of equal methods; and method 1's, given the true gain."""
    chance = rng.beta(*DIFFICULTY, cell.images).clip(1e-6, 1 - 1e-6).astype(np.float32)
    # Changes in accuracy fall on the doubtful images, which keeps every chance within [0, 1].
    sway = chance * (1 - chance) / MEAN_DOUBT
    noise = np.full((cell.methods, 1, 1), cell.noise / 100)
    if cell.rival_noise is not None:
        noise[1:] = cell.rival_noise / 100
    shift = rng.normal(0, noise, (cell.methods, cell.seeds, 1)).astype(np.float32)

    luck = rng.random((cell.methods, cell.seeds, cell.units or cell.images), dtype=np.float32)
    habitual = round(HABITUAL * luck.shape[2])
    luck[:, 1:, :habitual] = luck[:, :1, :habitual]
    if cell.units is not None:
        luck = luck[:, :, units]
    return luck < chance + sway * shift, luck[1] < chance + sway * (shift[1] + TRUE_GAIN)


def cross_validate(images: int, studies: int, rng: np.random.Generator) -> float:
    """False alarms with real training, where the folds' training sets overlap.

    Two nearest-mean classifiers each read their own 20 features, which are equally good.
    """
    labels, folds = np.arange(images) % 2, np.arange(images) // 2 % 5
    sets = {"test": GroundTruth(labels, np.arange(images), None, folds=folds)}
    scorer = Scorer(resolve_goal(None, sets), sets)
    signs, own = 2.0 * labels - 1, folds == np.arange(5)[:, None]
    false_alarms = 0
    for _ in range(studies):
        scores = {}
        for method in "01":
            features = rng.normal(0.15 * signs[:, None], 1, (images, 20))
            directions = (~own * signs) @ features
            answers = np.where(own, directions @ features.T * signs > 0, np.nan)
            scores[method] = scorer(range(5), {"test": answers})
        false_alarms += recommend(standings(scores)).clear
    return false_alarms / studies


def standings(scores: Mapping[str, Scores]) -> list[Standing]:
    gains = compare(scores, baseline="0")
    return [
        Standing(
            method=method,
            is_baseline=method == "0",
            score=sum(own.values) / len(own.seeds),
            gain=gains.get(method),
            cost=1.0,
            seeds=len(own.seeds),
        )
        for method, own in scores.items()
    ]


def tables(studies: int, rng: np.random.Generator) -> Iterator[str]:
    def figures(cell: Cell) -> str:
        return written(*simulate(cell, studies, rng), studies)

    columns = list(itertools.product((3, 5), (2, 8)))
    titles = [f"{seeds} seeds, {methods} methods" for seeds, methods in columns]
    yield f"| Seed noise | Images | {' | '.join(titles)} |"
    yield "|--:" * (2 + len(columns)) + "|"
    for noise, images in itertools.product((0.3, 1, 2), (100, 1000, 5000)):
        row = [figures(Cell(noise, images, seeds, methods)) for seeds, methods in columns]
        yield f"| {noise} | {images:,} | {' | '.join(row)} |"
    yield "\n| Harder case | False alarms / proofs |\n|---|--:|"
    for title, cell in HARD_CASES.items():
        yield f"| {title} | {figures(cell)} |"


def fold_table(studies: int, rng: np.random.Generator) -> Iterator[str]:
    columns = list(itertools.product((1, 3), (2, 4)))
    titles = [f"Noise {noise}, {methods} methods" for noise, methods in columns]
    yield f"\n| Images in 5 folds | {' | '.join(titles)} | Trained for real |"
    yield "|--:" * (2 + len(columns)) + "|"
    for images in (100, 300, 900):
        cells = [Cell(noise, images, 5, methods, folds=True) for noise, methods in columns]
        row = [written(*simulate(cell, studies, rng), studies) for cell in cells]
        yield f"| {images} | {' | '.join(row)} | {100 * cross_validate(images, studies, rng):.1f} |"


def written(false_alarms: float, proofs: float, studies: int) -> str:
    error = math.sqrt(false_alarms * (1 - false_alarms) / studies)
    return f"{100 * false_alarms:.1f} ± {100 * error:.1f} / {100 * proofs:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate the verdict's errors.")
    parser.add_argument("--studies", type=int, default=2000, help="studies in each cell")
    studies = parser.parse_args().studies
    print("% clear where no method differs ± standard error / % that prove a true 3-point gain\n")
    for lines in (tables, fold_table):
        for line in lines(studies, np.random.default_rng(0)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
