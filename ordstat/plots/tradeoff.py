"""Recall against interval size."""

import pandas as pd
from matplotlib.axes import Axes

from ordstat.plots.style import FONT_SIZE, axes_for, literal, series_style

_MOST_LABELS = 5


def plot_recall_size(curves: pd.DataFrame, ax: Axes | None) -> Axes:
    """`curves` has the columns model, beta, mean_size and recall."""
    ax = axes_for(ax, 2.7)
    by_model = dict(
        list(curves.sort_values("beta", kind="stable").groupby("model", sort=False))
    )
    lines = [
        ax.plot(curve["mean_size"], curve["recall"], **series_style(number))[0]
        for number, curve in enumerate(by_model.values())
    ]
    # Label the highest curve, from beta = 1 outwards, wherever there is room.
    top = max(
        by_model.values(),
        key=lambda curve: (curve["recall"] / curve["mean_size"]).mean(),
    )
    room = (curves["mean_size"].max() - curves["mean_size"].min()) / _MOST_LABELS
    labelled = [curves["mean_size"].min() - room / 2]  # keeps labels off the axis
    for point in sorted(
        top.to_dict("records"), key=lambda p: (p["beta"] % 1 != 0, abs(p["beta"] - 1))
    ):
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
    ax.set_yticks(
        [
            t
            for t in ax.get_yticks()
            if ax.get_ylim()[0] <= t <= min(ax.get_ylim()[1], 1.001)
        ]
    )
    ax.set_xlabel("Mean interval size (ranks)")
    ax.set_ylabel("Recall")
    if len(lines) > 1:
        ax.legend(
            lines,
            list(map(literal, by_model)),
            frameon=False,
            fontsize=FONT_SIZE,
            loc="lower right",
        )
    return ax
