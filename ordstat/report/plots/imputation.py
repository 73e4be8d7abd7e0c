"""The chains of an imputation, and its values beside the observed ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ordstat.report.plots.style import (
    BLUE,
    FONT_SIZE,
    ORANGE,
    label_categories,
    legend_below,
    literal,
    panels,
    series_style,
)
from ordstat.system.arrays import Floats

_POINTS_A_CURVE, _MOST_BARS = 200, 7


class Distributions(NamedTuple):
    name: str
    levels: list[str]
    """A factor's levels, in which the values are places. A number has none."""
    observed: Floats
    imputed: Floats
    """The imputed values, with one row a table."""


def plot_chains(traces: Sequence[tuple[str, Floats]], ax: Any) -> Any:
    """Draw each trace, which has the mean and deviation by chain and iteration."""
    axes = panels(ax, 2 * len(traces), 1.15)
    for place, panel in enumerate(axes):
        (name, trace), statistic = traces[place // 2], place % 2
        for number, chain in enumerate(trace[..., statistic]):
            style = {"color": series_style(number)["color"], "linewidth": 0.6}
            panel.plot(
                np.arange(1, len(chain) + 1),
                chain,
                marker="." if len(chain) == 1 else "",
                **style,
            )
        panel.set_title(
            literal(f"{name}: {('mean', 'SD')[statistic]}", 22), size=FONT_SIZE
        )
        panel.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        panel.set_xlabel("Iteration" if place >= len(axes) - 2 else "")
    return axes


def plot_imputed(columns: Sequence[Distributions], ax: Any) -> Any:
    axes = panels(ax, len(columns), 1.6)
    for place, (panel, column) in enumerate(zip(axes, columns, strict=True)):
        column = _as_levels_if_few(column)
        (_shares if column.levels else _cumulative)(panel, column)
        panel.set_title(literal(column.name, 22), size=FONT_SIZE)
        if not place:
            panel.plot([], [], color=BLUE, linewidth=1.5, label="Observed")
            panel.plot([], [], color=ORANGE, linewidth=0.6, label="Each imputation")
    legend_below(axes[0], whole_figure=ax is None)
    return axes


def _as_levels_if_few(column: Distributions) -> Distributions:
    values, observed = np.unique(column.observed, return_inverse=True)
    if column.levels or len(values) > _MOST_BARS:
        return column
    levels = [f"{value:g}" for value in values]
    imputed = np.searchsorted(values, column.imputed)
    return Distributions(column.name, levels, observed * 1.0, imputed * 1.0)


def _cumulative(ax: Axes, column: Distributions) -> None:
    grid = np.unique(np.quantile(column.observed, np.linspace(0, 1, _POINTS_A_CURVE)))
    grid = np.union1d(grid, np.linspace(grid[0], grid[-1], _POINTS_A_CURVE))

    def draw(values: Floats, **style: Any) -> None:
        below = np.searchsorted(np.sort(values), grid, side="right") / len(values)
        ax.step(grid, 100 * below, where="post", **style)

    for values in column.imputed:
        draw(values, color=ORANGE, linewidth=0.4, alpha=0.6)
    draw(column.observed, color=BLUE, linewidth=1.5)
    ax.set_ylabel("Cumulative percent")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(3))


def _shares(ax: Axes, column: Distributions) -> None:
    places = np.arange(len(column.levels))

    def percents(values: Floats) -> Floats:
        return (
            100
            * np.bincount(values.astype(np.intp), minlength=len(places))
            / len(values)
        )

    ax.bar(places - 0.2, percents(column.observed), 0.36, color=BLUE)
    for values in column.imputed:
        ax.hlines(
            percents(values), places + 0.02, places + 0.38, color=ORANGE, linewidth=0.6
        )
    ax.set_ylabel("Percent")
    label_categories(ax, column.levels)
