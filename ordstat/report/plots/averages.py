"""An outcome's averages against one predictor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ordstat.errors import LimitError
from ordstat.report.plots.style import (
    FONT_SIZE,
    label_categories,
    label_ranks,
    legend_below,
    literal,
    panels,
    rank_colours,
    series_style,
)

_MOST_PANELS, _MOST_LINES = 12, 20
_MOST_BY_DASHES = 3  # more curves need markers to tell them apart
_MOST_MARKED = 10  # points of a curve

_Series = list[tuple[str, pd.DataFrame]]


class Captions(NamedTuple):
    x: str
    y: str
    legend: str
    ranks: Sequence[str]
    """The names of the heights 0, 1, ..., if the heights are ranks."""


def plot_averages(
    points: pd.DataFrame,
    captions: Captions,
    ax: Any,
    *,
    is_stacked: bool,
    are_probabilities: bool,
    are_ordered: bool,
) -> Any:
    """Draw a line or a layer for each series, which `are_ordered` if they are ranks.

    `points` has the columns panel, x (text for a factor), series, estimate, conf_low
    and conf_high.
    """
    by_panel, names = points.groupby("panel", sort=False), points["series"].unique()
    if by_panel.ngroups > _MOST_PANELS or len(names) > _MOST_LINES:
        raise LimitError(
            f"An effect plot takes at most {_MOST_PANELS} panels and {_MOST_LINES} ranks or "
            "groups. Ask for fewer, or draw from average_probabilities().to_frame()."
        )
    is_single = by_panel.ngroups == 1
    axes = panels(ax, by_panel.ngroups, 2.2 if is_single else 1.6, sharey=True)
    is_factor, levels = points["x"].dtype.kind != "f", list[str]()
    if is_factor:
        codes, distinct = pd.factorize(points["x"])
        points, levels = points.assign(x=codes), list(distinct)
    for panel, (title, rows) in zip(
        axes, points.groupby("panel", sort=False), strict=True
    ):
        series = [
            (literal(n), rows[rows["series"] == n].sort_values("x")) for n in names
        ]
        if is_stacked:
            _stacked(panel, series, is_factor)
        else:
            _lines(panel, series, is_factor, are_ordered)
        if is_factor:
            label_categories(panel, levels)
        panel.set_title(literal(title, 44 if is_single else 24), fontsize=FONT_SIZE)
        panel.set_xlabel(literal(captions.x, 50 if is_single else 24))
        if are_probabilities:
            top = 1.05 * np.nanmax(points[["estimate", "conf_high"]])
            panel.set_ylim(0, 1 if is_stacked else min(1, top))
        elif captions.ranks:
            label_ranks(panel, captions.ranks)
    for panel in axes[::2]:
        panel.set_ylabel(literal(captions.y, 34 if is_single else 24))
    if captions.legend:
        legend_below(axes[-1], literal(captions.legend, 50), whole_figure=ax is None)
    return axes[0] if is_single else axes


def _lines(ax: Axes, series: _Series, is_factor: bool, are_ordered: bool) -> None:
    for number, (name, rows) in enumerate(series):
        style = series_style(number, len(series) if are_ordered else 0)
        x, low, high = rows["x"].to_numpy(float), rows["conf_low"], rows["conf_high"]
        if is_factor:
            x = x + 0.4 * ((number + 0.5) / len(series) - 0.5)
            ax.vlines(x, low, high, [style["color"]], linewidth=0.8)
        else:
            ax.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
            if len(x) > _MOST_MARKED:
                style["markevery"] = (
                    (number % 6, 6) if len(series) > _MOST_BY_DASHES else []
                )
        ax.plot(x, rows["estimate"], label=name, **style)


def _stacked(ax: Axes, ranks: _Series, is_factor: bool) -> None:
    colours = rank_colours(len(ranks))
    base = np.zeros(len(ranks[0][1]))
    for colour, (name, rows) in zip(colours, ranks, strict=True):
        x, heights = rows["x"].to_numpy(float), rows["estimate"].to_numpy()
        look = {"facecolor": colour, "edgecolor": "white", "label": name}
        if is_factor:
            ax.bar(x, heights, 0.8, base, linewidth=0.5, **look)
        else:
            ax.fill_between(x, base, base + heights, linewidth=0.5, **look)
            ax.margins(x=0)
        base = base + heights
