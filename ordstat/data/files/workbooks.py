"""A sheet of an Excel or OpenDocument workbook."""

import functools
import re
import zipfile

import numpy as np
import pandas as pd

from ordstat.data.files.body import Body
from ordstat.data.files.cells import trimmed
from ordstat.data.files.header import Header, Row
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.source import Source
from ordstat.data.frames import warn_about_data
from ordstat.errors import DataError, listed, shown
from ordstat.options import check_choice

_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,8})"')
_ERROR_CELL = re.compile(rb'<c r="(\w+)"[^>]* t="e"')


def read_sheet(source: Source, options: ReadOptions) -> dict[int, Row]:
    calamine = source.library("python_calamine", "excel")
    _inspect(source)
    with source.open() as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    names, name = book.sheet_names, options.sheet
    sheet_named = functools.cache(book.get_sheet_by_name)
    if name is None:
        shows = calamine.SheetVisibleEnum.Visible
        visible = [s.name for s in book.sheets_metadata if s.visible == shows]
        sheets = {each: sheet_named(each) for each in visible}
        # A sheet of one column, beside a table, holds notes.
        used = [n for n, s in sheets.items() if min(s.height, s.width) > 1]
        used = used or [n for n, s in sheets.items() if s.height] or names[:1]
        if len(used) > 1:
            raise DataError(
                f"{source.path.name} has the sheets {listed(map(shown, used))}. Choose "
                f"one with sheet={shown(used[0])}."
            )
        name = used[0]
    elif str(name) not in names:
        by_number = {str(number): each for number, each in enumerate(names, start=1)}
        name = by_number.get(str(name), name)
    check_choice("sheet", str(name), names)
    sheet = sheet_named(str(name))
    source.check_cells(sheet.height, sheet.width)
    # As text, so that TRUE is not taken for the number 1.
    rows = [
        [str(cell).upper() if isinstance(cell, bool) else cell for cell in row]
        if bool in map(type, row)
        else row
        for row in sheet.to_python()
    ]
    return dict(enumerate(rows, start=sheet.start[0] + 1 if rows else 1))


def sheet_body(rows: dict[int, Row], header: Header, options: ReadOptions) -> Body:
    below = {number: row for number, row in rows.items() if number > header.line}
    columns = {}
    for place, cells in enumerate(np.array(list(below.values()), dtype=object).T):
        numbers = np.where(cells == "", np.nan, cells)
        is_kept = options.as_written or options.keeps_text(header.names[place])
        is_plain = not is_kept and set(map(type, numbers)) <= {int, float}
        values = numbers.astype(float) if is_plain else cells
        columns[place] = pd.Series(values, dtype=values.dtype)
    widths = [len(row) * any(trimmed(c) != "" for c in row) for row in below.values()]
    return Body(pd.DataFrame(columns), np.array(list(below)), np.array(widths))


def _inspect(source: Source) -> None:
    """Refuse a cell in a far corner, for which the reader would fill the whole rectangle."""
    if not zipfile.is_zipfile(source.for_library()):
        return
    with zipfile.ZipFile(source.for_library()) as archive:
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            xml = archive.read(name)
            if found := _LAST_CELL.search(xml[:2000]):
                width = functools.reduce(lambda n, c: 26 * n + c - 64, found[1], 0)
                source.check_cells(int(found[2]), width)
            if b't="e"' in xml and (found := _ERROR_CELL.search(xml)):
                warn_about_data(
                    f"A sheet of {source.path.name} has an error such as #DIV/0! in cell "
                    f"{found[1].decode()}. Such cells are read as missing; correct or clear them."
                )
