"""Markdown pipe tables, for GitHub, Pandoc and Quarto."""

import re
from itertools import zip_longest

from ordstat.tables.layout import Grid, Line, Page, Piece, padded_to, width_of

_SPECIAL = re.compile(r"[\\`*_\[\]<>|$~^&#@{}]|:(?=\w+:|//)|(?<=www)\.|-(?=-)")
_LIST_START = re.compile(r"^(\w{1,4}(?=[.)] )|(?=[-+:=] |\())")


def render_markdown(page: Page) -> str:
    blocks = [f"**{_text(page.title)}**"] if page.title else []
    facts = ([f"*{_text(k)}:* {_line(v)}" for k, v in line] for line in page.facts)
    if page.facts:
        blocks.append("\n".join("- " + "; ".join(line) for line in facts))
    for grid in page.grids:
        blocks += [f"*{_text(grid.title)}*"] if grid.title else []
        blocks += [_table(grid), *map(_paragraph, grid.notes)]
    return "\n\n".join([*blocks, *map(_paragraph, page.notes)]) + "\n"


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _piece(piece: Piece) -> str:
    text = piece.text.replace("*", r"\*") if piece.is_number else _text(piece.text)
    return (f"**{text}**" if piece.bold else text) + piece.mark


def _line(line: Line) -> str:
    return "".join(map(_piece, line))


def _paragraph(note: Line) -> str:
    return _LIST_START.sub(r"\g<0>\\", _line(note).strip())


def _table(grid: Grid) -> str:
    # Markdown has only one line of header.
    names = zip_longest(grid.spanners, grid.header)
    rows = [[_text(": ".join(filter(None, pair))) for pair in names]]
    for place, row in enumerate(grid.rows):
        cells = [_piece(piece) + " " * len(piece.padding) for piece in row]
        if place in grid.headings:
            cells[0] = f"*{cells[0].strip()}*"
        elif place in (grid.indented or ()):
            cells[0] = f"&emsp;{cells[0]}"
        rows.append(cells)
    widths = [max(3, *map(width_of, column)) for column in zip(*rows, strict=True)]
    dashes = ("-" * (width - 1) for width in widths)
    sides = zip(dashes, grid.is_numeric, strict=True)
    rows.insert(1, [f"{line}:" if is_right else f":{line}" for line, is_right in sides])
    lines = (" | ".join(map(padded_to, row, widths, grid.is_numeric)) for row in rows)
    return "\n".join(f"| {line} |" for line in lines)
