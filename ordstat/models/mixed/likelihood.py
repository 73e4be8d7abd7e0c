"""The marginal log-likelihood, with the exact gradient of its approximation."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats, Ints
from ordstat.frame.rows import Rows
from ordstat.memory import check_memory
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.mixed.integrals import Integral, laplace, quadrature
from ordstat.models.mixed.layout import Layout, layout_of
from ordstat.models.mixed.modes import LatentRows, Modes, find_modes
from ordstat.models.numerics.links import FAR, LINKS, Link, RowTerms

_MOST_ROWS_GUIDED = 200


@dataclass(frozen=True)
class Loadings:
    """How the variance parameters make the effects from standard normal ones."""

    cells: Ints
    """The row and the column of each parameter in the triangle."""
    change: Floats
    """The user's columns times this are the well-scaled ones that are fitted."""

    @property
    def is_diagonal(self) -> Ints:
        return np.asarray(self.cells[0] == self.cells[1])

    def triangle(self, parameters: Floats) -> Floats:
        """From any vector that ends in the variance parameters."""
        found = np.zeros_like(self.change)
        found[tuple(self.cells)] = parameters[-self.cells.shape[1] :]
        return found

    def root(self, parameters: Floats) -> Floats:
        """Of the covariance of a row's effects, in the user's units."""
        return self.change @ self.triangle(parameters)


@dataclass(frozen=True)
class Point:
    """The log-likelihood at some parameters, and what it says of the effects."""

    parameters: Floats
    value: float
    gradient: Floats
    modes: Modes
    means: Floats
    covariances: Floats | None


@dataclass(frozen=True)
class MarginalLikelihood:
    """The parameters are those of the fixed part's objective, and then the variance's.

    Arrays have one column a row, in the layout's order.
    """

    link: Link
    layout: Layout
    weights: Floats
    bounds: Floats
    """The lower and the upper bound of each rank are linear in these, by parameter."""
    offsets: Floats
    """What is added to those bounds, and zero where a bound is infinite."""
    infinities: Floats
    scale: Floats
    columns: Floats
    """The well-scaled columns of the random effects."""
    loadings: Loadings
    nodes: int = 1

    @classmethod
    def of(cls, fixed: GeneralObjective, rows: Rows) -> "MarginalLikelihood":
        layout, shape = layout_of(rows.design.random), fixed.shape
        design, ranks = fixed.design.take(layout.rows), rows.ranks[layout.rows]
        assert design.scale is not None
        n_linear = fixed.expansion.shape[1] - design.scale.matrix.shape[1]
        remedy = "Use fewer terms, or bin the response with equal_frequency()."
        check_memory(len(ranks), 2 * len(fixed.expansion), "The mixed model", remedy)
        bounds = np.empty((2, n_linear, len(ranks)))
        at_zero = np.empty((2, len(ranks)))
        for run, chunk in design.chunks(len(fixed.expansion)):
            for side in (0, 1):
                at_zero[side, run], gradient = shape.bound(chunk, ranks[run] - 1 + side)
                bounds[side, :, run] = fixed.expansion[:, :n_linear].T @ gradient.T
        infinities = np.where(abs(at_zero) == FAR, at_zero, 0)
        columns, loadings = _standardised(rows, layout)
        return cls(
            LINKS[shape.link],
            layout,
            rows.weights[layout.rows],
            bounds,
            at_zero - infinities,
            infinities,
            np.ascontiguousarray(design.scale.matrix.T),
            columns,
            loadings,
        )

    @property
    def n_linear(self) -> int:
        return int(self.bounds.shape[1])

    @property
    def n_fixed(self) -> int:
        return self.n_linear + len(self.scale)

    @cached_property
    def guide(self) -> Link:
        """The link whose modes and curvature place the nodes.

        Under the cauchit a small group's density can have two modes or a flat top, which
        would throw the nodes about. The logit's is always smooth, and near enough.
        """
        if self.nodes == 1 or self.link is not LINKS["cauchit"]:
            return self.link
        largest = np.bincount(self.layout.index[-1], self.weights).max()
        return LINKS["logit"] if largest <= _MOST_ROWS_GUIDED else self.link

    def precision(self, parameters: Floats) -> Floats | float:
        """One over each row's latent spread."""
        if not len(self.scale):
            return 1.0
        return np.asarray(
            np.exp(-parameters[self.n_linear : self.n_fixed] @ self.scale)
        )

    @cached_property
    def scale_centre(self) -> Floats:
        return self.scale @ self.weights / float(self.weights.sum())

    def spread(self, parameters: Floats) -> float:
        """The latent spread of a row at the mean of the scale columns."""
        logs = parameters[self.n_linear : self.n_fixed]
        return float(np.exp(logs @ self.scale_centre))

    def from_centred(self, parameters: Floats) -> Floats:
        """How the parameters move with those of the same model on centred scale columns.

        There a scale effect leaves a typical row alone, so here all else must grow with it.
        """
        scales, sizes = slice(self.n_linear, self.n_fixed), parameters.copy()
        sizes[scales] = 0
        found = np.eye(len(parameters))
        found[:, scales] += np.outer(sizes, self.scale_centre)
        return found

    def latent_rows(self, parameters: Floats) -> LatentRows:
        precision = self.precision(parameters)
        finite = (parameters[: self.n_linear] @ self.bounds + self.offsets) * precision
        lower, upper = finite + self.infinities
        loadings = (
            np.dot(self.loadings.triangle(parameters).T, self.columns) * precision
        )
        return LatentRows(self.guide, self.layout, self.weights, lower, upper, loadings)

    @np.errstate(all="ignore")
    def at(self, parameters: Floats, near: Point | None = None) -> Point | None:
        """None where the likelihood is zero. The search for the modes starts `near` those."""
        rows = self.latent_rows(parameters)
        if not (rows.lower < rows.upper).all():
            return None
        if (found := find_modes(rows, near.modes if near else None)) is None:
            return None
        modes, terms = found
        if self.nodes == 1:
            integral = laplace(rows, modes, terms)
        else:
            integral = quadrature(replace(rows, link=self.link), modes, self.nodes)
        d_bounds, d_loadings, d_modes, adjoint = _derivatives(
            rows, modes, terms, integral
        )

        precision = self.precision(parameters)
        linear = (self.bounds @ (d_bounds * precision)[:, :, None]).sum(axis=0)[:, 0]
        scales = np.zeros(len(self.scale))
        if len(self.scale):
            finite = np.array([rows.lower, rows.upper]) - self.infinities
            moved = (d_bounds * finite).sum(axis=0) + (d_loadings * rows.loadings).sum(
                axis=0
            )
            scales = -self.scale @ moved
        triangle = self.columns @ (d_loadings * precision).T
        gradient = np.concatenate(
            [linear, scales, triangle[tuple(self.loadings.cells)]]
        )
        value = integral.value + float(d_modes @ modes.step)
        if not np.isfinite(value + gradient.sum()):
            return None
        # Under Laplace's method, the adjoint is the first correction for skewness.
        means = integral.means + adjoint if self.nodes == 1 else integral.means
        return Point(parameters, value, gradient, modes, means, integral.covariances)


def _derivatives(
    rows: LatentRows, modes: Modes, terms: RowTerms, integral: Integral
) -> tuple[Floats, Floats, Floats, Floats]:
    """Of the log-likelihood in the rows' bounds and loadings, as the modes follow them.

    Also return its derivative in the modes, and the adjoint: that over the curvature.
    """
    link, index, loadings = rows.link, rows.layout.index, rows.loadings

    def own_terms(run: slice) -> tuple[RowTerms, Floats, Floats]:
        own = RowTerms(*(each[run] for each in terms))
        return own, own.d_lower + own.d_upper, own.pull_lower + own.pull_upper

    def through_curvature(run: slice) -> list[Floats]:
        """Each bound also acts through its row's share of the curvature."""
        own, d_shift, pull = own_terms(run)
        leverage = np.einsum("an,an->n", loadings[:, run], integral.d_curvature[:, run])
        found = []
        for z, d in zip(rows.bounds(modes.effects, run), own[1:3], strict=True):
            bend = (link.log_pdf_slope(z) - d_shift) ** 2 + link.log_pdf_curvature(z)
            found.append(-leverage * d * (bend + pull))
        return found

    through = rows.in_cache(through_curvature, 2)
    d_total = integral.d_lower + integral.d_upper + through[0] + through[1]
    d_modes = rows.slope(integral.means, d_total)
    adjoint = modes.curvature.solve(d_modes)

    def in_all(run: slice) -> list[Floats]:
        (own, d_shift, pull), (lower, upper) = own_terms(run), through[:, run]
        by_row = adjoint.take(index[:, run])
        follow = np.einsum("an,an->n", loadings[:, run], by_row)
        d_lower = integral.d_lower[run] + lower + follow * own.pull_lower
        d_upper = integral.d_upper[run] + upper + follow * own.pull_upper
        d_loadings = (
            2 * pull * integral.d_curvature[:, run]
            - integral.d_shift_by_effects[:, run]
            - (lower + upper + follow * pull) * modes.effects.take(index[:, run])
            - d_shift * by_row
        )
        return [each * rows.weights[run] for each in (d_lower, d_upper, *d_loadings)]

    found = rows.in_cache(in_all, 2 + len(index))
    return found[:2], found[2:], d_modes, adjoint


def _standardised(rows: Rows, layout: Layout) -> tuple[Floats, Loadings]:
    """Make correlated columns orthonormal, so that neither units nor origins matter."""
    shares = np.sqrt(rows.weights / rows.weights.sum())[:, None]
    columns: list[Floats] = []
    changes: list[Floats] = []
    cells: list[tuple[int, ...]] = []
    for group in (rows.design.random[i] for i in layout.order):
        for block in group.grouping.blocks:
            own, start = group.matrix[:, block], sum(map(len, changes))
            triangle = np.zeros((len(block), len(block)))
            factor = np.linalg.qr(own * shares, mode="r")
            triangle[: len(factor)] = factor
            # A training part may leave a column without any spread of its own.
            lengths = np.linalg.norm(triangle, axis=0)
            idle = np.flatnonzero(abs(triangle.diagonal()) <= 1e-12 * lengths)
            triangle[idle, idle] = np.where(lengths[idle] > 0, lengths[idle], 1)
            changes.append(np.linalg.inv(triangle) * np.sign(triangle.diagonal()))
            columns.append((own @ changes[-1]).T.take(layout.rows, axis=1))
            cells += combinations_with_replacement(range(start, start + len(block)), 2)
    return np.vstack(columns), Loadings(
        np.array(cells).T[::-1], linalg.block_diag(*changes)
    )
