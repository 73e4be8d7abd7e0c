"""Maximising the likelihood less an elastic net, under which a term enters and leaves whole.

A term loses the standard deviation of its part of ``x'beta``, times the root of its number
of columns (Simon and Tibshirani, 2012). So neither units nor a reference level matter to the
lasso. Away from zero that is smooth, and Newton's method runs on the terms that are in.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ordstat.formula.matrix import Matrix
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.models.numerics.newton import (
    DenseInformation,
    damped_inverse,
    first_point,
    maximise,
)
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import check_memory, check_size

_DEPENDENT_BELOW = 1e-12  # of a term's largest variance
_NEARLY_IN = 0.7  # of the pull that would bring a term in
_SLOW_ABOVE = 0.3  # one step's length over the last one's
_HALVINGS = 60
_ROUGHLY = 1e-3  # standard errors
_FEWEST_TO_ENTER = 10


class Point(NamedTuple):
    """The log-likelihood without any penalty, and its gradient."""

    parameters: Floats
    value: float
    gradient: Floats


@dataclass(frozen=True)
class Net:
    """The likelihood on columns that are centred and, within each term, orthonormal.

    Each threshold and each unpenalised slope counts as a term that costs nothing.
    """

    parameterisation: Parameterisation
    objective: Objective
    terms: Ints
    """The term of each parameter."""
    lasso: Floats
    """What each term's length costs under a penalty of 1."""
    ridge: Floats
    """Twice what each parameter's square costs."""
    rotation: Any
    """The sparse map from these slopes to the parameterisation's."""
    centre: Floats

    @classmethod
    def of(cls, rows: Rows, model: LikelihoodModel) -> "Net":
        design, l1_ratio = rows.design, model.l1_ratio
        check_memory(rows.n_rows, len(design.names), "The lasso", "Use fewer terms.")
        parameterisation = Parameterisation.of(rows, model)
        objective = parameterisation.likelihood(rows)
        chunk, kept = objective.chunk, parameterisation.linear.kept
        is_penalised = parameterisation.is_penalised["location"]
        terms = -1 - np.arange(len(kept))
        for number, span in enumerate(design.terms.values()):
            terms[span] = np.where(is_penalised[span], number, terms[span])
        shares = chunk.weights / chunk.weights.sum()
        columns = chunk.predictors.parallel.joined()
        centre = columns @ shares
        columns = columns - centre[:, None]
        rotation, owners, variances = _orthonormal(columns, shares, terms[kept])
        n_free_cuts = objective.size - len(columns)
        is_costly = np.pad(is_penalised[kept][owners], (0, n_free_cuts))
        labels = np.append(terms[kept][owners], len(kept) + np.arange(n_free_cuts))
        _, first, numbers, widths = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        return cls(
            parameterisation,
            _with_slopes_on(objective, Matrix(rotation.T @ columns)),
            numbers,
            l1_ratio * np.sqrt(widths) * is_costly[first],
            (1 - l1_ratio) * np.pad(1 / variances, (0, n_free_cuts)) * is_costly,
            rotation,
            centre,
        )

    def coefficients(self, point: Point) -> Coefficients:
        """Return the estimates in the user's units."""
        n_slopes = self.rotation.shape[1]
        slopes, cuts = (
            self.rotation @ point.parameters[:n_slopes],
            point.parameters[n_slopes:],
        )
        shift = np.full(self.objective.chunk.predictors.n_cuts, self.centre @ slopes)
        if (constraints := self.objective.constraints) is not None:
            shift = np.linalg.lstsq(
                constraints[n_slopes:, n_slopes:], shift, rcond=None
            )[0]
        return self.parameterisation.coefficients(np.append(slopes, cuts + shift))

    def lengths(self, values: Floats) -> Floats:
        return np.asarray(np.sqrt(np.bincount(self.terms, values**2)))

    def at(self, parameters: Floats) -> Point | None:
        objective = self.objective
        slope = objective.chunk.slope_at(objective.coefficients(parameters))
        if slope is None:
            return None
        value, gradient = slope
        if objective.constraints is not None:
            gradient = gradient @ objective.constraints
        return Point(parameters, value, gradient)

    def among(self, chosen: Bools) -> Objective:
        """Return the likelihood with the other parameters at zero. Those are all slopes."""
        check_size(int(chosen.sum()), "The terms that the penalty leaves in")
        columns = self.objective.chunk.predictors.parallel
        return _with_slopes_on(
            self.objective, columns.with_columns(chosen[: columns.width])
        )

    @cached_property
    def null(self) -> tuple[Point, bool]:
        """The fit without the penalised terms, and whether it is finite."""
        is_free = (self.lasso[self.terms] == 0) & (self.ridge == 0)
        objective = self.among(is_free)
        top = maximise(objective, first_point(objective.at(objective.start())), 100)
        parameters = np.zeros(len(is_free))
        parameters[is_free] = top.point.parameters
        return first_point(self.at(parameters)), top.converged

    @property
    def largest_pull(self) -> float:
        """The least penalty at which the pure lasso leaves every term out."""
        pulls = self.lengths(self.null[0].gradient) / np.sqrt(np.bincount(self.terms))
        return float(pulls.max())

    def path(self, penalties: Floats, max_iter: int) -> Iterator[Point]:
        """Yield the maximum under each penalty, from a start at the one before."""
        point = self.null[0]
        for penalty in penalties:
            point = self.maximum(point, penalty, _ROUGHLY, max_iter)[0]
            yield point

    def maximum(
        self, start: Point, penalty: float, within: float, max_iter: int
    ) -> tuple[Point, bool]:
        """Climb, and tell whether the top came `within` so many standard errors."""
        return _Climb(self, penalty).to_top(start, within, max_iter)


def _with_slopes_on(objective: Objective, columns: Matrix) -> Objective:
    """Put as many columns or fewer in the place of the slopes', and keep the thresholds' ties."""
    chunk, constraints = objective.chunk, objective.constraints
    if constraints is not None:
        dropped = chunk.predictors.parallel.width - columns.width
        constraints = constraints[dropped:, dropped:]
    predictors = replace(chunk.predictors, parallel=columns)
    return Objective(replace(chunk, predictors=predictors), constraints)


def _orthonormal(
    columns: Floats, shares: Floats, terms: Ints
) -> tuple[Any, Ints, Floats]:
    """Return the map from orthonormal slopes within each term to those of centred columns.

    For each, also return one of its term's columns, and its variance as a combination of the
    standardised columns.
    """
    spreads = np.sqrt(np.einsum("jn,jn,n->j", columns, columns, shares))
    blocks: list[Floats] = []
    owners: list[int] = []
    variances: list[float] = []
    starts = np.flatnonzero(np.diff(terms, prepend=np.nan, append=np.nan)).tolist()
    for start, stop in pairwise(starts):
        sizes, axes = np.ones(1), np.ones((1, 1))
        if stop > start + 1:
            standardised = columns[start:stop] / spreads[start:stop, None]
            sizes, axes = np.linalg.eigh((standardised * shares) @ standardised.T)
            is_kept = sizes > _DEPENDENT_BELOW * sizes[-1]
            sizes, axes = sizes[is_kept], axes[:, is_kept]
        blocks.append(axes / np.sqrt(sizes) / spreads[start:stop, None])
        owners += [start] * len(sizes)
        variances += sizes.tolist()
    rotation = sparse.csr_array(sparse.block_diag([sparse.coo_array((0, 0)), *blocks]))
    return rotation, np.array(owners, dtype=np.intp), np.array(variances)


class _Climb:
    """Newton's method under one penalty. It keeps its information while that serves."""

    def __init__(self, net: Net, penalty: float) -> None:
        self.net = net
        self.costs, self.ridge = penalty * net.lasso, penalty * net.ridge
        self.known: Bools = np.zeros(len(net.terms), dtype=bool)
        self.information: Floats = np.empty((0, 0))

    def height(self, point: Point) -> float:
        parameters = point.parameters
        lost = (
            self.costs @ self.net.lengths(parameters) + self.ridge @ parameters**2 / 2
        )
        return point.value - float(lost)

    def to_top(self, point: Point, within: float, max_iter: int) -> tuple[Point, bool]:
        before = np.inf
        for _ in range(max_iter):
            step, directions, distance = self._step(point)
            if distance < within:
                return point, True
            if distance > _SLOW_ABOVE * before:
                self.known[:] = False
            before = distance
            if (better := self._along(point, step, directions)) is None:
                break
            point = better
        return point, False

    def _step(self, point: Point) -> tuple[Floats, Floats, float]:
        """Return Newton's step, each term's direction from zero, and the step's length."""
        net, terms, parameters = self.net, self.net.terms, point.parameters
        pull = point.gradient - self.ridge * parameters
        lengths, pulls = net.lengths(parameters), net.lengths(pull)
        is_in = (lengths > 0) | (self.costs == 0)
        excess = np.where(is_in, 0, pulls - self.costs)
        # With more columns than rows, not all that are drawn in could be told apart.
        most = max(int(is_in.sum()), _FEWEST_TO_ENTER)
        enters = (excess > 0) & (excess >= np.sort(excess)[-min(most, len(excess))])
        needed = (is_in | enters)[terms]
        if not self.known[needed].all():
            self._learn(
                point, needed, (is_in | (pulls > _NEARLY_IN * self.costs))[terms]
            )
        directions = np.where(enters[terms], pull, parameters)
        directions /= net.lengths(directions).clip(min=1e-300)[terms]
        slope = pull - self.costs[terms] * directions
        # A term that enters has to do so along its pull.
        stiffness = self.costs / np.where(enters, 1e-9, lengths).clip(min=1e-9)
        while True:
            moves = (is_in | enters)[terms]
            step = np.zeros(len(terms))
            step[moves] = self._solved(moves, directions, stiffness, slope)
            backs = enters & (np.bincount(terms, step * directions) <= 0)
            if not backs.any():
                return step, directions, float(np.sqrt(abs(step @ slope)))
            enters = enters & ~backs

    def _learn(self, point: Point, needed: Bools, likely: Bools) -> None:
        """Work out the information on the `needed` parameters and, if few, the `likely`."""
        self.known = likely | needed if likely.sum() <= 2 * needed.sum() else needed
        objective = self.net.among(self.known)
        top = first_point(objective.at(point.parameters[self.known]))
        self.information = top.information.dense() + np.diag(self.ridge[self.known])

    def _solved(
        self, moves: Bools, directions: Floats, stiffness: Floats, slope: Floats
    ) -> Floats:
        among, terms = moves[self.known], self.net.terms[moves]
        information = self.information[among][:, among]
        if (terms[1:] == terms[:-1]).any():  # a term's length bends as the term turns
            along = np.outer(directions[moves], directions[moves])
            across = np.eye(len(terms)) - along * (terms == terms[:, None])
            information += across * stiffness[terms]
        inverse = first_point(damped_inverse(DenseInformation(information))[0])
        return inverse(slope[moves])

    def _along(self, point: Point, step: Floats, directions: Floats) -> Point | None:
        """Return a higher point. A term that would pass through zero stops there."""
        net, height = self.net, self.height(point)
        outwards = np.bincount(net.terms, step * directions)
        is_leaving = (outwards < 0) & (self.costs > 0)
        reach = np.full(len(outwards), np.inf)
        reach[is_leaving] = (
            net.lengths(point.parameters)[is_leaving] / -outwards[is_leaving]
        )
        share, first = 1.0, reach.min()
        for _ in range(_HALVINGS):
            moved = np.where(
                (reach <= share)[net.terms], 0, point.parameters + share * step
            )
            trial = net.at(moved)
            if trial and self.height(trial) >= height - 1e-13 * abs(height):
                return trial
            share = max(share / 2, first) if share > first else share / 2
        return None
