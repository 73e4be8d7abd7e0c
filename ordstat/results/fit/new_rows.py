"""Scoring a fit on a table with known ranks, and what the notes say of those rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ordstat.arrays import Ints
from ordstat.data.frames import as_frame
from ordstat.decision.scores import mean_scores
from ordstat.errors import (
    DataWarning,
    OptionError,
    OrdstatWarning,
    counted,
    listed,
    warn,
)
from ordstat.formula.terms import Formula
from ordstat.frame.weights import Weights
from ordstat.models.fitted import FittedModel
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.clusters import leaks_between, unit_columns
from ordstat.pipeline.groups import Random, crossed_in, outermost_in, question
from ordstat.pipeline.new_rows import predict_known_rows
from ordstat.pipeline.predictions import Predictions
from ordstat.resampling.loop import Record
from ordstat.resampling.schemes import Holdout
from ordstat.results.reports.model import warning_lines
from ordstat.results.run import Run
from ordstat.tables.cells import Note
from ordstat.variance.methods import Robust


@dataclass(frozen=True)
class FittedTo:
    """What a fit knows of its own rows, against which other rows are checked."""

    arguments: Mapping[str, Any]
    robust: Robust | None
    nobs: float
    analysis: Analysis | None
    """None unless the training rows are in memory."""
    calibration: pd.DataFrame | None


def _predictions(
    fitted: FittedModel, own: FittedTo, data: pd.DataFrame, weights: Any, random: Random
) -> tuple[Predictions, float, str]:
    frame = own.analysis.frame.one_table if own.analysis else None
    return predict_known_rows(fitted, own.arguments, frame, data, weights, random)


def complete_rows(
    fitted: FittedModel,
    own: FittedTo,
    data: pd.DataFrame,
    weights: Any,
    random: Random,
    *,
    are_new: bool,
) -> tuple[Predictions, str]:
    """Their predictions, and whether they are "held-out" or "apparent"."""
    found, dropped, origin = _predictions(fitted, own, data, weights, random)
    warn_of_gaps(found.warnings, dropped if are_new else 0)
    return found, origin


def scores(
    fitted: FittedModel,
    own: FittedTo,
    data: pd.DataFrame,
    weights: Any,
    random: Random,
    beta: float | None,
    *,
    are_new: bool,
) -> "pd.Series[float]":
    found, origin = complete_rows(fitted, own, data, weights, random, are_new=are_new)
    _announce_leaks(own, data, origin)
    return pd.Series(mean_scores(found.row_scores(beta), found.weights), name=origin)


def held_out(
    fitted: FittedModel, own: FittedTo, data: pd.DataFrame, weights: Any, random: Random
) -> Run:
    """The rows as the test side of a single split."""
    found, dropped, origin = _predictions(fitted, own, data, weights, random)
    n_test = found.weighting.frequency.sum()
    leaks = _announce_leaks(own, data, origin)
    return Run(
        [Record(0, 0, own.nobs, n_test, None, found, "")],
        Holdout(),
        groups=_groups_in(
            data, unit_columns(own.arguments, own.robust), fitted.formula
        ),
        heading=f"{counted(n_test, 'row')}, {origin}",
        caveats=(*caveats_of(dropped, origin), *warning_lines(leaks)),
        question=_question_in(fitted, data.iloc[found.rows], random),
    )


def _announce_leaks(
    own: FittedTo, data: pd.DataFrame, origin: str
) -> list[OrdstatWarning]:
    # Training rows are reported as apparent already.
    if own.analysis is None or origin != "held-out":
        return []
    leaks = list(leaks_between(own.analysis, data, "testing", own.calibration))
    for leak in leaks:
        warn(leak)
    return leaks


def warn_of_gaps(doubts: Iterable[OrdstatWarning], dropped: float) -> None:
    for doubt in doubts:
        warn(doubt)
    if dropped:
        warn(
            DataWarning(
                f"The results leave out {counted(dropped, 'row')} with a missing "
                "response or predictor. Drop them first to silence this."
            )
        )


def caveats_of(dropped: float, origin: str) -> tuple[str, ...]:
    caveats = []
    if dropped:
        caveats.append(
            f"{counted(dropped, 'row')} with missing values could not be scored."
        )
    if "apparent" in origin:
        caveats.append(
            "Apparent scores come from training rows, and flatter the model."
        )
    return tuple(caveats)


def _question_in(fitted: FittedModel, data: pd.DataFrame, random: Random) -> str:
    """What a mixed model's scores on these held-out rows are for."""
    known = {}
    for grouping in fitted.recipe.groupings:
        is_known = (grouping.codes_in(data) >= 0) & (random != "marginal")
        known[grouping.name] = float(is_known.mean())
    return question(known)


def _groups_in(data: pd.DataFrame, names: list[str], formula: Formula) -> Ints | None:
    """The clusters of held-out rows, if those have the fit's column."""
    if formula.random:
        return outermost_in(formula, data)
    if not names or not all(name in data for name in names):
        return None
    return (
        data.groupby(names, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    )


@dataclass(frozen=True)
class NewRows:
    """Those that can be scored, for a validation or an importance."""

    table: pd.DataFrame
    ranks: Ints
    weighting: Weights
    run: Run

    def notes(self, method: str, formula: Formula) -> Iterator[Note]:
        run, units = self.run, "rows"
        if self.weighting.cluster is not None:
            units = f"rows' {self.weighting.n_units:,} clusters"
        yield (
            f"Measured on {run.heading}. The intervals are from {method} those {units}, with "
            "the model held fixed."
        )
        yield from (
            *run.question_note(),
            *crossed_note(formula, self.table),
            *run.caveats,
        )


def read_new_rows(
    fitted: FittedModel,
    own: FittedTo,
    data: Any,
    weights: Any,
    random: Random,
    n_jobs: int | None,
) -> NewRows | None:
    """None without `data`, when the model is to be refitted instead."""
    if data is None:
        check_no_weights(weights)
        return None
    if n_jobs is not None:
        raise OptionError(
            "n_jobs= shares out refits, and with data= there are none. Leave it out."
        )
    table, survey = as_frame(data), own.arguments.get("survey")
    run = held_out(fitted, own, table, weights, random)
    (found,) = run.outcomes
    warn_of_gaps(found.warnings, 0)
    codes = None if run.groups is None else pd.factorize(run.groups[found.rows])[0]
    is_grouped = (
        fitted.formula.random
        or (own.robust and own.robust.cluster is not None)
        or (survey and (survey.clusters or survey.replicates))
    )
    if is_grouped and codes is None:
        warn(
            DataWarning(
                "The fit has clusters or groups, but these rows have no column of them, so the "
                "intervals take them as independent. If they are not, give both tables that "
                "column, and name it in the fit."
            )
        )
    weighting = replace(found.weighting, cluster=codes)
    return NewRows(table.iloc[found.rows], found.ranks, weighting, run)


def check_no_weights(weights: object) -> None:
    if weights is not None:
        raise OptionError("weights= belongs to held-out rows. Pass data= too.")


def crossed_note(formula: Formula, table: pd.DataFrame) -> Iterator[str]:
    if crossed := listed(crossed_in(formula, table)):
        yield (
            f"The groups of {crossed} cross those that are kept whole. The results and their "
            f"intervals are for these same groups of {crossed}, and not for others."
        )
