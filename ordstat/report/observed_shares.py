"""The check of a fit's predicted shares of the ranks against the observed ones, by group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.data.frames import column_of, is_time
from ordstat.data.labels import without_non_answers
from ordstat.data.weights import weighted_quantiles
from ordstat.effects.outcomes import scale_scores
from ordstat.errors import LimitError, OptionError, option
from ordstat.inference.shares import share_of
from ordstat.report.estimates import decimals_for, interval_heading
from ordstat.report.labels import Labels
from ordstat.rows.description import arms_of, by_names, crossed_groups
from ordstat.system.arrays import Bools, Floats
from ordstat.system.options import check_number

_MOST_RANKS, _MOST_NUMBERS, _MOST_LABELS = 20, 8, 20


def plot_check(
    fit: FittedAnalysis, by: Any, alpha: float, labels: Labels, ax: Any
) -> Any:
    from ordstat.report.plots import shares

    check_number("alpha", alpha, above=0, below=1)
    fitted, frame = fit.fitted, fit.observed.frame
    if len(fitted.levels) > _MOST_RANKS:
        raise LimitError(
            f"This plot takes at most {_MOST_RANKS} ranks, not {len(fitted.levels):,}. Use "
            "plot_residuals() or plot_calibration()."
        )
    ranks = frame.bounds.exact("A plot of the observed shares", "Use nominal_test().")
    proba = fitted.posteriors(
        fitted.design_of(frame.observed_columns.reindex(range(frame.n_rows)))[1]
    )
    clusters, survey = fit.observed.cluster_codes(), fit.observed.survey
    weighting = replace(frame.weighting, cluster=clusters, survey=survey)
    if names := by_names(by):
        table, frequency = without_non_answers(frame.data_in_use), weighting.frequency
        by_column = [list(_groups_of(table, n, frequency, fit, labels)) for n in names]
        groups = crossed_groups(by_column, "\n")
    else:
        means = proba @ scale_scores(fitted.levels)
        groups = list(_in_bands(means, weighting.frequency, "Predicted mean"))
    points = []
    for name, is_member in groups:
        rows = np.flatnonzero(is_member)
        weights = weighting.take(rows)
        predicted = np.average(proba[rows], axis=0, weights=weights.total)
        panel = f"{name}\n(n = {round(weights.frequency.sum(), 2):,.12g})"
        for place, rank in enumerate(fitted.levels.labels):
            keys = {"panel": panel, "rank": labels.rank(fitted, rank)}
            observed = share_of(1.0 * (ranks[rows] == place), weights, alpha)
            points.append(keys | {"predicted": predicted[place]} | observed)
    response = labels.response(fitted)
    return shares.plot_check(
        pd.DataFrame(points), response, interval_heading(alpha), ax
    )


def _groups_of(
    table: pd.DataFrame, by: str, frequency: Floats, fit: FittedAnalysis, labels: Labels
) -> Iterator[tuple[str, Bools]]:
    if by in fit.fitted.formula.response.columns:
        raise OptionError(
            f"{by} is the response, so its groups would not agree with any model. Name "
            "another column in " + option("by") + "."
        )
    column, name = column_of(table, by), labels.variable(by)
    if column.dtype.kind in "iuf" and column.nunique() > _MOST_NUMBERS:
        yield from _in_bands(column.to_numpy(float, na_value=np.nan), frequency, name)
        return
    if (count := column.nunique()) > _MOST_LABELS:
        remedy = "Make a column of years or months" if is_time(column) else "Merge some"
        raise LimitError(
            f"{by} has {count:,} values, but the plot has room for {_MOST_LABELS} groups. "
            f"{remedy}, and fit again."
        )
    for level, rows in arms_of(table, by).items():
        yield f"{name}: {'missing' if level is None else labels.level(by, level)}", rows


def _in_bands(
    values: Floats, frequency: Floats, name: str
) -> Iterator[tuple[str, Bools]]:
    """Divide the rows at the quartiles of a number."""
    is_known = ~np.isnan(values)
    edges = weighted_quantiles(values[is_known], frequency[is_known], [0.25, 0.5, 0.75])
    bands = np.where(is_known, np.searchsorted(edges, values), -1)
    decimals = max(decimals_for(float(np.ptp(values[is_known])), 3), 0)
    for band in np.unique(bands[is_known]):
        inside = values[bands == band]
        ends = dict.fromkeys(
            np.format_float_positional(end, decimals, trim="-")
            for end in (inside.min(), inside.max())
        )
        yield f"{name}:\n{' to '.join(ends)}", bands == band
    if not is_known.all():
        yield f"{name}: missing", ~is_known
