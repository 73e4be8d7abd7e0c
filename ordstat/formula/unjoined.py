"""A matrix that is not yet copied together, so that a fit makes only the copy it works on."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints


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
        for column, into in zip(self.columns, gathered, strict=True):
            column.take(rows, out=into, mode="clip")  # the default mode would buffer
        return gathered
