"""Each tool's balanced accuracy and time, and its distance from `auto`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_RESAMPLES = 4000


def table(names: Sequence[str], results: Mapping[str, Sequence[dict]]) -> Iterator[str]:
    """For each shift, a tool has its `seconds`, and by class a 1 or 0 in `right` for each image."""
    right = {
        tool: [[100 * np.array(list(own), int) for own in shift["right"]] for shift in shifts]
        for tool, shifts in results.items()
    }
    yield f"| Tool | {' | '.join(names)} | Mean | `auto` is ahead by | Minutes |"
    yield "|---|" + "--:|" * (len(names) + 3)
    for tool, shifts in right.items():
        means = [np.mean([own.mean() for own in shift]) for shift in shifts]
        minutes = np.array([shift["seconds"] for shift in results[tool]], float).mean() / 60
        cells = [
            *(f"{mean:.1f}" for mean in means),
            f"**{np.mean(means):.1f}**",
            "–" if tool == "auto" else _lead(right["auto"], shifts),
            "–" if np.isnan(minutes) else f"{minutes:.1f}",
        ]
        yield f"| {tool} | {' | '.join(cells)} |"


def _lead(ours: Sequence[list[np.ndarray]], theirs: Sequence[list[np.ndarray]]) -> str:
    """Each shift counts the same. The 95% interval is a paired bootstrap within its classes."""
    draws, mean, resampled = np.random.default_rng(0), 0.0, np.zeros(_RESAMPLES)
    for shift in zip(ours, theirs, strict=True):
        for one, other in zip(*shift, strict=True):
            differences = (one - other) / len(shift[0]) / len(ours)
            mean += differences.mean()
            resampled += draws.choice(differences, (_RESAMPLES, len(one))).mean(axis=1)
    low, high = np.quantile(resampled, [0.025, 0.975])
    return f"{mean:+.1f} ({low:+.1f} to {high:+.1f})".replace("-", "−")
