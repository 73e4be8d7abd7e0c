"""Gradients in thousands of thresholds, kept in a form that is linear in their number."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ordstat.system.arrays import Bools, Floats, Ints

_MOST_WRITTEN_OUT = 100


@dataclass(frozen=True)
class BandedRows:
    """The matrix ``shares @ basis``, plus two neighbouring entries in each row."""

    shares: Floats
    basis: Floats
    places: Ints
    """Each row's second entry. An entry beyond the thresholds must be zero."""
    entries: Floats

    def __len__(self) -> int:
        return len(self.places)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.basis.shape[1]

    def __getitem__(self, rows: slice | Ints) -> "BandedRows":
        return BandedRows(
            self.shares[rows], self.basis, self.places[rows], self.entries[rows]
        )

    def __abs__(self) -> "BandedRows":
        """Return a bound on the entries' sizes."""
        return BandedRows(
            abs(self.shares), abs(self.basis), self.places, abs(self.entries)
        )

    def __matmul__(self, matrix: Floats) -> Floats:
        first, second = self.pair(len(matrix))
        product = self.shares @ (self.basis @ matrix)
        product += (self.entries[:, 0] * matrix[first].T).T
        product += (self.entries[:, 1] * matrix[second].T).T
        return product

    def pair(self, size: int) -> tuple[Ints, Ints]:
        """Return the places of the two entries, kept within `size` columns."""
        return (self.places - 1).clip(0, size - 1), self.places.clip(0, size - 1)


Gradients: TypeAlias = Floats | BandedRows
"""One row an estimate, and one column a parameter."""


def identity(size: int) -> Gradients:
    if size <= _MOST_WRITTEN_OUT:
        return np.eye(size)
    entries = np.tile([0.0, 1.0], (size, 1))
    return BandedRows(
        np.empty((size, 0)), np.empty((0, size)), np.arange(size), entries
    )


def dense(rows: Gradients) -> Floats:
    if not isinstance(rows, BandedRows):
        return rows
    matrix = rows.shares @ rows.basis
    for places, entries in zip(rows.pair(rows.shape[1]), rows.entries.T, strict=True):
        matrix[np.arange(len(rows)), places] += entries
    matrix[np.isnan(rows.entries).any(axis=1)] = np.nan
    return matrix


def leading_columns(rows: Gradients, count: int) -> Gradients:
    if isinstance(rows, BandedRows):
        return replace(rows, basis=rows.basis[:, :count])
    return rows[:, :count]


def without_rows(rows: Gradients, is_lost: Bools) -> Gradients:
    """Put NaN in the flagged rows."""
    if isinstance(rows, BandedRows):
        return replace(rows, entries=np.where(is_lost[:, None], np.nan, rows.entries))
    return np.where(is_lost[:, None], np.nan, rows)
