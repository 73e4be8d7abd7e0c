"""Forms of a covariance matrix. Work on a root of it loses half as many digits.

A root is any ``R`` for which ``R @ R.T`` is the matrix. A contrast's spread is its row of
coefficients times that root, so the length of the spread is its standard error.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ordstat.system.arrays import Bools, Floats

_ROUNDING = 1e-15
_CANCELS_BELOW = 1e-6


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


@dataclass(frozen=True)
class RootCovariance:
    """The covariance ``root @ root.T``."""

    root: Floats
    undefined: Bools | None = None
    flat: Floats | None = None
    nuisance: Floats | None = None
    """Further rows of the root, for parameters that move predictions but are not listed."""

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
        return (
            variances
            if self.undefined is None
            else np.where(self.undefined, np.nan, variances)
        )

    def matrix(self) -> Floats:
        return masked(self.root @ self.root.T, self.undefined)

    def along(self, rows: Floats) -> Floats:
        """Return ``rows @ root``. Entries beyond the parameters are added to its last columns."""
        root = self.root
        if self.nuisance is not None and rows.shape[-1] > len(root):
            root = np.vstack([root, self.nuisance])
        spreads: Floats = rows[..., : len(root)] @ root
        if (further := rows.shape[-1] - len(root)) > 0:
            spreads[..., -further:] += rows[..., -further:]
        return spreads


def is_estimable(rows: Floats, covariance: Covariance) -> Bools:
    """Flag which of ``rows @ parameters`` have a finite estimate. Infinite parts may cancel."""
    undefined = np.isnan(covariance.variances())
    flat = covariance.flat
    rows = rows[:, : len(undefined)][:, undefined]
    if flat is None or not flat[undefined].any(axis=1).all():
        return np.asarray(~rows.any(axis=1))
    drift = np.linalg.norm(rows @ flat[undefined], axis=1)
    parts = abs(rows) @ np.linalg.norm(flat[undefined], axis=1)
    return np.asarray(drift <= _CANCELS_BELOW * parts)


def estimable(rows: Floats, covariance: Covariance) -> Floats:
    """Return the rows, with NaN in place of those that have no finite estimate."""
    return np.where(is_estimable(rows, covariance)[:, None], rows, np.nan)


def spread_of(rows: Floats, covariance: Covariance) -> Floats:
    """Return a root of the covariance of ``rows @ parameters``; NaN where that is undefined."""
    return covariance.along(estimable(rows, covariance))


def masked(matrix: Floats, undefined: Bools | None) -> Floats:
    if undefined is not None:
        matrix[undefined] = matrix[:, undefined] = np.nan
    return matrix


def root_of(matrix: Floats) -> Floats:
    """Return a root of a well-scaled matrix.

    Directions that hold only rounding get exactly zero.
    """
    sizes, axes = np.linalg.eigh(matrix)
    root: Floats = axes * np.sqrt(
        sizes.clip(min=0) * (sizes > _ROUNDING * len(sizes) * sizes.max(initial=0))
    )
    return root
