"""The slopes along a path of penalties, and the held-out log loss."""

from collections.abc import Mapping
from typing import Any

from ordstat.models.parametric import PenaltyPath
from ordstat.report.plots.style import (
    BLUE,
    legend_below,
    literal,
    panels,
    series_style,
)

_MOST_NAMED = 7


def plot_path(
    path: PenaltyPath, terms: Mapping[str, range], penalty: float, ax: Any
) -> Any:
    """Draw a line for each column. The terms that matter most get a name and a colour."""
    axes = panels(ax, 1 if path.log_loss is None else 2, 2.1, columns=1)
    sizes = {
        name: abs(path.slopes[:, columns]).sum() for name, columns in terms.items()
    }
    named = sorted(terms, key=sizes.__getitem__, reverse=True)[:_MOST_NAMED]
    for name, columns in terms.items():
        style: dict[str, Any] = {"color": "0.78", "linewidth": 0.6, "zorder": 1}
        if name in named:
            style = series_style(named.index(name)) | {"marker": "", "linewidth": 1.1}
        first, *_ = axes[0].plot(path.penalties, path.slopes[:, columns], **style)
        first.set_label(literal(name, 18) if name in named else None)
    axes[0].axhline(0, color="0.4", linewidth=0.6)
    axes[0].set_ylabel("Slope for one SD")
    if path.log_loss is not None and path.log_loss_error is not None:
        errors = path.log_loss_error
        ends = path.log_loss - errors, path.log_loss + errors
        axes[1].fill_between(path.penalties, *ends, color=BLUE, alpha=0.2, linewidth=0)
        axes[1].plot(path.penalties, path.log_loss, "o-", color=BLUE, ms=2, linewidth=1)
        axes[1].set_ylabel("Held-out log loss, ± 1 SE")
    for panel in axes:
        panel.set_xscale("log")
        if penalty:
            panel.axvline(penalty, color="0.4", linewidth=0.8, linestyle="--")
    axes[-1].set_xlabel(f"Penalty (dashed: {penalty:.3g})" if penalty else "Penalty")
    if terms:
        legend_below(axes[0], whole_figure=ax is None)
    return axes
