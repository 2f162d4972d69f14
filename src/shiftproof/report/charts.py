"""Matplotlib figures as inline SVG, in one style."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftproof.report.results import Method

INK, MUTED, RULE, BLUE = "#1c2430", "#566070", "#e6e8ec", "#0072b2"

# Grey for the baseline, then Okabe and Ito's colours. Shapes repeat what colour says.
# The classes .mark-0 to .mark-7 in style.css draw the same marks.
_COLOURS = (MUTED, BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^DvP<>"

_STYLE = {
    "svg.fonttype": "none",  # Text stays text, so the browser's fonts supply every script.
    "svg.hashsalt": "shiftproof",  # The same results give the same bytes.
    "text.parse_math": False,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.labelpad": 6,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.6,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw inside this block. The caller's Matplotlib settings neither apply nor change."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib's font only measures the text; the browser draws it.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def new_axes(width: float = 4.2, height: float = 3.0, *, left: float = 0.7) -> Axes:
    """One chart, narrow enough to read on a phone. Lengths are in inches.

    Margins are fixed, because a layout engine would double the time to draw.
    """
    bottom, edge = 0.55, 0.2
    return Figure(figsize=(width, height)).add_axes(
        (left / width, bottom / height, 1 - (left + edge) / width, 1 - (bottom + edge / 2) / height)
    )


def colour(position: int) -> str:
    return _COLOURS[position % len(_COLOURS)]


def look(method: Method) -> dict[str, Any]:
    """The method's colour and marker, as arguments for `Axes.plot`."""
    index = method.position % len(_COLOURS)
    return {"color": _COLOURS[index], "marker": _MARKERS[index]}


def inline_svg(axes: Axes, name: str, description: str) -> Markup:
    """The chart as an element of the page. `name` is unique there, and prefixes every id."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    content = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(content, format="svg", transparent=True, metadata=no_metadata)

    root = ElementTree.fromstring(content.getvalue())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # HTML supplies the namespaces.
        element.attrib = dict(_prefixed(key, value, name) for key, value in element.items())
    for definitions in root.findall("defs[style]"):  # Its `*` rule would reach the whole page.
        root.remove(definitions)
    root.attrib = {
        "class": "chart",
        "viewBox": root.attrib["viewBox"],
        "role": "img",
        "aria-label": description,
    }
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _prefixed(key: str, value: str, prefix: str) -> tuple[str, str]:
    if key == "id":
        return key, f"{prefix}-{value}"
    if key.endswith("href"):
        return "href", value.replace("#", f"#{prefix}-")
    return key, value.replace("url(#", f"url(#{prefix}-")
