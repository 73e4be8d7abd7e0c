"""What is maximised: the log-likelihood of all the chunks of rows, less any penalty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import weighted_mean
from ordstat.formula.design import Design
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.kernel import Kernel, rank_order
from ordstat.models.likelihood.missed_visits import Trellis
from ordstat.models.likelihood.open_ranges import has_only_limits, with_open_ranges
from ordstat.models.likelihood.penalties import TotalPenalty
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import DenseInformation, Position
from ordstat.models.numerics.shifted import Shifted
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints

_CELLS_IN_CACHE = 2**18
_FEWEST_ROWS, _MOST_ROWS = 512, 8192
_CELLS_BESIDE_SPARSE = 2**22

Summation: TypeAlias = Callable[[Callable[[Rows], Sequence[Any]]], list[Any]]
"""A function that adds up, over a table's partitions, the terms that another gives for each."""

_MOST_PASSES = 100
# What counts as no gain grows with the rows, but a rare level's information does not.
_ROWS_FOR_FLATNESS = 1e6


@dataclass(frozen=True)
class Chunk:
    """Some rows, ready to give their share of the log-likelihood and its derivatives.

    A rank may be absent from them, as it may from a partition.
    """

    family: Family
    predictors: LinearPredictors
    ranks: Ranks
    weights: Floats
    is_tridiagonal: bool = False
    """Whether the kernel takes it: a parallel cumulative link, on rows sorted by exact rank."""

    def take(self, rows: Ints | slice) -> "Chunk":
        """Take some rows. They must keep their order, unless they never reach the kernel."""
        predictors, ranks = self.predictors.take(rows), self.ranks.take(rows)
        return Chunk(
            self.family, predictors, ranks, self.weights[rows], self.is_tridiagonal
        )

    def with_scale_from(self, centre: Floats) -> "Chunk":
        return replace(self, predictors=self.predictors.with_scale_from(centre))

    @cached_property
    def cuts(self) -> Ints | None:
        return self.family.thresholds_of(self.ranks)

    @cached_property
    def runs(self) -> list["Chunk"]:
        """Runs of rows that are short enough for the processor's cache."""
        predictors = self.predictors
        width = predictors.size - int(predictors.parallel.is_sparse.sum())
        step = min(max(_CELLS_IN_CACHE // width, _FEWEST_ROWS), _MOST_ROWS)
        if not predictors.parallel.is_dense:  # each run then has a large matrix to add
            step = max(_CELLS_BESIDE_SPARSE // width, step)
        starts = range(0, len(self.weights), step)
        return [self.take(slice(start, start + step)) for start in starts]

    @cached_property
    def kernel(self) -> Kernel:
        predictors, link = self.predictors, LINKS[self.family.link]
        return Kernel(
            link, predictors.parallel, self.ranks.low, self.weights, predictors.offset
        )

    @np.errstate(all="ignore")
    def at(self, coefficients: Floats) -> Position | None:
        """Return None where some row's thresholds cross, or the likelihood is zero."""
        if self.is_tridiagonal:
            return self.kernel.at(coefficients)
        if self.is_banded:
            return self._of_open_ranges(coefficients)
        size = len(coefficients)
        value = 0.0
        gradient = np.zeros(size)
        information = np.zeros((size, size))
        for run in self.runs:
            predictors, cuts, weights = run.predictors, run.cuts, run.weights
            if self.family.is_ordered and not (run.gaps(coefficients) > 0).all():
                return None
            eta = predictors.at(coefficients, cuts)
            terms = self.family.derivatives(eta, run.ranks)
            value += float(weights @ terms.log_p)
            gradient += predictors.gradient(
                coefficients, eta, cuts, terms.slopes * weights
            )
            information += predictors.information(
                coefficients, eta, cuts, terms, weights
            )
        if not math.isfinite(value + information.sum()):
            return None
        return Position(coefficients, value, gradient, DenseInformation(information))

    @cached_property
    def is_banded(self) -> bool:
        predictors = self.predictors
        is_shifted = self.family.is_ordered and predictors.is_parallel
        return is_shifted and has_only_limits(self.ranks, predictors.n_cuts + 1)

    def _of_open_ranges(self, coefficients: Floats) -> Position | None:
        predictors, link = self.predictors, LINKS[self.family.link]
        cuts, latent = (
            coefficients[predictors.parallel.width :],
            predictors.latent(coefficients),
        )
        shifted = Shifted(link, cuts, latent, predictors.parallel)
        return with_open_ranges(shifted, self.ranks, self.weights, coefficients)

    @np.errstate(all="ignore")
    def slope_at(self, coefficients: Floats) -> tuple[float, Floats] | None:
        """Return the value and gradient of `at`, without the cost of its information."""
        if self.family.is_ordered and not (self.gaps(coefficients) > 0).all():
            return None
        eta = self.predictors.at(coefficients, self.cuts)
        terms = self.family.derivatives(eta, self.ranks)
        slopes = terms.slopes * self.weights
        gradient = self.predictors.gradient(coefficients, eta, self.cuts, slopes)
        value = float(self.weights @ terms.log_p)
        return (value, gradient) if math.isfinite(value + gradient.sum()) else None

    def gaps(self, coefficients: Floats) -> Floats:
        """Return the gaps between neighbouring thresholds, with one column a row."""
        return np.diff(self.predictors.thresholds(coefficients), axis=0)

    def moments(self) -> tuple[float, Floats, Floats]:
        """Return the total weight, and each column's weighted sum and sum of squares."""
        parts = self.predictors.parallel, self.predictors.varying, self.predictors.scale
        sums = np.concatenate([part.sums(self.weights) for part in parts])
        squares = np.concatenate([part.squares(self.weights) for part in parts])
        return float(self.weights.sum()), sums, squares


@dataclass(frozen=True)
class PartitionSums:
    """The log-likelihood of a partitioned table. Each evaluation is a pass over it."""

    summation: Summation
    chunk_of: Callable[[Rows], Chunk]
    """A function that prepares a partition. It holds no rows, since every worker gets it."""
    visited: list[Floats] = field(default_factory=list)
    """The coefficients at which a pass was made."""

    def total(self, terms: Callable[[Chunk], Sequence[Any]]) -> list[Any]:
        chunk_of = self.chunk_of
        return self.summation(lambda rows: terms(chunk_of(rows)))

    def at(self, coefficients: Floats) -> Position | None:
        def terms(chunk: Chunk) -> tuple[float, Floats | float, Floats | float]:
            if (point := chunk.at(coefficients)) is None:
                return np.nan, 0.0, 0.0
            return point.value, point.gradient, point.information.dense()

        if len(self.visited) >= _MOST_PASSES:
            return None
        self.visited.append(coefficients)
        value, gradient, information = self.total(terms)
        if np.isnan(value):
            return None
        return Position(coefficients, value, gradient, DenseInformation(information))

    def with_scale_from(self, centre: Floats) -> "PartitionSums":
        chunk_of = self.chunk_of
        return PartitionSums(
            self.summation, lambda rows: chunk_of(rows).with_scale_from(centre)
        )


@dataclass(frozen=True)
class WithMissedVisits:
    """The log-likelihood of rows of which some follow missed visits.

    Its gradient is that of the steps that may have been taken, weighted by their chances.
    Its information is theirs, less what is lost by not seeing them (Louis 1982).
    """

    single: Chunk
    """The rows that lie one step from their last known state."""
    cells: Chunk
    trellis: Trellis
    weights: Floats
    """Those of the other rows."""

    @classmethod
    def of(cls, rows: Chunk, cells: Chunk, trellis: Trellis) -> "WithMissedVisits":
        single = np.delete(np.arange(len(rows.weights)), trellis.rows)
        return cls(rows.take(single), cells, trellis, rows.weights[trellis.rows])

    @np.errstate(all="ignore")
    def at(self, coefficients: Floats) -> Position | None:
        cells, trellis = self.cells, self.trellis
        if (single := self.single.at(coefficients)) is None:
            return None
        by_cell = cells.predictors.row_likelihood(
            coefficients, cells.family, cells.ranks
        )
        sums = trellis.sums(by_cell)
        weights = sums.shares * self.weights[trellis.owners]
        if (steps := replace(cells, weights=weights).at(coefficients)) is None:
            return None
        information = single.information.dense() + steps.information.dense()
        information -= trellis.lost_information(sums, by_cell.scores, self.weights)
        return Position(
            coefficients,
            single.value + float(self.weights @ sums.log_p),
            single.gradient + steps.gradient,
            DenseInformation(information),
        )


@dataclass(frozen=True)
class Objective:
    """The function that Newton's method climbs."""

    chunk: Chunk
    """All the rows or, over partitions, a sample in which each rank has its whole weight."""
    constraints: Floats | None = None
    """The linear map from the parameters to the coefficients, unless they are the same."""
    penalty: TotalPenalty | None = None
    barrier: float = 0.0
    """The weight of a term that holds each row's thresholds apart."""
    partitions: PartitionSums | None = None
    missed: WithMissedVisits | None = None
    """It takes the place of `chunk`, which has stand-ins for the rows after missed visits."""

    @classmethod
    def of(
        cls,
        family: Family,
        blocks: Blocks,
        design: Design,
        ranks: Ints | Ranks,
        weights: Floats,
    ) -> "Objective":
        """Build it on the columns as they are. `Parameterisation` scales them first."""
        bounds = Ranks.of(ranks)
        chunk = Chunk(family, blocks.predictors(design), bounds, weights)
        is_plain = blocks.is_parallel and not blocks.is_constrained
        if family.is_ordered and is_plain and bounds.are_exact:
            chunk = replace(chunk.take(rank_order(bounds.low)), is_tridiagonal=True)
        return cls(chunk, blocks.expansion if blocks.is_constrained else None)

    @property
    def weights(self) -> Floats:
        """The weights that tell Newton's method how many rows there are."""
        if self.partitions is None:
            return self.chunk.weights
        return np.array([min(self.chunk.weights.sum(), _ROWS_FOR_FLATNESS)])

    @property
    def size(self) -> int:
        if self.constraints is None:
            return self.chunk.predictors.size
        return int(self.constraints.shape[1])

    @property
    def expansion(self) -> Floats:
        """The matrix `constraints`, written out even if there are none."""
        return np.eye(self.size) if self.constraints is None else self.constraints

    @property
    def n_scales(self) -> int:
        """The log scales are the last parameters."""
        return self.chunk.predictors.scale.width

    @property
    def may_cross(self) -> bool:
        """Whether thresholds could get out of order with no row's probability falling to zero."""
        chunk, predictors = self.chunk, self.chunk.predictors
        if chunk.family.is_ordered and not (
            predictors.varying.width or chunk.ranks.are_exact
        ):
            return bool(chunk.ranks.never_alone(predictors.n_cuts + 1).any())
        return chunk.family.is_ordered and predictors.varying.width > 0

    @property
    def may_run_off(self) -> bool:
        """Whether separation could send some effect to infinity."""
        return not (self.penalty and self.penalty.bounds_every_effect)

    @property
    def may_have_several_maxima(self) -> bool:
        return bool(self.n_scales) or self.chunk.family.link == "cauchit"

    def coefficients(self, parameters: Floats) -> Floats:
        return parameters if self.constraints is None else self.constraints @ parameters

    def gaps(self, parameters: Floats) -> Floats:
        return self.chunk.gaps(self.coefficients(parameters))

    def total(self, terms: Callable[[Chunk], Sequence[Any]]) -> Sequence[Any]:
        """Add up over all the chunks the terms that a function gives for each."""
        return self.partitions.total(terms) if self.partitions else terms(self.chunk)

    def reweighted(self, weights: Floats) -> "Objective":
        chunk, missed = replace(self.chunk, weights=weights), self.missed
        missed = missed and WithMissedVisits.of(chunk, missed.cells, missed.trellis)
        return replace(self, chunk=chunk, missed=missed)

    def with_scale_from(self, centre: Floats) -> "Objective":
        """Measure the scale columns from their mean, which is `centre`."""
        chunk, missed = self.chunk.with_scale_from(centre), self.missed
        if missed:
            missed = missed.of(
                chunk, missed.cells.with_scale_from(centre), missed.trellis
            )
        return replace(
            self,
            chunk=chunk,
            missed=missed,
            penalty=self.penalty and self.penalty.centred(),
            partitions=self.partitions and self.partitions.with_scale_from(centre),
        )

    def start(self) -> Floats:
        """Return no effects, and the allowed thresholds nearest to the shares of the ranks."""
        chunk, predictors = self.chunk, self.chunk.predictors
        totals = chunk.ranks.totals(chunk.weights, predictors.n_cuts + 1)
        cuts = chunk.family.null_eta(totals / totals.sum())
        if predictors.offset is not None:
            cuts += weighted_mean(predictors.offset, chunk.weights)
        places = slice(predictors.parallel.width, predictors.parallel.width + len(cuts))
        if self.constraints is not None:
            return np.linalg.lstsq(self.constraints[places], cuts, rcond=None)[0]
        start = np.zeros(predictors.size)
        start[places] = cuts
        return start

    def at(self, parameters: Floats) -> Position | None:
        """Return None where any row's thresholds cross, or the likelihood is zero."""
        coefficients = self.coefficients(parameters)
        point = (self.missed or self.chunk).at(coefficients)
        if point and self.partitions:  # what is impossible in the sample costs no pass
            point = self.partitions.at(coefficients)
        if point and (self.penalty or self.barrier):
            point = self._with_further_terms(point)
        if point is None or (constraints := self.constraints) is None:
            return point
        information = constraints.T @ point.information.dense() @ constraints
        return Position(
            parameters,
            point.value,
            point.gradient @ constraints,
            DenseInformation(information),
        )

    @np.errstate(all="ignore")
    def _with_further_terms(self, point: Position) -> Position | None:
        if self.penalty:
            point = self.penalty.taken_from(point)
        if self.barrier:
            point = self._with_barrier(point)
        return point if np.isfinite(point.value + point.gradient.sum()) else None

    def _with_barrier(self, point: Position) -> Position:
        """Add ``log(1 - exp(-gap))``, which levels off and so leaves wide gaps alone."""
        predictors = self.chunk.predictors
        gaps = self.chunk.gaps(point.parameters)
        gaps = np.broadcast_to(gaps, (len(gaps), len(predictors)))
        numbers = np.arange(predictors.size, dtype=float)
        places = predictors.split(numbers)[1].astype(np.intp)
        columns = predictors.with_constant
        weights = self.barrier * self.weights
        widening = np.vstack([-columns, columns])
        gradient, information = point.gradient.copy(), point.information.dense().copy()
        for low, gap in enumerate(gaps):
            push, both = 1 / np.expm1(gap), places[:, low : low + 2].T.ravel()
            gradient[both] += widening @ (weights * push)
            curvature = weights * push * (1 + push)
            information[np.ix_(both, both)] += (widening * curvature) @ widening.T
        value = point.value + float(np.log(-np.expm1(-gaps)).sum(axis=0) @ weights)
        return Position(
            point.parameters, value, gradient, DenseInformation(information)
        )
