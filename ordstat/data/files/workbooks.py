"""A sheet of an Excel or OpenDocument workbook."""

import functools
import io
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.files.body import Body
from ordstat.data.files.cells import trimmed
from ordstat.data.files.header import Header, Row
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.sheet_xml import check_extent, sheet_xml, warn_of_errors
from ordstat.data.files.source import Source
from ordstat.errors import DataError, listed, shown
from ordstat.options import check_choice


def read_sheet(source: Source, options: ReadOptions) -> dict[int, Row]:
    """Return the rows of the sheet that holds the table, under their numbers."""
    calamine = source.library("python_calamine", "excel")
    book = _opened(source, calamine)
    # From version 0.12, the library warns unless it is told whether to load these.
    can_skip_merged = hasattr(calamine, "MergedCellsNotLoaded")
    loading = {"load_merged_cells": False} if can_skip_merged else {}

    xml_of = functools.lru_cache(maxsize=1)(functools.partial(sheet_xml, source))

    @functools.cache
    def sheet_named(name: str) -> Any:
        check_extent(source, name, xml_of(name))
        return book.get_sheet_by_name(name, **loading)

    if options.sheet is None:
        shows = calamine.SheetVisibleEnum.Visible
        visible = [s.name for s in book.sheets_metadata if s.visible == shows]
        name = _sheet_with_table(source, visible or book.sheet_names, sheet_named)
    else:
        name = _chosen_sheet(str(options.sheet), book.sheet_names)
    sheet = sheet_named(name)
    source.check_cells(sheet.height, sheet.width)
    warn_of_errors(source, name, xml_of(name))
    xml_of.cache_clear()
    return _numbered_rows(sheet, options)


def _opened(source: Source, calamine: Any) -> Any:
    try:
        with source.open() as file:
            return calamine.CalamineWorkbook.from_filelike(file)
    except calamine.CalamineError:
        if not zipfile.is_zipfile(source.for_library()):
            raise
    # The library rejects a zip whose two records of a member's time differ. Excel does not.
    try:
        return calamine.CalamineWorkbook.from_filelike(_zipped_again(source))
    except calamine.CalamineError:
        raise DataError(
            f"{source.path.name} is whole, but it is not a workbook that ordstat can read. It "
            "may be another kind of document, have a password, or have a value very far from "
            "its table. Save the table alone, as xlsx or CSV."
        ) from None


def _zipped_again(source: Source) -> io.BytesIO:
    """Copy a zip's members to a new one. Reading them checks that they are whole."""
    content = io.BytesIO()
    with (
        zipfile.ZipFile(source.for_library()) as archive,
        zipfile.ZipFile(content, "w") as copy,
    ):
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, archive.read(name))
    content.seek(0)
    return content


def _sheet_with_table(
    source: Source, names: list[str], sheet_named: Callable[[str], Any]
) -> str:
    sheets = {name: sheet_named(name) for name in names}
    # A sheet of one column, beside a table, holds notes.
    used = [n for n, s in sheets.items() if min(s.height, s.width) > 1]
    used = used or [n for n, s in sheets.items() if s.height] or names[:1]
    if len(used) > 1:
        raise DataError(
            f"{source.path.name} has the sheets {listed(map(shown, used))}. Choose "
            f"one with sheet={shown(used[0])}."
        )
    return used[0]


def _chosen_sheet(given: str, names: list[str]) -> str:
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    name = given if given in names else by_number.get(given, given)
    check_choice("sheet", name, names)
    return name


def _numbered_rows(sheet: Any, options: ReadOptions) -> dict[int, Row]:
    rows: dict[int, Row] = {}
    was_empty = False
    first = sheet.start[0] + 1 if sheet.height else 1
    for number, row in enumerate(sheet.to_python(), start=first):
        is_empty = row.count("") == len(row)
        # One empty row marks a gap, which may be a million rows long.
        if is_empty and was_empty and not options.as_written:
            continue
        # As text, so that TRUE is not taken for the number 1.
        if bool in map(type, row):
            row = [str(c).upper() if isinstance(c, bool) else c for c in row]
        rows[number], was_empty = row, is_empty
    return rows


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
