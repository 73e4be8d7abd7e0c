"""A matrix that is not yet copied together, so that a fit makes only the copy it works on."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints

_ROWS_AT_ONCE = 16384


@dataclass(frozen=True)
class Unjoined:
    columns: tuple[Floats, ...]
    rows: Ints | None = None
    """Which of their rows, if not all."""

    def __len__(self) -> int:
        return len(self.columns[0] if self.rows is None else self.rows)

    def take(self, rows: Ints) -> "Unjoined":
        return Unjoined(self.columns, rows if self.rows is None else self.rows[rows])

    def joined(self) -> Floats:
        """Return a new array, with one row a column."""
        if (rows := self.rows) is None:
            return np.array(self.columns)
        gathered = np.empty((len(self.columns), len(rows)))
        # Rows sorted by rank run through a column once for each rank. Pieces that start
        # near one another in it are taken together, while that stretch is in the cache.
        starts = _ROWS_AT_ONCE * np.argsort(rows[::_ROWS_AT_ONCE])
        pieces = [slice(start, start + _ROWS_AT_ONCE) for start in starts.tolist()]
        for column, into in zip(self.columns, gathered, strict=True):
            for piece in pieces:  # the default mode would buffer
                column.take(rows[piece], out=into[piece], mode="clip")
        return gathered
