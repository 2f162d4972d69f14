"""The trials' results as Markdown."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import stats

from benchmarks.field.trials import LABELS, MEGABYTES

Results = Mapping[str, Mapping[str, list[list[dict]]]]
"""By trial and shift, the rows of each draw."""


def lines(results: Results) -> Iterator[str]:
    names = list(results["without-labels"])
    yield f"| Percent | {' | '.join(names)} | Mean (95% interval over the draws) |"
    yield "|---|" + "--:|" * (len(names) + 1)
    for title, trial, key, labels in (
        ("`wise`", "baseline", "wise", None),
        ("`auto` with no field images", "without-labels", "no field", None),
        ("With unlabelled field images", "without-labels", "no labels", None),
        ("With those and `--same-mix`", "without-labels", "same mix", None),
        *((f"With {count} labels", "with-labels", "truth", count) for count in LABELS),
        ("The full model, with 50 labels", "small-file", "full", None),
        (f"A file of at most {MEGABYTES} MB", "small-file", "small", None),
        ("Skewed field: no field images", "skewed", "no field", None),
        ("Skewed field: unlabelled images", "skewed", "no labels", None),
        ("Skewed field: 20 labels", "skewed", "20 labels", None),
        ("Field images refused as anomalous", "without-labels", "field refused", None),
        ("The other sets' images refused", "without-labels", "others refused", None),
    ):
        if list(results.get(trial, ())) == names:
            yield f"| {title} | {_cells(results[trial], key, labels)} |"

    yield (
        "\n| Labels | Draws | Interval holds | Allowing for the sample | Its mean width "
        "| Mean error | Bias | `--max-error` given | Exceeded |"
    )
    yield "|--:" * 9 + "|"
    rows = [row for draws in results["with-labels"].values() for draw in draws for row in draw]
    for count in LABELS:
        yield f"| {count} | {_honesty([row for row in rows if row['labels'] == count])} |"

    fifty = [row for row in rows if row["labels"] == 50]
    within = np.mean([row["error of the surest"] for row in fifty]) / np.mean(
        [1 - row["truth"] for row in fifty]
    )
    signed = np.concatenate([row["answers"] for row in fifty])
    wrong = signed[np.argsort(-np.abs(signed))] < 0
    together = wrong[: round(0.8 * len(wrong))].mean() / wrong.mean()
    abstains = np.mean([row["abstains"] for row in fifty])
    smaller = np.mean([row["backbones"] < 3 for row in fifty])
    yield (
        f"\nWith 50 labels, the error among the surest 80% is {within:.2f} of the whole error "
        f"where each model answers 80%, and {together:.2f} with one threshold for all. The model "
        f"abstains on {abstains:.1%}, and leaves out a backbone in {smaller:.0%} of the draws."
    )
    if checks := [draws[0][0] for draws in results.get("check", {}).values()]:
        same, images = (sum(row[key] for row in checks) for key in ("same", "images"))
        yield f"`auto` and `predict` agree with these steps on {same} of {images} images."


def _cells(by_shift: Mapping[str, list[list[dict]]], key: str, labels: int | None) -> str:
    means = 100 * np.array(
        [
            [np.mean([row[key] for row in draw if row.get("labels") == labels]) for draw in draws]
            for draws in by_shift.values()
        ]
    )
    text, by_draw = " | ".join(f"{x:.1f}" for x in means.mean(axis=1)), means.mean(axis=0)
    if len(by_draw) < 2 or by_draw.std() < 0.02:
        return f"{text} | **{by_draw.mean():.1f}**"
    low, high = stats.t.interval(0.95, len(by_draw) - 1, by_draw.mean(), stats.sem(by_draw))
    return f"{text} | **{by_draw.mean():.1f}** ({low:.1f} to {high:.1f})"


def _honesty(rows: list[dict]) -> str:
    low, figure, high = (
        np.array([row["figure"][key] for row in rows]) for key in ("low", "accuracy", "high")
    )
    truth = np.array([row["truth"] for row in rows])
    promised = [row for row in rows if row["max_error"]]
    exceeded = sum(row["error among answers"] > row["max_error"] for row in promised)
    holds, errors = np.mean((low <= truth) & (truth <= high)), 100 * (figure - truth)
    # The scored images are a sample too. Their noise adds to the figure's, in squares.
    end, scored = np.where(truth < figure, low, high), np.array([row["scored"] for row in rows])
    allowed = np.mean(
        (truth - figure) ** 2 <= (end - figure) ** 2 + 1.96**2 * end * (1 - end) / scored
    )
    return (
        f"{len(rows)} | {holds:.1%} | {allowed:.1%} | {100 * np.mean(high - low):.0f} | "
        f"{np.abs(errors).mean():.1f} | {errors.mean():+.1f} | {len(promised)} | {exceeded}"
    )
