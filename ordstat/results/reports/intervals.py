"""The prediction half of a summary: intervals beside their baselines."""

import math
from collections.abc import Iterator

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


def interval_report(run: Run, rule: Rule, levels: Levels, heading: str) -> list[Table]:
    """`rule` is as the user gave it; each split holds the one that it used."""
    if not run.done:
        return []
    is_point = isinstance(rule, Point)
    rivals = {point.label: run.with_rule(point) for point in (_MODE, _MEDIAN)}
    rivals = {rule.label: run} | rivals
    baseline = f"{rule.label if is_point else 'Interval'}, no predictors"
    rivals[baseline] = run.changed(Predictions.without_predictors)
    rows: tuple[tuple[Cell, ...], ...] = tuple(
        (
            label,
            *(Number(each.mean(m), fewer=fewer_digits(m)) for m in REPORTED_METRICS),
        )
        for label, each in rivals.items()
    )
    header = (f"Predictions, {heading}", *(METRICS[m] for m in REPORTED_METRICS))
    notes = () if is_point else tuple(_against_single_rank(run, rivals[_MODE.label]))

    scored = [own.row_scores() for own in run.outcomes]
    hits, sizes = (
        np.concatenate([s[m] for s in scored]) for m in ("recall", "mean_size")
    )
    weights = np.concatenate([own.weights for own in run.outcomes])
    ranks = np.concatenate([own.ranks for own in run.outcomes])
    by_size = tuple(
        (str(size), Number(share), recall)
        for size, share, recall in _recall_by(sizes.astype(np.intp), hits, weights)
    )
    by_rank = tuple(
        (levels.names[r], recall) for r, _, recall in _recall_by(ranks, hits, weights)
    )
    return [
        Table(header, rows, notes=(*notes, *run.shortfall())),
        *(
            []
            if is_point
            else [Table(("Interval size", "Share of rows", "Recall"), by_size)]
        ),
        Table(("Rank", "Recall"), by_rank, beside=not is_point),
    ]


def _against_single_rank(run: Run, single: Run) -> Iterator[Phrase]:
    gain = run.test("f1", single)
    yield (
        "Interval against most probable rank, F1: ",
        Number(gain.estimate, "signed"),
        " ",
        Span.of(gain.conf_low, gain.conf_high),
    )
    if run.is_single:
        yield (
            f"Paired t test over {'rows' if run.groups is None else 'groups'}, ",
            PValue(gain.p_value),
        )
    else:
        wilcoxon = PValue(run.signed_rank_p("f1", single))
        yield (
            "Wilcoxon signed-rank ",
            wilcoxon,
            "; corrected for overlapping folds, ",
            PValue(gain.p_value),
        )
    if math.isnan(gain.p_value):
        yield NO_SPREAD


def _recall_by(
    groups: Ints, hits: Floats, weights: Floats
) -> Iterator[tuple[int, float, Cell]]:
    totals, found = np.bincount(groups, weights), np.bincount(groups, weights * hits)
    for group in np.flatnonzero(totals):
        yield (
            int(group),
            totals[group] / totals.sum(),
            Number(found[group] / totals[group]),
        )
