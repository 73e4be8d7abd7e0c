"""The critical-difference diagram."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from ordstat.plots.style import BLUE, FONT_SIZE, axes_for, literal


def plot_critical_difference(
    ranks: "pd.Series[float]",
    cliques: Sequence[tuple[int, int]],
    difference: float | None,
    label: str,
    ax: Axes | None,
) -> Axes:
    """Draw `ranks`, best first, with a bar for each clique: a span of places in them."""
    count = len(ranks)
    on_left = (count + 1) // 2
    bars_end = 0.45 * len(cliques) + 0.3
    depth = bars_end + on_left + (difference is not None)
    ax = axes_for(ax, 0.6 + 0.24 * depth, width=4.5)
    margin = 0.04 * (count - 1)
    for place, (name, rank) in enumerate(ranks.items()):
        is_left = place < on_left
        level = bars_end + 0.4 + (place if is_left else count - 1 - place)
        end = 1 - margin if is_left else count + margin
        ax.plot([rank, rank, end], [0, level, level], color="black", linewidth=0.7)
        ax.annotate(
            literal(f"{name} ({rank:.2f})", 24),
            (end, level),
            (-3 if is_left else 3, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            fontsize=FONT_SIZE,
            annotation_clip=False,
        )
    for number, (first, last) in enumerate(cliques, start=1):
        ends = ranks.iloc[first] - margin / 2, ranks.iloc[last] + margin / 2
        ax.plot(ends, [0.45 * number] * 2, color=BLUE, lw=3, solid_capstyle="butt")
    if difference is not None:
        level, text = depth - 0.1, f"Critical difference {difference:.2f}"
        ax.plot([1, 1 + difference], [level] * 2, "k|-", linewidth=0.9, clip_on=False)
        ax.text(1, level + 0.3, text, va="top", fontsize=FONT_SIZE)
    ax.set(xticks=range(1, count + 1), yticks=[])
    ax.set(xlim=(1 - margin, count + margin), ylim=(depth, 0))
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    ax.spines["top"].set_bounds(1, count)
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.set_xlabel(f"Mean rank by {label} (1 is best)")
    return ax
