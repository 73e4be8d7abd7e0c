"""The one table type, and the summary that strings tables together."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pandas as pd

from ordstat.system.options import checked
from ordstat.tables.cells import DEFAULT_DIGITS, Cell, Footnote, Number, Phrase, Span
from ordstat.tables.layout import (
    Grid,
    Page,
    one_line,
    printed_column,
    printed_line,
    printed_notes,
)
from ordstat.tables.printable import Printable


@dataclass(frozen=True, repr=False, eq=False)
class Table(Printable):
    """Rows of cells under a header. The first column names the rows.

    A row of one cell is a heading for the rows after it.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    _: KW_ONLY
    title: str = ""
    notes: tuple[Footnote, ...] = ()
    rules: frozenset[int] = frozenset()
    """The rows that have a line above them."""
    beside: bool = False
    """Whether text may set it to the right of the table before."""
    digits: int = DEFAULT_DIGITS
    data: pd.DataFrame | None = None
    """A tidier form of the same numbers, if the rows are laid out for print."""
    indented: frozenset[int] | None = None
    """The rows to indent, if not all those after a heading."""
    spanners: tuple[str, ...] = ()
    """A line above the header, with an entry for each column. Equal neighbours are merged."""

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers, unrounded.

        Returns
        -------
        DataFrame
            One row a row of the table. An interval's ends, and any marks, get columns.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> table = ordstat.fit("PID ~ age + educ", anes).drop1()
        >>> table.to_frame().round(2)
           term  df  statistic  p_value test
        0   age   1       0.07     0.79   LR
        1  educ   1      11.72     0.00   LR
        """
        if self.data is not None:
            return self.data.copy()
        rows = [row for row in self.rows if len(row) > 1]
        columns: list[tuple[str, list[Any]]] = []
        for place, name in enumerate(self.header):
            columns += _as_columns(name, [row[place] for row in rows])
        if len(rows) < len(self.rows):
            groups = pd.Series([row[0] if len(row) == 1 else None for row in self.rows])
            is_body = [len(row) > 1 for row in self.rows]
            columns.insert(0, ("Group", list(groups.ffill()[is_body])))
        names, values = zip(*columns, strict=True)
        return pd.DataFrame(zip(*values, strict=True), columns=list(names))

    def _frames(self) -> list[pd.DataFrame]:
        return [self.to_frame()]

    def _grid(self, digits: int | None, for_analyst: bool) -> Grid:
        digits = self.digits if digits is None else digits
        width = len(self.header)
        filled = [(*row, *[""] * width) for row in self.rows]  # a heading has one cell
        columns = [[row[place] for row in filled] for place in range(width)]
        printed = [printed_column(column, digits) for column in columns]
        return Grid(
            tuple(map(one_line, self.header)),
            tuple(zip(*printed, strict=True)),
            tuple(not all(isinstance(c, str) for c in column) for column in columns),
            self.rules,
            printed_notes(self.notes, digits, for_analyst),
            self.beside,
            one_line(self.title),
            frozenset(place for place, row in enumerate(self.rows) if len(row) == 1),
            self.indented,
            tuple(map(one_line, self.spanners)),
        )

    def _laid_out(self, digits: int | None, for_analyst: bool) -> Page:
        grid = self._grid(digits, for_analyst)
        return Page(grid.title, (), (replace(grid, title=""),), ())


def _as_columns(name: str, cells: list[Cell]) -> Iterator[tuple[str, list[Any]]]:
    if any(isinstance(cell, Span) for cell in cells):
        spans = [cell if isinstance(cell, Span) else None for cell in cells]
        yield f"{name} low", [span and span.low.value for span in spans]
        yield f"{name} high", [span and span.high.value for span in spans]
    elif any(isinstance(cell, Number) for cell in cells):
        yield name, [c.value if isinstance(c, Number) else c or None for c in cells]
        if any(marks := [c.mark if isinstance(c, Number) else "" for c in cells]):
            yield f"{name} mark", marks
    else:
        yield name, cells


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printable):
    """A title, lines of labelled facts, `tables` and closing notes."""

    title: str
    facts: tuple[tuple[tuple[str, Phrase], ...], ...]
    tables: tuple[Table, ...]
    notes: tuple[Footnote, ...] = ()

    def _frames(self) -> list[pd.DataFrame]:
        return [table.to_frame() for table in self.tables]

    def _laid_out(self, digits: int | None, for_analyst: bool) -> Page:
        decimals = DEFAULT_DIGITS if digits is None else digits
        facts = (
            tuple((k, printed_line(v, decimals)) for k, v in f) for f in self.facts
        )
        grids = tuple(table._grid(digits, for_analyst) for table in self.tables)
        notes = printed_notes(self.notes, decimals, for_analyst)
        return Page(one_line(self.title), tuple(facts), grids, notes)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PlottedTable(Table):
    """A table that also has a figure."""

    _draw: Callable[[Any], Any]

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Draw the figure that goes with the table, such as its effects with their intervals.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            Where to draw, with one Axes for each panel; by default, a new figure.

        Returns
        -------
        Axes, or array of Axes
            An array if the figure has several panels.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> ax = ordstat.fit("PID ~ age + selfLR", anes).validate(resamples=20).plot()
        >>> ax.get_title()
        'Calibration: corrected for optimism'
        >>> pyplot.close(ax.figure)
        """
        return self._draw(ax)


def with_plot(table: Table, draw: Callable[[Any], Any]) -> PlottedTable:
    """Give a table its figure. `draw` is passed the user's ``ax``."""
    return PlottedTable(**vars(table), _draw=draw)
