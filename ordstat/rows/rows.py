"""The rows that a model is fitted to, as arrays, with their weights and clusters."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.ranks.levels import cut_names
from ordstat.data.weights import weighted_mean
from ordstat.errors import DataError
from ordstat.formula.design import Design, Recipe
from ordstat.formula.groups import copies_apart
from ordstat.formula.matrix import Matrix, indicators
from ordstat.surveys.design import SurveyDesign
from ordstat.system.arrays import Floats, Ints, runs
from ordstat.system.limits import check_memory
from ordstat.system.options import DEFAULT_SEED


@dataclass(frozen=True)
class Weights:
    """A frequency repeats a case, and a sampling weight enlarges one."""

    frequency: Floats
    sampling: Floats | None = None
    cluster: Ints | None = None
    """Codes from 0. Rows that share one may be correlated."""
    survey: SurveyDesign | None = None
    """How the rows were sampled. Only those of a whole fit have it, and not a split's."""

    @cached_property
    def total(self) -> Floats:
        """The weight of each row in a likelihood or a mean."""
        if self.sampling is None:
            return self.frequency
        return self.frequency * self.sampling

    @property
    def of_one_case(self) -> Floats:
        """The weight of one of the cases that each row stands for."""
        return np.ones(len(self.frequency)) if self.sampling is None else self.sampling

    @property
    def n_units(self) -> float:
        """The number of independent units: clusters, or else cases."""
        if self.cluster is None:
            return float(self.frequency.sum())
        return int(np.count_nonzero(np.bincount(self.cluster)))

    def take(self, rows: Ints | slice, frequency: Floats | None = None) -> "Weights":
        """Return the weights of these rows, with other frequencies if they are given."""
        return Weights(
            self.frequency[rows] if frequency is None else frequency,
            None if self.sampling is None else self.sampling[rows],
            None if self.cluster is None else self.cluster[rows],
            self.survey and self.survey.take(rows),
        )

    def variance_of_sum(self, chunks: Iterable[tuple[slice, Floats]]) -> Floats:
        """Return the covariance of the columns' weighted sums, from the spread between units.

        The values come in runs of rows. G clusters get the factor G/(G-1).
        """
        if self.survey:
            parts = []
            for rows, values in chunks:
                shape = len(self.total), values.shape[1]
                check_memory(*shape, "The survey's scores", "Use fewer terms.")
                parts.append(values * self.total[rows, None])
            deviations = self.survey.deviations(np.vstack(parts))
            return deviations.T @ deviations
        count, sums = self.n_units, None
        total: Any = 0.0
        squares: Any = 0.0
        for rows, values in chunks:
            weighted = values * self.total[rows, None]
            total += weighted.sum(axis=0)
            if self.cluster is None:
                squares += (weighted.T / self.frequency[rows]) @ weighted
                continue
            if sums is None:
                shape = int(self.cluster.max()) + 1, values.shape[1]
                check_memory(*shape, "The clusters' scores", "Use fewer terms.")
                sums = np.zeros(shape)
            np.add.at(sums, self.cluster[rows], weighted)
        if self.cluster is None or sums is None:
            return np.asarray(squares - np.outer(total, total) / count)
        sums = sums[np.bincount(self.cluster) > 0] - total / count
        return np.asarray(sums.T @ sums * count / (count - 1))

    def variance_of_sparse_sum(
        self, values: Matrix, whiten: Callable[[Floats], Floats]
    ) -> Floats:
        """Return `variance_of_sum` of the whitened values, which would not be sparse."""
        if self.survey:
            return self.survey.variance(values.weighted(self.total), whiten)
        if self.cluster is None:
            repeats = np.sqrt(self.frequency)
            units, factor = values.weighted(self.total / repeats), 1.0
        else:
            codes, count = np.unique(self.cluster, return_inverse=True)[1], self.n_units
            units = values.by_group(indicators(codes, self.total, int(count)).T)
            repeats, factor = np.ones(int(count)), count / (count - 1)
        root = whiten(units.factor_beyond(repeats))
        return root.T @ root * factor


def one_cluster() -> DataError:
    return DataError("Every row is in the same cluster. Name a column that varies.")


@dataclass(frozen=True)
class Rows:
    """Rows of positive weight, whose ranks run 0, 1, ... with none absent.

    They come from a table in memory, from a stack of completed tables, or from partitions.
    `sum` and `variance_of_sum` work for all three.
    """

    design: Design
    bounds: Ranks
    weighting: Weights
    positions: Ints
    """Where each of those ranks stands on the whole scale."""
    labels: tuple[Hashable, ...]
    """The whole scale."""
    index: "pd.Index[Any]"
    seed: int
    n_tables: int = 1
    """If more, the rows are a stack of completed tables, which share out each frequency."""
    is_imputed_once: bool = False
    """Whether they are one completed table, taken as if it had been observed."""

    @classmethod
    def of(
        cls,
        design: Design,
        ranks: Ints | Ranks,
        weighting: Weights,
        labels: tuple[Hashable, ...],
        index: "pd.Index[Any] | None" = None,
        seed: int = DEFAULT_SEED,
    ) -> "Rows":
        """Build rows from ranks that are numbered on the whole scale."""
        bounds = Ranks.of(ranks)
        positions = bounds.positions(len(labels))
        compact = bounds if len(positions) == len(labels) else bounds.among(positions)
        index = pd.RangeIndex(len(bounds.low)) if index is None else index
        return cls(design, compact, weighting, positions, labels, index, seed)

    @property
    def ranks(self) -> Ints:
        """Each row's rank. Whatever reads it is refused if some rows have only a range."""
        return self.bounds.exact()

    @property
    def n_rows(self) -> int:
        return len(self.bounds.low)

    @property
    def weights(self) -> Floats:
        """Each row's frequency times its sampling weight."""
        return self.weighting.total

    @property
    def n_ranks(self) -> int:
        return len(self.positions)

    @property
    def shares(self) -> Floats:
        return self.bounds.shares(self.weights, self.n_ranks)

    @property
    def present_labels(self) -> list[Hashable]:
        return [self.labels[position] for position in self.positions]

    @property
    def cut_names(self) -> list[str]:
        return cut_names(self.present_labels)

    def chunks(self, width: int) -> Iterator[tuple[slice, "Rows"]]:
        """Yield runs of rows, short enough for work that takes `width` numbers a row.

        A run keeps the numbering of the ranks, although it may lack some.
        """
        for run, design in self.design.chunks(width):
            bounds, weighting = self.bounds.take(run), self.weighting.take(run)
            chunk = replace(self, design=design, bounds=bounds, weighting=weighting)
            yield run, replace(chunk, index=self.index[run])

    def sum(self, terms: Callable[["Rows"], Sequence[Any]], width: int) -> list[Any]:
        """Add up each of the numbers or arrays that `terms` gives for a run of rows."""
        by_chunk = (terms(chunk) for _, chunk in self.chunks(width))
        totals = list(next(by_chunk))
        for further in by_chunk:
            totals = [a + b for a, b in zip(totals, further, strict=True)]
        return totals

    def variance_of_sum(self, by_row: "ByRow", size: int) -> Floats:
        """Return the covariance of the weighted sums of `size` numbers for each row."""
        return self.weighting.variance_of_sum(by_row(self))

    def sums_by_cluster(self, by_row: "ByRow") -> tuple[float, float]:
        """Return the weighted total of a number for each row, and the sum of squares by cluster.

        Without clusters, all the rows are one.
        """
        values = np.vstack([each for _, each in by_row(self)])[:, 0] * self.weights
        clusters = self.weighting.cluster
        sums = (
            values.sum(keepdims=True)
            if clusters is None
            else np.bincount(clusters, values)
        )
        return float(values.sum()), float(sums @ sums)

    @property
    def sample(self) -> "Rows":
        """The rows that are in memory, which are all of them unless they are partitioned."""
        return self

    def with_terms(self, recipe: Recipe, design: Design) -> "Rows":
        """Return the same rows with the design of other terms. Partitions need the recipe."""
        return replace(self, design=design)

    @property
    def has_free_scale_origin(self) -> bool:
        """Only an offset ties a model to the zero of its scale terms."""
        return self.design.scale is not None and self.design.offset is None

    def with_scale_centred(self) -> "Rows":
        """Measure any scale terms from their mean, as their zero may lie far from the rows."""
        if not self.has_free_scale_origin:
            return self
        scale = self.design.parts["scale"]
        centre = weighted_mean(scale.matrix, self.weights)
        if np.allclose(centre, 0, atol=1e-12):
            return self

        def centred(design: Design) -> Design:
            part = design.parts["scale"]
            return replace(design, scale=replace(part, source=part.matrix - centre))

        return replace(self, design=self.design.with_each_step(centred))

    def taken(self, rows: Ints, frequency: Floats | None = None) -> "Rows":
        """Return these rows, with any other frequencies. They keep the numbering of the ranks."""
        return replace(
            self,
            design=self.design.take(rows),
            bounds=self.bounds.take(rows),
            weighting=self.weighting.take(rows, frequency),
            index=self.index[rows],
        )

    def reweighted(self, frequency: Floats) -> "Rows":
        """Return the same rows with other frequencies, less any that fall to zero."""
        kept = np.flatnonzero(frequency > 0)
        return Rows.of(
            self.design.take(kept),
            self.bounds.take(kept).on_scale(self.positions),
            self.weighting.take(kept, frequency[kept]),
            self.labels,
            self.index[kept],
            self.seed,
        )

    def single_steps(self) -> "Rows":
        """Leave out any rows that follow missed visits."""
        if self.design.steps is None:
            return self
        return self.reweighted(self.weighting.frequency * self.design.is_one_step)

    def with_copies_apart(self, copies: Ints) -> "Rows":
        """Where a row's weight stands for several `copies` of its group, make each a group."""
        if copies.max() == 1:
            return self
        rows = np.repeat(np.arange(len(copies)), copies)
        number = runs(0 * copies, copies)
        repeated = self.taken(rows, (self.weighting.frequency / copies)[rows])
        random = copies_apart(repeated.design.random, number)
        return replace(repeated, design=replace(repeated.design, random=random))

    def with_copies_joined(self, drawn_from: Floats) -> "Rows":
        """Count a resample's copies of a case as one heavier case, which no fold can part.

        `drawn_from` is each row's frequency before. Where that is over 1, it is not known which
        of its cases were drawn, so the likeliest number of them is taken.
        """
        weighting, before = self.weighting, drawn_from.clip(min=1)
        distinct = (
            (before * (1 - (1 - 1 / before) ** weighting.frequency)).round().clip(min=1)
        )
        joined = replace(
            weighting, frequency=distinct, sampling=weighting.total / distinct
        )
        return replace(self, weighting=joined)

    def in_clusters(self, codes: Ints) -> "Rows":
        return replace(self, weighting=replace(self.weighting, cluster=codes))

    def rescaled(self, multipliers: Floats) -> "Rows":
        """Return the rows with their weights multiplied. Those that fall to zero stay."""
        frequency = self.weighting.frequency * multipliers
        return replace(self, weighting=replace(self.weighting, frequency=frequency))

    def completed(self) -> Iterator["Rows"]:
        """Yield the rows of each table in a stack."""
        for places in np.arange(self.n_rows).reshape(self.n_tables, -1):
            frequency = (self.weighting.frequency[places] * self.n_tables).round(12)
            yield replace(self.taken(places, frequency), n_tables=1)

    def split_at(self, cut: int) -> "Rows":
        """Return the rows with two ranks: those up to the cut point, and those above."""
        bounds = Ranks.exactly((self.ranks > cut).astype(np.intp))
        return replace(self, bounds=bounds, positions=self.positions[cut : cut + 2])

    def with_predictors(self, matrix: Floats, names: tuple[str, ...]) -> "Rows":
        design = self.design
        return replace(
            self, design=Design(matrix, names, design.offset, random=design.random)
        )

    def without_columns(self) -> "Rows":
        """Return all the rows, with only their offsets and random terms."""
        return self.with_predictors(np.empty((self.n_rows, 0)), ())

    def without_predictors(self) -> "Rows":
        """Return rows that have the null model's likelihood.

        One row for each rank or range will do, unless there are offsets or random terms.
        """
        if self.design.offset is not None or self.design.random:
            return self.without_columns()
        if self.bounds.are_exact:
            distinct, places = Ranks.exactly(np.arange(self.n_ranks)), self.ranks
        else:
            distinct, places = self.bounds.distinct()
        counts = Weights(np.bincount(places, self.weights).astype(float))
        design = Design(np.empty((len(distinct.low), 0)), ())
        bounds = distinct.on_scale(self.positions)
        return Rows.of(design, bounds, counts, self.labels, seed=self.seed)


ByRow: TypeAlias = Callable[[Rows], Iterable[tuple[slice, Floats]]]
"""A function that yields runs of rows, each with some numbers for every row in it."""
