"""HTML for notebooks and browsers. Styles are inline, so they survive pasting."""

from html import escape

from ordstat.tables.layout import Grid, Line, Page, Piece

_BLOCK = (
    "display:inline-block;max-width:100%;text-align:left;"
    "font-variant-numeric:tabular-nums lining-nums;line-height:1.35"
)
_TABLE = "border-collapse:collapse;border:0;width:100%;margin:0.9em 0 0.3em;table-layout:auto"
_LONG_NAME = 40
_ROW = "background:none;border:0"
_HEAVY, _LIGHT = "1.5px solid currentColor", "0.75px solid currentColor"
# Text as wide as the tables, without making them any wider.
_PARAGRAPH = (
    "width:0;min-width:100%;overflow-wrap:anywhere;margin:0.15em 0;text-align:left"
)


def render_html(page: Page, label: str | None = None) -> str:
    anchor = f' id="{escape(str(label))}"' if label else ""
    parts = [f'<div class="ordstat"{anchor} style="{_BLOCK};min-width:min(34em,100%)">']
    if page.title:
        parts.append(_paragraph(f"<strong>{_text(page.title)}</strong>"))
    for line in page.facts:
        facts = (f"<em>{_text(name)}</em>&ensp;{_line(value)}" for name, value in line)
        parts.append(_paragraph("&emsp; ".join(facts)))
    for grid in page.grids:
        if grid.title:
            title = f"<em>{_text(grid.title)}</em>"
            parts.append(_paragraph(title, ";margin:0.9em 0 -0.7em"))
        parts += [*_table(grid), *map(_note, grid.notes)]
    return "\n".join([*parts, *map(_note, page.notes), "</div>"])


def html_document(page: Page, label: str | None = None) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f"<title>{escape(page.title or 'Table')}</title>\n</head>\n"
        "<body style=\"font-family:'Times New Roman',Times,serif;margin:2em\">\n"
        f"{render_html(page, label)}\n</body>\n</html>\n"
    )


def _text(text: str) -> str:
    # In a notebook MathJax would typeset what lies between two dollar signs,
    # unless each sits in an element of its own.
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _piece(piece: Piece) -> str:
    text = _text(piece.typeset)
    return (f"<strong>{text}</strong>" if piece.bold else text) + piece.mark


def _line(line: Line) -> str:
    return "".join(map(_piece, line))


def _paragraph(content: str, style: str = "") -> str:
    return f'<p style="{_PARAGRAPH}{style}">{content}</p>'


def _note(note: Line) -> str:
    return _paragraph(_line(note), ";font-size:0.88em")


def _cell(
    tag: str, content: str, is_numeric: bool, left: float = 0, right: float = 0
) -> str:
    side = "right;white-space:nowrap" if is_numeric else "left"
    space = f"0.15em calc(0.6em + {right:g}ch) 0.15em calc(0.6em + {left:g}ch)"
    style = f"border:0;font-weight:normal;padding:{space};text-align:{side}"
    return f'<{tag} style="{style}">{content}</{tag.partition(" ")[0]}>'


def _row(grid: Grid, place: int) -> str:
    stub, *pieces = grid.rows[place]
    if place in grid.headings:
        tag = f'td colspan="{len(grid.header)}"'
        cells = [_cell(tag, f"<em>{_piece(stub)}</em>", False)]
    else:
        name = _piece(stub)
        if len(stub.text) > _LONG_NAME:  # or a wide table would leave it a word a line
            name = f'<div style="min-width:12em">{name}</div>'
        cells = [_cell("td", name, False, left=grid.indent(place))]
        for piece, is_numeric in zip(pieces, grid.is_numeric[1:], strict=True):
            padding = piece.padding_digits
            cells.append(_cell("td", _piece(piece), is_numeric, right=padding))
    rule = f";border-top:{_LIGHT}" if place in grid.rules else ""
    return f'<tr style="{_ROW}{rule}">{"".join(cells)}</tr>'


def _spanners(grid: Grid) -> str:
    cells = []
    for name, columns in grid.spans():
        style = "border:0;font-weight:normal;vertical-align:bottom;padding:0.15em 0.6em"
        look = "text-align:right"
        if len(columns) > 1:
            look = f"text-align:center;border-bottom:{_LIGHT}"
        cells.append(
            f'<th scope="col" colspan="{len(columns)}" style="{style}">'
            f'<div style="{look}">{_text(name)}</div></th>'
        )
    return f'<tr style="{_ROW}">{"".join(cells)}</tr>' if grid.spanners else ""


def _table(grid: Grid) -> list[str]:
    names = zip(map(_text, grid.header), grid.is_numeric, strict=True)
    header = "".join(_cell('th scope="col"', *name) for name in names)
    return [
        f'<table style="{_TABLE};border-top:{_HEAVY};border-bottom:{_HEAVY}">',
        f'<thead>{_spanners(grid)}<tr style="{_ROW};border-bottom:{_LIGHT}">{header}</tr></thead>',
        "<tbody>",
        *(_row(grid, place) for place in range(len(grid.rows))),
        "</tbody>",
        "</table>",
    ]
