"""A fit's mean scores on a table: in memory, or summed over a Dask DataFrame's partitions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.held_out import Predictions
from ordstat.analysis.random_effects import Random, as_asked, check_random
from ordstat.data.frames import is_partitioned
from ordstat.data.weights import plain_weights
from ordstat.errors import OrdstatWarning
from ordstat.interval_rules.rules import Rule
from ordstat.interval_rules.scores import mean_scores, with_error_rate
from ordstat.models.fitted_model import FittedModel
from ordstat.prediction.drift import Drift
from ordstat.prediction.new_rows import (
    NOT_CHECKED,
    announce_leaks,
    check_no_weights,
    nothing_to_score,
    predict_known_rows,
    warn_of_gaps,
    warn_of_unweighted_rows,
)
from ordstat.rows.partitions.selection import Reader, Selection, Source, check_named
from ordstat.rows.partitions.table import Partitions, added, shared_categories
from ordstat.system.arrays import Floats
from ordstat.system.limits import MANY_RANKS


class Scored(NamedTuple):
    means: list["pd.Series[float]"]
    """The scores of each way of predicting."""
    by_size: Floats
    by_rank: Floats
    """For the first way, these two each have a row of weights and a row of hits."""
    n_rows: float
    n_dropped: float
    n_ranges: float
    doubts: list[OrdstatWarning]


def partitions_to_score(
    fit: FittedAnalysis, data: Any, weights: Any
) -> tuple[Source, str] | None:
    """Return the partitions of `data`, or else the fit's own, and their origin.

    It is None if the rows to score are in memory.
    """
    if is_partitioned(data):
        return _new_source(fit, fit.spelt(data), weights), NOT_CHECKED
    if data is None and fit.partitions:
        check_no_weights(weights)
        return fit.partitions, "apparent"
    return None


def _new_source(fit: FittedAnalysis, table: Any, weights: Any) -> Source:
    """Another table takes the fit's columns of weights, if it has them."""
    partitions = Partitions(table)
    weights = plain_weights(weights)
    check_named(partitions.empty, weights=weights)
    fitted, names = fit.fitted, list(map(str, table.columns))
    sampling = fit.specification.sampled_by
    frequencies, sampled = (
        each if isinstance(each, str) and each in names else None
        for each in (fit.specification.weights, sampling)
    )
    if sampling is not None and sampled is None:
        warn_of_unweighted_rows()
    categories = shared_categories(partitions, fitted.formula.response)
    selection = Selection(weights or frequencies, sampled, categories=categories)
    return Source(
        partitions, Reader(selection, fitted.response, fitted.recipe, fitted.positions)
    )


def scored(
    fitted: FittedModel,
    source: Source,
    ways: Sequence[Callable[[Predictions], Predictions]],
    beta: float | None = None,
    random: Random = None,
    drift: Drift | None = None,
) -> Scored:
    """Sum the scores over partitions. Each of the `ways` alters the predictions first."""
    reader, n_ranks, rule = source.reader, len(fitted.levels), fitted.rule
    drift, by = drift or Drift({}), [rule.group_column] if rule.group_column else []

    def work(partition: pd.DataFrame, _: int) -> list[Any]:
        used = reader.used(partition)
        design = as_asked(used.design, random)
        drift.check(fitted.recipe, used.table, np.ones(len(design), dtype=bool), design)
        groups, has_group = drift.rows_for(rule, fitted.recipe, used.table, random)
        reach = None
        if n_ranks > MANY_RANKS and (
            spans := fitted.response.bounds_and_reach(used.table)[1]
        ):
            reach = spans.take(has_group)
        if not has_group.all():
            kept = np.flatnonzero(has_group)
            design, groups = (
                design.take(kept),
                None if groups is None else groups[has_group],
            )
            used = used._replace(
                places=used.places[kept],
                bounds=used.bounds.take(kept),
                weighting=used.weighting.take(kept),
            )
        dropped = np.delete(used.inside.frequency, used.places).sum()
        doubts = fitted.predictor.doubts(design)[:1] if len(design) else []
        totals: list[Any] = [0.0] * (len(ways) + 4)
        for run, chunk in design.chunks(n_ranks):
            proba, weighting = fitted.posteriors(chunk), used.weighting.take(run)
            predictions = Predictions(
                proba,
                used.places[run],
                used.bounds.take(run),
                weighting,
                rule,
                fitted.shares,
                groups=None if groups is None else groups.iloc[run],
                reach=reach and reach.take(run),
            )
            totals = added(totals, list(_sums(predictions, ways, beta)))
        return [doubts, used.weighting.frequency.sum(), dropped, *totals]

    whole = source.needed(*fitted.formula.group_columns, *by).reduce(work, added)
    assert whole is not None
    doubts, n_rows, dropped, n_ranges, total, by_size, by_rank, *sums = whole
    if not n_rows:
        raise nothing_to_score()
    doubts = [
        type(each)(each.note.after("In one of the partitions: ")) for each in doubts[:1]
    ]
    means = [pd.Series(with_error_rate(each / total)) for each in sums]
    return Scored(means, by_size, by_rank, n_rows, dropped, n_ranges, doubts)


def _sums(
    predictions: Predictions,
    ways: Sequence[Callable[[Predictions], Predictions]],
    beta: float | None,
) -> Iterator[Any]:
    weights, changed = predictions.weights, [way(predictions) for way in ways]
    yield from (predictions.n_ranges, weights.sum(), *changed[0].recall_sums())
    for by_row in (each.row_scores(beta) for each in changed):
        yield pd.Series({name: weights @ values for name, values in by_row.items()})


def scores(
    fit: FittedAnalysis,
    new: Any,
    rule: Rule,
    beta: float | None,
    weights: Any,
    random: Random,
    drift: Drift,
) -> "pd.Series[float]":
    """Return the mean of each score, under the name of the rows' origin."""
    if is_partitioned(new) and drift.unseen == "missing":
        recipe = fit.fitted.recipe
        new = Partitions(fit.spelt(new)).mapped(
            lambda part: drift.readable(recipe, part)[1]
        )
    if partitions := partitions_to_score(fit, new, weights):
        source, origin = partitions
        check_random(random, [fit.fitted.formula])
        sums = scored(
            fit.fitted.with_rule(rule), source, [lambda same: same], beta, random, drift
        )
        warn_of_gaps(sums.doubts, 0 if new is None else sums.n_dropped)
        return sums.means[0].rename(origin)
    table = fit.table(new)
    predictions, dropped, origin = predict_known_rows(
        fit, rule, table, weights, random, drift
    )
    warn_of_gaps(predictions.warnings, 0 if new is None else dropped)
    announce_leaks(fit, table, origin)
    means = mean_scores(predictions.row_scores(beta), predictions.weights)
    return pd.Series(means, name=origin)
