"""What the rules that set a threshold on rows of known rank have in common."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import counted
from ordstat.interval_rules.rules import KnownRows, Rule
from ordstat.system.arrays import Floats, Ints


@dataclass(frozen=True)
class CalibrationRows:
    """Posteriors for rows that the model was not fitted to, with their true ranks."""

    proba: Floats
    bounds: Ranks
    weights: Floats
    groups: "pd.Series[Any] | None" = None
    """Their labels in the column that the rule goes by."""
    clusters: Ints | None = None
    """Rows that share one may be correlated, and new rows will come from other clusters."""
    reach: Ranks | None = None
    """If values were rounded to ranks, those that an interval must span to hold them."""

    @classmethod
    def of(cls, parts: Sequence[KnownRows]) -> "CalibrationRows":
        groups = [each.groups for each in parts if each.groups is not None]
        clusters = [each.clusters for each in parts if each.clusters is not None]
        return cls(
            np.concatenate([each.proba for each in parts]),
            Ranks.joined([each.bounds for each in parts]),
            np.concatenate([each.weights for each in parts]),
            pd.concat(groups) if groups else None,
            np.concatenate(clusters) if clusters else None,
            Ranks.joined([each.reach or each.bounds for each in parts]),
        )

    @classmethod
    def of_shares(cls, shares: Floats) -> "CalibrationRows":
        """The shares stand for a population, so there is no sampling error to allow for."""
        ranks = np.flatnonzero(shares > 0)
        proba = np.tile(shares, (len(ranks), 1))
        return cls(proba, Ranks.exactly(ranks), 1e15 * shares[ranks])

    def take(self, rows: Ints) -> "CalibrationRows":
        return CalibrationRows(
            self.proba[rows],
            self.bounds.take(rows),
            self.weights[rows],
            None if self.groups is None else self.groups.iloc[rows],
            None if self.clusters is None else self.clusters[rows],
            self.reach and self.reach.take(rows),
        )

    @property
    def n_clusters(self) -> int:
        return 0 if self.clusters is None else len(np.unique(self.clusters))

    def design_effect(self, flags: Floats) -> float:
        """Return how many of these rows tell as much of a share as one independent row.

        A single cluster shows nothing of how clusters differ, so it counts as one row.
        """
        if self.clusters is None:
            return 1.0
        codes, weights = np.unique(self.clusters, return_inverse=True)[1], self.weights
        sizes = np.bincount(codes, weights)
        most = max(float(sizes @ sizes / sizes.sum()), 1.0)
        if len(sizes) == 1:
            return most
        deviations = flags - np.average(flags, weights=weights)
        if not (within := weights @ deviations**2) > 0:
            return 1.0
        totals = np.bincount(codes, weights * deviations)
        between = totals @ totals * len(sizes) / (len(sizes) - 1)
        return float(np.clip(between / within, 1, most))


class Calibratable(Rule):
    """A rule that `Fit.calibrate` can set on held-out rows, and else cross-validation does."""

    @property
    @abstractmethod
    def has_guarantee(self) -> bool:
        """Whether it promises a rate, which takes held-out rows that weigh alike."""

    @abstractmethod
    def calibrated(
        self, rows: CalibrationRows, labels: Sequence[Hashable], *, is_held_out: bool
    ) -> Rule: ...

    def tuned(self, folds: Sequence[KnownRows], labels: Sequence[Hashable]) -> Rule:
        if not self.needs_tuning:
            return self
        return self.calibrated(CalibrationRows.of(folds), labels, is_held_out=False)


@dataclass(frozen=True)
class Calibrated(Rule):
    """A rule whose threshold has been set."""

    is_held_out: bool = field(default=False, kw_only=True)
    n_clusters: int = field(default=0, kw_only=True)
    for_known_groups: bool | None = field(default=None, kw_only=True)
    """In a mixed model, whether its rows were all of known groups, or none was."""

    @property
    def of_clusters(self) -> str:
        if not self.n_clusters:
            return ""
        return f"That allows for their {counted(self.n_clusters, 'cluster')}."

    @property
    def rows_like_them(self) -> str:
        if self.for_known_groups is None:
            return "rows like them"
        return f"rows like them of {'known' if self.for_known_groups else 'new'} groups"


def for_groups(rule: Rule, are_known: bool | None) -> Rule:
    """Record which groups a mixed model's rule was set for. Known ones have sharper posteriors."""
    if not (isinstance(rule, Calibrated) and rule.uncalibrated.needs_tuning):
        return rule
    return replace(rule, for_known_groups=are_known)


def has_guarantee(rule: Rule) -> bool:
    return isinstance(rule, Calibratable) and rule.has_guarantee
