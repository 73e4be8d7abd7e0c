"""Forest plots: estimates with their intervals, one under another."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ordstat.errors import LimitError, UnsupportedError
from ordstat.report.plots.style import (
    COLUMN_WIDTH,
    FONT_SIZE,
    PAGE_WIDTH,
    axes_for,
    legend_below,
    literal,
    series_style,
)
from ordstat.system.arrays import Floats

_MOST_LINES = 100
_LABEL_WIDTH = 26
_NUMBERS = ["estimate", "conf_low", "conf_high"]


def check_lines(count: int, remedy: str) -> None:
    if count > _MOST_LINES:
        raise LimitError(f"A forest takes at most {_MOST_LINES} lines. {remedy}")


def plot_forest(
    lines: pd.DataFrame, label: str, as_odds: bool, ax: Axes | None
) -> Axes:
    """Draw a forest plot.

    `lines` has the columns heading, label, is_reference, estimate, conf_low and
    conf_high. If `as_odds`, the estimates are logarithms of the ratios to draw. With the
    columns model and line, the models that have the same line are drawn together.
    """
    if not len(lines):
        raise UnsupportedError(
            "The model has no predictors, so there is nothing to draw."
        )
    if "line" not in lines:
        lines = lines.assign(line=np.arange(len(lines)), model="")
    remedy = "Ask for fewer, or draw from the numbers in tidy() or to_frame()."
    check_lines(lines["line"].nunique(), remedy)
    blocks = []
    for number, (heading, section) in enumerate(lines.groupby("heading", sort=False)):
        if heading:
            blocks.append(pd.DataFrame({"label": [heading], "line": -1 - number}))
        blocks.append(section)
    lines = pd.concat(blocks, ignore_index=True)
    is_new_figure = ax is None
    parts = label.rsplit(", ", 1) if len(label) > _LABEL_WIDTH else [label]
    label = ",\n".join(literal(part, _LABEL_WIDTH) for part in parts)
    lines = lines.assign(is_heading=lines["line"] < 0)
    ax, _ = draw_intervals(lines, as_odds, ax, n_other_lines=1 + label.count("\n"))
    ax.set_xlabel(label)
    if lines["model"].nunique() > 1:
        legend_below(ax, whole_figure=is_new_figure)
    return ax


def draw_intervals(
    lines: pd.DataFrame,
    as_odds: bool,
    ax: Axes | None,
    *,
    is_wide: bool = False,
    no_effect: float = 0.0,
    n_other_lines: int = 1,
) -> tuple[Axes, Floats]:
    """Draw a forest's lines, some of which are only headings. Return their heights too.

    A new figure has room for `n_other_lines` of text above and below them.
    """
    places = pd.factorize(lines.get("line", lines.index))[0]
    models, model_names = pd.factorize(lines.get("model", np.zeros(len(lines))))
    named = lines.iloc[np.unique(places, return_index=True)[1]]
    names = [literal(name, 30) for name in named["label"]]
    is_reference = lines["is_reference"].eq(True).to_numpy()
    is_estimate = ~(is_reference | lines["is_heading"].to_numpy())
    depths = np.array([1 + 0.8 * name.count("\n") for name in names])
    depths = np.maximum(
        depths, (np.bincount(places, is_estimate) > 0) * 0.5 * (len(model_names) + 1)
    )
    heights = np.cumsum(depths) - depths / 2
    y = heights[places] + is_estimate * 0.45 * (models - (len(model_names) - 1) / 2)
    ax = axes_for(
        ax,
        0.55 + 0.15 * n_other_lines + 0.17 * depths.sum(),
        PAGE_WIDTH if is_wide else COLUMN_WIDTH,
    )
    numbers = lines[_NUMBERS].to_numpy(float).T
    finite = np.append(numbers[np.isfinite(numbers)], no_effect)
    if as_odds:
        finite = finite.clip(-50, 50)
    margin = (0.15 if is_wide else 0.06) * (np.ptp(finite) or 1)
    reach = np.array([finite.min() - margin, finite.max() + margin])
    place: Any = np.exp if as_odds else np.asarray
    x, low, high = place(numbers.clip(*reach))
    ax.axvline(place(no_effect), color="0.6", linewidth=0.7)
    for number, model in enumerate(model_names):
        style = series_style(number)
        style.update(linestyle="none", label=literal(model))
        rows = ~is_reference & (models == number)
        ax.hlines(y[rows], low[rows], high[rows], style["color"], linewidth=1.1)
        ax.plot(x[rows], y[rows], **style)
    ax.plot(x[is_reference], y[is_reference], "o", color="0.3", mfc="white", ms=3.5)
    ax.set_yticks(heights, names)
    for tick, is_heading in zip(ax.get_yticklabels(), named["is_heading"], strict=True):
        tick.set_fontweight("bold" if is_heading else "normal")
    for height in y[np.isnan(x) & is_estimate]:
        note = ax.text(0.02, height, "no finite estimate", backgroundcolor="white")
        note.set(transform=ax.get_yaxis_transform(), va="center", size=FONT_SIZE - 2)
    if as_odds:
        ax.set_xscale("log")
        label_ratios(ax.xaxis, *np.exp(reach))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=place(reach), ylim=(depths.sum() + 0.2, -0.2))
    return ax, heights


def label_ratios(axis: Axis, low: float, high: float) -> None:
    """Put plain numbers on a logarithmic axis."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
    ticks = np.outer(decades, (1, 2, 5) if high / low < 100 else (1,)).ravel()
    if high / low < 5:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.FixedLocator(list(ticks[ticks >= low]), 6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
