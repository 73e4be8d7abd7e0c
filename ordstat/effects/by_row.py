"""An outcome for each row of a table, with its interval."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.effects import latent
from ordstat.effects.differentiated import Differentiated, Distributions
from ordstat.effects.outcomes import Outcome
from ordstat.effects.probabilities import probabilities
from ordstat.effects.probability_intervals import COLUMNS
from ordstat.effects.shifted_rows import ShiftedRows
from ordstat.formula.design import Design
from ordstat.inference.variance.extra_errors import with_further_errors
from ordstat.inference.variance.rubin import between
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.system.arrays import Bools
from ordstat.system.limits import check_memory
from ordstat.system.options import check_number

_Runs = Iterator[tuple[slice, Differentiated]]
_NUMBERS_A_SHIFTED_ROW = 16


def _sources(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    outcome: Outcome,
    of_groups: bool,
) -> _Runs:
    """Yield what `Outcome.with_intervals` takes, in runs of rows."""
    if not outcome.is_latent:
        cumulative = outcome.kind != "rank"
        yield from probabilities(
            fitted, design, variance, cumulative, of_groups=of_groups
        )
        return
    for run, chunk in design.chunks(latent.loadings(fitted)[1].size):
        each_row = sparse.identity(len(chunk), format="csc")
        means = latent.means_of(fitted, chunk, each_row, of_groups)
        yield run, latent.on_latent_scale(fitted, variance, means)


def _over_tables(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    outcome: Outcome,
    of_groups: bool,
) -> _Runs:
    """Yield each row's mean of the `_sources` over a stack of completed tables."""
    assert variance is not None
    tables = np.arange(len(design)).reshape(variance.sampling.n_tables, -1)
    runs = (
        _sources(fitted, design.take(table), variance, outcome, of_groups)
        for table in tables
    )
    is_cumulative = outcome.kind not in ("rank", "latent")
    for by_table in zip(*runs, strict=True):
        values = np.array([table.value for _, table in by_table])
        spread = between(values.cumsum(axis=2)[..., :-1] if is_cumulative else values)
        gradient = np.mean([table.gradient for _, table in by_table], axis=0)
        gradient = np.dstack([gradient, np.moveaxis(spread, 0, 2)])
        run, first = by_table[0]
        yield run, replace(first, value=values.mean(axis=0), gradient=gradient)


def _shifted(
    fitted: FittedModel, design: Design, variance: Variance | None, outcome: Outcome
) -> list[tuple[slice, Distributions]]:
    """Return the `_sources` without a table of rows and ranks, if the model needs none."""
    is_separated = (
        variance is not None and np.isnan(variance.covariance.variances()).any()
    )
    if outcome.is_latent or outcome.is_by_rank or is_separated or design.steps:
        return []
    width = len(design.names) + _NUMBERS_A_SHIFTED_ROW * max(len(outcome.chosen), 1)
    runs = ((run, fitted.predictor.shifted(rows)) for run, rows in design.chunks(width))
    return [(run, ShiftedRows(shifted)) for run, shifted in runs if shifted]


def outcome_frame(
    fitted: FittedModel,
    variance: Variance | None,
    table: tuple[pd.DataFrame, Bools, Design],
    outcome: Outcome,
    alpha: float,
) -> pd.DataFrame:
    """Tabulate each row's outcome. `table` has the data, their complete rows and their design."""
    outcome.check(fitted)
    check_number("alpha", alpha, above=0, below=1)
    data, present, design = table
    groups = outcome.groups(fitted)
    size = 1 if groups is None else len(groups)
    check_memory(len(data) * size, 2, "The table of probabilities", "Pass fewer rows.")
    numbers = np.full((len(COLUMNS), len(data), size), np.nan)
    places = np.flatnonzero(present)
    of_groups = False
    if variance and any((each.codes >= 0).any() for each in design.random):
        of_groups = True
        variance = with_further_errors(variance, fitted.recipe.groupings)
    sources: Iterable[tuple[slice, Distributions]]
    if len(design) > len(places):
        sources = _over_tables(fitted, design, variance, outcome, of_groups)
    else:
        sources = _shifted(fitted, design, variance, outcome) or _sources(
            fitted, design, variance, outcome, of_groups
        )
    for run, source in sources:
        intervals = outcome.with_intervals(source, fitted, variance, alpha).values()
        numbers[:, places[run]] = [each.reshape(-1, size) for each in intervals]
    if outcome.is_latent:  # several steps have no one latent value
        numbers[:, places[~design.is_one_step[: len(places)]]] = np.nan
    gaps = fitted.rows_with_gaps(design)
    numbers[:, places[gaps]] = np.nan
    if len(gaps) and not outcome.is_latent:
        # How well the predictors' own distribution is known has not been measured.
        proba = fitted.posteriors(design.take(gaps))[:, fitted.positions]
        no_gradient = np.empty((len(gaps), proba.shape[1] - 1, 0))
        averaged = Differentiated(proba, no_gradient)
        estimates = outcome.with_intervals(averaged, fitted, None, alpha)["estimate"]
        numbers[0, places[gaps]] = estimates.reshape(-1, size)
    columns = dict(zip(COLUMNS, numbers.reshape(len(COLUMNS), -1), strict=True))
    if groups is not None:
        columns = {"group": groups.take(np.tile(np.arange(size), len(data))), **columns}
    return outcome.with_labels(pd.DataFrame(columns, data.index.repeat(size)), fitted)
