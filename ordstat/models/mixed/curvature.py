"""The curvature ``I + A' W A`` of the log density of the effects, in a form that solves.

The first grouping's blocks are eliminated, which leaves one dense block a component.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ordstat.arrays import Floats, Ints
from ordstat.models.mixed.layout import Layout, Pattern

_CELLS_A_CHUNK = 2**22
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
    def _pull_matrix(self) -> Any:
        return self.pattern.by_rest(self.pulls)

    def solve(self, right: Floats) -> Floats:
        """The inverse times a vector, or times a matrix with one row an effect."""
        pattern = self.pattern
        first, rest = right[: pattern.n_first], right[pattern.n_first :]
        blocks = first.reshape(pattern.per_group, pattern.n_groups, -1)
        own = np.einsum("abg,bgp->agp", self.first, blocks).reshape(first.shape)
        if not pattern.n_rest:
            return np.asarray(own)
        rest = rest - self._pull_matrix.T @ first
        for run, size in pattern.runs:
            inverses = self.rest[run, :size].reshape(-1, size, size)
            solved = inverses @ rest[run].reshape(len(inverses), size, -1)
            rest[run] = solved.reshape(rest[run].shape)
        return np.concatenate([own - self._pull_matrix @ rest, rest])

    def among(self, index: Ints) -> Floats:
        """The inverse's entries among the effects in each column of `index`.

        A column holds all of one first group's effects, and then any others.
        """
        pattern, own, groups = self.pattern, self.pattern.per_group, index[0]
        if not pattern.n_rest:
            return np.asarray(self.first.take(groups, axis=2))
        rest, n_links = index[own:] - pattern.n_first, len(pattern.link_groups)
        across = self._across(
            np.concatenate([pattern.link_groups, np.tile(groups, len(rest))]),
            np.concatenate([pattern.link_effects, rest.ravel()]),
        )
        products = across[:, None, :n_links] * self.pulls
        first = self.first - np.add.reduceat(products, pattern.link_starts, axis=2)
        found = np.empty((len(index), *index.shape))
        found[:own, :own] = first.take(groups, axis=2)
        found[:own, own:] = across[:, n_links:].reshape(own, *rest.shape)
        found[own:, :own] = found[:own, own:].swapaxes(0, 1)
        starts = pattern.component_starts[rest]
        cells = rest[:, None] * pattern.width + pattern.local[rest]
        found[own:, own:] = self.rest.take(cells) * (starts[:, None] == starts)
        return found

    def _across(self, groups: Ints, effects: Ints) -> Floats:
        """The inverse's entries between these first groups and these other effects."""
        pattern, found = self.pattern, np.empty((self.pattern.per_group, len(groups)))
        step = max(_CELLS_A_CHUNK // pattern.width, 1)
        for first in range(0, pattern.n_groups, step):
            stop = min(first + step, pattern.n_groups)
            pairs = np.flatnonzero((groups >= first) & (groups < stop))
            cells = (groups[pairs] - first) * pattern.width + pattern.local[
                effects[pairs]
            ]
            for kind, start in enumerate(range(0, pattern.n_first, pattern.n_groups)):
                product = self._pull_matrix[start + first : start + stop] @ self.rest
                found[kind, pairs] = -product.take(cells)
        starts = pattern.component_starts
        of_groups = starts[pattern.link_effects[pattern.link_starts]]
        return np.asarray(found * (of_groups[groups] == starts[effects]))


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
