"""The trials' results as Markdown."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.field.shift import ROUNDS

SPECIALIST = ("meters", "tiles", "grocery", "chest", "steel")
Rows = dict[str, list[dict]]
"""By shift, the rows of all its draws."""


def lines(out: Path) -> Iterator[str]:
    found = {each.name: _read(each) for each in sorted(out.iterdir()) if each.name != "scratch"}
    for trial in ("commands", "frozen", "skewed", "random_labels"):
        for key in ("balanced", "accuracy") if trial in found else ():
            rows = {count: _where(found[trial], labels=count) for count in ROUNDS}
            yield from _table(f"{trial}, {key}", rows, key)
    if "frozen" in found:
        for key in ("answered", "wrong answers", "answered at 0.8"):
            yield from _table(key, {x: _where(found["frozen"], labels=x) for x in ROUNDS}, key)
    for trial, kind, key in (
        ("options", "option", "balanced"),
        ("methods", "method", "balanced"),
        ("suspects", "finder", "flips"),
        ("batches", "batch", "flagged"),
    ):
        names = dict.fromkeys(row[kind] for own in found.get(trial, {}).values() for row in own)
        yield from _table(kind, {x: _where(found[trial], **{kind: x}) for x in names}, key)
    for aim, key in (("cost", "cost"), ("recall", "recall"), ("recall", "false alarms")):
        rows = {x: _where(found.get("catching", {}), aim=aim, labels=x) for x in ROUNDS}
        yield from _table(f"--{aim}: {key}", rows, key)
    yield "\n| Trial | Labels | Draws | Holds | Allowing for the sample | Tiles | Width | Bias |"
    yield "|---" + "|--:" * 7 + "|"
    for trial in ("frozen", "random_labels", "skewed", "commands"):
        for count in ROUNDS[1:]:
            if rows := _where(found.get(trial, {}), labels=count):
                yield f"| {trial} | {count} | {_honesty(rows)} |"
    tried = [x for own in found.get("random_labels", {}).values() for x in own if "max_error" in x]
    if passed := [row for row in tried if row["passed at"]]:
        exceeded = sum(row["error"] > row["max_error"] for row in passed)
        yield f"\n`--max-error` passed in {len(passed)} of {len(tried)}; {exceeded} exceeded it."


def _read(folder: Path) -> Rows:
    rows = defaultdict(list)
    for file in sorted(folder.glob("*.json")):
        name, _, draw = file.stem.rpartition("-")
        rows[name] += [row | {"draw": int(draw)} for row in json.loads(file.read_text())]
    return dict(sorted(rows.items(), key=lambda x: (*SPECIALIST, x[0]).index(x[0])))


def _where(rows: Rows, **wanted: object) -> Rows:
    kept = {name: [x for x in own if wanted.items() <= x.items()] for name, own in rows.items()}
    return {name: own for name, own in kept.items() if own}


def _table(title: str, rows: dict[object, Rows], key: str) -> Iterator[str]:
    if not (names := list(max(rows.values(), key=len, default=()))):
        return
    yield f"\n| {title} | {' | '.join(names)} | The first five | The others |"
    yield "|---|" + "--:|" * (len(names) + 2)
    for name, own in rows.items():
        if list(own) == names:
            cells = [f"{100 * np.mean([row[key] for row in x]):.1f}" for x in own.values()]
            cells += [
                _mean([x for n, x in own.items() if (n in SPECIALIST) == first], key)
                for first in (1, 0)
            ]
            yield f"| {name} | {' | '.join(cells)} |"


def _mean(shifts: list[list[dict]], key: str) -> str:
    """With a 95% interval for the draws' luck, on these shifts."""
    if not shifts:
        return ""
    values = [100 * np.array([row[key] for row in own]) for own in shifts]
    mean, fewest = np.mean([own.mean() for own in values]), min(map(len, values))
    if fewest < 2:
        return f"{mean:.1f}"
    error = np.sqrt(sum(stats.sem(own) ** 2 for own in values)) / len(values)
    return f"{mean:.1f} ± {stats.t.ppf(0.975, len(values) * (fewest - 1)) * error:.1f}"


def _honesty(by_shift: Rows) -> str:
    rows = [row | {"shift": name} for name, own in by_shift.items() for row in own if row["figure"]]
    figure, low, high = np.array([row["figure"] for row in rows]).T
    truth, scored = (np.array([row[key] for row in rows]) for key in ("accuracy", "scored"))
    # The scored images are a sample too. Their noise adds to the figure's, in squares.
    end = np.where(truth < figure, low, high)
    allowed = (truth - figure) ** 2 <= (end - figure) ** 2 + 1.96**2 * end * (1 - end) / scored
    tiles = allowed[[row["shift"] == "tiles" for row in rows]]
    return (
        f"{len(rows)} | {np.mean((low <= truth) & (truth <= high)):.1%} | {allowed.mean():.1%} | "
        f"{f'{tiles.mean():.1%}' if len(tiles) else ''} | {100 * np.mean(high - low):.1f} | "
        f"{100 * np.mean(figure - truth):+.1f}"
    )
