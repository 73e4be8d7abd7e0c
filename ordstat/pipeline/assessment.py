"""Predictions for rows with known ranks, from a split or from new data."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import read_weights
from ordstat.decision.rules import Rule
from ordstat.decision.scores import (
    RowScores,
    interval_scores,
    mean_scores,
    posterior_scores,
)
from ordstat.errors import DataError, OrdstatWarning
from ordstat.formula.sample import Response, Sample
from ordstat.pipeline.specification import Specification
from ordstat.pipeline.training import Trained, train
from ordstat.resampling.loop import Record, run_splits
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import Cases, Scheme


@dataclass(frozen=True)
class Batch:
    """One fitted model's posteriors for rows whose ranks are known."""

    proba: Floats
    ranks: Ints
    weights: Floats
    rule: Rule
    shares: Floats
    """Of the ranks in that model's training rows."""
    problems: tuple[OrdstatWarning, ...] = ()

    def row_scores(self, beta: float | None = None) -> RowScores:
        intervals = self.rule.intervals(self.proba)
        scores = interval_scores(intervals, self.ranks, beta)
        return {**scores, **posterior_scores(self.proba, self.ranks)}

    def scores(self, beta: float | None = None) -> dict[str, float]:
        return mean_scores(self.row_scores(beta), self.weights)

    def under(self, rule: Rule) -> "Batch":
        return replace(self, rule=rule)

    def without_predictors(self) -> "Batch":
        return replace(
            self, proba=np.broadcast_to(self.shares, self.proba.shape), problems=()
        )


def assess_split(specification: Specification, sample: Sample, split: Split) -> Batch:
    trained, _, design = train(specification, sample, split.train)
    rows = split.test.rows
    return Batch(
        trained.posteriors(design.take(rows)),
        sample.ranks[rows],
        split.test.counts,
        specification.rule,
        trained.shares,
        trained.predictor.problems,
    )


def resample(
    specification: Specification, sample: Sample, scheme: Scheme
) -> list[Record[Batch]]:
    cases = Cases(sample.weights, sample.ranks)
    return run_splits(scheme, cases, partial(assess_split, specification, sample))


def assess_new_rows(
    trained: Trained, response: Response, data: pd.DataFrame, weights: object
) -> tuple[Batch, float]:
    """The complete rows of `data`, and the weight of the others."""
    counts, ranks = read_weights(weights, data), response.ranks(data)
    counted = np.flatnonzero((ranks >= 0) & (counts > 0))
    complete, design = trained.recipe.apply(data.iloc[counted])
    rows = counted[complete]
    if not len(rows):
        raise DataError(
            "No rows can be scored: none has the response and every predictor. "
            "Check the data for missing values, and any filter."
        )
    rule = trained.specification.rule
    batch = Batch(
        trained.posteriors(design), ranks[rows], counts[rows], rule, trained.shares
    )
    return batch, float(np.delete(counts, rows).sum())
