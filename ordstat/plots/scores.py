"""Score by model, with the splits paired."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ordstat.plots.style import BLUE, FONT_SIZE, axes_for, literal


def plot_paired_scores(
    scores: pd.DataFrame, means: Sequence[float], label: str, ax: Axes | None
) -> Axes:
    """Draw `scores`, which has one row a split and one column a model."""
    n_splits, n_models = scores.shape
    ax = axes_for(ax, 1.0 + 0.45 * n_models)
    places = np.arange(n_models)
    opacity = min(1, max(0.15, 20 / n_splits))
    by_split = scores.to_numpy().T
    splits = ax.plot(by_split, places, "o-", color="0.65", lw=0.6, ms=2, alpha=opacity)
    (mean,) = ax.plot(means, places, "D", color=BLUE, ms=6, mec="white", zorder=3)
    ax.set_yticks(places, [literal(name, 18) for name in scores.columns])
    ax.set_ylim(n_models - 0.7, -0.3)
    ax.set_xlabel(label)
    above: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
    handles, names = [splits[0], mean], ["One split", "Mean"]
    ax.legend(handles, names, frameon=False, fontsize=FONT_SIZE, **above)
    return ax
