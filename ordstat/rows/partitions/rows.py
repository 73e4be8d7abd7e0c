"""`Rows` that lie in the partitions of a Dask DataFrame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NoReturn, Self

import numpy as np

from ordstat.data.frames import needs_all_rows
from ordstat.formula.design import Design, Recipe
from ordstat.rows.partitions.clusters import count_clusters, spread_between_units
from ordstat.rows.partitions.selection import Source
from ordstat.rows.rows import ByRow, Rows, Weights
from ordstat.system.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class _ClusteredWeights(Weights):
    """The sample's weights, with the number of clusters in the whole table."""

    source: Source

    @property
    def n_units(self) -> float:
        return count_clusters(self.source)


@dataclass(frozen=True, kw_only=True)
class PartitionedRows(Rows):
    """Every sum runs over the partitions, and reading the rows one by one is refused.

    The arrays are those of a sample, which spans the table's columns and has each rank's
    total weight. So they show how models are nested, and they give the null model.
    """

    source: Source

    @property
    def sample(self) -> Rows:
        arrays = {each.name: getattr(self, each.name) for each in fields(Rows)}
        weighting = Weights(self.weighting.frequency, self.weighting.sampling)
        return replace(Rows(**arrays), weighting=weighting)

    def chunks(self, width: int) -> Iterator[tuple[slice, Rows]]:
        raise needs_all_rows("This")

    def taken(self, rows: Ints, frequency: Floats | None = None) -> NoReturn:
        raise needs_all_rows("This")

    def reweighted(self, frequency: Floats) -> NoReturn:
        raise needs_all_rows("This")

    def sum(self, terms: Callable[[Rows], Sequence[Any]], width: int) -> list[Any]:
        return self.source.sum(lambda rows: rows.sum(terms, width))

    def variance_of_sum(self, by_row: ByRow, size: int) -> Floats:
        spread = spread_between_units(self.source, by_row, size)
        return spread.variance(are_clusters=self.weighting.cluster is not None)

    def sums_by_cluster(self, by_row: ByRow) -> tuple[float, float]:
        spread = spread_between_units(self.source, by_row, 1)
        total = spread.total.item()
        is_clustered = self.weighting.cluster is not None
        return total, spread.squares.item() if is_clustered else total**2

    def clustered_by(self, name: str | None) -> Self:
        """Return the rows with the clusters that a column gives, or with none."""
        selection = replace(self.source.reader.selection, cluster=name)
        source = self.source.changed(selection=selection)
        weighting = self.sample.weighting
        if name is not None:
            codes = np.zeros_like(self.bounds.low)
            weighting = _ClusteredWeights(
                weighting.frequency, weighting.sampling, codes, source=source
            )
        return replace(self, source=source, weighting=weighting)

    def with_terms(self, recipe: Recipe, design: Design) -> Self:
        source = self.source.changed(terms=recipe, scale_centre=None)
        return replace(self, design=design, source=source)

    def without_columns(self) -> Self:
        source = self.source.changed(has_columns=False)
        return replace(self, design=self.sample.without_columns().design, source=source)

    def with_scale_centred(self) -> Self:
        is_centred = self.source.reader.scale_centre is not None
        if is_centred or not self.has_free_scale_origin:
            return self
        total, sums = self.source.sum(_scale_sums)
        source = self.source.changed(scale_centre=sums / total)
        return replace(self, design=source.reader.centred(self.design), source=source)


def _scale_sums(rows: Rows) -> list[Any]:
    return [rows.weights.sum(), rows.weights @ rows.design.parts["scale"].matrix]
