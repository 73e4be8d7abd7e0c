"""Predictions against true ranks."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ordstat.report.plots.style import (
    BLUE,
    FONT_SIZE,
    ORANGE,
    axes_for,
    label_categories,
    legend_below,
    literal,
    series_style,
)

_MOST_INTERVALS = 15
_LARGEST_DOT = 150


def plot_intervals(
    counts: pd.DataFrame, names: Sequence[str], title: str, ax: Axes | None
) -> Axes:
    """Draw a bar for each predicted interval, with a dot for each true rank of its rows."""
    totals = counts.groupby(["lower", "upper"])["weight"].sum()
    commonest = totals.nlargest(_MOST_INTERVALS).index
    shown = sorted(commonest, key=lambda ends: (sum(ends), ends))
    ax = axes_for(ax, 1.4 + 0.2 * len(shown))
    for place, (lower, upper) in enumerate(shown):
        ax.barh(place, upper - lower + 1, 0.8, lower - 0.5, color="0.88")
        dots = counts[(counts["lower"] == lower) & (counts["upper"] == upper)]
        areas = _LARGEST_DOT * dots["weight"] / counts["weight"].max()
        colours = [BLUE if lower <= rank <= upper else ORANGE for rank in dots["rank"]]
        ax.scatter(dots["rank"], [place] * len(dots), areas, colours, lw=0, zorder=3)
    label_categories(ax, names)
    ax.set_yticks(range(len(shown)), [f"{totals[ends]:,.0f}" for ends in shown])
    ax.set(ylim=(len(shown) - 0.4, -0.6))
    some = f", the {len(shown)} commonest" if len(shown) < len(totals) else ""
    ax.set_xlabel("True rank (dots, by number of rows)")
    ax.set_ylabel(f"Rows given each interval{some}")
    ax.set_title(title, fontsize=FONT_SIZE)
    return ax


def plot_calibration(
    points: pd.DataFrame, names: Sequence[str], heading: str, ax: Axes | None
) -> Axes:
    """Draw calibration curves from the columns cut, predicted and observed."""
    is_new_figure, ax = ax is None, axes_for(ax, 3.5)
    ax.plot([0, 1], [0, 1], color="0.7", linewidth=0.7)
    by_cut = points.groupby("cut")
    for number, (_, curve) in enumerate(by_cut):
        label = literal(f"≤ {names[curve['cut'].iloc[0]]}")
        ax.plot(
            curve["predicted"],
            curve["observed"],
            label=label,
            **series_style(number, by_cut.ngroups),
        )
    ax.set_xlabel("Predicted cumulative probability")
    # A fixed aspect would push the title off our own figure, which is square already.
    ax.set(ylabel="Observed share", aspect="auto" if is_new_figure else "equal")
    ax.set_title(f"Calibration: {heading}", fontsize=FONT_SIZE)
    legend_below(ax, whole_figure=is_new_figure)
    return ax


def plot_referrals(
    curve: pd.DataFrame, heading: str, band: str, ax: Axes | None
) -> Axes:
    """Draw the error rate of the decided rows, with its interval, by the share referred."""
    ax, referred = axes_for(ax, 2.8), curve["referred"]
    ax.fill_between(
        referred, curve["conf_low"], curve["conf_high"], color=BLUE, alpha=0.2, lw=0
    )
    # Where rows tie, only a few shares can be had.
    marker = "o" if len(curve) <= _MOST_INTERVALS else ""
    ax.plot(
        referred,
        curve["estimate"],
        color=BLUE,
        linewidth=1.1,
        marker=marker,
        ms=3.5,
        clip_on=False,
    )
    ax.set(xlim=(0, 1), ylim=(0, None))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Rows referred")
    ax.set_ylabel(f"Errors among the rest, {band}")
    ax.set_title(heading[0].upper() + heading[1:], fontsize=FONT_SIZE)
    return ax
