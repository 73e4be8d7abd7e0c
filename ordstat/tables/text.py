"""Plain text, at most 88 columns wide."""

from itertools import zip_longest

from ordstat.tables.layout import (
    BOLD,
    GAP,
    Grid,
    Line,
    Page,
    padded_to,
    plain_text,
    width_of,
)
from ordstat.tables.wrapping import wrapped

WIDTH = 88
_ROOMY_GAP = 3
_BETWEEN_PANELS = 8
_BETWEEN_FACTS = "    "


def render_text(page: Page) -> str:
    blocks = [wrapped(page.title, WIDTH) + _facts(page)]
    for grid in page.grids:
        lines = wrapped(grid.title, WIDTH)
        for number, panel in enumerate(grid.narrowed(WIDTH, width_of)):
            lines += ["", *_panel_lines(panel)] if number else _panel_lines(panel)
        left = max(map(width_of, blocks[-1]), default=0) + _BETWEEN_PANELS
        has_room = left + max(map(width_of, lines)) <= WIDTH
        if grid.beside and len(blocks) > 1 and has_room:
            pairs = zip_longest(blocks.pop(), lines, fillvalue="")
            lines = [(padded_to(a, left) + b).rstrip() for a, b in pairs]
        if any(piece.bold for row in grid.rows for piece in row):
            lines.append(f"{BOLD} stands for bold.")
        blocks.append(lines + _notes(grid.notes))
    blocks.append(_notes(page.notes))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _notes(notes: tuple[Line, ...]) -> list[str]:
    return [
        line for note in notes for line in wrapped(plain_text(note), WIDTH, later="  ")
    ]


def _facts(page: Page) -> list[str]:
    indent = " " * (max((width_of(line[0][0]) for line in page.facts), default=0) + 3)
    lines = []
    for (label, value), *others in page.facts:
        lines += wrapped(plain_text(value), WIDTH, label.ljust(len(indent)), indent)
        for other_label, other_value in others:
            fact = f"{other_label} {plain_text(other_value)}"
            if width_of(lines[-1] + _BETWEEN_FACTS + fact) <= WIDTH:
                lines[-1] += _BETWEEN_FACTS + fact
            else:
                lines += wrapped(fact, WIDTH, indent, indent)
    return lines


def _stack(cell: str, width: int, indent: str = "") -> list[str]:
    """Return a cell's lines: one if it fits its column, or else several."""
    if width_of(indent + cell) <= width:
        return [indent + cell]
    return wrapped(cell, max(width, 8), indent, indent + " ")


def _spanner_lines(grid: Grid, widths: list[int], gap: str) -> list[str]:
    """Return the lines above the header, where a name over several columns is underlined."""
    stacks, rooms, sides = [], [], []
    for name, columns in grid.spans():
        rooms.append(sum(widths[c] + len(gap) for c in columns) - len(gap))
        underline = ["-" * rooms[-1]] if len(columns) > 1 else []
        stacks.append(wrapped(name, max(rooms[-1], 8)) + underline)
        sides.append(len(columns) == 1 and grid.is_numeric[columns[0]])
    upwards = zip_longest(*map(reversed, stacks), fillvalue="")
    return [
        gap.join(map(padded_to, parts, rooms, sides)).rstrip() for parts in upwards
    ][::-1]


def _panel_lines(grid: Grid) -> list[str]:
    widths = list(map(int, grid.widths(width_of)))
    is_roomy = sum(widths) + _ROOMY_GAP * (len(widths) - 1) <= WIDTH
    widths[0] = int(grid.stub_room(widths, WIDTH))
    gap = " " * (_ROOMY_GAP if is_roomy else GAP)
    gaps = len(gap) * (len(widths) - 1)
    widths[-1] = min(widths[-1], WIDTH - sum(widths[:-1]) - gaps)
    body = [[p.plain + " " * len(p.padding) for p in row] for row in grid.rows]
    lines = _spanner_lines(grid, widths, gap) if grid.spanners else []
    for place, cells in enumerate([list(grid.header), *body], start=-1):
        if place in grid.rules:
            lines.append("-" * (sum(widths) + gaps))
        if place in grid.headings:
            lines += wrapped(cells[0], WIDTH)
            continue
        indent = " " * grid.indent(place)
        stacks = [_stack(cells[0], widths[0], indent)]
        is_whole = " ".join(stacks[0]).split() == cells[0].split()
        if not is_whole or max(map(width_of, stacks[0]), default=0) > widths[0]:
            # A name that will not fit its column has lines to itself, above its numbers.
            lines += _stack(cells[0], WIDTH, indent)
            stacks = [[""]]
        stacks += map(_stack, cells[1:], widths[1:])
        for parts in zip_longest(*stacks, fillvalue=""):
            cells = list(map(padded_to, parts, widths, grid.is_numeric))
            lines.append(gap.join(cells).rstrip())
    return lines
