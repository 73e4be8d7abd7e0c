"""The most probable effects of all groups, with the curvature and covariance there.

The groups of the first grouping are independent once all the other effects are given. So
each needs only its regression on the others that share a row with it, and its residual
covariance. That grows with the rows, where the whole matrix would grow with their square.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordstat.data.ranks.bounds import Ranks
from ordstat.models.likelihood.families import Derivatives, Family
from ordstat.models.likelihood.mixed.layout import Layout, Pattern
from ordstat.system.arrays import Floats, Ints

_CELLS_A_CHUNK = 2**22

_LARGE_BLOCK = 32  # from this size, blocks are inverted one at a time

# These govern the search for the modes.
_FOUND_WITHIN = 1e-10
_ROUNDING_BELOW = 1e-6
_SAFE_STEP = 1e-4
_MOST_STEPS, _HALVINGS = 100, 30
_CELLS_IN_CACHE = 2**15


@dataclass(frozen=True)
class ConditionalCovariance:
    """The first grouping's effects are numbered one term at a time, and then the others."""

    residual: Floats
    """The covariance of each first group's effects, given the other effects.

    The last axis is the group.
    """
    slopes: Floats
    """The slopes of the regressions, with a row for each first term."""
    slope_groups: Ints
    regressors: Ints
    """For each column of `slopes`, its first group, in order, and the effect it multiplies."""
    blocks: Floats
    """The covariance of each other effect with those of its block, padded with zeros."""
    block_starts: Ints
    """For each other effect, where its block starts. Different blocks are independent."""

    @property
    def n_first(self) -> int:
        return len(self.residual) * int(self.residual.shape[2])

    @cached_property
    def _slope_starts(self) -> Ints:
        return self.slope_groups.searchsorted(np.arange(self.residual.shape[2]))

    @cached_property
    def slope_matrix(self) -> Any:
        """The slopes as a sparse matrix of the first effects by the others."""
        n_terms, n_slopes = self.slopes.shape
        starts = self._slope_starts + n_slopes * np.arange(n_terms)[:, None]
        columns = np.tile(self.regressors, n_terms)
        return sparse.csr_array(
            (self.slopes.ravel(), columns, np.append(starts, self.slopes.size)),
            (self.n_first, len(self.block_starts)),
        )

    def among(self, index: Ints) -> Floats:
        """Return the covariances among the effects in each column of `index`.

        A column holds all of one first group's effects, and then any others.
        """
        (n_terms, n_slopes), groups = self.slopes.shape, index[0]
        if not len(self.block_starts):
            return np.asarray(self.residual.take(groups, axis=2))
        others = index[n_terms:] - self.n_first
        across = self._across(
            np.concatenate([self.slope_groups, np.tile(groups, len(others))]),
            np.concatenate([self.regressors, others.ravel()]),
        )
        explained = across[:, None, :n_slopes] * self.slopes
        by_group = self.residual + np.add.reduceat(
            explained, self._slope_starts, axis=2
        )
        first, rest = slice(n_terms), slice(n_terms, None)
        covariances = np.empty((len(index), *index.shape))
        covariances[first, first] = by_group.take(groups, axis=2)
        covariances[first, rest] = across[:, n_slopes:].reshape(n_terms, *others.shape)
        covariances[rest, first] = covariances[first, rest].swapaxes(0, 1)
        starts = self.block_starts[others]
        cells = others[:, None] * self.blocks.shape[1] + (others - starts)
        covariances[rest, rest] = self.blocks.take(cells) * (starts[:, None] == starts)
        return covariances

    def _across(self, groups: Ints, others: Ints) -> Floats:
        """Return the covariance of each first group's effects with one other effect."""
        n_groups, width = self.residual.shape[2], self.blocks.shape[1]
        covariances = np.empty((len(self.slopes), len(groups)))
        starts = self.block_starts[others]
        in_block = others - starts
        step = max(_CELLS_A_CHUNK // width, 1)
        for first in range(0, n_groups, step):
            stop = min(first + step, n_groups)
            pairs = np.flatnonzero((groups >= first) & (groups < stop))
            cells = (groups[pairs] - first) * width + in_block[pairs]
            for term, start in enumerate(range(0, self.n_first, n_groups)):
                product = self.slope_matrix[start + first : start + stop] @ self.blocks
                covariances[term, pairs] = product.take(cells)
        # All of a group's regressors lie in one block.
        of_groups = self.block_starts[self.regressors[self._slope_starts]]
        return np.asarray(covariances * (of_groups[groups] == starts))


@dataclass(frozen=True)
class EffectsCurvature:
    """The curvature of the effects' log density, in factors.

    The first grouping's blocks are eliminated, which leaves one dense block a component.
    """

    pattern: Pattern
    first: Floats
    """The inverse of each first group's own block. The last axis is the group."""
    pulls: Floats
    """How far each of a first group's effects falls for a unit rise along each link."""
    rest: Floats
    """The covariance of each of the rest with those of its component, padded with zeros."""
    log_determinant: float

    @cached_property
    def inverse(self) -> ConditionalCovariance:
        """The effects' covariance by Laplace's approximation."""
        return ConditionalCovariance(
            residual=self.first,
            slopes=-self.pulls,
            slope_groups=self.pattern.link_groups,
            regressors=self.pattern.link_effects,
            blocks=self.rest,
            block_starts=self.pattern.component_starts,
        )

    def solve(self, right: Floats) -> Floats:
        """Return the inverse times a vector, or times a matrix with one row an effect."""
        pattern = self.pattern
        first, rest = right[: pattern.n_first], right[pattern.n_first :]
        blocks = first.reshape(pattern.per_group, pattern.n_groups, -1)
        of_first = np.einsum("abg,bgp->agp", self.first, blocks).reshape(first.shape)
        if not pattern.n_rest:
            return np.asarray(of_first)
        slopes = self.inverse.slope_matrix
        rest = rest + slopes.T @ first
        for run, size in pattern.runs:
            inverses = self.rest[run, :size].reshape(-1, size, size)
            solved = inverses @ rest[run].reshape(len(inverses), size, -1)
            rest[run] = solved.reshape(rest[run].shape)
        return np.concatenate([of_first + slopes @ rest, rest])

    def among(self, index: Ints) -> Floats:
        return self.inverse.among(index)


def curvature_of(
    layout: Layout, loadings: Floats, weights: Floats
) -> EffectsCurvature | None:
    """Return the curvature of the effects' log density, or None unless it is positive definite.

    `loadings` is shaped like the layout's index.
    """
    pattern, n_inner = layout.pattern, layout.pattern.per_group
    weighted = loadings * weights
    blocks = layout.by_group(weighted[:n_inner, None] * loadings[:n_inner])
    root = inverse_root(blocks + np.eye(n_inner)[:, :, None])
    first = np.einsum("akg,bkg->abg", root, root)
    log_determinant = -2 * float(np.log(np.einsum("aag->ag", root)).sum())
    if not np.isfinite(log_determinant):
        return None
    if not pattern.n_rest:
        return EffectsCurvature(
            pattern, first, np.empty((n_inner, 0)), np.empty((0, 0)), log_determinant
        )

    links: Any = np.array(
        [
            np.bincount(layout.row_links, (w * loadings[n_inner:]).ravel())
            for w in weighted[:n_inner]
        ]
    )
    pulls = np.einsum("abl,bl->al", first.take(pattern.link_groups, axis=2), links)
    products = (weighted[n_inner:, None] * loadings[n_inner:]).ravel()
    rest: Any = np.bincount(layout.rest_cells, products, pattern.n_rest * pattern.width)
    rest = rest.reshape(pattern.n_rest, pattern.width)
    rest[np.arange(pattern.n_rest), pattern.local] += 1
    transposed = pattern.by_rest(links).T.tocsr()
    rest -= (transposed @ pattern.by_rest(pulls, is_local=True)).toarray()
    for run, size in pattern.runs:
        try:
            inverses, logarithm = _inverted(rest[run, :size].reshape(-1, size, size))
        except np.linalg.LinAlgError:
            return None
        rest[run, :size] = inverses.reshape(-1, size)
        log_determinant += logarithm
    return EffectsCurvature(pattern, first, pulls, rest, log_determinant)


def _inverted(blocks: Floats) -> tuple[Floats, float]:
    """Return the inverses of positive definite blocks, and the sum of their log determinants."""
    if blocks.shape[1] < _LARGE_BLOCK:
        diagonals = np.einsum("gaa->ga", np.linalg.cholesky(blocks))
        return np.linalg.inv(blocks), 2 * float(np.log(diagonals).sum())
    logarithm = 0.0
    for block in blocks:
        factor, failed = lapack.dpotrf(block.T, lower=True)
        if failed:
            raise np.linalg.LinAlgError("not positive definite")
        logarithm += 2 * float(np.log(factor.diagonal()).sum())
        triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        np.add(triangle, triangle.T, out=block)
        np.fill_diagonal(block, triangle.diagonal())
    return blocks, logarithm


@np.errstate(all="ignore")
def inverse_root(blocks: Floats) -> Floats:
    """Return upper triangles with ``root @ root.T`` the inverse of each block along the last axis.

    NumPy's own routines would take a microsecond for each of many tiny blocks.
    """
    root = np.zeros_like(blocks)
    for j in range(len(blocks)):
        along = np.einsum("akg,ag->kg", root[:j, :j], blocks[:j, j])
        root[j, j] = (blocks[j, j] - (along**2).sum(axis=0)) ** -0.5
        root[:j, j] = -np.einsum("akg,kg->ag", root[:j, :j], along) * root[j, j]
    return root


@dataclass(frozen=True)
class LatentRows:
    """The rows at some parameters, in units of each one's latent spread."""

    family: Family
    layout: Layout
    weights: Floats
    ranks: Ranks
    eta: Floats
    """Each row's linear predictors, before its random effects are taken off."""
    loadings: Floats
    """How far a row moves with each of its standardised effects."""

    def shifted(self, effects: Floats, run: slice = slice(None)) -> Floats:
        """Return the linear predictors, given the effects."""
        by_row = effects.take(self.layout.index[:, run])
        return np.asarray(
            self.eta[:, run] - np.einsum("an,an->n", self.loadings[:, run], by_row)
        )

    def in_cache(
        self, compute: Callable[[slice], Sequence[Floats]]
    ) -> Sequence[Floats]:
        """Compute arrays whose last axis is the rows, in runs that fit the processor's cache."""
        step = max(_CELLS_IN_CACHE // len(self.eta), 1)
        runs = [compute(slice(i, i + step)) for i in range(0, len(self.weights), step)]
        if len(runs) == 1:
            return runs[0]
        return [np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True)]

    def terms(self, effects: Floats) -> Derivatives:
        """Return the derivatives without their couplings, which a shift does not need."""

        def compute(run: slice) -> Sequence[Floats]:
            eta = self.shifted(effects, run)
            return self.family.derivatives(eta, self.ranks.take(run))[:3]

        log_p, slopes, pulls = self.in_cache(compute)
        return Derivatives(log_p, slopes, pulls)

    def log_density(self, effects: Floats, terms: Derivatives) -> float:
        return float(self.weights @ terms.log_p - effects @ effects / 2)

    def slope(self, effects: Floats, d_shift: Floats) -> Floats:
        """Differentiate the log density, given each row's slope in a shift of its predictors."""
        return (
            -self.layout.by_effect(self.loadings * (self.weights * d_shift)) - effects
        )

    def curvature(
        self, terms: Derivatives, least: float = -np.inf
    ) -> EffectsCurvature | None:
        pulls = np.maximum(terms.pulls.sum(axis=0), least)
        return curvature_of(self.layout, self.loadings, self.weights * pulls)


@dataclass(frozen=True)
class Modes:
    effects: Floats
    curvature: EffectsCurvature
    step: Floats
    """The Newton step that was too small to take."""


def find_modes(
    rows: LatentRows, near: Modes | None
) -> tuple[Modes, Derivatives] | None:
    """Find the most probable effects. Return None if there are none, as at wild parameters."""
    pattern = rows.layout.pattern
    effects = near.effects if near else np.zeros(pattern.n_first + pattern.n_rest)
    # With several groupings a curvature is costly, so an old one serves while it works.
    curvature = near.curvature if near and pattern.n_rest else None
    terms = rows.terms(effects)
    last = np.inf
    for _ in range(_MOST_STEPS):
        is_exact = is_fresh = curvature is None
        if curvature is None and (curvature := rows.curvature(terms)) is None:
            # The cauchit's tails curve upwards.
            is_exact = False
            curvature = rows.curvature(terms, least=0)
        if curvature is None:
            return None
        step = curvature.solve(rows.slope(effects, terms.slopes.sum(axis=0)))
        size = abs(step).max()
        is_rounding = is_fresh and last / 2 < size < _ROUNDING_BELOW
        if size < _FOUND_WITHIN or is_rounding:
            exact = curvature if is_exact else rows.curvature(terms)
            return (Modes(effects, exact, step), terms) if exact else None
        value = rows.log_density(effects, terms)
        for halving in range(_HALVINGS):
            moved = effects + step / 2**halving
            terms = rows.terms(moved)
            if size / 2**halving < _SAFE_STEP or rows.log_density(moved, terms) > value:
                break
        else:
            return None
        if not pattern.n_rest or halving or size > last / 5:
            curvature = None
        effects, last = moved, np.inf if is_fresh and curvature else size
    return None
