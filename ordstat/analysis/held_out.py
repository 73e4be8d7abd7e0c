"""Predictions for rows whose ranks are known, and their scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.errors import OrdstatWarning
from ordstat.interval_rules.intervals import Intervals
from ordstat.interval_rules.rules import Rule
from ordstat.interval_rules.scores import (
    RowScores,
    count_floored,
    interval_scores,
    mean_scores,
    posterior_scores,
)
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats, Ints


class Scores(NamedTuple):
    """What a long study keeps of a split's `Predictions`."""

    scores: dict[str, float]
    problems: tuple[str, ...]
    n_floored: float


@dataclass(frozen=True)
class Predictions:
    """One fitted model's posteriors for rows whose ranks are known."""

    proba: Floats
    rows: Ints
    ranks: Ints
    weighting: Weights
    rule: Rule
    shares: Floats
    """Each rank's share of that model's training rows."""
    warnings: tuple[OrdstatWarning, ...] = ()
    groups: "pd.Series[Any] | None" = None
    """The rows' labels in any column that the rule goes by."""
    clusters: Ints | None = None
    """Those that a calibration must allow for."""

    @property
    def weights(self) -> Floats:
        return self.weighting.total

    @cached_property
    def intervals(self) -> Intervals:
        return self.rule.intervals_in(self.proba, self.groups)

    def row_scores(self, beta: float | None = None) -> RowScores:
        scores = interval_scores(self.intervals, self.ranks, beta)
        own = self.rule.own_scores(self.proba, self.ranks)
        return {**scores, **posterior_scores(self.proba, self.ranks), **own}

    @cached_property
    def scores(self) -> dict[str, float]:
        return mean_scores(self.row_scores(), self.weights)

    @property
    def problems(self) -> tuple[str, ...]:
        """The kinds of warning that the fit ran into."""
        return tuple(dict.fromkeys(type(each).__name__ for each in self.warnings))

    @property
    def n_floored(self) -> float:
        return count_floored(self.proba, self.ranks, self.weighting.frequency)

    def kept(self, keeps_rows: bool) -> "Predictions | Scores":
        """Score them now, so that a failure belongs to its split and workers do the work."""
        scores = Scores(self.scores, self.problems, self.n_floored)
        return self if keeps_rows else scores

    def with_rule(self, rule: Rule) -> "Predictions":
        return replace(self, rule=rule)

    def without_predictors(self) -> "Predictions":
        proba = np.broadcast_to(self.shares, self.proba.shape)
        rule = self.rule.for_shares(self.shares)
        return replace(self, proba=proba, rule=rule, warnings=())
