"""The observed share of each state over time, against a model's."""

from typing import Any

import pandas as pd

from ordstat.errors import LimitError
from ordstat.report.plots.style import (
    COLUMN_WIDTH,
    FONT_SIZE,
    PAGE_WIDTH,
    legend_below,
    literal,
    panels,
    series_style,
)

_MOST_GROUPS, _MOST_COLUMNS = 6, 3


def plot_observed(
    points: pd.DataFrame, time: str, response: str, band: str, ax: Any
) -> Any:
    """Draw a panel for each state, with a line and a band for each group, and dots as observed.

    `points` has the columns series (the state), panel (the group), x, observed, estimate,
    conf_low and conf_high.
    """
    by_state = points.groupby("series", sort=False)
    if (count := points["panel"].nunique()) > _MOST_GROUPS:
        raise LimitError(
            f"This plot takes at most {_MOST_GROUPS} groups, not {count:,}. Bin the column in by=."
        )
    columns = 2 if by_state.ngroups in (2, 4) else _MOST_COLUMNS
    width = PAGE_WIDTH if by_state.ngroups > 2 else COLUMN_WIDTH
    axes = panels(ax, by_state.ngroups, 1.7, columns=columns, width=width)
    for panel, (state, rows) in zip(axes, by_state, strict=True):
        for number, (group, own) in enumerate(rows.groupby("panel", sort=False)):
            style, x = series_style(number), own["x"].to_numpy()
            colour = style["color"]
            panel.fill_between(
                x,
                own["conf_low"],
                own["conf_high"],
                color=colour,
                alpha=0.15,
                linewidth=0,
            )
            panel.plot(
                x, own["observed"], style["marker"], color=colour, markersize=2.5
            )
            label = literal(group) or "All"
            panel.plot(x, own["estimate"], label=label, **(style | {"markevery": []}))
        panel.set_title(literal(f"{response}: {state}"), fontsize=FONT_SIZE)
        panel.set_xlabel(literal(time))
        panel.set_ylim(bottom=0)
    for panel in axes[::columns]:
        panel.set_ylabel("Share")
    key = f"Points are observed, and lines are predicted, with a {band} for the points"
    legend_below(axes[-1], key, whole_figure=ax is None)
    return axes
