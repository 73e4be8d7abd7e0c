"""Forms of a covariance matrix. Work on a root of it loses half as many digits.

A root is any ``R`` for which ``R @ R.T`` is the matrix. A contrast's spread is its row of
coefficients times that root, so the length of the spread is its standard error.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ordstat.models.numerics.banded_rows import (
    BandedRows,
    Gradients,
    dense,
    leading_columns,
)
from ordstat.system.arrays import Bools, Floats

_ROUNDING = 1e-15
_CANCELS_BELOW, _ROUGH_BELOW = 1e-6, 1e-9
_CELLS_A_BATCH = 2**21


class Covariance(Protocol):
    """The covariance of a model's estimates. The whole matrix can be large."""

    @property
    def undefined(self) -> Bools | None:
        """The parameters without a finite estimate, if there are any."""

    @property
    def flat(self) -> Floats | None:
        """One column for each direction in which the data set the parameters no bound."""

    def variances(self) -> Floats:
        """Return the diagonal, with NaN for a parameter without a finite estimate."""

    def matrix(self) -> Floats: ...

    def along(self, rows: Floats) -> Floats:
        """Return ``rows @ root``, for a root of the matrix in which nothing is NaN."""

    def back(self, spreads: Floats) -> Floats:
        """Return ``spreads @ root.T``: the covariance of contrasts with each parameter."""

    def bands(self) -> tuple[Floats, Floats]:
        """Return the diagonal and the one beside it, without any NaN."""


@dataclass(frozen=True)
class RootCovariance:
    """The covariance ``root @ root.T``, plus any `further` ones."""

    root: Floats
    undefined: Bools | None = None
    flat: Floats | None = None
    nuisance: Floats | None = None
    """Further rows of the root, for parameters that move predictions but are not listed."""
    further: tuple[Covariance, ...] = ()
    """Parts whose roots are too large to write out. Their columns come first."""
    share: float = 1.0
    """What each of those is multiplied by."""

    @classmethod
    def of(cls, matrix: Floats) -> "RootCovariance":
        """Factorise a matrix that may hold NaN. If it is indefinite, its variances are kept."""
        known = matrix.diagonal() > 0
        errors = np.sqrt(matrix.diagonal()[known])
        correlation_root = root_of(
            np.nan_to_num(matrix[np.ix_(known, known)]) / np.outer(errors, errors)
        )
        root = np.zeros((len(matrix), len(correlation_root)))
        root[known] = (
            correlation_root
            * (errors / np.linalg.norm(correlation_root, axis=1))[:, None]
        )
        return cls(root, np.isnan(matrix.diagonal()))

    @property
    def main_root(self) -> Floats:
        """A root of the covariance that is exact for all but, at most, the thresholds."""
        return self.root

    def variances(self) -> Floats:
        variances: Floats = (self.root**2).sum(axis=1)
        for part in self.further:
            variances += self.share * part.variances()
        return masked(variances, self.undefined)

    def matrix(self) -> Floats:
        matrix = self.root @ self.root.T
        for part in self.further:
            matrix += self.share * part.matrix()
        return masked(matrix, self.undefined)

    def bands(self) -> tuple[Floats, Floats]:
        own, with_next = bands_of(self.root)
        for part in self.further:
            its_own, its_next = part.bands()
            own += self.share * its_own
            with_next += self.share * its_next
        return own, with_next

    def back(self, spreads: Floats) -> Floats:
        size = len(self.root)
        widths = [part.along(np.zeros((1, size))).shape[1] for part in self.further]
        *of_further, own = np.hsplit(spreads, np.cumsum(widths, dtype=int))
        product = own @ self.root.T
        for part, its_spreads in zip(self.further, of_further, strict=True):
            product += np.sqrt(self.share) * part.back(its_spreads)
        return product

    def along(self, rows: Floats) -> Floats:
        """Return ``rows @ root``. Entries beyond the parameters are added to its last columns."""
        root = self.root
        if self.nuisance is not None and rows.shape[-1] > len(root):
            root = np.vstack([root, self.nuisance])
        spreads: Floats = rows[..., : len(root)] @ root
        if (beyond := rows.shape[-1] - len(root)) > 0:
            spreads[..., -beyond:] += rows[..., -beyond:]
        if not self.further:
            return spreads
        scaled = np.sqrt(self.share) * rows[:, : len(root)]
        return np.hstack([*(part.along(scaled) for part in self.further), spreads])


def errors_of(rows: Gradients, covariance: Covariance) -> Floats:
    """Return the standard errors of ``rows @ parameters``."""
    if isinstance(rows, BandedRows):
        return np.sqrt(_banded_variances(rows, covariance))
    return np.asarray(np.linalg.norm(covariance.along(rows), axis=1))


def _banded_variances(rows: BandedRows, covariance: Covariance) -> Floats:
    spreads = covariance.along(rows.basis)
    gram, with_each = spreads @ spreads.T, covariance.back(spreads).T
    own, with_next = covariance.bands()
    (first, second), (a, b) = rows.pair(len(own)), rows.entries.T
    pulls = rows.shares @ gram
    pulls += 2 * (a[:, None] * with_each[first] + b[:, None] * with_each[second])
    variances = (pulls * rows.shares).sum(axis=1)
    variances += a * a * own[first] + b * b * own[second]
    variances += 2 * a * b * np.append(with_next, 0)[first]
    sizes = abs(rows.shares) @ np.sqrt(gram.diagonal())
    sizes += abs(a) * np.sqrt(own[first]) + abs(b) * np.sqrt(own[second])
    # Sums of variances lose twice as many digits as a root does.
    rough = np.flatnonzero(variances < _ROUGH_BELOW * sizes**2)
    step = max(_CELLS_A_BATCH // rows.shape[1], 1)
    for start in range(0, len(rough), step):
        batch = rough[start : start + step]
        variances[batch] = (covariance.along(dense(rows[batch])) ** 2).sum(axis=1)
    return np.asarray(variances)


def is_estimable(rows: Gradients, covariance: Covariance) -> Bools:
    """Flag which of ``rows @ parameters`` have a finite estimate. Infinite parts may cancel."""
    undefined = np.isnan(covariance.variances())
    flat = covariance.flat
    rows, used = leading_columns(rows, len(undefined)), undefined
    sizes: Gradients
    if isinstance(rows, BandedRows):
        used, sizes = np.ones_like(undefined), abs(rows)
    else:
        rows = rows[:, undefined]
        sizes = np.abs(rows)
    if flat is None or not flat[undefined].any(axis=1).all():
        return np.asarray(sizes @ (1.0 * undefined[used]) == 0)
    flat = (flat * undefined[:, None])[used]
    drift = np.linalg.norm(rows @ flat, axis=1)
    parts = sizes @ np.linalg.norm(flat, axis=1)
    return np.asarray(drift <= _CANCELS_BELOW * parts)


def estimable(rows: Floats, covariance: Covariance) -> Floats:
    """Return the rows, with NaN in place of those that have no finite estimate."""
    return np.where(is_estimable(rows, covariance)[:, None], rows, np.nan)


def spread_of(rows: Floats, covariance: Covariance) -> Floats:
    """Return a root of the covariance of ``rows @ parameters``; NaN where that is undefined."""
    return covariance.along(estimable(rows, covariance))


def masked(covariance: Floats, undefined: Bools | None) -> Floats:
    """Write NaN into a matrix or its diagonal, for the parameters without a finite estimate."""
    if undefined is not None:
        covariance[undefined] = covariance[..., undefined] = np.nan
    return covariance


def bands_of(root: Floats) -> tuple[Floats, Floats]:
    """Return the diagonal of ``root @ root.T``, and the one beside it."""
    return (root**2).sum(axis=1), (root[1:] * root[:-1]).sum(axis=1)


def root_of(matrix: Floats) -> Floats:
    """Return a root of a well-scaled matrix.

    Directions that hold only rounding get exactly zero.
    """
    sizes, axes = np.linalg.eigh(matrix)
    root: Floats = axes * np.sqrt(
        sizes.clip(min=0) * (sizes > _ROUNDING * len(sizes) * sizes.max(initial=0))
    )
    return root
