"""Results on standard output."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shiftproof.core.text import duration, printable

_METRIC_NAMES = {
    "accuracy": "accuracy %",
    "balanced_accuracy": "balanced %",
    "worst_group_accuracy": "worst group %",
    "nll": "NLL",
    "ece": "ECE %",
    "auroc": "AUROC %",
    "fpr95": "FPR95 %",
    "distance": "distance %",
    "adapted_accuracy": "adapted %",
    "abstention_rate": "abstains %",
}
_COPIES = {
    "duplicates": "Images with copies in one set",
    "conflicts": "Images under two labels",
    "leaks": "Images in two sets",
    "near_duplicates": "Images with near-copies in one set",
    "near_conflicts": "Near-copies under two labels",
    "near_leaks": "Images with near-copies in another set",
}
_MOST_LINES = 20


def say(text: str) -> None:
    print(printable(text))


def show_results(results: Mapping[str, Any], folder: Path) -> None:
    from shiftproof.report.wording import left_out  # It needs PyTorch, which --help does not.

    for alarm in [*results.get("alarms", ()), *left_out(results)]:
        say(f"{alarm}\n")
    methods = results["methods"]
    for name, figures in methods[0]["sets"].items():
        metrics = [
            key
            for key, figure in figures.items()
            if key in _METRIC_NAMES and figure["mean"] is not None
        ]
        rows = [
            [entry["method"], *(_spread(entry["sets"][name].get(key, {}), key) for key in metrics)]
            for entry in methods
        ]
        _show_table([name, *(_METRIC_NAMES[key] for key in metrics)], rows)
    if (mce := results["runs"][0]["sets"].get("corrupted", {}).get("mce")) and len(methods) == 1:
        say(f"mCE: {100 * mce:.1f}")
    verdict = results["verdict"]
    if verdict:
        seconds = {entry["method"]: entry["total_seconds"] for entry in methods}
        rows = [
            [row["method"], _gain(row), row["status"], duration(seconds[row["method"]])]
            for row in verdict["methods"]
        ]
        say(f"Gain in {verdict['score_description']}:")
        _show_table(["method", "points (interval)", "finding", "a run took"], rows)

    for own in results["recommendation"].get("shifted", ()):
        say(
            f"{results['recommendation']['method']} on {own['set']}: {own['accuracy']:.1%} right "
            f"(95% interval {own['low']:.1%} to {own['high']:.1%})"
        )
    say(results["recommendation"]["reason"])
    for note in verdict["notes"] if verdict else ():
        say(note)
    for failure in results["failed_runs"]:
        repeat = "fold" if results["setup"].get("folds") else "seed"
        say(f"{failure['method']}, {repeat} {failure['seed']} failed: {failure['cause']}.")
    chosen = next(m for m in methods if m["method"] == results["recommendation"]["method"])
    say(f"\nMethod: {chosen['method']}. {chosen['summary']}")
    say(f"Model:  {folder / results['recommendation']['model']}")
    say(f"Report: {folder / 'report.html'}")
    if (pace := results.get("pace")) and pace["wrong_labels"]:
        say(f"Labels: {folder / pace['file']} lists {pace['wrong_labels']:,} that may be wrong")
    elif (suspects := folder / "suspect-labels.csv").is_file():
        say(f"Labels: {suspects} lists any that a model doubts")


def show_check(found: Mapping[str, Any]) -> None:
    sets = found["sets"].values()
    classes = dict.fromkeys(name for own in sets for name in own["classes"])
    rows = [[name, *(f"{own['classes'].get(name, 0):,}" for own in sets)] for name in classes]
    rows += [[f"({key})", *(f"{own[key]:,}" for own in sets)] for key in ("images", "grey")]
    for side in ("width", "height"):
        ranges = (own[side] or {} for own in sets)
        rows.append(
            [f"({side}: least, median, most)", *(", ".join(map(str, r.values())) for r in ranges)]
        )
    _show_table(["class", *found["sets"]], rows)
    lists = {"Unreadable": [fault for own in sets for fault in own["unreadable"]]}
    for key, title in _COPIES.items():
        sign = " ~ " if key.startswith("near") else " = "
        lists[title] = [sign.join(f"{c['name']} ({c['set']})" for c in own) for own in found[key]]
    for title, lines in lists.items():
        say(f"{title}: {len(lines):,}")
        for line in lines[:_MOST_LINES] + ["… --json lists all"] * (len(lines) > _MOST_LINES):
            say(f"  {line}")
    for note in found["notes"]:
        say(note)


def show_methods(methods: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        [
            method["name"],
            method["summary"],
            " ".join(f"{key}={_typed(value)}" for key, value in method["settings"].items()),
        ]
        for method in methods
    ]
    _show_table(["method", "what it does", "settings"], rows, justify="left")
    say("Every method also takes epochs and lr. Join methods with +, as in anchor:mask=0.1+mixup.")


def show_claims(claims: Sequence[Mapping[str, Any]]) -> None:
    scales = ("small", "gpu", "paper")
    rows = [[c["name"], c["statement"], *(c[x] or "–" for x in scales)] for c in claims]
    _show_table(["name", "claim", *scales], rows, justify="left")
    say("Run one with: shiftproof reproduce NAME")


def show_evidence(result: Mapping[str, Any]) -> None:
    header, *rows = result["table"]
    say(f"Claim: {result['statement']}\n")
    _show_table(header, rows)
    findings = [[f["text"], f["paper"] or "–", f["ours"], f["outcome"]] for f in result["findings"]]
    say("")
    _show_table(["Part of the claim", "Paper", "Here (95% interval)", "Finding"], findings, "left")
    say(f"Table and plot: {result['folder']}")


def _show_table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], justify: Any = "right"
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        table.add_column(_text(header), justify=justify if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console(width=None if sys.stdout.isatty() else 140)
    console.print(table)
    console.print()


def _text(text: str) -> Text:
    return Text(printable(text))  # A Text is never read as markup.


def _spread(figure: Mapping[str, Any], metric: str) -> str:
    scale, digits = (1, 3) if metric == "nll" else (100, 1)
    parts = [figure[key] for key in ("mean", "std") if figure.get(key) is not None]
    return " ± ".join(f"{part * scale:.{digits}f}" for part in parts)


def _gain(row: Mapping[str, Any]) -> str:
    if row["gain"] is None:
        return ""
    interval = (
        "" if row["low"] is None else f" ({row['low'] * 100:+.1f} to {row['high'] * 100:+.1f})"
    )
    return f"{row['gain'] * 100:+.1f}{interval}"


def _typed(value: object) -> str:
    return "…" if value is None else str(value).lower()
