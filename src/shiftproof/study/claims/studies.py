"""An experiment that is a few comparisons, and one table of their methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from shiftproof.data.sources import check_present
from shiftproof.methods.spec import parse_specs
from shiftproof.report import wording
from shiftproof.report.charts import BLUE, MUTED, house_style
from shiftproof.study.claims.claim import Evidence, Workplace
from shiftproof.study.comparison import Comparison
from shiftproof.study.folder import StudyFolder
from shiftproof.study.results import judge_pair
from shiftproof.study.settings import SetOptions, TrainingOptions
from shiftproof.study.summary import spread
from shiftproof.study.verdict import Criteria
from shiftproof.study.verdict.goals import SHIFT

Row = dict[str, Any]

_COLUMNS = {
    "accuracy": "Accuracy",
    "worst_group_accuracy": "Worst group",
    "shifted_accuracy": "Shifted",
    "false_false_true": "FalseFalseTrue, net",
}


@dataclass(frozen=True, kw_only=True)
class Study:
    """`name` is its folder. Claims that give the same name and settings share its runs.

    Each method is held against the first. `pairs` adds rows of (method, another baseline).
    """

    name: str
    data: str
    methods: Sequence[str]
    training: TrainingOptions
    pairs: Sequence[tuple[str, str]] = ()
    test: str | None = None
    shift: Mapping[str, str] = field(default_factory=dict)
    shifted_images: int | None = None
    goal: str | None = "test"
    seeds: int = 3
    recipe: Mapping[str, Any] = field(default_factory=dict)

    @property
    def needed_data(self) -> list[str]:
        return [data for data in (self.data, self.test, *self.shift.values()) if data]

    def rows(self, place: Workplace) -> list[Row]:
        comparison = Comparison(
            data=self.data,
            specs=parse_specs(self.methods),
            seeds=self.seeds,
            training=replace(self.training, device=place.device),
            sets=SetOptions(test=self.test, shift=self.shift, corruptions="none"),
            criteria=Criteria(goal=self.goal, max_clean_loss=1),
            data_root=place.data_root,
            shifted_images=self.shifted_images,
            recipe=self.recipe,
            repeat_with=place.command,
            workers=place.workers,
            scheduler=place.scheduler,
        )
        folder = StudyFolder(place.studies / self.name)
        results = comparison.run(folder.path, place.progress)
        rows = [self._row(results, results["verdict"], method) for method in self.methods]
        for method, baseline in self.pairs:
            if folder.finished_runs(method) and folder.finished_runs(baseline):
                verdict = judge_pair(folder, method, baseline, comparison.criteria)
                rows.append(self._row(results, verdict, method))
        return rows

    def _row(self, results: Mapping[str, Any], verdict: Mapping[str, Any], method: str) -> Row:
        """A method whose runs all failed keeps its row, with no figures."""

        def entry(among: Sequence[Row]) -> Row:
            return next((each for each in among if each["method"] == method), {})

        summary, standing = entry(results["methods"]), entry(verdict["methods"])
        test = summary.get("sets", {}).get("test", {})
        runs = [run for run in results["runs"] if run["method"] == method]
        steps = [run["steps"] for run in runs]
        return {
            "study": self.name,
            "method": method,
            "seeds": summary.get("seeds", 0),
            "score": verdict["score_description"],
            "against": verdict["baseline"],
            **{key: test[key] for key in _COLUMNS if key in test},
            **_under_shift(runs),
            **{key: standing.get(key) for key in ("gain", "low", "high", "status", "cost")},
            "steps": fmean(steps) if steps else None,
        }


def _under_shift(runs: Sequence[Row]) -> Row:
    """Means over the shifted sets, if there are any."""
    names = [name for name in (runs[0]["sets"] if runs else ()) if name.startswith(SHIFT)]
    if not names:
        return {}
    by_set = {name: [run["sets"][name]["accuracy"] for run in runs] for name in names}
    figures: Row = {
        "shifted_accuracy": spread(list(map(fmean, zip(*by_set.values(), strict=True)))),
        "by_set": {name: spread(values) for name, values in by_set.items()},
    }
    if notes := [run["merging"]["sets"] for run in runs if run["merging"]]:
        net = [fmean(note[name]["net_gain"] for name in names) for note in notes]
        figures["false_false_true"] = spread(net)
    return figures


@dataclass(frozen=True)
class Studies:
    studies: Sequence[Study]
    expected_time: str

    def run(self, place: Workplace) -> Evidence:
        needed = (data for study in self.studies for data in study.needed_data)
        for data in dict.fromkeys(needed):  # The last study's data must not be missed after hours.
            check_present(data, place.data_root)
        by_study = [study.rows(place) for study in self.studies]
        rows = [row for own in by_study for row in own]
        keys = [key for key in _COLUMNS if any(key in row for row in rows)]
        header = [
            "Study",
            "Method",
            *map(_COLUMNS.__getitem__, keys),
            "Steps",
            "Against",
            "Gain",
            "Time",
        ]
        return Evidence(header, [_cells(row, keys) for row in rows], rows, _plot(by_study))


def _cells(row: Row, keys: Sequence[str]) -> list[str]:
    def written(figure: Mapping[str, float | None] | None) -> str:
        known = [value for value in (figure or {}).values() if value is not None]
        return " ± ".join(f"{100 * value:.1f}" for value in known) or wording.UNKNOWN

    gain = wording.with_interval(row["gain"], row["low"], row["high"])
    own = [*(written(row.get(key)) for key in keys), wording.number(row["steps"])]
    return [row["study"], row["method"], *own, row["against"], gain, wording.times(row["cost"])]


def _label(row: Row, usual: str) -> str:
    return row["method"] + ("" if row["against"] == usual else f" against {row['against']}")


def _plot(by_study: Sequence[Sequence[Row]]) -> Figure:
    """Each method's gain over the baseline, with its interval."""
    by_study = [rows for rows in by_study if len(rows) > 1] or by_study  # A lone row has no gain.
    heights = [len(rows) + 2 for rows in by_study]
    with house_style():
        figure = Figure(figsize=(7.5, 0.3 * sum(heights) + 0.5), layout="constrained")
        panels = figure.subplots(len(by_study), squeeze=False, height_ratios=heights)[:, 0]
        for axes, rows in zip(panels, by_study, strict=True):
            axes.axvline(0, color=MUTED, linewidth=1)
            for position, row in enumerate(rows):
                if row["low"] is not None:
                    axes.hlines(position, 100 * row["low"], 100 * row["high"], color=BLUE)
                axes.plot(100 * (row["gain"] or 0), position, "o" * bool(row["seeds"]), color=BLUE)
            axes.set_yticks(range(len(rows)), [_label(row, rows[0]["against"]) for row in rows])
            axes.set(
                ylim=(len(rows) - 0.5, -0.5),
                title=rows[0]["study"],
                xlabel=f"Gain in {rows[0]['score']} (points)",
            )
    return figure
