"""Tables of responses that are drawn from a fit."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.data.frames import as_frame, column_of, no_such_column
from ordstat.data.ranks.levels import plain_labels
from ordstat.data.weights import read_weights
from ordstat.effects.draws import correlation_within, drawn_paths, draws
from ordstat.effects.paths import steps_from_baseline
from ordstat.effects.pilot import check_subjects_are_independent, whole_counts
from ordstat.effects.scenarios import transition_frame_of
from ordstat.errors import DataError, shown
from ordstat.prediction.drift import Drift
from ordstat.prediction.predict import designed
from ordstat.rows.transitions.schedule import Schedule
from ordstat.system.arrays import Ints
from ordstat.system.limits import check_memory
from ordstat.system.options import check_count

_OWN_STREAM = 7919


def simulated(fit: FittedAnalysis, data: Any, n: int, seed: int) -> pd.DataFrame:
    check_count("n", n, least=1)
    check_count("seed", seed, least=0)
    # The plain seed's numbers may be those that made the user's predictors.
    rng = np.random.default_rng([seed, _OWN_STREAM])
    if fit.fitted.schedule:
        index, ranks = _paths(fit, fit.fitted.schedule, data, n, rng)
    else:
        index, ranks = _rows(fit, data, n, rng)
    decode = fit.fitted.levels.decode
    return pd.DataFrame(
        {f"sim_{i}": decode(each) for i, each in enumerate(ranks, 1)}, index
    )


def _check_size(n_rows: int, n: int) -> None:
    check_memory(n_rows, n, "The table of draws", "Ask for fewer at a time.")


def _rows(
    fit: FittedAnalysis, data: Any, n: int, rng: np.random.Generator
) -> tuple["pd.Index[Any]", Ints]:
    """Draw a rank for each case, or -1 where a predictor is missing."""
    fitted = fit.fitted
    table, present, design = designed(
        fit, data, "marginal" if fitted.formula.random else None, Drift.of(fit)
    )
    table = fit.spelt(table)
    cases = np.repeat(np.arange(len(table)), _copies(fit, table, is_own=data is None))
    _check_size(len(cases), n)
    places = np.where(present, present.cumsum() - 1, -1)
    if design.random:  # their columns have only stand-ins
        places[np.isin(places, fitted.rows_with_gaps(design))] = -1
    is_drawn = places[cases] >= 0
    rows, design = cases[is_drawn], design.take(places[cases[is_drawn]])
    groups = (
        replace(each, codes=_codes(table, list(each.grouping.terms[0].group))[rows])
        for each in design.random
    )
    design, clusters, correlation = replace(design, random=tuple(groups)), None, 0.0
    if fit.specification.unit_columns or fit.specification.cluster is not None:
        clusters = _clusters(fit, table, is_own=data is None)[rows]
        correlation = correlation_within(fitted, fit.training_in_memory.rows)
    ranks = np.full((n, len(cases)), -1)
    if is_drawn.any():
        ranks[:, is_drawn] = list(
            islice(draws(fitted, design, clusters, correlation, rng), n)
        )
    return table.index[cases], ranks


def _copies(fit: FittedAnalysis, table: pd.DataFrame, *, is_own: bool) -> Ints:
    weights = fit.specification.weights
    if is_own and (subset := fit.observed.frame.subset):
        weights = subset.cut(weights)
    if not (is_own or (isinstance(weights, str) and weights in table)):
        weights = None
    return whole_counts(read_weights(weights, table))


def _clusters(fit: FittedAnalysis, table: pd.DataFrame, *, is_own: bool) -> Ints:
    if names := fit.specification.unit_columns:
        return _codes(table, names)
    if not is_own:
        raise DataError(
            "The fit's cluster= was an array, so these rows have no clusters to be drawn in. "
            "Fit again with a column of clusters."
        )
    codes, known = np.arange(len(table)), fit.observed.cluster_codes()
    assert known is not None
    codes[fit.observed.frame.rows] = len(table) + known
    return codes


def _codes(table: pd.DataFrame, names: list[str]) -> Ints:
    """Number the groups. A row without a label is a group of its own."""
    for name in names:
        if name not in table:
            raise DataError(
                f"{no_such_column(name, list(table.columns))} The rows that share it are drawn "
                "together, so add that column."
            )
    codes = table.groupby(names, sort=False, observed=True).ngroup().to_numpy(float)
    is_labelled = codes >= 0
    return pd.factorize(np.where(is_labelled, codes, -1 - np.arange(len(codes))))[0]


def _paths(
    fit: FittedAnalysis, schedule: Schedule, data: Any, n: int, rng: np.random.Generator
) -> tuple["pd.Index[Any]", Ints]:
    check_subjects_are_independent(fit)
    subject = schedule.transitions.subject
    if data is None:
        patients = transition_frame_of(fit).patients()
        baselines = patients.observed_columns.set_axis(
            column_of(patients.data_in_use, subject)
        )
    else:
        baselines = _baselines(schedule, fit.spelt(as_frame(data)))
    _check_size(len(baselines) * len(schedule.times), n)
    steps = steps_from_baseline(fit.fitted, baselines)
    proba, everyone = fit.fitted.posteriors(steps.design), np.arange(len(baselines))
    ranks = [drawn_paths(steps, proba, everyone, rng)[:, 1:].ravel() for _ in range(n)]
    times = plain_labels(schedule.times)
    index = pd.MultiIndex.from_product(
        [baselines.index, times], names=[subject, schedule.time]
    )
    return index, np.array(ranks)


def _baselines(schedule: Schedule, table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each subject, with its first known state and predictors."""
    if schedule.transitions.subject in table:
        if schedule.time in table:
            table = table.sort_values(schedule.time, kind="stable")
        table = table.groupby(schedule.transitions.subject, observed=True).first()
    source = schedule.previous if schedule.previous in table else schedule.response
    starts = schedule.ranks_in(table, source)
    if (starts < 0).any():
        raise DataError(
            f"{source} is missing for {shown(table.index[int(starts.argmin())])}, whose path "
            "then has no start. Leave that subject out."
        )
    return table.assign(**{schedule.previous: schedule.state_column(starts)})
