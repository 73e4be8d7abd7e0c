"""The rows and weights that a table or plot of the raw data describes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.capabilities import check_conflicts
from ordstat.data.labels import without_non_answers
from ordstat.data.weights import (
    Counts,
    check_whole,
    plain_weights,
    read_weights,
    weights_columns,
)
from ordstat.errors import DataError
from ordstat.rows.rows import Weights
from ordstat.rows.subset import read_subset
from ordstat.surveys.design import read_design
from ordstat.surveys.survey import Survey, check_survey
from ordstat.system.arrays import Bools


def described_rows(
    table: pd.DataFrame,
    weights: Any,
    sampling_weights: Any,
    survey: Survey | None,
    subset: Any,
    caller: Mapping[str, Any],
) -> tuple[pd.DataFrame, Weights, list[str]]:
    """Return the rows in use without their non-answers, their weights, and the design's columns."""
    if not len(table):
        raise DataError("The data have no rows. Check any filter applied to them.")
    inside = np.ones(len(table), dtype=bool)
    if subset is not None:
        inside = read_subset(subset, table, caller, weights).is_inside
    design = None
    if survey is None:
        weighting, taken = _weighting(table, weights, sampling_weights, inside)
    else:
        check_survey(survey)
        if weights is not None:
            check_conflicts({"survey": "", "weights": ""})
        if sampling_weights is not None:
            check_conflicts({"survey": "", "sampling weights": ""})
        design = read_design(survey, table, inside)
        design, taken = design.on_rows(design.rows), design.columns
        weighting = Weights(np.ones(len(table)), design.weights)
    table = without_non_answers(table)
    used = np.flatnonzero(inside & (weighting.total > 0))
    return table.iloc[used], replace(weighting.take(used), survey=design), taken


def _weighting(
    table: pd.DataFrame, weights: Any, sampling_weights: Any, inside: Bools
) -> tuple[Weights, list[str]]:
    """Return the weights, and the columns that hold them."""
    frequency, sampling = read_weights(weights, table, used=inside), None
    taken = weights_columns(plain_weights(weights), frequency, table)
    if sampling_weights is not None:
        sampling = read_weights(sampling_weights, table, "sampling_weights", inside)
        taken += weights_columns(sampling_weights, sampling, table)
    if not isinstance(weights, Counts):
        check_whole(weights, frequency, inside, table)
    return Weights(frequency, sampling), taken
