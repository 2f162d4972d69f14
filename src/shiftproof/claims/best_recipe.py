"""Which methods, alone or joined, give the most robust CIFAR-10 model for twice a plain cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shiftproof.claims.checks import Check, versus
from shiftproof.claims.claim import Claim, ClaimContext, Evidence
from shiftproof.claims.measures.corrupted import Corrupted
from shiftproof.claims.measures.measure import CLEAN, SECONDS
from shiftproof.claims.settings import small_study
from shiftproof.claims.studies import Studies
from shiftproof.claims.study import StudyConfig
from shiftproof.corruptions.catalogue import QUICK_SEVERITIES

_PLAIN, _LONGER = "erm", "erm:epochs=32"
# Each gets the epochs that cost, by its step's time on a CPU, as much as 32 plain ones.
_SINGLE = ("trivialaugment:epochs=28", "augmix:epochs=18")
_CANDIDATES = (
    _LONGER,
    *_SINGLE,
    "anchor:epochs=30",
    "augmix+trivialaugment:epochs=17",
    "anchor+augmix:epochs=18",
    "anchor+trivialaugment:epochs=25",
    "mixup+augmix:epochs=17",
    "sam+augmix:epochs=11",
    "sam+trivialaugment:epochs=14",
    "useful+augmix:epochs=14",
    "useful+trivialaugment:epochs=20",
    "forde:members=2:share=0.125+augmix:epochs=6",
)
_CHOOSING = Corrupted("held-out", 1000, QUICK_SEVERITIES).accuracy("Held-out corruptions")
_REPORTED = Corrupted("main", 500, QUICK_SEVERITIES).accuracy()


@dataclass(frozen=True)
class Search:
    """One seed of each candidate picks the winner, without a look at what is reported."""

    study: StudyConfig
    candidates: Sequence[str]
    rivals: Sequence[str]
    expected_time: str

    def run(self, place: ClaimContext) -> Evidence:
        one_seed = replace(self.study, seeds=1)
        search = Studies([one_seed.of(*self.candidates)], [_CHOOSING], lambda _: [], "").run(place)
        scores = {row["method"]: row["runs"].get(_CHOOSING.title, [0]) for row in search.figures}
        winner = max(scores, key=scores.__getitem__)
        others = [method for method in (_PLAIN, *self.rivals) if method != winner]

        def checks(at: str) -> list[Check]:
            return [versus(f"{winner} beats {m}", at, winner, m, _REPORTED) for m in others]

        measures = [_REPORTED, CLEAN, SECONDS]
        final = Studies([self.study.of(*others, winner)], measures, checks, "").run(place)
        tried = {method: score for method, score, _ in search.rows}
        rows = {method: [method, tried.pop(method, ""), *cells] for method, *cells in final.rows}
        blank = [""] * (len(final.header) - 1)
        return replace(
            final,
            header=["Method", "Choosing score", *final.header[1:]],
            rows=[*rows.values(), *([method, score, *blank] for method, score in tried.items())],
            figures=[*final.figures, *search.figures],
        )


CLAIMS = (
    Claim(
        name="best-recipe",
        statement="Our own question: at twice the cost of plain training, which recipe is the most "
        "accurate under corruption? It is chosen on validation images and the four held-out "
        "corruptions, and reported on test images and the 15 others.",
        small=Search(
            small_study("cifar10-best-recipe", limit=2500, epochs=16),
            _CANDIDATES,
            (_LONGER, *_SINGLE),
            "17 min",
        ),
    ),
)
