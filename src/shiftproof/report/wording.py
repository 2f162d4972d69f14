"""Figures and names as the page writes them."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup

from shiftproof.core.set_names import CORRUPTED, TEST
from shiftproof.core.text import counted
from shiftproof.evaluation.familiar import describe_left_out

UNKNOWN = "–"


def _figure(write: Callable[[float], str]) -> Callable[[float | None], str]:
    """Write a dash for a figure that is undefined, so that it never reads as zero."""

    @functools.wraps(write)
    def written(value: float | None) -> str:
        return UNKNOWN if value is None else write(value)

    return written


@_figure
def percent(rate: float) -> str:
    return f"{100 * rate:.1f}%"


@_figure
def whole(rate: float) -> str:
    """A bare whole percentage for a crowded table. Only none reads 0, and only all reads 100."""
    text = f"{100 * rate:.0f}"
    if 0 < rate < 1:
        return {"0": "<1", "100": ">99"}.get(text, text)
    return text


@_figure
def points(rate: float) -> str:
    """The size of a difference of rates, in percentage points."""
    return f"{100 * abs(rate):.1f}"


@_figure
def signed(rate: float) -> str:
    """A difference of rates, in percentage points."""
    return "0.0" if rate == 0 else ("+" if rate > 0 else "−") + points(rate)


def with_interval(gain: float | None, low: float | None, high: float | None) -> str:
    return signed(gain) + ("" if low is None else f" ({signed(low)} to {signed(high)})")


@_figure
def decimal(value: float) -> str:
    return f"{value:.3f}"


@_figure
def significant(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@_figure
def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


@_figure
def number(value: float) -> str:
    return f"{value:,.0f}"


@_figure
def duration(seconds: float) -> str:
    for unit, length, least in (("h", 3600, 7200), ("min", 60, 120), ("s", 1, 1)):
        if seconds >= least:
            return f"{seconds / length:.1f} {unit}"
    return f"{1000 * seconds:.{0 if seconds >= 0.1 else 2 if seconds >= 1e-4 else 3}f} ms"


@_figure
def file_size(size: float) -> str:
    for unit, length in (("GB", 1e9), ("MB", 1e6)):
        if size >= length:
            return f"{size / length:.1f} {unit}"
    return f"{size / 1e3:.1f} kB"


def promises(thresholds: Mapping[str, Any]) -> str:
    """What a model's thresholds promise, as sentences."""
    promised = thresholds["promises"]
    if not promised and thresholds.get("anomaly") is not None:
        return (
            f"This model has no guarantee, and refuses only what is as strange as junk: of its "
            f"calibration images, only {thresholds['images']} were independent and new to it. For "
            "thresholds, give more such images to shiftproof calibrate."
        )
    if not promised:
        return "This model was not calibrated, so it has no guarantee. See shiftproof calibrate."
    each = dict.fromkeys(promised, "") | dict.fromkeys(
        thresholds.get("by_class", ()), " in each class"
    )
    if "max_error" in promised:
        text = f"at most {percent(promised['max_error'])} of its answers are wrong"
        text += f"{each['max_error']} (95% sure)"
    else:
        text = f"it answers {percent(promised['coverage'])}{each['coverage']} on average"
    if "set_coverage" in promised:
        text += f", and its prediction set holds the class for {percent(promised['set_coverage'])}"
        text += each["set_coverage"]
    text = f"Of images like its {counted(thresholds['images'], 'calibration image')}, {text}."
    if always := list(thresholds.get("class_candidates", ())).count(0):
        text += (
            f" With too few images to rule them out, {always} classes are in every set."
            if always > 1
            else " With too few images to rule it out, 1 class is in every set."
        )
    return text


def left_out(results: Mapping[str, Any]) -> list[str]:
    """A sentence for each set of a study that has lost images."""
    counts = results.get("left_out", {})
    return [describe_left_out(n, set_phrase(x).removeprefix("the ")) for x, n in counts.items()]


def shortened(name: str, longest: int) -> str:
    """A name without what SVG cannot hold, cut in the middle: like names differ at their ends."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"


def breakable(spec: str) -> Markup:
    """A method's spec, escaped, that wraps between its parts and not within a word."""
    return Markup("<wbr>").join(re.split(r"(?=[:+@/])", spec))


def set_title(name: str) -> str:
    kind, _, own_name = name.partition("/")
    if own_name:
        return f"{kind.capitalize()}: {own_name}"
    return {TEST: "Test images", CORRUPTED: "Corrupted images"}.get(name, name)


def set_phrase(name: str) -> str:
    """A set's name inside a sentence."""
    own_name = name.partition("/")[2]
    return f"the “{own_name}” images" if own_name else f"the {name} images"


def corruption_title(name: str) -> str:
    return name.replace("_", " ").replace("jpeg", "JPEG").replace("gaussian", "Gaussian")


FILTERS: dict[str, Callable[..., Any]] = {
    write.__name__: write
    for write in (
        *(percent, whole, points, signed, decimal, significant, times, number, duration, file_size),
        *(counted, shortened, breakable, set_title, set_phrase, corruption_title),
    )
}
