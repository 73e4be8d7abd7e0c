"""The look that all figures share: one column wide, and legible without colour."""

import textwrap
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

COLUMN_WIDTH = 3.5  # inches
FONT_SIZE = 8
# Okabe and Ito's colours, each with its own marker and dashes for greyscale.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^DvPX*"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def axes_for(ax: Axes | None, height: float, width: float = COLUMN_WIDTH) -> Axes:
    if ax is None:
        ax = pyplot.subplots(figsize=(width, height), dpi=150, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_size(FONT_SIZE)  # type: ignore[attr-defined]
    return ax


def series_style(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "markersize": 3.5,
        "linewidth": 1.1,
    }


def literal(name: object, width: int = 28) -> str:
    """A user's name, wrapped, and safe from matplotlib's mathematics."""
    return textwrap.fill(str(name), width).replace("$", r"\$")
