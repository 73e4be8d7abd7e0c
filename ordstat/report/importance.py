"""The table and plot of the predictors' permutation importance."""

from collections.abc import Sequence

import pandas as pd

from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    inline_column,
    interval_heading,
    p_column,
    with_forest,
)
from ordstat.report.labels import Labels
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable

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
    blocks = [RowBlock(list(map(labels.variable, frame["term"])), frame)]
    table = estimate_table(
        "Predictor",
        blocks,
        [inline_column("Increase", alpha), p_column()],
        title="Permutation importance",
        notes=tuple(notes),
        data=frame,
    )
    measure = f"Increase in {_LOSSES[metric]}"
    return with_forest(table, blocks, measure, interval_heading(alpha))
