"""Integrating the random effects out: by Laplace's method or by adaptive quadrature."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordstat.models.likelihood.families import Derivatives, Family, log_sum_and_shares
from ordstat.models.likelihood.mixed.layout import Layout
from ordstat.models.likelihood.mixed.modes import (
    LatentRows,
    Modes,
    find_modes,
    inverse_root,
)
from ordstat.system.arrays import Floats, Ints

_CELLS_IN_CACHE = 2**16


@dataclass(frozen=True)
class Integral:
    """The log-likelihood, and its derivatives with the modes and the curvature held still.

    Expectations are over the effects given the data. Laplace's method has one node.
    """

    value: float
    slopes: Floats
    """The expected derivatives of a row's log probability in its linear predictors."""
    d_shift_by_effects: Floats
    """The expected sum of those, times each of the row's effects."""
    means: Floats
    """The means of all the effects."""
    d_curvature: Floats
    """The value's derivative in the curvature, times each row's loadings."""
    covariances: Floats | None = None
    """The covariance of each group's effects, if there is one grouping and more than one node."""
    pulls: Floats | None = None
    """Each row's expected information on a shift, if quadrature was given leverages."""
    is_laplace: bool = False


class Marginal(NamedTuple):
    """The log-likelihood with its derivatives, and what it says of the effects."""

    value: float
    d_eta: Floats
    d_loadings: Floats
    modes: Modes
    means: Floats
    covariances: Floats | None


def integrated(
    rows: LatentRows, family: Family, nodes: int, near: Modes | None
) -> Marginal | None:
    """Integrate all the effects out at once, or return None at wild parameters.

    The family of `rows` places the nodes, and `family` is the one that is integrated.
    """
    if (at_modes := find_modes(rows, near)) is None:
        return None
    modes, terms = at_modes
    if nodes == 1:
        integral = laplace(rows, modes, terms)
    else:
        integral = quadrature(replace(rows, family=family), modes, nodes)
    return differentiated(rows, modes, terms, integral)


def differentiated(
    rows: LatentRows, modes: Modes, terms: Derivatives, integral: Integral
) -> Marginal:
    """Differentiate the integral in the rows' predictors and loadings, as the modes follow."""
    index, loadings = rows.layout.index, rows.loadings

    def through_curvature(run: slice) -> list[Floats]:
        """Return what each predictor adds through its row's share of the curvature."""
        at_modes = Derivatives(
            terms.log_p[run], terms.slopes[:, run], terms.pulls[:, run]
        )
        eta = rows.shifted(modes.effects, run)
        leverage = np.einsum("an,an->n", loadings[:, run], integral.d_curvature[:, run])
        return [leverage * rows.family.pull_slopes(eta, rows.ranks.take(run), at_modes)]

    (through,) = rows.in_cache(through_curvature)
    direct = integral.slopes + through
    d_modes = rows.slope(integral.means, direct.sum(axis=0))
    adjoint = modes.curvature.solve(d_modes)

    def in_all(run: slice) -> list[Floats]:
        pulls, by_row = terms.pulls[:, run], adjoint.take(index[:, run])
        pull = pulls.sum(axis=0)
        follow = np.einsum("an,an->n", loadings[:, run], by_row)
        d_loadings = (
            2 * pull * integral.d_curvature[:, run]
            - integral.d_shift_by_effects[:, run]
            - (through[:, run].sum(axis=0) + follow * pull)
            * modes.effects.take(index[:, run])
            - terms.slopes[:, run].sum(axis=0) * by_row
        )
        d_eta = direct[:, run] + follow * pulls
        return [d_eta * rows.weights[run], d_loadings * rows.weights[run]]

    d_eta, d_loadings = rows.in_cache(in_all)
    value = integral.value + float(d_modes @ modes.step)
    # Under Laplace's method, the adjoint is the first correction for skewness.
    means = integral.means + adjoint if integral.is_laplace else integral.means
    return Marginal(value, d_eta, d_loadings, modes, means, integral.covariances)


def laplace(rows: LatentRows, modes: Modes, terms: Derivatives) -> Integral:
    index, curvature = rows.layout.index, modes.curvature
    return Integral(
        rows.log_density(modes.effects, terms) - curvature.log_determinant / 2,
        terms.slopes,
        terms.slopes.sum(axis=0) * modes.effects.take(index),
        modes.effects,
        np.einsum("abn,bn->an", curvature.among(index), rows.loadings) / -2,
        is_laplace=True,
    )


def quadrature(
    rows: LatentRows, modes: Modes, nodes: int, leverages: Floats | None = None
) -> Integral:
    """Integrate by Gauss-Hermite quadrature about the modes, scaled by the curvature.

    Under nesting, the inner groups are independent at each node of their outer group
    (Pinheiro and Chao 2006). With one grouping, each group is its own empty outer one.
    With `leverages`, the derivatives are those of the value plus the weighted sum of the rows'
    leverages times their expected pulls.
    """
    layout, n_inner = rows.layout, rows.layout.pattern.per_group
    index = layout.index[:, layout.starts]
    centres, root = modes.effects[index], _roots(layout, modes)
    is_new = np.diff(index[-1], prepend=-1) != 0
    outer_starts, outer = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    root_by_row = layout.by_row(root)
    # A node z stands for the effects centres + root @ z, and shifts a row by z @ reach.
    reach = np.einsum("abn,an->bn", root_by_row, rows.loadings)
    value, slopes, moments, pulls = _sums(
        rows, modes, nodes, (centres, root, reach), outer_starts, leverages
    )
    d_shift, mean = slopes.sum(axis=0), moments[0, 1:]
    means = np.empty_like(modes.effects)
    means[index] = centres + np.einsum("abg,bg->ag", root, mean)

    # How the value changes as the nodes are stretched, which the curvature H decides. With f
    # the log density, stretch = I + E[grad_z(f) z'], mirrored from its upper triangle since
    # the root is triangular. The derivative in H is then -root @ stretch @ root.T / 2.
    by_nodes = centres[:, None] * mean + np.einsum(
        "abg,bcg->acg", root, moments[1:, 1:]
    )
    stretch = -layout.by_group((reach * rows.weights)[:, None] * d_shift[1:])
    stretch -= np.einsum("abg,acg->bcg", root[:n_inner], by_nodes[:n_inner])
    prior = np.einsum(
        "abg,acg->bcg", root[n_inner:, n_inner:], by_nodes[n_inner:, n_inner:]
    )
    shared = np.add.reduceat(stretch[n_inner:, n_inner:], outer_starts, axis=2)
    stretch[n_inner:, n_inner:] = shared[:, :, outer] - prior
    stretch += np.eye(len(root))[:, :, None]
    below = np.tril_indices(len(root), -1)
    stretch[below] = stretch[below[::-1]]
    pushed = np.einsum("abn,bn->an", layout.by_row(stretch), reach)

    covariances = None
    if n_inner == len(root):
        spread = moments[1:, 1:] - mean[:, None] * mean
        covariances = np.einsum("abg,bcg,dcg->adg", root, spread, root)
    return Integral(
        value - modes.curvature.log_determinant / 2,
        slopes[:, 0],
        d_shift[0] * layout.by_row(centres)
        + np.einsum("abn,bn->an", root_by_row, d_shift[1:]),
        means,
        np.einsum("abn,bn->an", root_by_row, pushed) / -2,
        covariances,
        pulls,
    )


def _roots(layout: Layout, modes: Modes) -> Floats:
    """Return for each first group an upper triangular root of its rows' effects' covariance."""
    pattern, curvature = layout.pattern, modes.curvature
    n_inner = pattern.per_group
    size = len(layout.index)
    root = np.zeros((size, size, pattern.n_groups))
    root[:n_inner, :n_inner] = _upper_root(curvature.first)
    if pattern.n_rest:
        outer = layout.index[n_inner:, layout.starts] - pattern.n_first
        root[n_inner:, n_inner:] = _upper_root(curvature.rest[outer].swapaxes(1, 2))
        pulls = curvature.pulls.reshape(n_inner, pattern.n_groups, -1)
        root[:n_inner, n_inner:] = -np.einsum(
            "agb,bcg->acg", pulls, root[n_inner:, n_inner:]
        )
    return root


def _upper_root(blocks: Floats) -> Floats:
    turned = blocks[::-1, ::-1]
    return np.asarray(
        np.einsum("abg,bcg->acg", turned, inverse_root(turned))[::-1, ::-1]
    )


@functools.cache
def _grid(nodes: int, dimensions: int) -> tuple[Floats, Floats]:
    """Return the points of a product rule, and their log weights for a flat density."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    logs = np.log(weights / weights.sum()) + points**2 / 2
    cells = np.array(list(itertools.product(range(nodes), repeat=dimensions)), np.intp)
    return points[cells], logs[cells].sum(axis=1)


def _sums(
    rows: LatentRows,
    modes: Modes,
    nodes: int,
    placing: tuple[Floats, Floats, Floats],
    outer_starts: Ints,
    leverages: Floats | None,
) -> tuple[float, Floats, Floats, Floats | None]:
    """Return the log of the weighted sums over the nodes z, and three sets of expectations.

    For each row they are of each predictor's derivative times ``[1, z]``, and for each
    first group of the products of ``[1, z]``. With `leverages`, the last are of the pulls.
    """
    (centres, root, reach), layout = placing, rows.layout
    n_inner = layout.pattern.per_group
    inner_points, inner_logs = _grid(nodes, n_inner)
    outer_points, outer_logs = _grid(nodes, len(root) - n_inner)
    z = np.hstack(
        [
            np.tile(inner_points, (len(outer_points), 1)),
            np.repeat(outer_points, len(inner_points), axis=0),
        ]
    )
    powers = np.vstack([np.ones(len(z)), z.T])
    products = (powers[:, None] * powers).reshape(-1, len(z))
    placed = np.concatenate([centres[:, None], root], axis=1)
    # Half the squared length of the effects at a node is linear in those products.
    inner_prior, outer_prior = (
        np.einsum("abg,acg->bcg", part, part).reshape(len(products), -1) / 2
        for part in (placed[:n_inner], placed[n_inner:])
    )
    eta = rows.shifted(modes.effects)
    value = 0.0
    by_row = np.zeros((len(eta), len(powers), len(rows.weights)))
    moments = np.empty((len(products), layout.pattern.n_groups))
    expected = np.empty(len(rows.weights))
    for groups, run, firsts in _runs(layout, outer_starts, len(z) * len(eta)):
        ranks, shifts = rows.ranks.take(run), z @ reach[:, run]
        log_p, *slopes = rows.family.shifted(eta[:, run], ranks, shifts)
        starts, sizes = layout.starts[groups] - run.start, layout.sizes[groups]
        log_p *= rows.weights[run]
        logs = np.add.reduceat(log_p, starts, axis=1)
        logs -= products.T @ inner_prior[:, groups]
        by_outer = logs.reshape(len(outer_points), len(inner_points), -1)
        logs, shares = log_sum_and_shares(by_outer + inner_logs[:, None])
        if n_inner < len(root):
            logs = np.add.reduceat(logs, firsts, axis=1) + outer_logs[:, None]
            logs -= products.T[:: len(inner_points)] @ outer_prior[:, groups][:, firsts]
            logs, outer_shares = log_sum_and_shares(logs)
            counts = np.diff(firsts, append=shares.shape[2])
            shares *= np.repeat(outer_shares, counts, axis=1)[:, None]
        value += float(logs.sum())
        shares = shares.reshape(len(z), -1)
        if leverages is not None:
            pulls, *bends = rows.family.shifted_pulls(eta[:, run], ranks, shifts)
            of_rows = np.repeat(shares, sizes, axis=1)
            expected[run] = np.einsum("zn,zn->n", of_rows, pulls)
            # An expectation changes with its integrand, and with the nodes' shares.
            of_rows *= leverages[run]
            by_row[:, :, run] = [powers @ (of_rows * bend) for bend in bends]
            excess = (pulls - expected[run]) * (leverages[run] * rows.weights[run])
            shares = shares * (1 + np.add.reduceat(excess, starts, axis=1))
        moments[:, groups] = products @ shares
        shares = np.repeat(shares, sizes, axis=1)
        for predictor, slope in enumerate(slopes):
            slope *= shares
            by_row[predictor, :, run] += powers @ slope
    by_group = moments.reshape(len(powers), len(powers), -1)
    return value, by_row, by_group, None if leverages is None else expected


def _runs(
    layout: Layout, outer_starts: Ints, cells_a_row: int
) -> Iterator[tuple[slice, slice, Ints]]:
    """Yield short runs of whole outer groups.

    Each comes as its first groups, its rows, and where its outer groups start.
    """
    group_ends = np.append(outer_starts, layout.pattern.n_groups)
    row_ends = np.append(layout.starts, len(layout.rows))[group_ends]
    chunks = row_ends[:-1] * cells_a_row // _CELLS_IN_CACHE
    breaks = np.flatnonzero(np.diff(chunks, prepend=-1, append=-1))
    for first, stop in itertools.pairwise(breaks):
        groups = slice(group_ends[first], group_ends[stop])
        rows = slice(row_ends[first], row_ends[stop])
        yield groups, rows, outer_starts[first:stop] - groups.start
