"""Plain text, at most 88 columns wide."""

import textwrap
from itertools import zip_longest

from ordstat.tables.layout import GAP, Grid, Line, Page, plain_text, width_of

WIDTH = 88
_ROOMY_GAP = 3
_BETWEEN_PANELS = 8
_BETWEEN_FACTS = "    "


def render_text(page: Page) -> str:
    blocks = [_wrapped(page.title) + _facts(page)]
    for grid in page.grids:
        lines = _grid_lines(grid)
        left = max(map(width_of, blocks[-1]), default=0) + _BETWEEN_PANELS
        if (
            grid.beside
            and len(blocks) > 1
            and left + max(map(width_of, lines)) <= WIDTH
        ):
            pairs = zip_longest(blocks.pop(), lines, fillvalue="")
            lines = [(_padded(a, left) + b).rstrip() for a, b in pairs]
        blocks.append(lines + _notes(grid.notes))
    blocks.append(_notes(page.notes))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrapped(
    text: str, width: int = WIDTH, first: str = "", later: str = ""
) -> list[str]:
    # textwrap counts characters, so narrow the measure for double-width scripts.
    for measure in range(width, 3, -1):
        lines = textwrap.wrap(
            text,
            measure,
            initial_indent=first,
            subsequent_indent=later,
            break_on_hyphens=False,
        )
        if all(width_of(line) <= width for line in lines):
            break
    return lines


def _notes(notes: tuple[Line, ...]) -> list[str]:
    return [line for note in notes for line in _wrapped(plain_text(note), later="  ")]


def _facts(page: Page) -> list[str]:
    indent = max((width_of(line[0][0]) for line in page.facts), default=0) + 3
    lines = []
    for (label, value), *others in page.facts:
        lines += _wrapped(
            plain_text(value), first=label.ljust(indent), later=" " * indent
        )
        for other_label, other_value in others:
            fact = f"{other_label} {plain_text(other_value)}"
            if width_of(lines[-1] + _BETWEEN_FACTS + fact) <= WIDTH:
                lines[-1] += _BETWEEN_FACTS + fact
            else:
                lines += _wrapped(fact, first=" " * indent, later=" " * indent)
    return lines


def _padded(text: str, width: int, right: bool = False) -> str:
    space = " " * (width - width_of(text))
    return space + text if right else text + space


def _grid_lines(grid: Grid) -> list[str]:
    lines: list[str] = []
    for panel in grid.narrowed(WIDTH):
        lines += [""] * bool(lines) + _panel_lines(panel)
    return lines


def _panel_lines(grid: Grid) -> list[str]:
    widths = [grid.stub_room(WIDTH), *grid.widths[1:]]
    is_roomy = grid.width + (_ROOMY_GAP - GAP) * (len(widths) - 1) <= WIDTH
    gap = " " * (_ROOMY_GAP if is_roomy else GAP)
    widths[-1] = min(
        widths[-1], WIDTH - sum(widths[:-1]) - len(gap) * (len(widths) - 1)
    )
    body = [[p.text + p.mark + " " * len(p.padding) for p in row] for row in grid.rows]
    lines = []
    for place, cells in enumerate([list(grid.header), *body], start=-1):
        if place in grid.rules:
            lines.append("-" * (sum(widths) + len(gap) * (len(widths) - 1)))
        stacks = [
            [cell]
            if width_of(cell) <= width
            else _wrapped(cell, max(width, 8), later=" ")
            for cell, width in zip(cells, widths, strict=True)
        ]
        for parts in zip_longest(*stacks, fillvalue=""):
            lines.append(
                gap.join(map(_padded, parts, widths, grid.is_numeric)).rstrip()
            )
    return lines
