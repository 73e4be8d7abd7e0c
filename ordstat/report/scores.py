"""How well a fit predicts: its scores beside their baselines, triage, and their plots."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.analysis.held_out import Predictions
from ordstat.data.ranks.bounds import Ranks
from ordstat.data.ranks.levels import Levels
from ordstat.effects.outcomes import scale_scores
from ordstat.interval_rules.intervals import bar_position, triage
from ordstat.interval_rules.rules import Point, Rule
from ordstat.interval_rules.scores import METRICS, RowScores, expected
from ordstat.notes import Note
from ordstat.prediction.cross_validation import MOST_RANKS_REPORTED
from ordstat.prediction.performance import cumulative_calibration
from ordstat.prediction.pooled_scores import SETTLED
from ordstat.prediction.run import RANGES_SHARED, Run
from ordstat.report.estimates import decimals_for
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS
from ordstat.tables.cells import Cell, Footnote, Number, Phrase, PValue, Span
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


TOO_MANY_RANKS = Note(
    "too_many_ranks",
    f"With more than {MOST_RANKS_REPORTED} ranks the interval report is left out.",
    "This model or rule would take long for it. ordstat.evaluate() gives the scores.",
    for_readers="",
)
REPORTED_METRICS = ("f1", "recall", "mean_size", "linear_loss", "log_loss")
METRICS_OF_MANY_RANKS = ("rps", "recall", "mean_size", "linear_loss")
SCORES_DEFINED = (
    "Recall is the share of predicted intervals that hold the true rank, and size is their mean "
    "number of ranks. F1 rewards both: it averages 2 / (size + 1) for a hit, and 0 for a miss."
)
NO_SPREAD = (
    "A t test is n/a if a score is, if there are too few splits or rows, or if the difference "
    "never varies."
)
_OF_REFERRALS = {"referred": "Rows referred", "error_rate": "Errors among the rest"}
_MODE, _MEDIAN = Point("mode"), Point("median")


def fewer_digits(metric: str) -> int:
    return int(metric == "mean_size")


def metric_number(metric: str, value: float, **options: Any) -> Number:
    return Number(value, fewer=fewer_digits(metric), **options)


def interval_report(
    run: Run,
    rule: Rule,
    levels: Levels,
    heading: str,
    alpha: float = 0.05,
    ranks: Sequence[str] | None = None,
) -> list[Table]:
    """Tabulate the scores beside their baselines, and recall by size and by rank.

    `rule` is as the user gave it. Each split holds the rule that it used. `ranks` are any
    other names for the levels.
    """
    if not run.done:
        return []
    if len(levels) > MANY_RANKS and "referred" not in run.metrics:
        return [_of_many_ranks(run, rule, levels, heading, alpha)]
    ranks = levels.names if ranks is None else ranks
    runs = {label: run.changed(way) for label, way in ways_compared(rule).items()}
    runs[rule.label] = run  # its intervals may be known already
    is_point = isinstance(rule, Point)
    notes: list[Phrase] = []
    if not run.has_training_rows:  # on those, even noise seems to help
        notes += _against_no_predictors(
            run, run.changed(Predictions.without_predictors), alpha
        )
        if not (is_point or "referred" in run.metrics or run.leans_on_model("f1")):
            notes += _against_single_rank(run, runs[_MODE.label], alpha)
    by_size, by_rank = np.sum([each.recall_sums() for each in run.outcomes], axis=0)
    notes += (*run.range_note(), *run.shortfall())
    means = {
        label: {m: each.mean(m) for m in each.metrics} for label, each in runs.items()
    }
    return interval_tables(means, rule, by_size, by_rank, ranks, heading, tuple(notes))


def _of_many_ranks(
    run: Run, rule: Rule, levels: Levels, heading: str, alpha: float
) -> Table:
    """Score the intervals in the outcome's own units, since a count of its values says little."""
    values, null = scale_scores(levels), run.changed(Predictions.without_predictors)
    rows: list[tuple[Cell, ...]] = []
    for label, each in {rule.label: run, _baseline_label(rule): null}.items():
        sums = np.sum([_in_own_units(one, values) for one in each.outcomes], axis=0)
        recall, width, error = sums[1:] / sums[0]
        least = decimals_for(error)
        rows.append(
            (
                label,
                Number(recall),
                Number(width, least=least),
                Number(error, least=least),
            )
        )
    unit = "the outcome's units" if levels.are_numbers else "ranks"
    notes: list[Footnote] = [
        "Recall is the share of predicted intervals that hold the true value. The mean width and "
        f"the predicted median's mean absolute error are in {unit}."
    ]
    if not (run.has_training_rows or run.leans_on_model("rps")):
        notes += _against_no_predictors(run, null, alpha, "rps")
    if run.n_ranges:
        notes.append(f"{RANGES_SHARED}.")
    notes += run.shortfall()
    header = f"Predictions, {heading}", "Recall", "Width", "Median's error"
    return Table(header, tuple(rows), notes=tuple(notes))


def _in_own_units(predictions: Predictions, values: Floats) -> Floats:
    """Sum the weights, and the weighted hits, widths and errors of the median."""
    intervals, posteriors = predictions.intervals, predictions.posteriors
    medians = values[_MEDIAN.intervals_of(posteriors).lower]

    def error_at(ranks: Ints) -> RowScores:
        return {"error": abs(values[ranks] - medians)}

    scores = {
        **expected(error_at, posteriors, predictions.bounds),
        **predictions.interval_scores(),
    }
    widths = values[intervals.upper] - values[intervals.lower]
    by_row = np.ones(len(widths)), scores["recall"], widths, scores["error"]
    return np.array(by_row) @ predictions.weights


def _baseline_label(rule: Rule) -> str:
    return f"{rule.label.partition(' (')[0]}, no predictors"


def ways_compared(rule: Rule) -> dict[str, Callable[[Predictions], Predictions]]:
    """Map each line of the report to how it comes from the model's predictions."""
    points = {p.label: partial(Predictions.with_rule, rule=p) for p in (_MODE, _MEDIAN)}
    return {
        rule.label: lambda predictions: predictions,
        **points,
        _baseline_label(rule): Predictions.without_predictors,
    }


def interval_tables(
    means: Mapping[str, Any],
    rule: Rule,
    by_size: Floats,
    by_rank: Floats,
    ranks: Sequence[str],
    heading: str,
    notes: tuple[Footnote, ...] = (),
) -> list[Table]:
    """Tabulate the scores. `by_size` and `by_rank` hold all weights, then those of hits."""
    rows: tuple[tuple[Cell, ...], ...] = tuple(
        (label, *(metric_number(m, scores[m]) for m in REPORTED_METRICS))
        for label, scores in means.items()
    )
    header = (f"Predictions, {heading}", *(METRICS[m] for m in REPORTED_METRICS))
    tables = [Table(header, rows, notes=(SCORES_DEFINED, *notes))]
    of_rule, is_point = means[rule.label], isinstance(rule, Point)
    if "referred" in of_rule:
        shares = tuple((name, Number(of_rule[m])) for m, name in _OF_REFERRALS.items())
        tables.append(Table(("Referral", "Share"), shares))
    if len(ranks) > MANY_RANKS:
        return tables
    if not (is_point or "referred" in of_rule):
        lines = tuple(
            (str(size), share, hit) for size, share, hit in _recall_by(*by_size)
        )
        tables.append(Table(("Interval size", "Share of rows", "Recall"), lines))
    recalls = tuple((ranks[rank], recall) for rank, _, recall in _recall_by(*by_rank))
    return [*tables, Table(("Rank", "Recall"), recalls, beside=not is_point)]


def _against_no_predictors(
    run: Run, null: Run, alpha: float, metric: str = "log_loss"
) -> Iterator[Phrase]:
    """Test for a gain alone, since useless predictors really do a little harm."""
    if np.allclose(run.values(metric), null.values(metric), rtol=1e-6):
        return  # there are none
    loss = run.test(metric, null, alpha)
    p_value = loss.p_value / 2 if loss.estimate < 0 else 1 - loss.p_value / 2
    estimate = Number(loss.estimate, "signed")
    interval = Span.of(loss.conf_low, loss.conf_high)
    name = "log loss" if metric == "log_loss" else METRICS[metric]
    yield f"Model against no predictors, {name}: ", estimate, " ", interval
    method = "corrected for overlapping folds"
    if run.is_single:
        method = f"paired over {run.test_units}"
    yield f"One-sided t test that the predictors help, {method}, ", PValue(p_value)


def _against_single_rank(run: Run, single: Run, alpha: float) -> Iterator[Phrase]:
    gain = run.test("f1", single, alpha)
    estimate, p = Number(gain.estimate, "signed"), PValue(gain.p_value)
    interval = Span.of(gain.conf_low, gain.conf_high)
    yield "Interval against most probable rank, F1: ", estimate, " ", interval
    if run.is_single:
        yield f"Paired t test over {run.test_units}, ", p
    elif run.retests_rows:
        yield "T test corrected for overlapping folds, ", p
    else:
        signed = PValue(run.wilcoxon_p("f1", single))
        yield "Wilcoxon signed-rank ", signed, "; corrected for overlapping folds, ", p
    if math.isnan(gain.p_value):
        yield NO_SPREAD


def _recall_by(totals: Floats, hits: Floats) -> Iterator[tuple[int, Number, Number]]:
    """Yield each group that occurs, with its share of the rows and its recall."""
    for group in np.flatnonzero(totals):
        share, recall = totals[group] / totals.sum(), hits[group] / totals[group]
        yield int(group), Number(share), Number(recall)


def triage_table(run: Run, rule: Rule, labels: list[Hashable], bar: Hashable) -> Table:
    place = bar_position(bar, labels)
    run.announce_failures()
    by_split = [
        triage(
            outcome.intervals,
            outcome.posteriors,
            outcome.bounds,
            outcome.weights,
            place,
        )
        for outcome in run.outcomes
    ]
    totals, errors = np.sum([(each.totals, each.errors) for each in by_split], axis=0)
    names = (
        f"Wholly below {bar}",
        f"Wholly at or above {bar}",
        "Across it: to an expert",
    )
    rows: list[tuple[Cell, ...]] = []
    for name, total, wrong in zip(names, totals, errors, strict=True):
        share, rate = total / totals.sum(), wrong / total if total else np.nan
        rows.append((name, Number(total, "count"), Number(share), Number(rate)))
    note = (
        f"{rule.label}; {run.heading}. An error is a true rank on the other side of the "
        "bar. Across it, the rate is what taking the likelier side would give."
    )
    header = ("Interval", "Rows", "Share", "Error rate")
    notes = (
        note,
        *run.question_note(),
        *run.range_note(),
        *run.shortfall(),
        *run.caveats,
    )
    return Table(header, tuple(rows), title=f"Triage at {bar}", notes=notes)


def plot_intervals(run: Run, rule: Rule, levels: Levels, ax: Any) -> "Axes":
    from ordstat.report.plots import scores

    run.announce_failures()
    cells = map(
        np.concatenate, zip(*(each.cells() for each in run.outcomes), strict=True)
    )
    table = pd.DataFrame(
        dict(zip(("lower", "upper", "rank", "weight"), cells, strict=True))
    )
    counts = table.groupby(["lower", "upper", "rank"]).sum().reset_index()
    title = f"{rule.label} in grey\n{run.heading}"
    return scores.plot_intervals(counts, levels.names, title, ax)


def plot_calibration(run: Run, names: Sequence[str], bins: int, ax: Any) -> "Axes":
    from ordstat.report.plots import scores

    run.announce_failures()
    outcomes = run.outcomes
    ranks = Ranks.joined([each.bounds for each in outcomes]).exact(
        "A calibration plot", SETTLED
    )
    weights = np.concatenate([each.weights for each in outcomes])
    points = cumulative_calibration(
        [each.posteriors for each in outcomes], ranks, weights, bins
    )
    return scores.plot_calibration(points, names, run.heading, ax)
