"""Scores of intervals and of posteriors. Distances count rank positions.

A row whose rank is a range has the score that is expected of it, given that range and its own
posterior. Its log loss is that of the whole range.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.interval_rules.intervals import Intervals
from ordstat.interval_rules.long_posteriors import (
    Posteriors,
    as_table,
    between,
    in_runs,
)
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import check_choice

PROBABILITY_FLOOR = 1e-15

RowScores: TypeAlias = Mapping[str, Floats]
"""For each metric, its value in every row."""

METRICS = {
    "f1": "F1",
    "recall": "Recall",
    "precision": "Precision",
    "mean_size": "Size",
    "linear_loss": "Linear loss",
    "log_loss": "Log loss",
    "rps": "RPS",
}

OF_HITS = ("f1", "recall", "precision", "f_beta")
"""The scores that are zero unless the interval holds the outcome."""

REFERRAL_METRICS = {"referred": "Referred", "error_rate": "Error rate"}
"""The share of the rows that a `Referral` refers, and that of errors among the rest."""


def sign_of(metric: str) -> int:
    """Return 1 if more of the metric is better, and -1 if less is."""
    check_choice("metric", metric, METRICS)
    return 1 if metric in ("f1", "recall", "precision") else -1


def rank_distances(n_ranks: int) -> Floats:
    return abs(np.subtract.outer(range(n_ranks), range(n_ranks))) * 1.0


def f_beta_reward(sizes: Ints, beta: float) -> Floats:
    """Return the F-beta of an interval that holds the true rank."""
    return (1.0 + beta**2) / (beta**2 + sizes)


def interval_scores(
    intervals: Intervals, ranks: Ints, beta: float | None = None
) -> RowScores:
    hit = ((intervals.lower <= ranks) & (ranks <= intervals.upper)).astype(float)
    sizes = intervals.sizes
    scores = {
        "f1": hit * f_beta_reward(sizes, 1.0),
        "recall": hit,
        "precision": hit / sizes,
        "mean_size": sizes.astype(float),
        "linear_loss": np.abs((intervals.lower + intervals.upper) / 2 - ranks),
    }
    if beta is not None:
        scores["f_beta"] = hit * f_beta_reward(sizes, beta)
    return scores


def scores_of_intervals(
    intervals: Intervals, proba: Posteriors, bounds: Ranks, beta: float | None = None
) -> RowScores:
    return expected(partial(interval_scores, intervals, beta=beta), proba, bounds)


def expected(
    scores_at: Callable[[Ints], RowScores], proba: Posteriors, bounds: Ranks
) -> RowScores:
    """Average each row's scores over its range. `scores_at` must broadcast the ranks."""
    if bounds.are_exact:
        return scores_at(bounds.low)
    given = bounds.given(as_table(proba)).T
    by_rank = scores_at(np.arange(len(given))[:, None])
    return {
        name: (values * given).sum(axis=0) if values.ndim == 2 else values
        for name, values in by_rank.items()
    }


def posterior_scores(proba: Posteriors, ranks: Ints | Ranks) -> RowScores:
    """Return the log loss, and the ranked probability score summed over the cuts."""
    return {name: losses(proba, Ranks.of(ranks)) for name, losses in LOSSES.items()}


def log_losses(proba: Posteriors, bounds: Ranks) -> Floats:
    return np.asarray(-np.log(np.maximum(between(proba, bounds), PROBABILITY_FLOOR)))


def ranked_probability_scores(proba: Posteriors, bounds: Ranks) -> Floats:
    if bounds.are_exact and not isinstance(proba, np.ndarray):
        return proba.rps(bounds.low)
    return np.concatenate(
        [_rps(part, bounds.take(run)) for run, part in in_runs(proba)]
    )


LOSSES = {"log_loss": log_losses, "rps": ranked_probability_scores}
"""The scores that need no rule, each as a function that gives its value in every row."""


def _rps(proba: Floats, bounds: Ranks) -> Floats:
    below = proba.cumsum(axis=1)
    if bounds.are_exact:
        reached = np.arange(proba.shape[1]) >= bounds.low[:, None]
        squares = (below - reached) ** 2
    else:
        chances = bounds.given(proba).cumsum(axis=1)
        squares = (below - chances) ** 2 + chances * (1 - chances)
    return np.asarray(squares.sum(axis=1))


def count_floored(proba: Posteriors, bounds: Ranks, weights: Floats) -> float:
    """Count the rows whose log loss was computed from the probability floor."""
    return float(weights[between(proba, bounds) < PROBABILITY_FLOOR].sum())


def mean_scores(scores: RowScores, weights: Floats) -> dict[str, float]:
    means = {name: float(np.average(scores[name], weights=weights)) for name in scores}
    return with_error_rate(means)


def with_error_rate(means: Mapping[str, float]) -> dict[str, float]:
    """Turn any share of wrong decisions in all the rows into that in the decided ones."""
    scores = dict(means)
    if "wrong" in scores:
        wrong, decided = scores.pop("wrong"), 1 - scores["referred"]
        scores["error_rate"] = wrong / decided if decided > 1e-12 else np.nan
    return scores
