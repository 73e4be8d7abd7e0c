"""A fit's predictions as tables, for new rows or for its own."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.random_effects import Random, as_asked, check_labels, check_random
from ordstat.data.frames import as_frame, is_partitioned, is_time, needs_all_rows
from ordstat.data.spelling import columns_spelt_as
from ordstat.errors import OptionError, option, warn
from ordstat.formula.complete_cases import clean_columns
from ordstat.formula.design import Design
from ordstat.interval_rules.calibration import Calibrated
from ordstat.interval_rules.long_posteriors import Posteriors, as_table
from ordstat.interval_rules.rules import Point, Rule
from ordstat.models.fitted_model import FittedModel
from ordstat.prediction.cross_validation import MOST_RANKS_REPORTED
from ordstat.prediction.drift import Drift
from ordstat.prediction.new_rows import estimable_rows
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.partitions.selection import Source
from ordstat.rows.partitions.table import Partitions
from ordstat.system.arrays import Bools

Designed: TypeAlias = tuple[pd.DataFrame, Bools, Design]
"""A table, which of its rows are complete, and the design of those."""
Tabulate: TypeAlias = Callable[[FittedModel, pd.DataFrame, Bools, Design], pd.DataFrame]
"""From a model and a `Designed` table to the predictions."""


class Request(NamedTuple):
    """How the user asked for intervals."""

    rule: Rule
    drift: Drift
    random: Random


def predicted(
    fit: FittedAnalysis, new: Any, random: Random, drift: Drift, table: Tabulate
) -> pd.DataFrame:
    """For a Dask frame the result is one too, and nothing is read until it is computed."""
    fitted = fit.fitted
    if is_partitioned(new):
        if fitted.schedule:  # a subject's rows may lie in several partitions
            raise needs_all_rows("A model of transitions")
        return Partitions(new).mapped(
            lambda part: table(fitted, *_new_design(fitted, part, random, drift))
        )
    if new is None and (source := fit.partitions):
        sample = fit.training_or_sample.analysis.frame
        return _over_own_partitions(fitted, source, sample, random, table)
    return table(fitted, *designed(fit, new, random, drift))


def designed(fit: FittedAnalysis, new: Any, random: Random, drift: Drift) -> Designed:
    """Build the design of a table in memory, which by default is the fit's own."""
    if new is None and drift.time is not None:
        raise OptionError(
            option("time") + " needs the rows to predict from, with today's states."
        )
    if new is None:
        return _own_design(fit.fitted, fit.observed.frame, random)
    return _new_design(fit.fitted, as_frame(new), random, drift)


def _over_own_partitions(
    fitted: FittedModel,
    source: Source,
    sample: ModelFrame,
    random: Random,
    table: Tabulate,
) -> pd.DataFrame:
    """Predict the partitions that the model was fitted over. The `sample` has all their levels."""
    check_random(random, [fitted.formula])
    # As in memory, a dropped row may have a level that the model never saw.
    known = {
        name: column.drop_duplicates()
        for name, column in sample.columns.items()
        if column.dtype.kind != "f"
    }
    empty = replace(
        sample.repeated(sample.rows[:0]), data=sample.data.iloc[:0], columns=known
    )
    reader, times = source.reader, [name for name in known if is_time(known[name])]

    def of_partition(partition: pd.DataFrame) -> pd.DataFrame:
        used = reader.used(partition)
        dates = clean_columns(used.inside.table, times)  # the sample has only some
        part = replace(
            empty, data=used.inside.table, rows=used.places, columns={**known, **dates}
        )
        return table(fitted, part.data, *part.predictable_rows(fitted.recipe))

    return source.partitions.mapped(of_partition)


def _new_design(
    fitted: FittedModel, data: pd.DataFrame, random: Random, drift: Drift
) -> Designed:
    check_random(random, [fitted.formula])
    spelt = columns_spelt_as(data, fitted.formula.columns, fitted.formula.twins)
    present, design = drift.design_of(fitted, spelt)
    for doubt in fitted.predictor.doubts(design):
        warn(doubt)
    check_labels(design, spelt, present, random)
    return data, *estimable_rows(fitted, present, as_asked(design, random))


def _own_design(fitted: FittedModel, frame: ModelFrame, random: Random) -> Designed:
    check_random(random, [fitted.formula])
    if fitted.distribution:
        data = frame.data
        present, design = frame.predictable_rows(fitted.recipe, fitted.design_of)
    else:
        data, present, design = frame.to_predict(fitted.recipe)
    for doubt in fitted.predictor.doubts(design):
        warn(doubt)
    return data, *estimable_rows(fitted, present, as_asked(design, random))


def _posteriors(fitted: FittedModel, present: Bools, design: Design) -> Posteriors:
    """Return the `present` rows' posteriors, averaged over any completed tables."""
    if len(design) == (count := int(present.sum())):
        return fitted.long_posteriors(design)
    proba = fitted.posteriors(design)
    return np.asarray(proba.reshape(-1, count, proba.shape[1]).mean(axis=0))


def _proba_frame(
    proba: Posteriors,
    labels: Sequence[Hashable],
    index: "pd.Index[Any]",
    present: Bools,
) -> pd.DataFrame:
    table, filled = as_table(proba), np.full((len(index), len(labels)), np.nan)
    filled[present] = table
    return pd.DataFrame(filled, index, pd.Index(list(labels), tupleize_cols=False))


def proba_table(
    fitted: FittedModel, data: pd.DataFrame, present: Bools, design: Design
) -> pd.DataFrame:
    proba = _posteriors(fitted, present, design)
    return _proba_frame(proba, fitted.levels.labels, data.index, present)


def _interval_frame(
    fitted: FittedModel,
    data: pd.DataFrame,
    present: Bools,
    proba: Posteriors,
    request: Request,
) -> pd.DataFrame:
    (rule, drift, random), groups = request, None
    if drift.time is not None and isinstance(rule, Calibrated):
        raise OptionError(
            "This rule was calibrated for the next visit, and would not hold at a later "
            + option("time")
            + ". Pass rule=ordstat.FBeta() instead."
        )
    if isinstance(rule, Calibrated):
        spelt = columns_spelt_as(data, fitted.formula.columns, fitted.formula.twins)
        groups, is_taken = drift.rows_for(rule, fitted.recipe, spelt[present], random)
        proba, groups = proba[is_taken], None if groups is None else groups[is_taken]
        rows, present = np.flatnonzero(present), present.copy()
        present[rows] = is_taken
    return rule.intervals_of(proba, groups).to_frame(fitted.levels, data.index, present)


def interval_table(
    fitted: FittedModel,
    data: pd.DataFrame,
    present: Bools,
    design: Design,
    request: Request,
) -> pd.DataFrame:
    proba = _posteriors(fitted, present, design)
    return _interval_frame(fitted, data, present, proba, request)


def augmented(
    fitted: FittedModel,
    data: pd.DataFrame,
    present: Bools,
    design: Design,
    request: Request,
    are_new: bool,
) -> pd.DataFrame:
    proba, table = _posteriors(fitted, present, design), data.copy()
    levels = fitted.levels
    parts = [_interval_frame(fitted, data, present, proba, request)]
    if len(levels) <= MOST_RANKS_REPORTED:
        parts.append(
            _proba_frame(proba, levels.labels, data.index, present).add_prefix("p_")
        )
    else:
        medians = (
            Point("median").intervals_of(proba).to_frame(levels, data.index, present)
        )
        parts.append(medians["lower"].to_frame("median"))
    if are_new and request.drift.ranges:
        parts.append(_outside_frame(fitted, data, present, design, request.drift))
    for added in parts:
        added.columns = pd.Index([_unused(str(name), table) for name in added])
        table = pd.concat([table, added], axis=1)
    return table


def _outside_frame(
    fitted: FittedModel,
    data: pd.DataFrame,
    present: Bools,
    design: Design,
    drift: Drift,
) -> pd.DataFrame:
    """Name the columns in which each row is far outside the training range."""
    spelt = columns_spelt_as(data, fitted.formula.columns, fitted.formula.twins)
    spelt = fitted.with_history(spelt) if drift.time is None else spelt
    names = np.full(len(data), None, dtype=object)
    for name, flags in drift.flags(fitted.recipe, spelt, present, design).items():
        rows = np.flatnonzero(present)[flags]
        names[rows] = [
            f"{before}, {name}" if before else name for before in names[rows]
        ]
    return pd.DataFrame({"outside": pd.array(names, dtype="string")}, data.index)


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(f"{name}_fit", frame) if name in frame.columns else name
