"""The figures of a predicted risk: its decision curve, and its calibration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from ordstat.errors import OptionError
from ordstat.report.plots.style import (
    BLUE,
    FONT_SIZE,
    axes_for,
    legend_below,
    literal,
    series_style,
)

_CURVE = "net benefit of "
_HISTOGRAM = 0.11  # the height of each half, as a share of the axis


def plot_decisions(
    curve: pd.DataFrame,
    name: str | None,
    event: str,
    title: str,
    band: str,
    ax: Axes | None,
) -> Axes:
    """Draw the net benefit beside treating all and none, or add it to an earlier such plot.

    The `title` is the `event` in the user's labels, which a rival need not share.
    """
    ax, x = axes_for(ax, 3.1), curve["threshold"]
    earlier = [line for line in ax.lines if str(line.get_gid()).startswith(_CURVE)]
    if any(line.get_gid() != _CURVE + event for line in earlier):
        raise OptionError(
            f"These axes hold a decision curve of another event than {event}, and treating all "
            "has another benefit there. Draw this one on axes of its own."
        )
    if not earlier:
        ax.set_title(literal(title, 50), fontsize=FONT_SIZE)
        ax.plot(x, curve["treat_all"], "--", color="0.35", lw=0.9, label="Treat all")
        ax.axhline(0, color="0.35", linewidth=0.9, linestyle=":", label="Treat none")
    style = series_style(len(earlier))
    name = name or (f"Model {len(earlier) + 1}" if earlier else "Model")
    style.update(marker="", gid=_CURVE + event, label=literal(name))
    ends = curve["conf_low"], curve["conf_high"]
    ax.fill_between(x, *ends, color=style["color"], alpha=0.18, linewidth=0)
    ax.plot(x, curve["estimate"], **style)
    top = max(1.25 * np.nanmax(curve[["conf_high", "treat_all"]]), 0.02)
    top = max(top, ax.get_ylim()[1]) if earlier else top
    reach = np.concatenate([x, *(line.get_xdata() for line in earlier)])
    ax.set(xlim=(min(reach), max(reach)), ylim=(-0.15 * top, top))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(
        ticker.FuncFormatter(lambda risk, _: f"{100 * risk:.4g}%")
    )
    ax.set_xlabel("Threshold of risk")
    ax.set_ylabel(f"Net benefit, {band}")
    ax.legend(fontsize=FONT_SIZE - 1, frameon=False, loc="upper right")
    return ax


def plot_risk_calibration(
    curve: pd.DataFrame,
    is_smooth: bool,
    counts: pd.DataFrame,
    top: float,
    title: Sequence[str],
    band: str,
    ax: Axes | None,
) -> Axes:
    """Draw the observed share against the risk, over histograms of the risks.

    `counts` has the columns events and others, with the lower end of each bin as its index.
    Both axes end at `top`.
    """
    is_new_figure, ax = ax is None, axes_for(ax, 3.9)
    ax.plot([0, top], [0, top], "--", color="0.5", linewidth=0.8, label="Ideal")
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
    half = _HISTOGRAM * top
    # Each has its own scale, or a rare event's would not show.
    heights, base = half * counts / counts.max().clip(lower=1e-300), -1.35 * half
    for values, colour, name in (
        (heights["events"], "0.2", "Risks of those who reached it"),
        (-heights["others"], "0.7", "Risks of the others"),
    ):
        width = 0.85 * top / len(counts)
        ax.bar(
            counts.index, values, width, base, align="edge", color=colour, label=name
        )
    ticks = np.linspace(0, top, 6)
    ax.set(xlim=(0, top), ylim=(base - 1.1 * half, top), xticks=ticks, yticks=ticks)
    ax.spines["left"].set_bounds(0, top)
    ax.set(xlabel="Predicted risk", ylabel="Observed share")
    ax.set_title("\n".join(literal(each, 50) for each in title), fontsize=FONT_SIZE)
    legend_below(ax, whole_figure=is_new_figure)
    return ax
