"""The look that all figures share: one column wide, and legible without colour."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from ordstat.errors import OptionError, counted

COLUMN_WIDTH = 3.5  # inches
FONT_SIZE = 8
_MOST_TICKS = 12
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


def legend_below(ax: Axes, title: str | None = None, *, whole_figure: bool) -> None:
    """Under a figure of our own, where it hides no data; else wherever there is room."""
    handles, labels = ax.get_legend_handles_labels()
    longest = max(len(line) for label in labels for line in label.split("\n"))
    look: dict[str, Any] = {
        "title": title,
        "fontsize": FONT_SIZE - 1,
        "title_fontsize": FONT_SIZE - 1,
    }
    if not whole_figure:
        ax.legend(handles, labels, **look)
        return
    fits_one_line = sum(len(label) + 8 for label in labels) <= 60
    columns = len(labels) if fits_one_line else max(60 // (longest + 8), 1)
    if figure := ax.get_figure(root=True):
        figure.set_figheight(
            figure.get_figheight() + 0.15 * (-(-len(labels) // columns) + 1)
        )
    ax.figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        columnspacing=1.2,
        **look,
    )


def label_categories(ax: Axes, names: Sequence[object], room: int = 20) -> None:
    """Name the places 0, 1, ... along x, slanted if they take over `room` letters."""
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    is_long = max(len(str(name)) for name in names) * len(ticks) > room
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    )
    ax.set_xticks(ticks, [literal(names[tick], 20) for tick in ticks], **slant)
    ax.set_xlim(-0.6, len(names) - 0.4)


def panels(ax: Any, count: int, columns: int, height: float, **sharing: Any) -> Any:
    """An array of `count` axes: the user's, or a grid one column wide."""
    if ax is None:
        columns = min(columns, count)
        rows = -(-count // columns)
        size = COLUMN_WIDTH, 0.5 + height * rows
        grid = pyplot.subplots(
            rows,
            columns,
            figsize=size,
            dpi=150,
            layout="constrained",
            squeeze=False,
            **sharing,
        )[1]
        ax = grid.ravel()[:count]
        for spare in grid.ravel()[count:]:
            spare.remove()
    found = np.ravel(ax)
    if len(found) != count or not all(isinstance(each, Axes) for each in found):
        raise OptionError(
            f"This figure has {counted(count, 'panel')}, so ax= needs as many axes."
        )
    for each in found:
        axes_for(each, height)
    return found
