"""Coefficients with their intervals: as a forest, and threshold by threshold."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ordstat.errors import LimitError, UnsupportedError
from ordstat.report.plots.style import (
    BLUE,
    COLUMN_WIDTH,
    FONT_SIZE,
    PAGE_WIDTH,
    axes_for,
    label_categories,
    literal,
    panels,
)
from ordstat.system.arrays import Floats

MOST_LINES, _MOST_PANELS = 100, 30
_ROOM_FOR_NAMES = 20  # letters along one panel


def plot_forest(
    lines: pd.DataFrame, label: str, as_odds: bool, ax: Axes | None
) -> Axes:
    """Draw a forest plot.

    `lines` has the columns heading, label, is_reference, estimate, conf_low and
    conf_high. If `as_odds`, the estimates are logarithms of the ratios to draw.
    """
    if not len(lines):
        raise UnsupportedError(
            "The model has no predictors, so there is nothing to draw."
        )
    if len(lines) > MOST_LINES:
        raise LimitError(
            f"A forest takes at most {MOST_LINES} lines. Draw from tidy() instead."
        )
    blocks = []
    for heading, section in lines.groupby("heading", sort=False):
        blocks += (
            [pd.DataFrame({"label": [heading]}), section] if heading else [section]
        )
    lines = pd.concat(blocks, ignore_index=True)
    ax, _ = draw_intervals(
        lines.assign(is_heading=lines["heading"].isna()), as_odds, ax
    )
    ax.set_xlabel(literal(label, 26))
    return ax


def draw_intervals(
    lines: pd.DataFrame, as_odds: bool, ax: Axes | None, *, is_wide: bool = False
) -> tuple[Axes, Floats]:
    """Draw a forest's lines, some of which are only headings. Return their heights too."""
    names = [literal(name, 30) for name in lines["label"]]
    depths = np.array([1 + 0.8 * name.count("\n") for name in names])
    y = np.cumsum(depths) - depths / 2
    ax = axes_for(
        ax, 0.7 + 0.17 * depths.sum(), PAGE_WIDTH if is_wide else COLUMN_WIDTH
    )
    numbers = lines[["estimate", "conf_low", "conf_high"]].to_numpy(float).T
    finite = np.append(numbers[np.isfinite(numbers)], 0)
    if as_odds:
        finite = finite.clip(-50, 50)
    margin = (0.15 if is_wide else 0.06) * (np.ptp(finite) or 1)
    reach = np.array([finite.min() - margin, finite.max() + margin])
    place: Any = np.exp if as_odds else np.asarray
    x, low, high = place(numbers.clip(*reach))
    is_reference = lines["is_reference"].eq(True).to_numpy()
    ax.axvline(place(0.0), color="0.6", linewidth=0.7)
    ax.hlines(y, low, high, BLUE, linewidth=1.1)
    ax.plot(x[~is_reference], y[~is_reference], "o", color=BLUE, ms=3.5)
    ax.plot(x[is_reference], y[is_reference], "o", color="0.3", mfc="white", ms=3.5)
    ax.set_yticks(y, names)
    is_heading = lines["is_heading"].to_numpy()
    for row, tick in enumerate(ax.get_yticklabels()):
        tick.set_fontweight("bold" if is_heading[row] else "normal")
    for height in y[np.isnan(x) & ~is_heading]:
        note = ax.text(0.02, height, "no finite estimate", backgroundcolor="white")
        note.set(transform=ax.get_yaxis_transform(), va="center", size=FONT_SIZE - 2)
    if as_odds:
        ax.set_xscale("log")
        label_ratios(ax.xaxis, *np.exp(reach))
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=place(reach), ylim=(depths.sum() + 0.2, -0.2))
    return ax, y


def label_ratios(axis: Axis, low: float, high: float) -> None:
    """Put plain numbers on a logarithmic axis."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
    ticks = np.outer(decades, (1, 2, 5) if high / low < 100 else (1,)).ravel()
    if high / low < 5:
        axis.set_major_locator(ticker.MaxNLocator(4))
    else:
        axis.set_major_locator(ticker.FixedLocator(list(ticks[ticks >= low]), 6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def plot_by_threshold(slopes: pd.DataFrame, ax: Any) -> Any:
    """Draw each slope at every threshold, against the slope that they share.

    `slopes` has the columns slope, term, cut, estimate, conf_low, conf_high, shared,
    shared_low and shared_high.
    """
    by_slope = slopes.groupby("slope")
    if by_slope.ngroups > _MOST_PANELS:
        raise LimitError(
            f"This plot takes at most {_MOST_PANELS} slopes. Use brant() instead."
        )
    axes, cuts = panels(ax, by_slope.ngroups, 1.5), slopes["cut"].unique()
    is_numbered = len(cuts) * max(map(len, cuts)) > _ROOM_FOR_NAMES
    for panel, (_, rows) in zip(axes, by_slope, strict=True):
        first, x = rows.iloc[0], np.arange(len(rows))
        if np.isfinite(first["shared"]):
            panel.axhspan(first["shared_low"], first["shared_high"], color="0.9", lw=0)
            panel.axhline(first["shared"], color="0.4", linewidth=0.8, linestyle="--")
        panel.vlines(x, rows["conf_low"], rows["conf_high"], BLUE, linewidth=1.1)
        panel.plot(x, rows["estimate"], "o", color=BLUE, markersize=3.5)
        for place in x[rows["estimate"].isna()]:
            note = panel.text(place, 0.5, "separated", size=FONT_SIZE - 1, rotation=90)
            note.set(transform=panel.get_xaxis_transform(), ha="center", va="center")
        label_categories(panel, list(x + 1 if is_numbered else rows["cut"]))
        panel.set_title(literal(first["term"], 22), fontsize=FONT_SIZE)
    for panel in axes[:-2]:
        panel.tick_params(labelbottom=ax is not None)
    for panel in axes[::2]:
        panel.set_ylabel("Slope")
    if ax is None:
        label = "Threshold, from the lowest" if is_numbered else "Threshold"
        axes[0].figure.supxlabel(f"{label} (dashed: the shared slope)", size=FONT_SIZE)
    return axes
