"""The look that all figures share: one column wide, and legible without colour."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ordstat.errors import OptionError, counted
from ordstat.tables.wrapping import wrapped

COLUMN_WIDTH, PAGE_WIDTH = 3.5, 6.5  # inches
FONT_SIZE = 8
_MOST_UNORDERED = 4
_LETTER, _LINE = 0.62 * FONT_SIZE, 1.2 * FONT_SIZE  # points wide and high
_OURS = "ordstat"
_LEGEND_KEY = 6.5  # letters
# Okabe and Ito's colours, each with its own marker and dashes for greyscale.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, ORANGE = _COLOURS[:2]
_MARKERS = "os^DvPX*"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def _new_figure(width: float, height: float) -> Figure:
    figure = pyplot.figure(figsize=(width, height), dpi=150, layout="constrained")
    figure.set_gid(_OURS)
    return figure


def axes_for(ax: Axes | None, height: float, width: float = COLUMN_WIDTH) -> Axes:
    """Style the user's axes, or those of a new figure of this size."""
    if ax is None:
        ax = _new_figure(width, height).subplots()
    elif not isinstance(ax, Axes):
        raise OptionError(
            "This figure has one panel, so ax= must be one matplotlib Axes."
        )
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    pyplot.setp([ax.xaxis.label, ax.yaxis.label], size=FONT_SIZE)
    return ax


def series_style(number: int, n_ordered: int = 0) -> dict[str, Any]:
    """Style a line. If it is one of many ranks, its colour darkens with the rank."""
    colour: Any = _COLOURS[number % len(_COLOURS)]
    if n_ordered > _MOST_UNORDERED:
        colour = colormaps["viridis"](0.85 * (1 - number / (n_ordered - 1)))
    return {
        "color": colour,
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "markersize": 3.5,
        "linewidth": 1.1,
    }


def rank_colours(n_ranks: int) -> Any:
    """Cividis darkens steadily, so the ranks keep their order in greyscale."""
    return colormaps["cividis_r"](np.linspace(0, 1, n_ranks))


def literal(name: object, width: int = 28) -> str:
    """Wrap a user's name, and keep matplotlib from reading it as mathematics."""
    return "\n".join(wrapped(str(name), width)).replace("$", r"\$")


def legend_below(ax: Axes, title: str | None = None, *, whole_figure: bool) -> None:
    """Put a legend under our own figure, or wherever the user's axes have room."""
    handles, labels = ax.get_legend_handles_labels()
    size = FONT_SIZE - 1
    look: dict[str, Any] = {"title": title, "fontsize": size, "title_fontsize": size}
    if not whole_figure:
        ax.legend(handles, labels, **look)
        return
    longest = max(len(line) for label in labels for line in label.split("\n"))
    figure = ax.get_figure(root=True)
    assert figure is not None
    room = round(60 * figure.get_figwidth() / COLUMN_WIDTH)  # letters
    fits_one_line = sum(len(label) + _LEGEND_KEY for label in labels) <= room
    most = len(labels) if fits_one_line else max(room // (longest + _LEGEND_KEY), 1)
    n_rows = math.ceil(len(labels) / most)
    columns = math.ceil(len(labels) / n_rows)
    depth = max(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.15 * (n_rows * depth + 1))
    look.update(ncols=columns, frameon=False, columnspacing=1.0, handletextpad=0.4)
    # Matplotlib fills the columns first, but people read along the rows.
    order = sorted(range(len(labels)), key=lambda place: place % columns)
    entries = [handles[i] for i in order], [labels[i] for i in order]
    ax.figure.legend(*entries, loc="outside lower center", **look)


def label_categories(ax: Axes, names: Sequence[object]) -> None:
    """Name the places 0, 1, ... along x: wrapped if that fits, or else slanted and thinned.

    A figure of our own is made taller for slanted names.
    """
    figure = ax.get_figure(root=True)
    assert figure is not None
    # This is a little less than the axes will have once they are laid out.
    room = (
        0.95 * 72 * ax.get_position().width * figure.get_figwidth() / (len(names) + 0.2)
    )
    ax.set_xlim(-0.6, len(names) - 0.4)
    letters = int(room / _LETTER) - 1
    flat = [wrapped(str(name), max(letters, 1)) for name in names]
    if all(
        len(lines) <= 3 and max(map(len, lines), default=0) <= letters for lines in flat
    ):
        ax.set_xticks(range(len(names)), [literal(name, letters) for name in names])
        return
    longest = max(len(str(name)) for name in names)
    if longest <= 2:  # numbers, of which some can be left to the reader
        ticks = range(0, len(names), math.ceil((longest + 0.5) * _LETTER / room))
        ax.set_xticks(ticks, [literal(names[tick]) for tick in ticks])
        return
    is_upright = room < math.sqrt(2) * _LINE
    has_two_lines = room > 2 * math.sqrt(2) * _LINE
    width = max(20, math.ceil(0.7 * longest)) if has_two_lines else longest
    ticks = range(0, len(names), math.ceil(0.9 * _LINE / room))
    labels = [literal(names[tick], width) for tick in ticks]
    look: dict[str, Any] = (
        {"rotation": 90, "va": "center"} if is_upright else {"rotation": 45}
    )
    before = _slanted_depth(ax)
    ax.set_xticks(ticks, labels, ha="right", rotation_mode="anchor", **look)
    if figure.get_gid() == _OURS:
        figure.set_figheight(figure.get_figheight() + _slanted_depth(ax) - before)


def _slanted_depth(ax: Axes) -> float:
    """Return the inches that slanted names take, under the row of panels that this is in."""
    bottom = ax.get_position().y0
    depths = (
        len(line) * math.sin(math.radians(label.get_rotation()))
        for panel in ax.figure.axes
        if math.isclose(panel.get_position().y0, bottom)
        for label in panel.get_xticklabels()
        for line in label.get_text().split("\n")
    )
    return 0.85 * max(depths, default=0) * _LETTER / 72


def label_ranks(ax: Axes, names: Sequence[str], most: int = 12) -> None:
    """Name the heights 0, 1, ... along y."""
    ticks = range(0, len(names), math.ceil(len(names) / most))
    ax.set_yticks(ticks, [literal(names[tick]) for tick in ticks])
    ax.set_ylim(-0.4, len(names) - 0.6)


def panels(
    ax: Any,
    count: int,
    height: float,
    *,
    sharey: bool = False,
    columns: int = 2,
    width: float = COLUMN_WIDTH,
) -> Any:
    """Return an array of `count` axes: the user's, or a new grid."""
    if ax is None:
        rows = math.ceil(count / columns)
        figure = _new_figure(width, 0.5 + height * rows)
        grid = figure.subplots(rows, min(columns, count), squeeze=False, sharey=sharey)
        ax = grid.flat[:count]
        for spare in grid.flat[count:]:
            spare.remove()
    axes = np.ravel(ax)
    if len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise OptionError(
            f"This figure has {counted(count, 'panel')}, so ax= needs as many axes."
        )
    for each in axes:
        axes_for(each, height)
    return axes


def columns_beside(
    ax: Axes, heights: Iterable[float], columns: Mapping[str, Sequence[str]]
) -> None:
    """Write columns of text to the right of the axes, under their headings."""
    right = 6.0  # points from the axes
    for name, texts in columns.items():
        heading = "\n".join(literal(part, 16) for part in name.split("\n"))
        right += 9 + 0.56 * FONT_SIZE * max(map(len, [*heading.split("\n"), *texts]))
        look: dict[str, Any] = {
            "xytext": (right, 0),
            "textcoords": "offset points",
            "ha": "right",
            "fontsize": FONT_SIZE,
        }
        ax.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", **look)
        for height, text in zip(heights, texts, strict=True):
            ax.annotate(
                text,
                (1, height),
                xycoords=("axes fraction", "data"),
                va="center",
                **look,
            )
