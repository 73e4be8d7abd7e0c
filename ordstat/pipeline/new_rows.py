"""Scoring a fitted model on a table that the user brings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.weights import normalised, read_weights
from ordstat.errors import DataError, DataWarning, OptionError, warn
from ordstat.formula.sample import Sample
from ordstat.pipeline.assessment import Batch
from ordstat.pipeline.overlap import provenance
from ordstat.pipeline.training import Trained


def assess_new_rows(
    trained: Trained,
    arguments: Mapping[str, Any],
    sample: Sample | None,
    data: pd.DataFrame,
    weights: Any,
) -> tuple[Batch, float, str]:
    """The complete rows of `data`, the weight of the others, and their `provenance`.

    A loaded model may lack the `sample` that it was fitted to.
    """
    ranks = trained.response.ranks(data)
    weights = (
        _fits_own_weights(arguments["weights"], sample, data)
        if weights is None
        else weights
    )
    counts = read_weights(weights, data)
    sampling = _sampling_weights(arguments["sampling_weights"], sample, data)
    counts = counts if sampling is None else counts * (sampling > 0)
    counted = np.flatnonzero((ranks >= 0) & (counts > 0))
    complete, design = trained.recipe.apply(data.iloc[counted])
    rows = counted[complete]
    if not len(rows):
        raise DataError(
            "No rows can be scored: none has the response and every predictor. "
            "Check the data for missing values, and any filter."
        )
    rule = trained.specification.rule
    doubts = tuple(trained.predictor.doubts(design))
    batch = Batch(
        trained.posteriors(design),
        rows,
        ranks[rows],
        counts[rows],
        rule,
        trained.shares,
        doubts,
        None if sampling is None else normalised(sampling[rows], counts[rows]),
    )
    if sample is None:
        origin = "not checked against the training rows"
    elif data is sample.data:
        origin = "apparent"
    else:
        are_both_weighted = weights is not None and arguments["weights"] is not None
        origin = provenance(sample, data, counts if are_both_weighted else None)
    return batch, float(np.delete(counts, rows).sum()), origin


def _sampling_weights(
    own: Any, sample: Sample | None, data: pd.DataFrame
) -> Floats | None:
    if own is None:
        return None
    if (isinstance(own, str) and own in data) or (sample and data.equals(sample.data)):
        return read_weights(own, data, "sampling_weights")
    warn(
        DataWarning(
            "The model has sampling weights but these rows have none, so each counts "
            "once. To weight them, name a column of both tables in sampling_weights=."
        )
    )
    return None


def _fits_own_weights(own: Any, sample: Sample | None, data: pd.DataFrame) -> Any:
    """The fit's weights, where they plainly belong to these rows too."""
    if own is None or isinstance(own, str):
        return own if own in data else None
    if sample is None:
        return None
    training = sample.data
    if data is training or data.equals(training):
        return own
    if training.index.is_unique and data.index.isin(training.index).all():
        by_label = own if isinstance(own, pd.Series) else pd.Series(own, training.index)
        counts = by_label.loc[data.index].to_numpy(float)
        if counts.any() and provenance(sample, data, counts) == "apparent":
            return counts
    if provenance(sample, data) == "apparent":
        raise OptionError(
            "These are training rows, but their weights cannot be found. Pass weights=."
        )
    return None
