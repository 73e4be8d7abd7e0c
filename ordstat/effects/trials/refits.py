"""What a trial's effects need beyond its fit: the dropouts, or other imputations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.reimputing import imputed_with
from ordstat.data.frames import column_of
from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import weights_column
from ordstat.formula.by_cut import is_by_cut, without_shape
from ordstat.formula.complete_cases import clean_columns, select_rows
from ordstat.formula.nominal_terms import columns_in
from ordstat.formula.smooth_terms import smooth_in
from ordstat.formula.syntax import column_node
from ordstat.formula.terms import term_text
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.incomplete import IncompleteFrame
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.non_answer_checks import check_predictors
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats, Ints

MOST_CELLS = 30


def with_dropouts(
    analysis: Analysis, fitted: FittedModel, by: Sequence[str], at: Sequence[str]
) -> ModelFrame:
    """Return the fit's rows with their design, and those that lack only a rank, which is then -1.

    Where the columns that are set by `at` name a patient's visits, each patient counts once.
    """
    frame, table = analysis.frame, analysis.specification.table
    n_tables = frame.n_tables
    n_rows = len(frame.one_table.data)
    places = np.arange(len(table))[frame.subset.is_inside if frame.subset else ...]
    frequency = _given(analysis.specification.weights, table)
    sampling = _given(analysis.specification.sampling_weights, table)
    sampling = analysis.survey.weights if analysis.survey else sampling
    units = analysis.units
    if units is not None:
        units = pd.factorize(weights_column(units, table, "cluster"))[0]
    is_used = np.isin(np.arange(n_rows), frame.one_table.rows)
    if frame.n_dropped:
        usable = frame.predictable_rows(fitted.recipe)[0] & _in_known_groups(frame, by)
        usable = usable.reshape(n_tables, -1).all(axis=0)
        usable &= (frequency * sampling)[places] > 0
        is_used |= usable & (units is None or units[places] >= 0)
    is_used = np.tile(is_used, n_tables)
    rows, ends = np.flatnonzero(is_used), np.full((2, len(is_used)), -1)
    ends[:, frame.rows] = frame.bounds
    bounds = Ranks.between(*ends[:, rows])
    in_table = places[rows % n_rows]
    weighting = Weights(
        frequency[in_table] / n_tables,
        None if frame.weighting.sampling is None else sampling[in_table],
        None if units is None else pd.factorize(units[in_table])[0],
        analysis.survey and replace(analysis.survey, rows=in_table),
    )
    columns = clean_columns(frame.data, fitted.formula.predictor_columns)
    columns = select_rows(columns, is_used)
    if len(rows) > len(frame.rows):  # the fit saw none of the dropouts' codes
        check_predictors([fitted.formula], columns, weighting.frequency, frame.data)
    # Without a covariate, every row stands for the same patient.
    if at and len(columns) > len(at) + 1 and not analysis.survey and n_tables == 1:
        groups = [
            each.codes_in(frame.data.iloc[rows]) for each in fitted.recipe.groupings
        ]
        visits = pd.DataFrame({name: columns[name] for name in at})
        weighting = _once_each(weighting, visits, [weighting.cluster, *groups])
    return replace(
        frame,
        rows=rows,
        columns=columns,
        bounds=bounds,
        weighting=weighting,
        n_dropped=frame.n_dropped - weighting.frequency[bounds.low < 0].sum().round(9),
        _designs={},
    )


def _once_each(
    weighting: Weights, visits: pd.DataFrame, units: Sequence[Ints | None]
) -> Weights:
    """Weight patients equally. Those who left early have fewer rows, and would count for less."""
    for codes in (each for each in units if each is not None):
        # A group that the fit does not know has lost all its visits, and has no code.
        known = codes >= 0
        if not visits.set_index(codes)[known].reset_index().duplicated().any():
            counts = np.bincount(codes[known])
            n_visits = np.where(known, counts[codes], counts.max())
            if np.ptp(n_visits):
                given = 1 if weighting.sampling is None else weighting.sampling
                return replace(weighting, sampling=given * n_visits.mean() / n_visits)
    return weighting


def _given(weights: object, table: pd.DataFrame) -> Floats:
    if weights is None:
        return np.ones(len(table))
    column = weights_column(weights, table, "weights")
    return column.to_numpy(np.float64, na_value=np.nan)


def _in_known_groups(frame: ModelFrame, by: Sequence[str]) -> np.ndarray:
    """Flag the rows whose values of `by` are those of some row in use."""
    codes = [pd.factorize(column_of(frame.data, name))[0] for name in by]
    table = np.column_stack([np.zeros(len(frame.data)), *codes])
    groups = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    return np.isin(groups, groups[frame.rows])


def crossed_with(
    fitted: FittedModel, variable: str, n_levels: Mapping[str, int]
) -> str:
    """Write the treatment's interaction with some columns, as factors of so many levels.

    The treatment enters as it was typed, since its terms may pool some arms.
    """
    terms = *fitted.formula.terms, *fitted.formula.nominal
    nodes = (node for term in terms for node in term if not is_by_cut(node))
    typed = dict.fromkeys(node.text for node in nodes if node.columns == [variable])
    factors = [f"({' + '.join(typed or [column_node(variable).text])})"]
    for name, count in n_levels.items():
        as_typed = (
            without_shape(node).text
            for node, levels in fitted.recipe.levels.items()
            if node.columns == [name] and len(levels) == count
        )
        factors.append(next(as_typed, f"factor({column_node(name).text})"))
    # A factor takes the place of a smooth over its levels.
    crossed = {variable, *n_levels}
    smooths = (t for t in terms if smooth_in(t) and columns_in(t) <= crossed)
    return " - ".join([" * ".join(factors), *map(term_text, smooths)])


def imputed_for_risks(
    fit: FittedAnalysis, variable: str, within: Sequence[str]
) -> FittedAnalysis:
    """Return the fit, on tables in which each cell's missing outcomes have its own shape.

    The cells are the arms `within` the levels of some other columns.
    """
    frame, impute = fit.observed.frame, fit.specification.impute
    if not (
        isinstance(frame, IncompleteFrame)
        and impute
        and (frame.everyone.ranks < 0).any()
    ):
        return fit
    counts = {name: column_of(fit.frame.data_in_use, name).nunique() for name in within}
    counts = {name: count for name, count in counts.items() if 1 < count <= MOST_CELLS}
    if not counts and (impute.by == variable or len(fit.fitted.positions) == 2):
        return fit
    return imputed_with(
        fit, crossed_with(fit.fitted, variable, counts), [variable, *counts]
    )
