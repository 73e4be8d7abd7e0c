"""The prediction half of a summary: intervals beside their baselines."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.decision.rules import Point
from ordstat.decision.scores import METRIC_LABELS, PROBABILITY_FLOOR, count_floored
from ordstat.errors import counted, listed
from ordstat.inference.differences import (
    Difference,
    corrected_difference,
    row_difference,
)
from ordstat.inference.rank_tests import signed_rank
from ordstat.levels import Levels
from ordstat.pipeline.assessment import Batch
from ordstat.resampling.loop import Record
from ordstat.tables.cells import Cell, Number, Phrase, PValue, Span
from ordstat.tables.table import Table

MOST_RANKS_REPORTED = 200
REPORTED_METRICS = ("f1", "recall", "mean_size", "linear_loss", "log_loss")
_MODE, _MEDIAN = Point("mode"), Point("median")


def score_cell(metric: str, value: float) -> Number:
    return Number(value, fewer=int(metric == "mean_size"))


def fold_report(
    records: Sequence[Record[Batch]], levels: Levels, heading: str
) -> list[Table]:
    """Means over the splits, and the interval against the single rank across them."""
    done = [record for record in records if record.outcome]
    batches = [record.outcome for record in done if record.outcome]
    if not batches:
        return []
    notes: list[Phrase] = []
    if not isinstance(batches[0].rule, Point):
        interval, single = (
            np.array([batch.scores()["f1"] for batch in each])
            for each in (batches, [batch.under(_MODE) for batch in batches])
        )
        ratio = sum(r.test.size for r in done) / sum(r.n_train for r in done)
        corrected = corrected_difference(interval - single, ratio)
        notes = [
            _gain(corrected),
            (
                "Wilcoxon signed-rank ",
                PValue(signed_rank(interval, single).pvalue),
                "; corrected for overlapping folds, ",
                PValue(corrected.p_value),
            ),
        ]
    return _tables(batches, levels, heading, notes)


def row_report(batch: Batch, levels: Levels, heading: str) -> list[Table]:
    """One test set, with the interval against the single rank row by row."""
    notes: list[Phrase] = []
    if not isinstance(batch.rule, Point):
        gains = batch.row_scores()["f1"] - batch.under(_MODE).row_scores()["f1"]
        paired = row_difference(gains, batch.weights)
        notes = [_gain(paired), ("Paired t test over rows, ", PValue(paired.p_value))]
    return _tables([batch], levels, heading, notes)


def split_notes(records: Sequence[Record[Batch]]) -> Iterator[str]:
    """Splits that failed or ran into trouble, counted and named."""
    failed = [place for place, record in enumerate(records, 1) if record.failure]
    if failed:
        yield (
            f"The fit failed in {len(failed)} of {counted(len(records), 'split')} "
            f"({listed(map(str, failed))}), which the scores leave out. The first "
            f"error: {records[failed[0] - 1].failure}"
        )
    kinds = Counter(
        kind
        for record in records
        if record.outcome
        for kind in dict.fromkeys(type(p).__name__ for p in record.outcome.problems)
    )
    if kinds:
        counts = (f"{kind} in {n}" for kind, n in kinds.items())
        yield f"Among the {counted(len(records), 'split')}: {listed(counts)}. All are scored."


def floor_notes(batches: Sequence[Batch], whose: str = "") -> Iterator[str]:
    if floored := sum(count_floored(b.proba, b.ranks, b.weights) for b in batches):
        yield (
            f"In {counted(floored, 'row')} the true rank had a probability below "
            f"{PROBABILITY_FLOOR:g}{whose}; log loss counts it as that floor."
        )


def _gain(difference: Difference) -> Phrase:
    return (
        "Interval against most probable rank, F1: ",
        Number(difference.estimate, "signed"),
        " ",
        Span.of(difference.conf_low, difference.conf_high),
    )


def _tables(
    batches: Sequence[Batch], levels: Levels, heading: str, notes: list[Phrase]
) -> list[Table]:
    rule = batches[0].rule
    is_point = isinstance(rule, Point)
    rivals = {rule.label: batches}
    rivals |= {
        point.label: [b.under(point) for b in batches] for point in (_MODE, _MEDIAN)
    }
    baseline = f"{rule.label if is_point else 'Interval'}, no predictors"
    rivals[baseline] = [batch.without_predictors() for batch in batches]
    rows: list[tuple[Cell, ...]] = []
    for label, each in rivals.items():
        scores = [batch.scores() for batch in each]
        means = {m: float(np.mean([s[m] for s in scores])) for m in REPORTED_METRICS}
        rows.append((label, *(score_cell(*item) for item in means.items())))
    header = (f"Predictions, {heading}", *(METRIC_LABELS[m] for m in REPORTED_METRICS))
    overall = Table(header, tuple(rows), notes=(*notes, *floor_notes(batches)))

    scored = [batch.row_scores() for batch in batches]
    hits, sizes = (
        np.concatenate([s[m] for s in scored]) for m in ("recall", "mean_size")
    )
    weights = np.concatenate([batch.weights for batch in batches])
    ranks = np.concatenate([batch.ranks for batch in batches])
    by_size = tuple(
        (str(size), Number(share), recall)
        for size, share, recall in _recall_by(sizes.astype(np.intp), hits, weights)
    )
    by_rank = tuple(
        (levels.names[r], recall) for r, _, recall in _recall_by(ranks, hits, weights)
    )
    return [
        overall,
        *(
            []
            if is_point
            else [Table(("Interval size", "Share of rows", "Recall"), by_size)]
        ),
        Table(("Rank", "Recall"), by_rank, beside=not is_point),
    ]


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
