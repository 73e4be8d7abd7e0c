"""What python-calamine does not tell about an xlsx sheet: its extent, and its error cells."""

import re
import zipfile
from functools import reduce
from pathlib import PurePosixPath
from xml.etree import ElementTree

from ordstat.data.files.source import MAX_CELLS, Source
from ordstat.data.frames import warn_about_data
from ordstat.errors import LimitError, shown

_INDEX, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_STATED_CORNER = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,8})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,8})"[^>/]*>(?!\s*</)')
_ERROR_CELL = re.compile(rb'<c r="(\w+)"[^>]* t="e"')


def sheet_xml(source: Source, name: str) -> bytes:
    """Return the XML of a sheet, or nothing for a workbook in another format."""
    if not zipfile.is_zipfile(source.for_library()):
        return b""
    with zipfile.ZipFile(source.for_library()) as archive:
        members = {path.replace("\\", "/"): path for path in archive.namelist()}
        if not {_INDEX, _LINKS} <= set(members):
            return b""
        index, links = (
            ElementTree.fromstring(archive.read(members[path]))
            for path in (_INDEX, _LINKS)
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in index.iterfind("{*}sheets/{*}sheet"):
            for key, link in sheet.items():
                if sheet.get("name") == name and key.endswith("}id"):
                    path = str(PurePosixPath("/xl", targets.get(link, ""))).lstrip("/")
                    return archive.read(members[path]) if path in members else b""
    return b""


def check_extent(source: Source, name: str, xml: bytes) -> None:
    """Refuse a value in a far corner, for which the library would fill the whole rectangle."""
    stated = _STATED_CORNER.search(xml[:2000])
    if stated and _column_number(stated[1]) * int(stated[2]) <= MAX_CELLS:
        return
    # The stated corner also counts cells that are formatted but empty.
    last_row, letters = 0, set()
    for cell in _FILLED_CELL.finditer(xml):
        last_row = max(last_row, int(cell[2]))
        letters.add(cell[1])
    last_column = max(letters, key=_column_number, default=b"")
    if last_row * _column_number(last_column) > MAX_CELLS:
        raise LimitError(
            f"The sheet {shown(name)} of {source.path.name} has values as far as row "
            f"{last_row:,} and column {last_column.decode()}; the limit is {MAX_CELLS:,} cells. "
            "Clear any value that is far from the table, or choose another sheet with sheet=."
        )


def _column_number(letters: bytes) -> int:
    return reduce(
        lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0
    )


def warn_of_errors(source: Source, name: str, xml: bytes) -> None:
    if b't="e"' in xml and (cell := _ERROR_CELL.search(xml)):
        warn_about_data(
            f"The sheet {shown(name)} of {source.path.name} has an error such as #DIV/0! in cell "
            f"{cell[1].decode()}. Such cells are read as missing; correct or clear them."
        )
