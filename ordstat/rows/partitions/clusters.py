"""Sums by cluster, for clusters that may span the partitions.

Few clusters are summed where they lie. Many are first moved, each into one partition.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.spelling import check_group_labels
from ordstat.formula.matrix import indicators
from ordstat.rows.partitions.selection import Source, UsedRows, table_changed
from ordstat.rows.partitions.table import added
from ordstat.rows.rows import ByRow, Rows, one_cluster
from ordstat.system.arrays import Floats

MOST_SUMS = 4_000_000  # numbers that may travel, for all the clusters together


class Spread(NamedTuple):
    """The moments of the units' weighted sums. A unit is a cluster, or else a case."""

    n_units: float
    total: Floats
    squares: Floats

    def variance(self, *, are_clusters: bool) -> Floats:
        """Return the covariance of the total. G clusters get the factor G/(G-1)."""
        factor = self.n_units / (self.n_units - 1) if are_clusters else 1
        return (self.squares - np.outer(self.total, self.total) / self.n_units) * factor


def spread_between_units(source: Source, by_row: ByRow, width: int) -> Spread:
    reader, cluster = source.reader, source.reader.selection.cluster
    if cluster is None:

        def of_cases(rows: Rows) -> tuple[float, Floats, Floats]:
            total, squares = np.zeros(width), np.zeros((width, width))
            for run, values in by_row(rows):
                weighted = values * rows.weights[run, None]
                total += weighted.sum(axis=0)
                squares += (weighted.T / rows.weighting.frequency[run]) @ weighted
            return rows.weighting.n_units, total, squares

        return Spread(*source.sum(of_cases))

    def sums(rows: Rows, n_clusters: int) -> Floats:
        by_label, codes = np.zeros((n_clusters, width)), rows.weighting.cluster
        assert codes is not None
        for run, values in by_row(rows):
            present, places = np.unique(codes[run], return_inverse=True)
            by_label[present] += (
                indicators(places, rows.weights[run], len(present)).T @ values
            )
        return by_label

    if (few := by_cluster(source, sums, MOST_SUMS // width)) is not None:
        if few.index.dtype.kind == "O":
            check_group_labels(cluster, few.index)
        values = few.to_numpy()
        return _counted(source, Spread(len(values), values.sum(0), values.T @ values))

    def of_whole_clusters(used: UsedRows) -> list[Any]:
        rows, labels = reader.clustered(used)
        values = sums(rows, len(labels))
        return [len(values), values.sum(axis=0), values.T @ values]

    return _counted(source, Spread(*over_whole_units(source, of_whole_clusters)))


def _counted(source: Source, spread: Spread) -> Spread:
    if spread.n_units < 2:
        raise one_cluster()
    source.n_clusters[source.reader.selection.cluster] = int(spread.n_units)
    return spread


def count_clusters(source: Source) -> int:
    """Count them in a pass of their own, unless an earlier pass has."""
    cluster = source.reader.selection.cluster
    if cluster not in source.n_clusters:
        spread_between_units(source, _ones, 1)
    return source.n_clusters[cluster]


def _ones(rows: Rows) -> list[tuple[slice, Floats]]:
    return [(slice(None), np.ones((rows.n_rows, 1)))]


def over_whole_units(
    source: Source, work: Callable[[UsedRows], Any], join: Any = added
) -> Any:
    cluster, needed = source.reader.selection.cluster, source.needed()
    over = needed if cluster is None else needed.keeping_together(cluster)
    if (joined := source.reduce(work, join, over)) is None:
        raise table_changed()
    return joined


def by_cluster(
    source: Source, sums: Callable[[Rows, int], Floats], most: int
) -> pd.DataFrame | None:
    """Return one row of `sums` for each cluster's label, or None if there are over `most`."""
    reader, too_many = source.reader, pd.DataFrame()

    def work(used: UsedRows) -> pd.DataFrame:
        rows, labels = reader.clustered(used)
        return (
            too_many
            if len(labels) > most
            else pd.DataFrame(sums(rows, len(labels)), labels)
        )

    def join(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
        if one.empty or other.empty:
            return too_many
        both = pd.concat([one, other]).groupby(level=0, sort=False).sum()
        return too_many if len(both) > most else both

    by_label = source.reduce(work, join)
    return None if by_label is None or by_label.empty else by_label
