"""Each tool's accuracy and time, and its distance from `auto`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_RESAMPLES = 4000


def table(title: str, names: Sequence[str], results: Mapping[str, Sequence[dict]]) -> Iterator[str]:
    """A tool has a result for each shift: its `seconds`, and a 1 or 0 in `right` for each image."""
    right = {
        tool: [100 * np.array(list(shift["right"]), int) for shift in shifts]
        for tool, shifts in results.items()
    }
    yield f"| {title} | {' | '.join(names)} | Mean | `auto` is ahead by | Minutes |"
    yield "|---|" + "--:|" * (len(names) + 3)
    for tool, own in right.items():
        means = [shift.mean() for shift in own]
        lead = _lead([ours - theirs for ours, theirs in zip(right["auto"], own, strict=True)])
        minutes = np.array([shift["seconds"] for shift in results[tool]], float).mean() / 60
        cells = [
            *(f"{mean:.1f}" for mean in means),
            f"**{np.mean(means):.1f}**",
            "–" if tool == "auto" else lead,
            "–" if np.isnan(minutes) else f"{minutes:.1f}",
        ]
        yield f"| {tool} | {' | '.join(cells)} |"


def _lead(differences: Sequence[np.ndarray]) -> str:
    """Each shift counts the same. The 95% interval is a paired bootstrap over its images."""
    draws = np.random.default_rng(0)
    resampled = [draws.choice(x, (_RESAMPLES, len(x))).mean(axis=1) for x in differences]
    low, high = np.quantile(np.mean(resampled, axis=0), [0.025, 0.975])
    mean = np.mean([x.mean() for x in differences])
    return f"{mean:+.1f} ({low:+.1f} to {high:+.1f})".replace("-", "−")
