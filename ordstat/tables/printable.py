"""The output formats that every table and summary has."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ordstat.errors import OptionError, listed
from ordstat.files import as_path, write_whole
from ordstat.options import check_count, checked
from ordstat.tables.html import html_document, render_html
from ordstat.tables.latex import render_latex
from ordstat.tables.layout import Page, one_line, printed_line
from ordstat.tables.markdown import render_markdown
from ordstat.tables.spreadsheet import render_csv
from ordstat.tables.text import render_text

SUFFIXES = (".tex", ".html", ".md", ".docx", ".csv", ".txt")
_MOST_DIGITS = 15

Notes = str | Sequence[str]


class Printable(ABC):
    """Prints as text, shows as HTML in a notebook, and exports for a paper.

    The methods share these options: ``digits``, the number of decimals; ``caption``,
    which replaces the title; ``label``, to refer to the table by; and ``notes``,
    which are added at the foot. All text is taken literally.
    """

    @abstractmethod
    def _laid_out(self, digits: int | None) -> Page: ...

    @abstractmethod
    def _frames(self) -> list[pd.DataFrame]: ...

    def _page(self, digits: int | None, caption: str | None, notes: Notes) -> Page:
        if digits is not None:
            check_count("digits", digits, least=0)
        page = self._laid_out(digits and min(digits, _MOST_DIGITS))
        if not isinstance(notes, list | tuple):
            notes = [] if notes is None else [str(notes)]
        own = (printed_line(str(note), 0) for note in notes)
        title = page.title if caption is None else one_line(str(caption)).strip()
        return replace(page, title=title, notes=(*page.notes, *own))

    @checked
    def to_text(
        self,
        *,
        digits: int | None = None,
        caption: str | None = None,
        notes: Notes = (),
    ) -> str:
        """Plain text, at most 88 columns wide."""
        return render_text(self._page(digits, caption, notes))

    @checked
    def to_markdown(
        self,
        *,
        digits: int | None = None,
        caption: str | None = None,
        notes: Notes = (),
    ) -> str:
        """Pipe tables."""
        return render_markdown(self._page(digits, caption, notes))

    @checked
    def to_html(
        self,
        *,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
        notes: Notes = (),
    ) -> str:
        """An HTML fragment, whose ``id`` is `label`."""
        return render_html(self._page(digits, caption, notes), label)

    @checked
    def to_latex(
        self,
        *,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
        notes: Notes = (),
    ) -> str:
        """A ``table`` float that needs only booktabs; several, if it outgrows a page."""
        return render_latex(self._page(digits, caption, notes), label)

    @checked
    def to_csv(
        self,
        *,
        digits: int | None = None,
        caption: str | None = None,
        notes: Notes = (),
    ) -> str:
        """Numbers at full precision, unless `digits` is given.

        A lone table is only its header and rows, unless given a caption or notes.
        """
        page = self._page(digits, caption, notes)
        bare = not (page.facts or caption or notes) and len(page.grids) == 1
        return render_csv(page, self._frames(), digits, bare=bare)

    @checked
    def save(
        self,
        path: str | os.PathLike[str],
        *,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
        notes: Notes = (),
    ) -> None:
        """Write a .tex, .html, .md, .docx, .csv or .txt file."""
        path = as_path(path, "table.tex")
        suffix, page = path.suffix.lower(), self._page(digits, caption, notes)
        if suffix not in SUFFIXES:
            raise OptionError(
                f"The format of {path.name} is not known. End the name in "
                f"{listed(SUFFIXES, last='or')}."
            )
        if suffix == ".docx":
            from ordstat.tables.word import render_word

            return write_whole(path, render_word(page, label))
        if suffix == ".csv":  # Excel needs the byte-order mark to read UTF-8
            text = "\ufeff" + self.to_csv(digits=digits, caption=caption, notes=notes)
        elif suffix == ".tex":
            text = render_latex(page, label)
        elif suffix == ".html":
            text = html_document(page, label)
        elif suffix == ".md":
            text = render_markdown(page)
        else:
            text = render_text(page) + "\n"
        return write_whole(path, text.encode())

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()
