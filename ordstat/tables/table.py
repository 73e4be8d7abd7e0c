"""The one table type, and the summary that strings tables together."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from ordstat.options import check_count, checked
from ordstat.tables.cells import DEFAULT_DIGITS, Cell, Phrase
from ordstat.tables.html import render_html
from ordstat.tables.layout import Grid, Page, one_line, printed_column, printed_line
from ordstat.tables.text import render_text


class Printable(ABC):
    """Prints as text, and shows as HTML in a notebook.

    Every method takes ``digits``, the number of decimals (3 by default), and
    ``caption``, which replaces the title.
    """

    @abstractmethod
    def _laid_out(self, digits: int) -> Page: ...

    def _page(self, digits: int | None = None, caption: str | None = None) -> Page:
        digits = DEFAULT_DIGITS if digits is None else digits
        check_count("digits", digits, least=0)
        page = self._laid_out(min(digits, 15))
        return page if caption is None else replace(page, title=one_line(str(caption)))

    @checked
    def to_text(self, *, digits: int | None = None, caption: str | None = None) -> str:
        """Plain text, at most 88 columns wide."""
        return render_text(self._page(digits, caption))

    @checked
    def to_html(
        self,
        *,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """An HTML fragment, whose ``id`` is `label`."""
        return render_html(self._page(digits, caption), label)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


@dataclass(frozen=True, repr=False)
class Table(Printable):
    """Rows of cells under a header. The first column names the rows."""

    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    _: KW_ONLY
    title: str = ""
    notes: tuple[Phrase, ...] = ()
    rules: frozenset[int] = frozenset()
    """The rows that have a line above them."""
    beside: bool = False
    """Whether text may set it to the right of the table before."""

    def _grid(self, digits: int) -> Grid:
        columns: list[Any] = [
            [row[c] for row in self.rows] for c in range(len(self.header))
        ]
        return Grid(
            tuple(map(one_line, self.header)),
            tuple(
                zip(
                    *(printed_column(column, digits) for column in columns), strict=True
                )
            ),
            tuple(
                any(not isinstance(cell, str) for cell in column) for column in columns
            ),
            self.rules,
            tuple(printed_line(note, digits) for note in self.notes),
            self.beside,
        )

    def _laid_out(self, digits: int) -> Page:
        return Page(one_line(self.title), (), (self._grid(digits),), ())


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """A title, lines of labelled facts, tables and closing notes."""

    title: str
    facts: tuple[tuple[tuple[str, Phrase], ...], ...]
    tables: tuple[Table, ...]
    notes: tuple[Phrase, ...] = ()

    def _laid_out(self, digits: int) -> Page:
        return Page(
            one_line(self.title),
            tuple(
                tuple((label, printed_line(value, digits)) for label, value in line)
                for line in self.facts
            ),
            tuple(table._grid(digits) for table in self.tables),
            tuple(printed_line(note, digits) for note in self.notes),
        )
