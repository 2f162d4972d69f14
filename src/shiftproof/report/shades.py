"""Cell colours for heat maps: blue against orange, which colour-blind readers can tell apart."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex

_SCALE = LinearSegmentedColormap.from_list(
    "shiftproof", ["#a8430a", "#f0a868", "#f8f8f6", "#86b6dc", "#14508a"], N=255
)
_LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)
# Above this luminance black text has the better contrast; either way it is at least 4.5 to 1.
_LIGHT = 0.179


def accuracy(rate: float | None) -> str:
    """CSS that makes failure stand out: pale at an accuracy of 1 and deep orange at 0."""
    return "" if rate is None else change(rate - 1, 1)


def change(value: float | None, limit: float) -> str:
    """CSS for a signed value: deep orange at -limit, pale at 0 and deep blue at +limit."""
    if value is None:
        return ""
    colour = _SCALE(0.5 + 0.5 * value / limit)
    rgb = np.array(colour[:3])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    text = "#000" if linear @ _LUMINANCE_WEIGHTS > _LIGHT else "#fff"
    return f"background:{to_hex(colour)};color:{text}"
