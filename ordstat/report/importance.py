"""The table and plot of the predictors' permutation importance."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    inline_column,
    interval_heading,
    p_column,
)
from ordstat.report.labels import Labels
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable, with_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_LOSSES = {"rps": "ranked probability score", "log_loss": "log loss"}


def importance_table(
    frame: pd.DataFrame,
    metric: str,
    notes: Sequence[Footnote],
    alpha: float,
    labels: Labels,
) -> PlottedTable:
    meaning = (
        f"The increase in the mean {_LOSSES[metric]} when a predictor takes its values from "
        "other rows at random. Predictors that are correlated can stand in for each other, "
        "and then each may seem to matter little."
    )
    notes = [meaning, *notes]
    if frame["estimate"].hasnans:
        notes.append(
            "An increase is n/a if the predictor does not vary in these rows, or if other rows' "
            "values leave a term of the model undefined."
        )
    names = list(map(labels.variable, frame["term"]))
    table = estimate_table(
        "Predictor",
        [RowBlock(names, frame)],
        [inline_column("Increase", alpha), p_column()],
        title="Permutation importance",
        notes=tuple(notes),
        data=frame,
    )
    lines = frame.assign(label=names, heading="", is_reference=False)
    axis = f"Increase in {_LOSSES[metric]}, {interval_heading(alpha)}"
    return with_plot(table, partial(_plot_importance, lines, axis))


def _plot_importance(lines: pd.DataFrame, label: str, ax: Any) -> "Axes":
    from ordstat.report.plots.forests import plot_forest

    return plot_forest(lines, label, False, ax)
