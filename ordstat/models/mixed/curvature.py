"""The curvature ``I + A' W A`` of the log density of the effects, in a form that solves.

The first grouping's blocks are eliminated, which leaves one dense block a component.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ordstat.arrays import Floats, Ints
from ordstat.models.mixed.conditional import ConditionalCovariance
from ordstat.models.mixed.layout import Layout, Pattern

_LARGE_BLOCK = 32


@dataclass(frozen=True)
class Curvature:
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
        """The inverse times a vector, or times a matrix with one row an effect."""
        pattern = self.pattern
        first, rest = right[: pattern.n_first], right[pattern.n_first :]
        blocks = first.reshape(pattern.per_group, pattern.n_groups, -1)
        own = np.einsum("abg,bgp->agp", self.first, blocks).reshape(first.shape)
        if not pattern.n_rest:
            return np.asarray(own)
        slopes = self.inverse.slope_matrix
        rest = rest + slopes.T @ first
        for run, size in pattern.runs:
            inverses = self.rest[run, :size].reshape(-1, size, size)
            solved = inverses @ rest[run].reshape(len(inverses), size, -1)
            rest[run] = solved.reshape(rest[run].shape)
        return np.concatenate([own + slopes @ rest, rest])

    def among(self, index: Ints) -> Floats:
        return self.inverse.among(index)


def curvature_of(layout: Layout, loadings: Floats, weights: Floats) -> Curvature | None:
    """`loadings` is shaped like the layout's index. It is None unless positive definite."""
    pattern, own = layout.pattern, layout.pattern.per_group
    weighted = loadings * weights
    blocks = layout.by_group(weighted[:own, None] * loadings[:own])
    root = inverse_root(blocks + np.eye(own)[:, :, None])
    first = np.einsum("akg,bkg->abg", root, root)
    log_determinant = -2 * float(np.log(np.einsum("aag->ag", root)).sum())
    if not np.isfinite(log_determinant):
        return None
    if not pattern.n_rest:
        return Curvature(
            pattern, first, np.empty((own, 0)), np.empty((0, 0)), log_determinant
        )

    links: Any = np.array(
        [
            np.bincount(layout.row_links, (w * loadings[own:]).ravel())
            for w in weighted[:own]
        ]
    )
    pulls = np.einsum("abl,bl->al", first.take(pattern.link_groups, axis=2), links)
    products = (weighted[own:, None] * loadings[own:]).ravel()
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
    return Curvature(pattern, first, pulls, rest, log_determinant)


def _inverted(blocks: Floats) -> tuple[Floats, float]:
    """The inverses of positive definite blocks, and the sum of their log determinants."""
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
    """Upper triangles with ``root @ root.T`` the inverse of each block along the last axis.

    NumPy's own routines would take a microsecond for each of many tiny blocks.
    """
    root = np.zeros_like(blocks)
    for j in range(len(blocks)):
        along = np.einsum("akg,ag->kg", root[:j, :j], blocks[:j, j])
        root[j, j] = (blocks[j, j] - (along**2).sum(axis=0)) ** -0.5
        root[:j, j] = -np.einsum("akg,kg->ag", root[:j, :j], along) * root[j, j]
    return root
