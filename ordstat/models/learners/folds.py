"""Folds inside the training rows, for a model that judges its own parts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ordstat.errors import OrdstatWarning
from ordstat.models.learners.distinct_rows import DistinctRows, Standardiser
from ordstat.notes import Note
from ordstat.resampling.cases import stratified_splits
from ordstat.resampling.parts import Part
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Ints

_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    train: DistinctRows
    """The training rows, which have every rank."""
    held_out: DistinctRows


def clusters_to_keep_whole(rows: Rows) -> Ints | None:
    """Return each row's cluster, unless there are none or the only one has to be divided."""
    return rows.weighting.cluster if rows.weighting.n_units > 1 else None


def inner_folds(
    rows: Rows, standardiser: Standardiser, distinct: DistinctRows
) -> list[Fold]:
    """Deal the cases into folds by rank, keeping clusters and copies of a case whole."""
    source, groups = distinct, clusters_to_keep_whole(rows)
    if groups is not None:
        x = standardiser(rows.design.matrix)
        source = DistinctRows(x, rows.ranks, rows.weights)
    else:  # a bootstrap sample, for one, has copies
        groups = distinct.patterns if distinct.copied().any() else None
    rng = np.random.default_rng(rows.seed)
    return [
        Fold(
            _with_every_rank(_taken(source, split.train), rows.n_ranks),
            _taken(source, split.test),
        )
        for split in stratified_splits(
            source.ranks, source.weights, groups, _FOLDS, rng
        )
    ]


def one_cluster_warning(rows: Rows) -> Iterator[OrdstatWarning]:
    if rows.weighting.cluster is not None and rows.weighting.n_units == 1:
        yield OrdstatWarning(
            Note(
                "one_cluster",
                "The training rows are all in one cluster, so the model's own "
                "folds divide it and its probabilities may be too sure.",
                "Train on more clusters, or use a logit fit.",
            )
        )


def _taken(source: DistinctRows, part: Part) -> DistinctRows:
    return DistinctRows.of(source.x[part.rows], source.ranks[part.rows], part.counts)


def _with_every_rank(train: DistinctRows, n_ranks: int) -> DistinctRows:
    """Give each absent rank half a case at the mean, which says nothing of the held-out rows."""
    absent: Ints = np.setdiff1d(np.arange(n_ranks), train.ranks)
    half = min(train.weights.min(), 1) / 2
    return DistinctRows(
        np.vstack([train.x, np.zeros((len(absent), train.x.shape[1]))]),
        np.append(train.ranks, absent),
        np.append(train.weights, np.full(len(absent), half)),
    )
