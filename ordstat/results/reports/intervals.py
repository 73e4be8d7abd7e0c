"""The prediction half of a summary: intervals beside their baselines."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.decision.rules import Point, Rule
from ordstat.decision.scores import METRICS
from ordstat.levels import Levels
from ordstat.pipeline.predictions import Predictions
from ordstat.results.run import Run
from ordstat.tables.cells import Cell, Number, Phrase, PValue, Span
from ordstat.tables.table import Table

MOST_RANKS_REPORTED = 200
REPORTED_METRICS = ("f1", "recall", "mean_size", "linear_loss", "log_loss")
NO_SPREAD = "A t test is n/a if there are too few splits or rows, or the difference never varies."
_MODE, _MEDIAN = Point("mode"), Point("median")


def fewer_digits(metric: str) -> int:
    return int(metric == "mean_size")


def metric_number(metric: str, value: float, **options: Any) -> Number:
    return Number(value, fewer=fewer_digits(metric), **options)


def interval_report(run: Run, rule: Rule, levels: Levels, heading: str) -> list[Table]:
    """Tabulate the scores beside their baselines, and recall by size and by rank.

    `rule` is as the user gave it. Each split holds the rule that it used.
    """
    if not run.done:
        return []
    is_point = isinstance(rule, Point)
    rivals = {point.label: run.with_rule(point) for point in (_MODE, _MEDIAN)}
    rivals = {rule.label: run} | rivals
    baseline = f"{rule.label if is_point else 'Interval'}, no predictors"
    rivals[baseline] = run.changed(Predictions.without_predictors)
    rows: tuple[tuple[Cell, ...], ...] = tuple(
        (label, *(metric_number(m, each.mean(m)) for m in REPORTED_METRICS))
        for label, each in rivals.items()
    )
    header = (f"Predictions, {heading}", *(METRICS[m] for m in REPORTED_METRICS))
    notes = () if is_point else tuple(_against_single_rank(run, rivals[_MODE.label]))

    scored = [own.row_scores() for own in run.outcomes]
    hits = np.concatenate([each["recall"] for each in scored])
    sizes = np.concatenate([each["mean_size"] for each in scored]).astype(np.intp)
    weights = np.concatenate([own.weights for own in run.outcomes])
    ranks = np.concatenate([own.ranks for own in run.outcomes])
    tables = [Table(header, rows, notes=(*notes, *run.shortfall()))]
    if not is_point:
        lines = _recall_by(sizes, hits, weights)
        by_size = tuple((str(size), share, recall) for size, share, recall in lines)
        tables.append(Table(("Interval size", "Share of rows", "Recall"), by_size))
    lines = _recall_by(ranks, hits, weights)
    by_rank = tuple((levels.names[rank], recall) for rank, _, recall in lines)
    return [*tables, Table(("Rank", "Recall"), by_rank, beside=not is_point)]


def _against_single_rank(run: Run, single: Run) -> Iterator[Phrase]:
    gain = run.test("f1", single)
    estimate, p = Number(gain.estimate, "signed"), PValue(gain.p_value)
    interval = Span.of(gain.conf_low, gain.conf_high)
    yield "Interval against most probable rank, F1: ", estimate, " ", interval
    if run.is_single:
        yield f"Paired t test over {run.test_units}, ", p
    else:
        signed = PValue(run.wilcoxon_p("f1", single))
        yield "Wilcoxon signed-rank ", signed, "; corrected for overlapping folds, ", p
    if math.isnan(gain.p_value):
        yield NO_SPREAD


def _recall_by(
    groups: Ints, hits: Floats, weights: Floats
) -> Iterator[tuple[int, Number, Number]]:
    """Yield each group that occurs, with its share of the rows and its recall."""
    totals, found = np.bincount(groups, weights), np.bincount(groups, weights * hits)
    for group in np.flatnonzero(totals):
        share, recall = totals[group] / totals.sum(), found[group] / totals[group]
        yield int(group), Number(share), Number(recall)
