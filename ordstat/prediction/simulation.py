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
from ordstat.errors import DataError
from ordstat.formula.complete_cases import (
    clean_columns,
    complete_rows,
    mask_non_answers,
)
from ordstat.prediction.drift import Drift
from ordstat.prediction.predict import designed
from ordstat.rows.transitions.history import due_before, with_last_known
from ordstat.rows.transitions.schedule import Schedule, places_among
from ordstat.rows.transitions.visits import times_in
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
    subject, fitted = schedule.transitions.subject, fit.fitted
    if data is None:
        patients = transition_frame_of(fit).patients()
        starts = patients.observed_columns.set_axis(
            column_of(patients.data_in_use, subject)
        )
        starts[schedule.last_time] = schedule.origin
    else:
        starts = _starts(schedule, fit.spelt(as_frame(data)))
    _check_size(len(starts) * len(schedule.times), n)
    names = [
        name
        for name in fitted.formula.predictor_columns
        if name not in schedule.moving_columns
    ]
    columns = clean_columns(starts, [*names, schedule.previous, schedule.last_time])
    is_drawn = complete_rows(
        mask_non_answers(columns, fitted.formula.non_answers), len(starts)
    )
    times = starts[schedule.last_time].to_numpy(float)[is_drawn]
    delays = places_among(times, np.append(schedule.origin, schedule.times))
    ranks = np.full((n, len(starts), len(schedule.times)), -1)
    if is_drawn.any():
        steps = steps_from_baseline(fitted, starts[is_drawn])
        if (delays < 0).any():
            raise DataError(
                f"A path cannot start at {schedule.time} {times[delays.argmin()]:.10g}, when no "
                "visit was due. Start each subject at the baseline or at a later visit."
            )
        proba, everyone = fitted.posteriors(steps.design), np.arange(len(delays))
        is_later = np.arange(len(schedule.times)) >= delays[:, None]
        for draw in ranks:
            paths = drawn_paths(steps, proba, everyone, rng, delays)
            draw[is_drawn] = np.where(is_later, paths[:, 1:], -1)
    keys = starts.index, plain_labels(schedule.times)
    return pd.MultiIndex.from_product(
        keys, names=[subject, schedule.time]
    ), ranks.reshape(n, -1)


def _starts(schedule: Schedule, table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each subject, with its first known state, that time, and its predictors."""
    ranks, times = np.full(len(table), -1), np.full(len(table), schedule.origin)
    has_time = schedule.time in table
    if schedule.response in table or schedule.previous not in table:
        ranks = schedule.ranks_in(table, schedule.response)
        times = times_in(table, schedule.time) if has_time else times
    if schedule.previous in table:
        given = schedule.ranks_in(table, schedule.previous)
        ranks = np.where(given >= 0, given, ranks)
        times = (
            np.where(given >= 0, due_before(schedule, table), times)
            if has_time
            else times
        )
    table = with_last_known(schedule, table, ranks, np.where(ranks >= 0, times, np.nan))
    if schedule.transitions.subject not in table:
        return table
    in_order = table.sort_values(schedule.last_time, kind="stable")
    return in_order.groupby(schedule.transitions.subject, observed=True).first()
