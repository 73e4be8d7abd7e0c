"""Predictions for rows whose ranks are known, and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.decision.rules import Rule
from ordstat.decision.scores import (
    RowScores,
    count_floored,
    interval_scores,
    mean_scores,
    posterior_scores,
)
from ordstat.errors import OrdstatWarning


@dataclass(frozen=True)
class Batch:
    """One fitted model's posteriors for rows whose ranks are known."""

    proba: Floats
    rows: Ints
    ranks: Ints
    counts: Floats
    rule: Rule
    shares: Floats
    """Of the ranks in that model's training rows."""
    problems: tuple[OrdstatWarning, ...] = ()
    sampling: Floats | None = None

    @property
    def weights(self) -> Floats:
        return self.counts if self.sampling is None else self.counts * self.sampling

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        """All their rows, with the first one's rule and shares."""
        parts = ["proba", "rows", "ranks", "counts"]
        parts += ["sampling"] * (batches[0].sampling is not None)
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(b, name) for b in batches]) for name in parts
        }
        return replace(batches[0], **arrays)

    def row_scores(self, beta: float | None = None) -> RowScores:
        intervals = self.rule.intervals(self.proba)
        scores = interval_scores(intervals, self.ranks, beta)
        return {**scores, **posterior_scores(self.proba, self.ranks)}

    def scores(self, beta: float | None = None) -> dict[str, float]:
        return mean_scores(self.row_scores(beta), self.weights)

    def under(self, rule: Rule) -> "Batch":
        return replace(self, rule=rule)

    def without_predictors(self) -> "Batch":
        proba = np.broadcast_to(self.shares, self.proba.shape)
        return replace(
            self, proba=proba, rule=self.rule.for_shares(self.shares), problems=()
        )


@dataclass(frozen=True)
class Scored:
    """What is kept of one split. Long studies leave out the rows."""

    scores: Mapping[str, float]
    problems: tuple[str, ...]
    """The kinds of warning that the fit ran into."""
    n_floored: float
    batch: Batch | None

    @classmethod
    def of(cls, batch: Batch, keep_rows: bool = True) -> "Scored":
        kinds = tuple(
            dict.fromkeys(type(problem).__name__ for problem in batch.problems)
        )
        floored = count_floored(batch.proba, batch.ranks, batch.counts)
        return cls(batch.scores(), kinds, floored, batch if keep_rows else None)
