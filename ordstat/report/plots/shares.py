"""The observed shares of the ranks: as stacked or diverging bars, and beside a model's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes

from ordstat.errors import LimitError
from ordstat.report.plots.style import (
    BLUE,
    COLUMN_WIDTH,
    FONT_SIZE,
    PAGE_WIDTH,
    axes_for,
    columns_beside,
    label_ranks,
    legend_below,
    literal,
    panels,
    rank_colours,
)
from ordstat.system.arrays import Floats

_MOST_BARS, _MOST_RANKS = 30, 20
_MOST_DIVERGING_BARS = 100
_BAR = 0.62
_LONGEST_SHORT_NAME = 10
_NARROWEST_LABELLED = 3.5  # percent of the axis


def _check_size(n_bars: int, most: int, n_ranks: int, remedy: str) -> None:
    if n_bars > most or n_ranks > _MOST_RANKS:
        raise LimitError(
            f"This plot takes at most {most} groups and {_MOST_RANKS} ranks, not "
            f"{n_bars:,} and {n_ranks:,}. {remedy}"
        )


def _bars(
    ax: Axes,
    y: Floats,
    percent: Floats,
    starts: Floats,
    ranks: Sequence[str],
    colours: Any,
    height: float,
) -> None:
    """Stack each row's ranks from its start, with the percentages that have room."""
    lefts = starts[:, None] + percent.cumsum(axis=1) - percent
    narrowest = _NARROWEST_LABELLED * (np.ptp(starts) + 100) / 100
    for widths, left, name, colour in zip(
        percent.T, lefts.T, ranks, colours, strict=True
    ):
        look = {"color": colour, "edgecolor": "0.15", "linewidth": 0.5}
        bars = ax.barh(y, widths, height, left, label=literal(name), **look)
        texts = [f"{w + 1e-9:.0f}" if w >= narrowest else "" for w in widths]
        ink = "black" if colour[:3] @ [0.3, 0.59, 0.11] > 0.5 else "white"
        ax.bar_label(
            bars, texts, label_type="center", color=ink, fontsize=FONT_SIZE - 1
        )
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)


def plot_shift(
    shares: Floats,
    groups: Sequence[str],
    ranks: Sequence[str],
    response: str,
    label: str,
    ax: Axes | None,
) -> Axes:
    """Draw a stacked bar for each row of `shares`, with lines between the bars' cuts."""
    remedy = "Bin the numeric column, as cut(age, 3) or equal_frequency() does."
    _check_size(len(groups), _MOST_BARS, len(ranks), remedy)
    is_new_figure, ax = ax is None, axes_for(ax, 0.75 + 0.5 * len(groups), PAGE_WIDTH)
    percent, y = 100 * shares, np.arange(len(groups), dtype=float)
    _bars(ax, y, percent, 0 * y, ranks, rank_colours(len(ranks)), _BAR)
    ends = percent.cumsum(axis=1)
    for row in range(len(groups) - 1):
        between = [row + _BAR / 2, row + 1 - _BAR / 2]
        ax.plot(
            ends[row : row + 2, :-1], between, color="0.4", linewidth=0.5, linestyle=":"
        )
    ax.set_yticks(y, ["\n".join(map(literal, name.split("\n"))) for name in groups])
    ax.set(xlim=(0, 100), ylim=(len(groups) - 0.5, -0.5))
    ax.set_xlabel(literal(label, 90))
    legend_below(ax, literal(response, 90), whole_figure=is_new_figure)
    return ax


def plot_likert(
    bars: pd.DataFrame,
    shares: Floats,
    ranks: Sequence[str],
    label: str,
    ax: Axes | None,
) -> Axes:
    """Draw bars that diverge from the middle of the scale, with each side's total beside them.

    `bars` has the columns place (its item's), item, group (empty without groups) and n.
    """
    _check_size(
        len(bars), _MOST_DIVERGING_BARS, len(ranks), "Draw fewer items at a time."
    )
    has_groups, percent = bars["group"].ne("").any(), 100 * shares
    names, is_bar = [], []
    for _, rows in bars.groupby("place", sort=False):
        item = literal(rows["item"].iloc[0], 34)
        own = [literal(group, 34) for group in rows["group"]] if has_groups else []
        names += [item, *own]
        is_bar += [not has_groups, *[True] * len(own)]
    depths = np.array([max(1 + 0.6 * name.count("\n"), 1) for name in names])
    heights = np.cumsum(depths) - depths / 2
    is_new_figure, ax = ax is None, axes_for(ax, 1.05 + 0.22 * depths.sum(), PAGE_WIDTH)
    half, y = len(ranks) // 2, heights[is_bar]
    sides = percent[:, :half].sum(axis=1), percent[:, -half:].sum(axis=1)
    starts = -(100 + sides[0] - sides[1]) / 2
    _bars(ax, y, percent, starts, ranks, _diverging_colours(len(ranks)), 0.78)
    ax.axvline(0, color="0.15", linewidth=0.7, zorder=0)
    ax.set_yticks(heights, names)
    for tick, has_bar in zip(ax.get_yticklabels(), is_bar, strict=True):
        tick.set_fontweight("normal" if has_bar else "bold")
    texts = {
        "Left": [f"{v:.0f}%" for v in sides[0]],
        "Right": [f"{v:.0f}%" for v in sides[1]],
    }
    columns_beside(ax, y, texts | {"n": [f"{n:,.12g}" for n in bars["n"]]})
    ax.set(xlim=(starts.min() - 2, starts.max() + 102), ylim=(depths.sum(), 0))
    ax.xaxis.set_major_formatter(
        ticker.FuncFormatter(lambda value, _: f"{abs(value):g}")
    )
    left, right = (
        " to ".join(dict.fromkeys((s[0], s[-1]))) for s in (ranks[:half], ranks[-half:])
    )
    keys = f"Left: {left}.", f"Right: {right}."
    lines = [label, *(keys if len(left + right) > 50 else [" ".join(keys)])]
    ax.set_xlabel("\n".join(literal(line, 70) for line in lines))
    legend_below(ax, whole_figure=is_new_figure)
    return ax


def _diverging_colours(n_ranks: int) -> Any:
    """Orange and purple stay apart for the colour-blind, and darken towards the ends."""
    reach = 0.27 if n_ranks <= 3 else 0.4
    colours = colormaps["PuOr"](np.linspace(0.5 - reach, 0.5 + reach, n_ranks))
    if n_ranks % 2:
        colours[n_ranks // 2, :3] = 0.92
    return colours


def plot_check(points: pd.DataFrame, response: str, band: str, ax: Any) -> Any:
    """Draw a panel for each group, with the predicted shares as bars behind the observed.

    `points` has the columns panel, rank, predicted, estimate, conf_low and conf_high.
    """
    by_panel = points.groupby("panel", sort=False)
    count = by_panel.ngroups
    ranks = list(points["rank"].iloc[: len(points) // count])
    has_long_names = max(map(len, ranks)) > _LONGEST_SHORT_NAME
    most = 3 if has_long_names and count > 4 else 4
    columns = math.ceil(count / math.ceil(count / most))
    width = COLUMN_WIDTH if count == 1 else PAGE_WIDTH
    depth = sum(1 + 0.8 * literal(name).count("\n") for name in ranks)
    axes = panels(
        ax, count, 0.65 + 0.15 * depth, sharey=True, columns=columns, width=width
    )
    letters = (72 if has_long_names else 88) // max(columns, 2)
    for place, (panel, (title, rows)) in enumerate(zip(axes, by_panel, strict=True)):
        y = np.arange(len(rows))
        panel.barh(y, rows["predicted"], 0.75, color="0.8", label="Predicted")
        panel.hlines(y, rows["conf_low"], rows["conf_high"], BLUE, linewidth=1.1)
        panel.plot(
            rows["estimate"], y, "o", color=BLUE, ms=3, label=f"Observed, {band}"
        )
        label_ranks(panel, ranks, most=len(ranks))
        panel.set_ylim(len(ranks) - 0.4, -0.6)
        panel.set_xlim(0, min(1.05 * np.nanmax(points[["predicted", "conf_high"]]), 1))
        panel.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
        lines = (literal(line, letters) for line in str(title).split("\n"))
        panel.set_title("\n".join(lines), fontsize=FONT_SIZE)
        if not place % columns:
            panel.set_ylabel(literal(response, 12 + 2 * len(ranks)))
        if place >= count - columns:
            panel.set_xlabel("Share")
    legend_below(axes[0], whole_figure=ax is None)
    return axes[0] if count == 1 else axes
