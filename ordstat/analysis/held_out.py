"""Predictions for rows whose ranks are known, and their scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import OrdstatWarning
from ordstat.interval_rules.intervals import Intervals
from ordstat.interval_rules.long_posteriors import Posteriors, as_table
from ordstat.interval_rules.rules import Rule
from ordstat.interval_rules.scores import (
    OF_HITS,
    RowScores,
    count_floored,
    mean_scores,
    posterior_scores,
    scores_of_intervals,
)
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS

_MOST_UNSEEN = 0.1
"""Past this share of new values, a log loss would only count how many those are."""


class Scores(NamedTuple):
    """What a long study keeps of a split's `Predictions`."""

    scores: dict[str, float]
    problems: tuple[str, ...]
    n_floored: float
    n_ranges: float


@dataclass(frozen=True)
class Predictions:
    """One fitted model's posteriors for rows whose ranks are known."""

    posteriors: Posteriors
    rows: Ints
    bounds: Ranks
    weighting: Weights
    rule: Rule
    shares: Floats
    """Each rank's share of that model's training rows."""
    warnings: tuple[OrdstatWarning, ...] = ()
    groups: "pd.Series[Any] | None" = None
    """The rows' labels in any column that the rule goes by."""
    clusters: Ints | None = None
    """Those that a calibration must allow for."""
    reach: Ranks | None = None
    """If new values were rounded to ranks, those that an interval must span to hold them."""

    @property
    def weights(self) -> Floats:
        return self.weighting.total

    @property
    def proba(self) -> Floats:
        return as_table(self.posteriors)

    @cached_property
    def intervals(self) -> Intervals:
        return self.rule.intervals_of(self.posteriors, self.groups)

    def interval_scores(self, beta: float | None = None) -> RowScores:
        scores = scores_of_intervals(self.intervals, self.posteriors, self.bounds, beta)
        if self.reach is not None:
            low, high = self.reach
            is_held = (self.intervals.lower <= low) & (high <= self.intervals.upper)
            is_held |= self.bounds.is_range
            scores = {k: v * is_held if k in OF_HITS else v for k, v in scores.items()}
        return scores

    def row_scores(self, beta: float | None = None) -> RowScores:
        scores = self.interval_scores(beta)
        own = self.rule.own_scores(self.posteriors, self.bounds)
        scores = {**scores, **posterior_scores(self.posteriors, self.bounds), **own}
        if len(self.shares) > MANY_RANKS and self._share_unseen > _MOST_UNSEEN:
            scores["log_loss"] = np.full(len(self.rows), np.nan)
        return scores

    @property
    def _share_unseen(self) -> float:
        """The share of the rows whose rank or range no training row has."""
        below = np.append(0, (self.shares > 0).cumsum())
        is_unseen = below[self.bounds.high + 1] == below[self.bounds.low]
        return float(np.average(is_unseen, weights=self.weights))

    @cached_property
    def scores(self) -> dict[str, float]:
        return mean_scores(self.row_scores(), self.weights)

    @property
    def problems(self) -> tuple[str, ...]:
        """The kinds of warning that the fit ran into."""
        return tuple(dict.fromkeys(type(each).__name__ for each in self.warnings))

    @property
    def n_floored(self) -> float:
        return count_floored(self.posteriors, self.bounds, self.weighting.frequency)

    @property
    def n_ranges(self) -> float:
        return float(self.weighting.frequency @ self.bounds.is_range)

    def cells(self) -> tuple[Ints, Ints, Ints, Floats]:
        """Return the interval's ends, the rank and a weight, for each rank that a row may have."""
        rows, ranks, weights = np.arange(len(self.rows)), self.bounds.low, self.weights
        if not self.bounds.are_exact:
            given = self.bounds.given(self.proba)
            rows, ranks = np.nonzero(given)
            weights = weights[rows] * given[rows, ranks]
        return self.intervals.lower[rows], self.intervals.upper[rows], ranks, weights

    def recall_sums(self) -> Floats:
        """Sum all the weights and those of hits, by the interval's size and then by true rank."""
        lower, upper, ranks, weights = self.cells()
        hits, size = (
            weights * ((lower <= ranks) & (ranks <= upper)),
            len(self.shares) + 1,
        )
        return np.array(
            [
                [np.bincount(groups, each, size) for each in (weights, hits)]
                for groups in (upper - lower + 1, ranks)
            ],
            dtype=float,
        )

    def kept(self, keeps_rows: bool) -> "Predictions | Scores":
        """Score them now, so that a failure belongs to its split and workers do the work."""
        scores = Scores(self.scores, self.problems, self.n_floored, self.n_ranges)
        return self if keeps_rows else scores

    def with_rule(self, rule: Rule) -> "Predictions":
        return replace(self, rule=rule)

    def without_predictors(self) -> "Predictions":
        posteriors = self.posteriors
        if isinstance(posteriors, np.ndarray):
            posteriors = np.broadcast_to(self.shares, posteriors.shape)
        else:
            posteriors = posteriors.with_shares(self.shares)
        rule = self.rule.for_shares(self.shares)
        return replace(self, posteriors=posteriors, rule=rule, warnings=())
