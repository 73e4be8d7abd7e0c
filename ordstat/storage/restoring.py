"""Giving a saved model its training rows back, and checking that they are its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis, Training
from ordstat.analysis.imputing import completed, fit_the_gaps
from ordstat.analysis.specification import LeftOut
from ordstat.analysis.updating import restored
from ordstat.data.frames import as_frame
from ordstat.data.imputed import are_tables, mark_imputed
from ordstat.data.labels import attach_labels, variable_labels
from ordstat.errors import DataError, counted, silenced
from ordstat.formula.groups import Grouping
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.models.pooled import fit_tables
from ordstat.rows.rows import Rows
from ordstat.storage.migrations.corrections import corrected
from ordstat.storage.saved import Saved


def loaded_fit(saved: Saved, data: Any) -> FittedAnalysis:
    """With its rows, from `data` or else from the file, it can do all that the original could."""
    specification = saved.specification
    data = specification.data if data is None else data
    tuning_groups = specification.cluster if saved.is_tuned_by_cluster else None
    if isinstance(data, LeftOut):
        return FittedAnalysis(specification, saved.estimate, None, tuning_groups)
    fitted, training = _with_rows(saved, data)
    labels = saved.estimate.variable_labels | variable_labels(
        training.analysis.frame.data
    )
    estimate = replace(saved.estimate, fitted=fitted, variable_labels=labels)
    specification = training.analysis.specification
    return corrected(FittedAnalysis(specification, estimate, training, tuning_groups))


def _with_rows(saved: Saved, data: Any) -> tuple[FittedModel, Training]:
    """Return the model with its groups, and its rows."""
    fitted, specification = saved.fitted, saved.specification
    m = saved.variance.sampling.n_tables if saved.variance else 1
    if m > 1 and not specification.impute and not (are_tables(data) and len(data) == m):
        raise DataError(
            f"This fit is pooled over {m} completed tables, so data= must be those tables. "
            "Impute again with the same options and seed, or save the fit with rows=True."
        )
    if data is specification.data:  # a file keeps the table's labels apart from it
        for table in data if are_tables(data) else [data]:
            attach_labels(table, saved.estimate.variable_labels, saved.value_labels)
            mark_imputed(table, saved.imputed or {})
    changes = {"data": data}
    if isinstance(saved.specification.subset, LeftOut):
        # The rows given must be the subset. As an array, it is asked for again by an update.
        table = as_frame(data[0] if are_tables(data) else data)
        changes["subset"] = np.ones(len(table), dtype=bool)
    with silenced():  # its warnings were given at the first fit
        analysis = restored(
            specification, fitted.recipe.formula, changes, {}, fitted.levels
        )
        if saved.chains and not fit_the_gaps(saved.chains, analysis, fitted.candidate):
            raise _other_rows(saved)
        analysis = completed(analysis, fitted.candidate, saved.chains or None)
    rows = analysis.frame.model_rows(fitted.formula, fitted.seed)[1]
    rows, nobs = analysis.with_design(rows), saved.nobs
    groupings = [each.grouping for each in rows.design.random]
    if not (
        np.isclose(rows.weighting.frequency.sum(), nobs, rtol=1e-9)
        and rows.n_tables == m
        and rows.present_labels == fitted.present_labels
        and all(
            d.names == fitted.recipe.names_of(k) for k, d in rows.design.parts.items()
        )
        and all(map(_are_same_groups, fitted.recipe.groupings, groupings))
    ):
        raise _other_rows(saved)
    if not all(each.has_labels for each in fitted.recipe.groupings):
        fitted = _with_groups(fitted, rows)
    sums = saved.estimate.results.row_sums or []
    if not np.allclose(fitted.row_sums(rows), sums, rtol=1e-8, atol=0):
        raise _other_rows(saved)
    return fitted, Training(analysis, rows)


def _are_same_groups(stored: Grouping, given: Grouping) -> bool:
    if stored.has_labels:
        return stored.labels == given.labels
    return len(stored.levels) == len(given.levels)


def _with_groups(fitted: FittedModel, rows: Rows) -> FittedModel:
    """A pooled model keeps no single table's estimates, so its tables are fitted again."""
    assert isinstance(fitted.predictor, MixedFit)
    pairs = zip(fitted.recipe.groupings, rows.design.random, strict=True)
    groupings = tuple(replace(each, levels=its.grouping.levels) for each, its in pairs)
    is_pooled = rows.n_tables > 1
    return replace(
        fitted,
        recipe=replace(fitted.recipe, groupings=groupings),
        predictor=fit_tables(fitted.model, rows)
        if is_pooled
        else fitted.predictor.with_groups(rows),
    )


def _other_rows(saved: Saved) -> DataError:
    rows = counted(saved.nobs, "row")
    problem = f"These are not the {rows} that the model was fitted to."
    if isinstance(saved.specification.subset, LeftOut):
        remedy = "Pass only the rows that are in it as data=, or save with rows=True."
        if saved.specification.survey:  # its design needs the other rows too
            remedy = "Refit with load(path).update(data=data, subset=...), or save with rows=True."
        return DataError(
            f"{problem} Its subset= named single rows or groups, so the file leaves it out. "
            f"{remedy}"
        )
    if saved.specification.impute:
        problem += (
            " If they are, their order has changed, or this version or machine imputes them "
            "otherwise; a model that is saved with rows=True keeps its imputations."
        )
    return DataError(
        f"{problem} To predict them, use load(path).predict(data); to refit on them, "
        "load(path).update(data=data)."
    )
