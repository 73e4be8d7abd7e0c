"""Native Word tables with a journal's three rules."""

import io
import re
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from ordstat.tables.layout import Grid, Line, Page, Piece, typeset_width

_FONT = "Times New Roman"
_SIZE, _NOTE_SIZE = 10, 9
_DIGIT = _SIZE / 2  # the width of a digit, in points
_TEXT_WIDTH = 468  # points, between one-inch margins
_DIGITS_A_LINE, _GAP = 90, 2.5
_HEAVY, _LIGHT = 8, 4  # eighths of a point
_ROWS_KEPT_TOGETHER = 30


def render_word(page: Page, label: str | None = None) -> bytes:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(1)
    for name in ("Normal", "Caption"):
        style: Any = document.styles[name]
        style.font.name = _FONT
        style.font.size = Pt(_SIZE)
        style.font.color.rgb = RGBColor(0, 0, 0)
        style.paragraph_format.space_after = Pt(0)
        style.paragraph_format.line_spacing = 1
    if page.title or label:
        caption = document.add_paragraph(page.title, "Caption")
        caption.paragraph_format.keep_with_next = True
        caption.paragraph_format.space_after = Pt(3)
        if label:
            name = re.sub(r"\W", "_", str(label))[:40]
            caption._p.insert(1, _element("bookmarkStart", id=0, name=name))
            caption._p.append(_element("bookmarkEnd", id=0))
    for line in page.facts:
        paragraph = document.add_paragraph()
        for place, (name, value) in enumerate(line):
            paragraph.add_run(f"    {name}  " if place else f"{name}  ").italic = True
            _write(paragraph, value)
    for number, panel in enumerate(page.panels(_DIGITS_A_LINE, _GAP)):
        # Word joins tables that have no paragraph between them.
        if number or page.facts or panel.title:
            lead = document.add_paragraph()
            lead.add_run(panel.title).italic = True
            lead.paragraph_format.keep_with_next = True
            lead.paragraph_format.space_before = Pt(8 if panel.title else 0)
        _table(document, panel)
        _notes(document, panel.notes)
    _notes(document, page.notes)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _element(tag: str, **attributes: object) -> Any:
    qualified = {qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    return OxmlElement(f"w:{tag}", qualified)


def _write(paragraph: Any, line: Line) -> None:
    for piece in line:
        paragraph.add_run(piece.typeset).bold = piece.bold or None
        if piece.mark:
            paragraph.add_run(piece.mark)


def _notes(document: Any, notes: tuple[Line, ...]) -> None:
    for note in notes:
        paragraph = document.add_paragraph()
        paragraph.paragraph_format.space_before = Pt(2)
        _write(paragraph, note)
        for run in paragraph.runs:
            run.font.size = Pt(_NOTE_SIZE)


def _table(document: Any, grid: Grid) -> None:
    n_header = 1 + bool(grid.spanners)
    table = document.add_table(n_header + len(grid.rows), len(grid.header))
    table.autofit = False
    natural = grid.widths(typeset_width)
    natural[0] = grid.stub_room(natural, _DIGITS_A_LINE - _GAP, _GAP)
    characters = [width + _GAP for width in natural]
    widths = [Pt(_TEXT_WIDTH * count / sum(characters)) for count in characters]
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    lines = (tuple(map(Piece, grid.header)), *grid.rows)
    if grid.spanners:
        _spanners(table.rows[0], grid, widths)
    below = table.rows[n_header - 1 :]
    for place, (row, pieces) in enumerate(zip(below, lines, strict=True), -1):
        borders = {}
        if place in (0, *grid.rules) or (place < 0 and not grid.spanners):
            borders["top"] = _HEAVY if place < 0 else _LIGHT
        if is_last := place == len(grid.rows) - 1:
            borders["bottom"] = _HEAVY
        is_followed = bool(grid.notes) or not is_last
        stays_with_next = is_followed and len(grid.rows) <= _ROWS_KEPT_TOGETHER
        cells = row.cells
        for cell, width in zip(cells, widths, strict=True):
            cell.width = width
        if place in grid.headings:
            cells = [cells[0].merge(cells[-1])]
        for column, cell in enumerate(cells):
            _fill(cell, pieces[column], grid.is_numeric[column], borders)
            cell.paragraphs[0].paragraph_format.keep_with_next = stays_with_next
        stub = cells[0].paragraphs[0]
        stub.paragraph_format.left_indent = Pt(_DIGIT * grid.indent(place))
        stub.runs[0].italic = place in grid.headings or None
    for row in table.rows[:n_header]:
        row._tr.get_or_add_trPr().append(_element("tblHeader"))


def _spanners(row: Any, grid: Grid, widths: list[Any]) -> None:
    cells = row.cells
    for cell, width in zip(cells, widths, strict=True):
        cell.width = width
    for name, columns in grid.spans():
        cell, borders = cells[columns[0]], {"top": _HEAVY}
        if is_shared := len(columns) > 1:
            cell, borders["bottom"] = cell.merge(cells[columns[-1]]), _LIGHT
        _fill(cell, Piece(name), True, borders)
        style = cell.paragraphs[0].paragraph_format
        style.keep_with_next = True
        if is_shared:
            style.alignment = WD_ALIGN_PARAGRAPH.CENTER


def _fill(cell: Any, piece: Piece, is_numeric: bool, borders: dict[str, int]) -> None:
    paragraph = cell.paragraphs[0]
    _write(paragraph, (piece,))
    style = paragraph.paragraph_format
    style.space_before = style.space_after = Pt(1.5)
    if is_numeric:
        style.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        style.right_indent = Pt(_DIGIT * piece.padding_digits)
    if borders:
        lines = _element("tcBorders")
        for side, size in borders.items():
            lines.append(_element(side, val="single", sz=size, color="000000"))
        cell._tc.get_or_add_tcPr().append(lines)
