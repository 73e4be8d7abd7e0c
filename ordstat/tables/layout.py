"""Tables with their numbers printed and aligned: what every renderer starts from."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ordstat.tables.cells import Cell, Number, Phrase

GAP = 2
"""The least space between columns, in characters."""

_NARROWEST_STUB = 24
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


@dataclass(frozen=True)
class Piece:
    """A run of printed text. Only a number's hyphen is a minus sign."""

    text: str
    is_number: bool = False
    bold: bool = False
    mark: str = ""
    padding: str = ""
    """Blank space for these characters on the right aligns the decimal point."""

    @property
    def width(self) -> int:
        return width_of(self.text + self.mark + self.padding)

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

    @property
    def widths(self) -> list[int]:
        return [
            max([width_of(name), *(row[place].width for row in self.rows)])
            for place, name in enumerate(self.header)
        ]

    @property
    def width(self) -> int:
        return sum(self.widths) + GAP * (len(self.header) - 1)

    def stub_room(self, width: int) -> int:
        """How wide the first column may be, if the table is to fit in `width`."""
        return max(self.widths[0] + min(width - self.width, 0), min(self.widths[0], 12))

    def narrowed(self, width: int) -> Iterator["Grid"]:
        """Panels that fit once long row names wrap, each repeating the first column."""
        widths = self.widths
        room = width - min(widths[0], _NARROWEST_STUB)
        chosen = [0]
        for place in range(1, len(widths)):
            if (
                len(chosen) > 1
                and sum(widths[c] + GAP for c in (*chosen[1:], place)) > room
            ):
                yield replace(self._with_columns(chosen), notes=())
                chosen = [0]
            chosen.append(place)
        yield self._with_columns(chosen)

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


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)


def width_of(text: str) -> int:
    """Columns on a terminal."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def printed_line(phrase: Phrase, digits: int) -> Line:
    parts = (phrase,) if isinstance(phrase, str) else phrase
    return tuple(
        Piece(one_line(part))
        if isinstance(part, str)
        else Piece(part.printed(digits), True)
        for part in parts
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
            tails[place] = piece.text[point.start() if point else 0 :] + cell.mark
        pieces.append(piece)
    longest = max(tails.values(), key=len, default="")
    for place, tail in tails.items():
        pieces[place] = replace(pieces[place], padding=longest[len(tail) :])
    return pieces
