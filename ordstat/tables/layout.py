"""Tables with their numbers printed and aligned: what every renderer starts from."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from ordstat.notes import Note
from ordstat.tables.cells import UNDEFINED, Cell, Footnote, Number, Phrase

GAP = 2
"""The least space between columns, in characters."""

BOLD = "•"
"""Precedes a bold number in plain text, where an asterisk would suggest a test."""

INDENT = 2
NARROWEST_STUB = 14
_WIDEST_SPANNER = 12  # a longer one wraps, unless its columns are wider anyway
_WIDEST_UNFOLDED = 12
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


@dataclass(frozen=True)
class Piece:
    """A run of printed text. Only a number's hyphen is a minus sign."""

    text: str
    is_number: bool = False
    bold: bool = False
    mark: str = ""
    padding: str = ""
    """Characters whose width is left blank on the right, to align the decimal point."""

    @property
    def plain(self) -> str:
        """The piece with its marks, as plain text shows it."""
        return (BOLD if self.bold else "") + self.text + self.mark

    @property
    def typeset(self) -> str:
        return self.text.replace("-", "−") if self.is_number else self.text

    @property
    def padding_digits(self) -> float:
        """The padding's width in a proportional font, where a digit is 1."""
        return sum(0.6 if character in ".)" else 1 for character in self.padding)


Line = tuple[Piece, ...]


@dataclass(frozen=True)
class Grid:
    header: tuple[str, ...]
    rows: tuple[Line, ...]
    is_numeric: tuple[bool, ...]
    rules: frozenset[int]
    notes: tuple[Line, ...]
    beside: bool
    title: str
    headings: frozenset[int]
    """Rows whose first cell spans the table, with the rows after them indented."""
    indented: frozenset[int] | None = None
    """The rows to indent instead."""
    spanners: tuple[str, ...] = ()
    """A line above the header, with an entry for each column. Equal neighbours are merged."""

    def spans(self) -> list[tuple[str, range]]:
        """Return each spanner with its columns. A column without one stands alone."""
        names = self.spanners or ("",) * len(self.header)
        runs = groupby(range(len(names)), lambda place: names[place] or place)
        places = (list(run) for _, run in runs)
        return [(names[run[0]], range(run[0], run[-1] + 1)) for run in places]

    def indent(self, row: int) -> int:
        if self.indented is not None:
            return INDENT * (row in self.indented)
        follows_heading = any(heading < row for heading in self.headings)
        return INDENT if follows_heading and row not in self.headings else 0

    def widths(self, measure: Callable[[str], float]) -> list[float]:
        """Return each column's width, by a measure of text in which a digit is about 1."""
        widths = list(map(measure, self.header))
        for place, row in enumerate(self.rows):
            if place not in self.headings:
                needs = [measure(piece.plain + piece.padding) for piece in row]
                widths = list(
                    map(max, widths, [needs[0] + self.indent(place), *needs[1:]])
                )
        for name, columns in self.spans():
            room = sum(widths[c] + GAP for c in columns) - GAP
            needed = max(
                [min(measure(name), _WIDEST_SPANNER), *map(measure, name.split())]
            )
            widths[columns[0]] += max(min(needed, 2 * _WIDEST_SPANNER) - room, 0)
        return widths

    @property
    def _narrowest_stub(self) -> float:
        """The first column has room for its longest word, within reason."""
        names = (
            row[0].text for p, row in enumerate(self.rows) if p not in self.headings
        )
        words = re.findall(r"[^\W_\u2e80-\uffef]+", " ".join(names))
        longest = max(map(typeset_width, words), default=0)
        return min(max(NARROWEST_STUB, longest + INDENT), 2 * NARROWEST_STUB)

    def stub_room(
        self, widths: Sequence[float], room: float, gap: float = GAP
    ) -> float:
        """Return how wide the first column may be, if the table is to fit."""
        left_over = room - sum(width + gap for width in widths[1:])
        return min(widths[0], max(left_over, self._narrowest_stub))

    def narrowed(
        self, room: float, measure: Callable[[str], float], gap: float = GAP
    ) -> list["Grid"]:
        """Return panels that fit once long row names wrap, each with the first column."""
        groups = self._column_groups(room, measure, gap)
        if len(groups) == 1:
            return [self]
        folded = self._folded()._column_groups(room, measure, gap)
        is_folded = len(folded) < len(groups)
        groups = folded if is_folded else groups
        panels = []
        for columns in groups:
            grid = self._with_rows(self._rows_for(columns))
            panel = (grid._folded() if is_folded else grid)._with_columns(columns)
            title = self.title if columns is groups[0] else ""
            notes = self.notes if columns is groups[-1] else ()
            panels.append(replace(panel, title=title, notes=notes))
        return panels

    def _folded(self) -> "Grid":
        """Return the grid with the bracket of each long cell on a line of its own."""
        rows: list[Line] = []
        starts, indented = [], set()
        for place, row in enumerate(self.rows):
            starts.append(len(rows))
            if self.indent(place):
                indented.add(len(rows))
            above, below = zip(*map(_fold, row), strict=True)
            if any(piece.text for piece in below):
                first, second = _halves(row[0].text)
                indented.add(len(rows) + 1)
                rows += [(Piece(first), *above[1:]), (Piece(second), *below[1:])]
            else:
                rows.append(row)
        rules, headings = (
            frozenset(starts[r] for r in places)
            for places in (self.rules, self.headings)
        )
        return replace(
            self,
            rows=tuple(rows),
            rules=rules,
            headings=headings,
            indented=frozenset(indented),
        )

    def _column_groups(
        self, room: float, measure: Callable[[str], float], gap: float
    ) -> list[list[int]]:
        """Return the columns of each panel, which all start with the row names."""
        widths = self.widths(measure)
        room -= min(widths[0], self._narrowest_stub)
        groups = [[0]]
        for _, columns in self.spans()[1:]:
            needed = sum(widths[c] + gap for c in (*groups[-1][1:], *columns))
            if len(groups[-1]) > 1 and needed > room:
                groups.append([0])
            groups[-1] += columns
        return groups

    def _rows_for(self, columns: list[int]) -> list[int]:
        """Below the first rule, a panel leaves out the rows that only other panels fill."""
        foot, kept = min(self.rules, default=len(self.rows)), list[int]()
        for place, row in reversed(list(enumerate(self.rows))):
            if place in self.headings:
                is_needed = bool(kept) and kept[-1] not in self.headings
            else:
                filled = {c for c in range(1, len(row)) if row[c].text}
                is_needed = not filled or not filled.isdisjoint(columns)
            if place < foot or is_needed:
                kept.append(place)
        return kept[::-1]

    def between(self, start: int, stop: int) -> "Grid":
        """Return the rows from `start` up to `stop`, as a grid of their own."""
        return self._with_rows(range(start, stop))

    def _with_rows(self, kept: Sequence[int]) -> "Grid":
        def renumbered(places: frozenset[int]) -> frozenset[int]:
            return frozenset(new for new, old in enumerate(kept) if old in places)

        # The rule of a row that is left out goes to the next row.
        rules = {bisect_left(kept, rule) for rule in self.rules} - {0, len(kept)}
        return replace(
            self,
            rows=tuple(self.rows[place] for place in kept),
            rules=frozenset(rules),
            headings=renumbered(self.headings),
            indented=self.indented and renumbered(self.indented),
        )

    def _with_columns(self, chosen: list[int]) -> "Grid":
        return replace(
            self,
            header=tuple(self.header[c] for c in chosen),
            rows=tuple(tuple(row[c] for c in chosen) for row in self.rows),
            is_numeric=tuple(self.is_numeric[c] for c in chosen),
            spanners=self.spanners and tuple(self.spanners[c] for c in chosen),
        )


@dataclass(frozen=True)
class Page:
    title: str
    facts: tuple[tuple[tuple[str, Line], ...], ...]
    """Lines of labelled values."""
    grids: tuple[Grid, ...]
    notes: tuple[Line, ...]

    def panels(self, room: float, gap: float) -> list[Grid]:
        """Cut the grids into panels that fit a typeset line of `room` digits."""
        return [p for g in self.grids for p in g.narrowed(room, typeset_width, gap)]


def _fold(piece: Piece) -> tuple[Piece, Piece]:
    first, _, rest = piece.text.partition(" (")
    if piece.is_number and rest and len(piece.text) > _WIDEST_UNFOLDED:
        return Piece(first, True), Piece(f"({rest}", True)
    return piece, Piece("")


def _halves(name: str) -> tuple[str, str]:
    """Split a long name over both lines. Wrapped in the first, it would push them apart."""
    if len(name) <= NARROWEST_STUB + _WIDEST_UNFOLDED // 2:
        return name, ""
    spaces = [space.start() for space in re.finditer(r" (?![^(]*\))", name)]
    middle = min(
        spaces, key=lambda place: abs(2 * place - len(name)), default=len(name)
    )
    return name[:middle], name[middle + 1 :]


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)


def width_of(text: str) -> int:
    """Return how many columns the text takes on a terminal."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def padded_to(text: str, width: int, right: bool = False) -> str:
    space = " " * (width - width_of(text))
    return space + text if right else text + space


def typeset_width(text: str) -> float:
    """Estimate the text's width in a serif face, where a digit is 1."""
    narrow = sum(c in " .,:;!|'()[]fijlrt" for c in text)
    wide = sum(c.isupper() or c in "mw%&<>+=@#-" for c in text)
    return width_of(text) - 0.4 * narrow + 0.6 * wide


def printed_line(phrase: Phrase, digits: int) -> Line:
    parts = (phrase,) if isinstance(phrase, str) else phrase
    return tuple(
        Piece(one_line(p)) if isinstance(p, str) else Piece(p.printed(digits), True)
        for p in parts
    )


def printed_notes(
    notes: Sequence[Footnote], digits: int, for_analyst: bool
) -> tuple[Line, ...]:
    phrases = (
        (note.text if for_analyst else note.in_paper)
        if isinstance(note, Note)
        else note
        for note in notes
    )
    return tuple(printed_line(phrase, digits) for phrase in phrases if phrase)


def plain_text(line: Line) -> str:
    return "".join(piece.text for piece in line)


def printed_column(cells: Sequence[Cell], digits: int) -> list[Piece]:
    pieces, tails = [], {}
    for place, cell in enumerate(cells):
        (piece,) = printed_line((cell,), digits)
        if isinstance(cell, Number):
            piece = replace(piece, bold=cell.bold, mark=cell.mark)
            point = re.search(r"\.|\)|$", piece.text)
            if piece.text != UNDEFINED:
                tails[place] = piece.text[point.start() if point else 0 :] + cell.mark
        pieces.append(piece)
    longest = max(tails.values(), key=len, default="")
    for place, tail in tails.items():
        pieces[place] = replace(pieces[place], padding=longest[len(tail) :])
    return pieces
