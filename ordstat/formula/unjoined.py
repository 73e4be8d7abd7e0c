"""A matrix that is not yet copied together, so that a fit makes only the copy it works on."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.threads import in_threads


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

        def gather(place: int) -> None:
            # The default mode would buffer.
            self.columns[place].take(rows, out=gathered[place], mode="clip")

        in_threads(gather, range(len(gathered)), gathered.size)
        return gathered
