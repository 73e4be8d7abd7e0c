"""Scoring a fitted model on a table that the user brings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats
from ordstat.data.counts import Counts, are_fractional, look_like_sampling_weights
from ordstat.data.imputed import imputed_in, possibly_filled
from ordstat.data.weights import normalised, read_weights
from ordstat.errors import (
    AliasingWarning,
    DataError,
    DataWarning,
    OptionError,
    counted,
    listed,
    warn,
)
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula
from ordstat.frame.codes import recipe_for
from ordstat.frame.model_frame import ModelFrame
from ordstat.frame.overlap import provenance
from ordstat.frame.weights import Weights
from ordstat.models.fitted import FittedModel
from ordstat.pipeline.groups import Random, as_asked, check_labels, check_random
from ordstat.pipeline.predictions import Predictions

NOT_CHECKED = "not checked against the training rows"


def predict_known_rows(
    fitted: FittedModel,
    arguments: Mapping[str, Any],
    frame: ModelFrame | None,
    data: pd.DataFrame,
    weights: Any,
    random: Random,
) -> tuple[Predictions, float, str]:
    """The complete rows of `data`, the weight of the others, and their `provenance`.

    A loaded model may lack the `frame` that it was fitted to.
    """
    check_random(random, [fitted.formula])
    ranks = fitted.response.ranks(data)
    if frame and frame.subset:
        arguments = {name: frame.subset.cut(value) for name, value in arguments.items()}
    is_doubted = weights is not None and not isinstance(weights, Counts)
    weights = (
        _fits_own_weights(arguments["weights"], frame, data)
        if weights is None
        else weights
    )
    counts = read_weights(weights, data)
    survey = arguments.get("survey")
    sampling = survey.weights if survey else arguments["sampling_weights"]
    sampling = _sampling_weights(sampling, frame, data)
    # The scores are the same either way, but as frequencies these would shrink every error.
    if is_doubted and (
        are_fractional(counts).any()
        or look_like_sampling_weights(
            counts, ranks, ranks >= 0, data, fitted.formula.predictor_columns
        )
    ):
        counts, sampling = (
            np.ones(len(data)),
            counts * (1 if sampling is None else sampling),
        )
    counts = counts if sampling is None else counts * (sampling > 0)
    scored = np.flatnonzero((ranks >= 0) & (counts > 0))
    complete, design = recipe_for(fitted.recipe, data).apply(data.iloc[scored])
    complete, design = estimable_rows(fitted, complete, design)
    rows = scored[complete]
    if not len(rows):
        raise nothing_to_score()
    if frame is None or data is not frame.data:
        check_labels(design, data.iloc[scored], complete, random)
    design = as_asked(design, random)
    if sampling is not None:
        sampling = normalised(sampling[rows], counts[rows])
    found = Predictions(
        fitted.posteriors(design),
        rows,
        ranks[rows],
        Weights(counts[rows], sampling),
        fitted.specification.rule,
        fitted.shares,
        tuple(fitted.predictor.doubts(design)),
    )
    if frame is None:
        origin = NOT_CHECKED
    elif data is frame.data:
        origin = "apparent"
    else:
        are_both_weighted = weights is not None and arguments["weights"] is not None
        origin = provenance(frame, data, counts if are_both_weighted else None)
    if origin != "apparent":
        check_not_filled_from_response(data, fitted.formula)
    return found, float(np.delete(counts, rows).sum()), origin


def estimable_rows(
    fitted: FittedModel, present: Bools, design: Design
) -> tuple[Bools, Design]:
    """Leave out the `present` rows whose prediction rests on a column that was dropped.

    The design may stack several completed tables.
    """
    if not (is_unknown := fitted.unestimable(design)).any():
        return present, design
    is_kept = ~is_unknown.reshape(-1, int(present.sum())).any(axis=0)
    warn(
        AliasingWarning(
            f"There is no prediction for {counted((~is_kept).sum(), 'row')}. The training data "
            f"hold nothing like them, so {listed(fitted.aliased())} has no estimate. To "
            "predict them, drop that term."
        )
    )
    kept = present.copy()
    kept[present] = is_kept
    return kept, design.take(np.flatnonzero(np.resize(is_kept, len(design))))


def check_not_filled_from_response(data: pd.DataFrame, formula: Formula) -> None:
    mark, response = imputed_in(data), set(formula.response.columns)
    is_source = response & set(mark["sources"])
    is_informed = is_source and possibly_filled(data, formula.predictor_columns)
    if is_informed or response & set(mark["filled"]):
        raise DataError(
            f"These test rows were imputed with the response {formula.response.label}, which "
            "would flatter the model. Pass them as they were before, or impute them with "
            "predictors= and columns= that leave the response out."
        )


def _sampling_weights(
    own: Any, frame: ModelFrame | None, data: pd.DataFrame
) -> Floats | None:
    if own is None:
        return None
    if (isinstance(own, str) and own in data) or (frame and data.equals(frame.data)):
        return read_weights(own, data, "sampling_weights")
    warn_of_unweighted_rows()
    return None


def warn_of_unweighted_rows() -> None:
    warn(
        DataWarning(
            "The model has sampling weights but these rows have none, so each counts "
            "once. To weight them, give them the column of weights that the fit names."
        )
    )


def nothing_to_score() -> DataError:
    return DataError(
        "No rows can be scored: none has the response and every predictor. "
        "Check the data for missing values, and any filter."
    )


def _fits_own_weights(own: Any, frame: ModelFrame | None, data: pd.DataFrame) -> Any:
    """The fit's weights, where they plainly belong to these rows too."""
    if own is None or isinstance(own, str):
        return own if own in data else None
    if frame is None:
        return None
    training = frame.data
    if data is training or data.equals(training):
        return own
    if training.index.is_unique and data.index.isin(training.index).all():
        by_label = own if isinstance(own, pd.Series) else pd.Series(own, training.index)
        counts = by_label.loc[data.index].to_numpy(float)
        if counts.any() and provenance(frame, data, counts) == "apparent":
            return counts
    if provenance(frame, data) == "apparent":
        raise OptionError(
            "These are training rows, but their weights cannot be found. Pass weights=."
        )
    return None
