"""Permutation importance: what a score loses when a column takes other rows' values.

Each row takes one value from each stratum of the column. That has the mean of shuffling
the column many times, with far less noise, and with none if it has few values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.job import Job
from ordstat.analysis.leaks import question_answered
from ordstat.analysis.random_effects import Random, as_asked, check_random
from ordstat.data.ranks.bounds import Ranks
from ordstat.effects.scenarios import variable_names
from ordstat.errors import DataError, UnsupportedError, option
from ordstat.formula.complete_cases import clean_columns
from ordstat.interval_rules.scores import LOSSES
from ordstat.models.fitted_model import Candidate, FittedModel
from ordstat.prediction.cross_validation import heading_of
from ordstat.prediction.new_rows import NewRows, crossed_note
from ordstat.prediction.run import Run
from ordstat.prediction.score_tests import (
    Difference,
    corrected_difference,
    skewed_difference,
)
from ordstat.resampling.loop import Record, Study, run_studies
from ordstat.resampling.parts import Split
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import check_choice, check_number
from ordstat.tables.cells import Footnote

_MOST_STRATA = 20
_ROWS_A_BATCH = 100_000
_COLUMNS = ["term", "estimate", "std_error", "p_value", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Donors:
    """The rows that give their values of one column to others."""

    column: "pd.Series[Any]"
    weights: Floats
    strata: Ints

    @classmethod
    def of(cls, column: "pd.Series[Any]", weights: Floats) -> "Donors":
        strata = pd.factorize(column, sort=True)[0] + 1  # a missing value comes first
        totals = np.bincount(strata, weights)
        if np.count_nonzero(totals) > _MOST_STRATA:
            middles = (totals.cumsum() - totals / 2) / totals.sum()
            strata = (_MOST_STRATA * middles).astype(np.intp)[strata]
        return cls(column, weights, np.unique(strata, return_inverse=True)[1])

    @property
    def shares(self) -> Floats:
        return np.asarray(np.bincount(self.strata, self.weights) / self.weights.sum())

    def drawn(self, stratum: int, count: int, rng: np.random.Generator) -> Ints:
        rows = np.flatnonzero(self.strata == stratum)
        return rng.choice(rows, count, p=self.weights[rows] / self.weights[rows].sum())


Losses = tuple[Floats, Floats]
"""For one column, each row's mean loss, and the weighted sum of those from each stratum."""


def _losses(
    fitted: FittedModel,
    rows: tuple[pd.DataFrame, Ranks, Floats],
    donors: Sequence[Donors],
    metric: str,
    random: Random,
) -> Iterator[Losses]:
    """Yield each column's losses. `rows` has the test rows' table, ranks and weights."""
    table, bounds, weights = rows
    size, names = len(table), variable_names(fitted)
    # The ranks give each fold a stream of its own.
    rng = np.random.default_rng([fitted.seed, *bounds.low[:32]])

    def scores(copies: pd.DataFrame) -> Floats:
        """Score each copy, with NaN where a value leaves the row without a prediction."""
        losses = np.full(len(copies), np.nan)
        complete, design = fitted.design_of(copies)
        proba = fitted.long_posteriors(as_asked(design, random))
        known = bounds.take(np.flatnonzero(complete) % size)
        losses[complete] = LOSSES[metric](proba, known)
        return losses.reshape(-1, size)

    base, step = scores(table), max(_ROWS_A_BATCH // size, 1)
    for givers in donors:
        changes, name = np.zeros((len(givers.shares), size)), str(givers.column.name)
        # A grid may choose a formula without the column in some fold.
        for first in range(0, len(changes) if name in names else 0, step):
            strata = range(first, min(first + step, len(changes)))
            drawn = np.concatenate(
                [givers.drawn(stratum, size, rng) for stratum in strata]
            )
            copies = table.iloc[np.tile(np.arange(size), len(strata))].reset_index(
                drop=True
            )
            copies[name] = givers.column.array[drawn]
            try:
                changes[strata] = scores(copies) - base
            except DataError:  # as from the logarithm of a negative difference
                changes[:] = np.nan
                break
        yield _averaged(changes, givers.shares, weights)


def _averaged(changes: Floats, shares: Floats, weights: Floats) -> Losses:
    """A row takes only the values that leave it a prediction, as a skipped answer may not."""
    is_possible = ~np.isnan(changes)
    if not is_possible.any():
        return changes[0], changes[:, 0]
    reach = (shares @ is_possible).clip(min=1e-300)
    by_row = shares @ np.nan_to_num(changes) / reach
    return by_row, (by_row + np.nan_to_num(changes - by_row) / reach) @ weights


def _donors(fitted: FittedModel, table: pd.DataFrame, weights: Floats) -> list[Donors]:
    return [Donors.of(table[name], weights) for name in variable_names(fitted)]


def _as_donor(donors: Donors, by_stratum: Floats, total: float) -> Floats:
    """Each row also moves the mean by the values that it gives, and so adds to its error."""
    means = by_stratum / total
    return np.asarray(means[donors.strata] - donors.shares @ means)


def _tidy(donors: Sequence[Donors], tests: Sequence[Difference]) -> pd.DataFrame:
    rows = (
        asdict(test) | {"term": givers.column.name}
        for givers, test in zip(donors, tests, strict=True)
    )
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    # A column with one value has nothing to swap, which says nothing of its importance.
    frame.loc[[givers.column.nunique() < 2 for givers in donors], _COLUMNS[1:]] = np.nan
    return frame.sort_values(
        "estimate", ascending=False, kind="stable", ignore_index=True
    )


def _of_rows(
    fitted: FittedModel,
    table: pd.DataFrame,
    bounds: Ranks,
    weighting: Weights,
    metric: str,
    random: Random,
    alpha: float,
) -> pd.DataFrame:
    weights = weighting.total
    donors, tests = _donors(fitted, table, weights), []
    losses = _losses(fitted, (table, bounds, weights), donors, metric, random)
    for givers, (by_row, by_stratum) in zip(donors, losses, strict=True):
        values = by_row + _as_donor(givers, by_stratum, weights.sum())
        tests.append(skewed_difference(values, weighting, alpha))
    return _tidy(donors, tests)


def _in_fold(
    job: Job,
    candidate: Candidate,
    split: Split,
    *,
    donors: Sequence[Donors],
    metric: str,
) -> tuple[Ints, Floats, list[Losses]]:
    frame, rows = job.frame, split.test.rows
    fitted = job.fit(candidate, split.train)[0]
    weights = frame.weighting.take(rows, split.test.counts).total
    tested = frame.observed_columns.iloc[rows], frame.bounds.take(rows), weights
    return rows, weights, list(_losses(fitted, tested, donors, metric, job.random))


def _over_folds(
    analysis: Analysis,
    fitted: FittedModel,
    metric: str,
    alpha: float,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, list[Record[Any]]]:
    """Every row is a donor in every fold, since a fold's own values may hardly vary."""
    frame, scheme = analysis.frame, analysis.scheme()
    cases = analysis.cases(scheme.groups)
    donors = _donors(fitted, frame.observed_columns, frame.weighting.total)
    procedure = Job.of(analysis).measuring(
        partial(_in_fold, donors=donors, metric=metric)
    )
    (records,) = run_studies(
        [Study(procedure, scheme, cases)], scheme.n_rounds(cases), n_jobs=n_jobs
    )
    folds = [record.outcome for record in records if record.outcome]
    if not folds:
        return _tidy([], []), records
    sizes, tests = np.array([weights.sum() for _, weights, _ in folds]), []
    for place, givers in enumerate(donors):
        given = _as_donor(
            givers,
            np.sum([losses[place][1] for *_, losses in folds], axis=0),
            sizes.sum(),
        )
        lost = np.array([weights @ losses[place][0] for _, weights, losses in folds])
        estimate = lost.sum() / sizes.sum()
        sums = lost + [weights @ given[rows] for rows, weights, _ in folds]
        # Folds of whole groups differ in size, so each counts by its share of the sum.
        values = (sums - estimate * sizes) / sizes.mean()
        test = corrected_difference(
            values - values.mean() + estimate, 1 / (len(records) - 1), alpha
        )
        tests.append(replace(test, estimate=estimate))
    return _tidy(donors, tests), records


def check_options(fitted: FittedModel, metric: str, alpha: float) -> None:
    check_choice("metric", metric, LOSSES)
    check_number("alpha", alpha, above=0, below=1)
    if not variable_names(fitted):
        raise UnsupportedError(
            "The model has no predictors to shuffle. Add some to the formula."
        )


def _check_metric(metric: str, bounds: Ranks) -> None:
    """Only the log loss does not ask a spoilt posterior where in its range a rank lies."""
    if metric != "log_loss":
        bounds.exact(
            "Importance by the RPS", "Pass " + option("metric", "log_loss") + "."
        )


def on_new_rows(
    fitted: FittedModel, rows: NewRows, metric: str, alpha: float, random: Random
) -> tuple[pd.DataFrame, list[Footnote]]:
    if rows.run.has_training_rows:
        raise DataError(
            "These rows include training rows, where noise that the model has learned would "
            "look important. Pass rows that it has not seen, or leave out data= to cross-validate."
        )
    formula = fitted.formula
    groups = rows.table.filter(formula.group_columns)
    table = groups.assign(**clean_columns(rows.table, formula.predictor_columns))
    _check_metric(metric, rows.bounds)
    frame = _of_rows(fitted, table, rows.bounds, rows.weighting, metric, random, alpha)
    return frame, list(rows.notes("a t test over", formula))


def cross_validated(
    fitted: FittedModel,
    analysis: Analysis,
    metric: str,
    alpha: float,
    random: Random,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, list[Footnote]]:
    check_random(random, [fitted.formula])
    _check_metric(metric, analysis.frame.bounds)
    analysis = replace(analysis, random=random)
    scheme = analysis.scheme()
    asked = question_answered(analysis.cases(scheme.groups), scheme, [analysis])
    frame, records = _over_folds(analysis, fitted, metric, alpha, n_jobs)
    run = Run(records, scheme, question=asked)
    run.announce_failures()
    method = (
        f"The scores are {heading_of(analysis, len(records))}. The intervals are from Nadeau "
        "and Bengio's corrected t test over the folds."
    )
    crossed = crossed_note(fitted.formula, analysis.frame.observed_columns)
    return frame, [
        method,
        *run.question_note(),
        *(crossed if scheme.groups is not None else ()),
        *run.shortfall(),
    ]
