"""Recall against interval size."""

import pandas as pd
from matplotlib.axes import Axes

from ordstat.plots.style import FONT_SIZE, axes_for, literal, series_style

_MOST_LABELS = 5


def plot_recall_size(curves: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw a curve for each model from the columns model, beta, mean_size and recall."""
    ax = axes_for(ax, 2.7)
    ordered = curves.sort_values("beta", kind="stable")
    by_model = dict(list(ordered.groupby("model", sort=False)))
    lines = []
    for number, curve in enumerate(by_model.values()):
        lines += ax.plot(curve["mean_size"], curve["recall"], **series_style(number))
    # Label the highest curve, from beta = 1 outwards, wherever there is room.
    top = max(by_model.values(), key=lambda c: (c["recall"] / c["mean_size"]).mean())
    room = (curves["mean_size"].max() - curves["mean_size"].min()) / _MOST_LABELS
    labelled = [curves["mean_size"].min() - room / 2]  # keeps labels off the axis
    points = top.to_dict("records")
    for point in sorted(points, key=lambda p: (p["beta"] % 1 != 0, abs(p["beta"] - 1))):
        if all(abs(point["mean_size"] - size) > room for size in labelled):
            labelled.append(point["mean_size"])
            ax.annotate(
                f"β = {point['beta']:g}",
                (point["mean_size"], point["recall"]),
                (-3, 4),
                textcoords="offset points",
                ha="right",
                fontsize=FONT_SIZE - 1,
            )
    ax.margins(x=0.15, y=0.1)
    ax.set_xticks([t for t in ax.get_xticks() if 1 <= t <= ax.get_xlim()[1]])
    low, high = ax.get_ylim()
    ax.set_yticks([t for t in ax.get_yticks() if low <= t <= min(high, 1.001)])
    ax.set(xlabel="Mean interval size (ranks)", ylabel="Recall")
    if len(lines) > 1:
        names = list(map(literal, by_model))
        ax.legend(lines, names, frameon=False, fontsize=FONT_SIZE, loc="lower right")
    return ax
