"""A trial's figures: the observed ranks by arm, the forest of subgroups, and the tipping point."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ordstat.errors import LimitError
from ordstat.report.plots.coefficients import MOST_LINES, draw_intervals, label_ratios
from ordstat.report.plots.style import (
    FONT_SIZE,
    PAGE_WIDTH,
    axes_for,
    legend_below,
    literal,
    rank_colours,
    series_style,
)
from ordstat.system.arrays import Floats

_MOST_BARS, _MOST_RANKS = 30, 20
_BAR = 0.62
_NARROWEST_LABELLED = 3.5  # percent


def plot_shift(
    shares: Floats,
    groups: Sequence[str],
    ranks: Sequence[str],
    response: str,
    label: str,
    ax: Axes | None,
) -> Axes:
    """Draw a stacked bar for each row of `shares`, with lines between the bars' cuts."""
    if len(groups) > _MOST_BARS or len(ranks) > _MOST_RANKS:
        raise LimitError(
            f"This plot takes at most {_MOST_BARS} groups and {_MOST_RANKS} ranks, not "
            f"{len(groups):,} "
            f"and {len(ranks):,}. Bin the numeric column, as cut(age, 3) or equal_frequency() does."
        )
    is_new_figure, ax = ax is None, axes_for(ax, 0.75 + 0.5 * len(groups), PAGE_WIDTH)
    percent, y = 100 * shares, np.arange(len(groups))
    ends = percent.cumsum(axis=1)
    for place, (name, colour) in enumerate(
        zip(ranks, rank_colours(len(ranks)), strict=True)
    ):
        widths = percent[:, place]
        look = {
            "color": colour,
            "edgecolor": "0.15",
            "linewidth": 0.5,
            "label": literal(name),
        }
        bars = ax.barh(y, widths, _BAR, ends[:, place] - widths, **look)
        texts = [
            f"{width + 1e-9:.0f}" if width >= _NARROWEST_LABELLED else ""
            for width in widths
        ]
        ink = "black" if colour[:3] @ [0.3, 0.59, 0.11] > 0.5 else "white"
        ax.bar_label(
            bars, texts, label_type="center", color=ink, fontsize=FONT_SIZE - 1
        )
    for row in y[:-1]:
        between = [row + _BAR / 2, row + 1 - _BAR / 2]
        ax.plot(
            ends[row : row + 2, :-1], between, color="0.4", linewidth=0.5, linestyle=":"
        )
    ax.set_yticks(y, ["\n".join(map(literal, name.split("\n"))) for name in groups])
    ax.set(xlim=(0, 100), ylim=(len(groups) - 0.5, -0.5))
    ax.set_xlabel(literal(label, 90))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    legend_below(ax, literal(response, 90), whole_figure=is_new_figure)
    return ax


def plot_subgroups(
    lines: pd.DataFrame,
    texts: Sequence[str],
    arms: tuple[str, str],
    as_odds: bool,
    ax: Axes | None,
) -> Axes:
    """Draw a forest with the columns `texts` beside it.

    `lines` also has kind, label, estimate, conf_low and conf_high.
    """
    if len(lines) > MOST_LINES:
        raise LimitError(
            f"A forest takes at most {MOST_LINES} lines. Draw fewer subgroups at a time."
        )
    is_heading = lines["kind"].isin(["block", "column"])
    ax, y = draw_intervals(
        lines.assign(is_heading=is_heading, is_reference=False),
        as_odds,
        ax,
        is_wide=True,
    )
    for tick, kind in zip(ax.get_yticklabels(), lines["kind"], strict=True):
        tick.set(
            fontweight="normal" if kind == "level" else "bold",
            fontstyle="italic" if kind == "block" else "normal",
        )
    _align_left(ax, lines["kind"].eq("level"))
    if len(overall := lines["estimate"][lines["kind"] == "overall"].dropna()) == 1:
        centre = overall.iloc[0]
        ax.axvline(
            np.exp(centre) if as_odds else centre,
            color="0.3",
            linewidth=0.7,
            linestyle=":",
        )
    right = 6.0  # points from the axes
    for name in texts:
        heading = "\n".join(literal(part, 16) for part in name.split("\n"))
        right += 9 + 0.56 * FONT_SIZE * max(
            map(len, [*heading.split("\n"), *lines[name]])
        )
        look: dict[str, Any] = {
            "xytext": (right, 0),
            "textcoords": "offset points",
            "ha": "right",
            "fontsize": FONT_SIZE,
        }
        ax.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", **look)
        for height, text in zip(y, lines[name], strict=True):
            ax.annotate(
                text,
                (1, height),
                xycoords=("axes fraction", "data"),
                va="center",
                **look,
            )
    no_effect = float(as_odds), 0
    for arm, side in zip(arms, (-1, 1), strict=True):
        text = f"{literal(arm, 20)} better"
        ax.annotate(
            f"← {text}" if side < 0 else f"{text} →",
            no_effect,
            (4 * side, -20),
            ("data", "axes fraction"),
            "offset points",
            ha="right" if side < 0 else "left",
            va="top",
            fontsize=FONT_SIZE,
        )
    return ax


def _align_left(ax: Axes, is_indented: "pd.Series[bool]") -> None:
    points, ticks = 72 / ax.figure.dpi, ax.yaxis.get_major_ticks()
    widest = max(tick.label1.get_window_extent().width for tick in ticks) * points
    for tick, is_level in zip(ticks, is_indented, strict=False):
        tick.label1.set_horizontalalignment("left")
        tick.set_pad(widest + FONT_SIZE * (0.5 if is_level else 1.5))


def plot_tipping(
    curves: Mapping[str, pd.DataFrame],
    points: Sequence[float],
    label: str,
    is_ratio: bool,
    ax: Axes | None,
) -> Axes:
    """Draw each contrast's estimate and interval against the shift, and mark where it tips."""
    is_new_figure, ax = ax is None, axes_for(ax, 2.6 + 0.3 * (len(curves) > 1))
    place: Any = np.exp if is_ratio else np.asarray
    ax.axhline(place(0.0), color="0.6", linewidth=0.7)
    for number, (name, curve) in enumerate(curves.items()):
        style, x = series_style(number), curve["delta"]
        ends = place(curve[["conf_low", "conf_high"]].to_numpy(float).T)
        ax.fill_between(x, *ends, color=style["color"], alpha=0.15, linewidth=0)
        ax.plot(x, place(curve["estimate"]), label=literal(name), **style)
        if np.isfinite(points[number]):
            ax.axvline(
                points[number], color=style["color"], linewidth=0.7, linestyle=":"
            )
    if x.iloc[-1] < x.iloc[0]:  # the outcomes get worse from left to right
        ax.invert_xaxis()
    if is_ratio:
        ax.set_yscale("log")
        label_ratios(ax.yaxis, *ax.get_ylim())
    ax.set_xlabel("Shift of the treated's missing outcomes")
    ax.set_ylabel(literal(label, 40))
    if len(curves) > 1:
        legend_below(ax, whole_figure=is_new_figure)
    return ax
