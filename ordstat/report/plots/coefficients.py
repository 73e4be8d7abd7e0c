"""Slopes with their intervals, threshold by threshold."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.errors import LimitError
from ordstat.report.plots.style import (
    BLUE,
    FONT_SIZE,
    label_categories,
    literal,
    panels,
)

_MOST_PANELS = 30
_ROOM_FOR_NAMES = 20  # letters along one panel


def plot_by_threshold(
    slopes: pd.DataFrame, ax: Any, *, are_deciles: bool = False
) -> Any:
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
    is_numbered = len(cuts) * max(map(len, cuts)) > _ROOM_FOR_NAMES and not are_deciles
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
        if are_deciles:
            panel.tick_params("x", labelrotation=90)
        panel.set_title(literal(first["term"], 22), fontsize=FONT_SIZE)
    for panel in axes[:-2]:
        panel.tick_params(labelbottom=ax is not None)
    for panel in axes[::2]:
        panel.set_ylabel("Slope")
    if ax is None:
        label = "Threshold, from the lowest" if is_numbered else "Threshold"
        label = "Split at a decile" if are_deciles else label
        axes[0].figure.supxlabel(f"{label} (dashed: the shared slope)", size=FONT_SIZE)
    return axes
