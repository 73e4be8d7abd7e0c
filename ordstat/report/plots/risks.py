"""The figures of a predicted risk: its decision curve, and its calibration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ordstat.report.plots.style import (
    BLUE,
    FONT_SIZE,
    axes_for,
    legend_below,
    literal,
    series_style,
)

_CURVE = "net benefit"
_HISTOGRAM = 0.11  # the height of each half, where the observed shares run from 0 to 1


def plot_decisions(
    curve: pd.DataFrame, model: str, event: str, band: str, ax: Axes | None
) -> Axes:
    """Draw the net benefit beside treating all and none, or add it to an earlier such plot."""
    ax, x = axes_for(ax, 3.1), curve["threshold"]
    earlier = [line for line in ax.lines if line.get_gid() == _CURVE]
    if not earlier:
        ax.plot(x, curve["treat_all"], "--", color="0.35", lw=0.9, label="Treat all")
        ax.axhline(0, color="0.35", linewidth=0.9, linestyle=":", label="Treat none")
    style = series_style(len(earlier))
    style.update(marker="", gid=_CURVE, label=literal(model, 34))
    ends = curve["conf_low"], curve["conf_high"]
    ax.fill_between(x, *ends, color=style["color"], alpha=0.18, linewidth=0)
    ax.plot(x, curve["estimate"], **style)
    top = max(1.25 * np.nanmax(curve[["conf_high", "treat_all"]]), 0.02)
    top = max(top, ax.get_ylim()[1]) if earlier else top
    reach = np.concatenate([x, *(line.get_xdata() for line in earlier)])
    ax.set(xlim=(min(reach), max(reach)), ylim=(-0.15 * top, top))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Threshold of risk")
    ax.set_ylabel(f"Net benefit, {band}")
    ax.set_title(literal(event, 50), fontsize=FONT_SIZE)
    handles, names = ax.get_legend_handles_labels()
    if not earlier:  # only rivals need their formulas to tell them apart
        names[-1] = "Model"
    ax.legend(handles, names, fontsize=FONT_SIZE - 1, frameon=False, loc="upper right")
    return ax


def plot_risk_calibration(
    curve: pd.DataFrame,
    is_smooth: bool,
    counts: pd.DataFrame,
    title: Sequence[str],
    band: str,
    ax: Axes | None,
) -> Axes:
    """Draw the observed share against the risk, over histograms of the risks.

    `counts` has the columns events and others, with the lower end of each bin as its index.
    """
    is_new_figure, ax = ax is None, axes_for(ax, 3.9)
    ax.plot([0, 1], [0, 1], "--", color="0.5", linewidth=0.8, label="Ideal")
    x, ends = curve["risk"], (curve["conf_low"], curve["conf_high"])
    if is_smooth:
        ax.fill_between(x, *ends, color=BLUE, alpha=0.2, linewidth=0)
    else:
        ax.vlines(x, *ends, BLUE, linewidth=1.1)
    line = "-" if is_smooth else "o"
    ax.plot(
        x,
        curve["estimate"],
        line,
        color=BLUE,
        lw=1.2,
        ms=3.5,
        label=f"Observed, {band}",
    )
    heights, base = _HISTOGRAM * counts / counts.to_numpy().max(), -_HISTOGRAM - 0.04
    for values, colour, name in (
        (heights["events"], "0.2", "Risks of those who reached it"),
        (-heights["others"], "0.7", "Risks of the others"),
    ):
        width = 0.85 / len(counts)
        ax.bar(
            counts.index, values, width, base, align="edge", color=colour, label=name
        )
    ax.set(xlim=(0, 1), ylim=(base - _HISTOGRAM - 0.01, 1), yticks=np.linspace(0, 1, 6))
    ax.spines["left"].set_bounds(0, 1)
    ax.set(xlabel="Predicted risk", ylabel="Observed share")
    ax.set_title("\n".join(literal(each, 50) for each in title), fontsize=FONT_SIZE)
    legend_below(ax, whole_figure=is_new_figure)
    return ax
