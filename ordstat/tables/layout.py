"""Tables with their numbers printed and aligned: what every renderer starts from."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ordstat.tables.cells import UNDEFINED, Cell, Number, Phrase

GAP = 2
"""The least space between columns, in characters."""

BOLD = "•"
"""Precedes a bold number in plain text, where an asterisk would suggest a test."""

INDENT = 2
NARROWEST_STUB = 14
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

    def indent(self, row: int) -> int:
        follows_heading = any(heading < row for heading in self.headings)
        return INDENT if follows_heading and row not in self.headings else 0

    def widths(self, measure: Callable[[str], float]) -> list[float]:
        """Return each column's width, by a measure of text in which a digit is about 1."""
        widths = list(map(measure, self.header))
        for place, row in enumerate(self.rows):
            if place not in self.headings:
                own = [measure(piece.plain + piece.padding) for piece in row]
                widths = list(map(max, widths, [own[0] + self.indent(place), *own[1:]]))
        return widths

    def narrowed(
        self, room: float, measure: Callable[[str], float], gap: float = GAP
    ) -> Iterator["Grid"]:
        """Yield panels that fit once long row names wrap, each with the first column."""
        widths = self.widths(measure)
        room -= min(widths[0], NARROWEST_STUB)
        chosen, title = [0], self.title
        for place in range(1, len(widths)):
            needed = sum(widths[c] + gap for c in (*chosen[1:], place))
            if len(chosen) > 1 and needed > room:
                yield replace(self._with_columns(chosen), notes=(), title=title)
                chosen, title = [0], ""
            chosen.append(place)
        yield replace(self._with_columns(chosen), title=title)

    def between(self, start: int, stop: int) -> "Grid":
        """Return the rows from `start` up to `stop`, as a grid of their own."""
        rules = frozenset(r - start for r in self.rules if start < r < stop)
        headings = frozenset(r - start for r in self.headings if start <= r < stop)
        return replace(self, rows=self.rows[start:stop], rules=rules, headings=headings)

    def _with_columns(self, chosen: list[int]) -> "Grid":
        return replace(
            self,
            header=tuple(self.header[c] for c in chosen),
            rows=tuple(tuple(row[c] for c in chosen) for row in self.rows),
            is_numeric=tuple(self.is_numeric[c] for c in chosen),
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


def stub_room(widths: Sequence[float], room: float, gap: float = GAP) -> float:
    """Return how wide the first column may be, if the table is to fit."""
    left_over = room - sum(width + gap for width in widths[1:])
    return min(widths[0], max(left_over, NARROWEST_STUB))


def printed_line(phrase: Phrase, digits: int) -> Line:
    parts = (phrase,) if isinstance(phrase, str) else phrase
    return tuple(
        Piece(one_line(p)) if isinstance(p, str) else Piece(p.printed(digits), True)
        for p in parts
    )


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
