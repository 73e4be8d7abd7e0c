"""A trial's figures: the forests of its measures and its subgroups, and the tipping point."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ordstat.report.plots.forests import check_lines, draw_intervals, label_ratios
from ordstat.report.plots.style import (
    FONT_SIZE,
    axes_for,
    columns_beside,
    legend_below,
    literal,
    panels,
    series_style,
)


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
    check_lines(len(lines), "Draw fewer subgroups at a time.")
    is_heading = lines["kind"].isin(["block", "column"])
    ax, y = draw_intervals(
        lines.assign(is_heading=is_heading, is_reference=False),
        as_odds,
        ax,
        is_wide=True,
        n_other_lines=3,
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
    columns_beside(ax, y, {name: list(lines[name]) for name in texts})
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


def plot_measures(lines: pd.DataFrame, interval: str, ax: Any) -> Any:
    """Draw a small forest for each measure, since their scales differ.

    `lines` has the columns label (the measure), heading (the arms), is_ratio, no_effect,
    estimate, conf_low and conf_high.
    """
    check_lines(len(lines), "Draw fewer groups at a time.")
    by_measure = lines.groupby("label", sort=False)
    arms = lines["heading"].unique()
    is_one = len(arms) == 1
    depth = sum(1 + literal(name, 30).count("\n") for name in arms)
    height = 0.45 if is_one else 0.6 + 0.17 * depth
    axes = panels(ax, by_measure.ngroups, height, columns=1)
    numbers = ["estimate", "conf_low", "conf_high"]
    for panel, (measure, rows) in zip(axes, by_measure, strict=True):
        is_ratio, no_effect = rows.iloc[0][["is_ratio", "no_effect"]]
        rows = rows.assign(
            label=measure if is_one else rows["heading"], is_heading=False
        )
        if is_ratio:
            with np.errstate(divide="ignore"):
                rows[numbers], no_effect = np.log(rows[numbers]), 0
        draw_intervals(rows, is_ratio, panel, no_effect=no_effect)
        if not is_one:
            panel.set_title(literal(measure, 32), fontsize=FONT_SIZE)
    if is_one:
        axes[0].set_title(literal(arms[0], 28), fontsize=FONT_SIZE)
    has_intervals = lines["conf_low"].notna().any()
    axes[-1].set_xlabel(f"Estimate, {interval}" if has_intervals else "Estimate")
    return axes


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
