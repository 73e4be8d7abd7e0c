"""The rows under the header: which of them are data, and whether they fit it."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.files.cells import trimmed
from ordstat.data.files.header import NO_ROWS, Header, Row
from ordstat.data.files.numbers import MARKS, looks_numeric, number_in, without_sign
from ordstat.data.files.options import ReadOptions
from ordstat.data.frames import warn_about_data
from ordstat.errors import DataError, counted, shown
from ordstat.options import as_list

_TOTAL = re.compile(
    r"(?:(?:grand|sub) ?)?(?:totals?|totaal|totale|sum|summe|(?:ins)?gesamt|all|overall"
    r"|mean|average|mittelwert)(?: ?\(.*\))?",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r": |(\S+ ){4}\S|(?=.*[\d.*])(\S+ ){2}\S")
_MOST_LINES_SHOWN = 100


@dataclass(frozen=True)
class Body:
    cells: pd.DataFrame
    """Columns of numbers, or of cells as written, where an empty one is ""."""
    lines: Ints
    """The numbers that the user's editor shows."""
    widths: Ints
    """How many fields each row has; 0 if all are empty."""
    mark: str = ""
    """The decimal mark with which the columns of numbers were parsed."""

    def take(self, kept: Bools) -> "Body":
        if kept.all():
            return self
        return Body(self.cells[kept], self.lines[kept], self.widths[kept], self.mark)

    def row(self, place: Any) -> Row:
        cells = self.cells.iloc[place].tolist()[: self.widths[place]]
        return ["" if pd.isna(cell) else trimmed(cell) for cell in cells]


def blank_rows(cells: pd.DataFrame) -> Ints:
    """Find the rows that are empty in every column."""
    rows = np.arange(len(cells))
    for _, whole in cells.items():
        column = whole if len(rows) == len(whole) else whole.iloc[rows]
        is_text = column.dtype.kind not in "if"
        if is_text and cells.shape[1] == 1:
            column = column.str.strip()
        rows = rows[column == "" if is_text else column.isna()]
        if not len(rows):
            break
    return rows


def table_in(body: Body, header: Header, sep: str, options: ReadOptions) -> Body:
    """Return the rows that are data, under their column names."""
    if skipped := as_list(options.skip):
        body = body.take(~np.isin(body.lines, skipped))
    is_data = body.widths > 0
    is_data[_remarks(body, header, options)] = False
    if not is_data.any():
        raise DataError(NO_ROWS)
    rows = body.take(is_data)
    names = header.names
    if _has_row_names(rows, len(names), sep):
        names = ["", *names]
    _check_widths(rows, names, sep)
    if options.as_written:
        is_inside = body.lines < rows.lines[-1]
        rows = body.take(is_data | ((body.widths == 0) & is_inside))
    used = [p for p, name in enumerate(names) if name or _is_filled(rows, p).any()]
    cells = rows.cells if len(used) == rows.cells.shape[1] else rows.cells.iloc[:, used]
    return replace(rows, cells=cells.set_axis([names[p] for p in used], axis=1))


def _is_filled(body: Body, place: int) -> Bools:
    codes, distinct = pd.factorize(body.cells.iloc[:, place])
    return np.array([*(trimmed(cell) != "" for cell in distinct), False])[codes]


def _remarks(body: Body, header: Header, options: ReadOptions) -> list[int]:
    """Find repeated headers, comments, and notes or totals at the foot."""
    found, (names, *further) = list[Any](), header.written
    place, name = next(((p, n) for p, n in enumerate(names) if n), (0, ""))
    kinds = (dtype.kind for dtype in body.cells.dtypes[place : len(names)])
    if name and all(kind not in "if" for kind in kinds):
        again = body.cells.iloc[:, place].isin(
            [name, f"\ufeff{name}", f'\ufeff"{name}"']
        )
        rest = names[place + 1 :]
        for top in np.flatnonzero(again):
            if body.row(top)[place + 1 :] == rest:
                below = range(top + 1, len(again))[: len(further)]
                found += [top, *(p for p in below if body.row(p) in further)]
    if len(header.names) > 1 and (is_single := body.widths == 1).any():
        firsts = body.cells.iloc[:, 0][is_single].astype(str)
        found += list(np.flatnonzero(is_single)[firsts.str.startswith("#")])
    for place in (p for p in reversed(range(len(body.widths))) if body.widths[p]):
        if place not in found and not _is_foot(body, place, header, options):
            break
        found.append(place)
    if found := sorted(set(found)):
        start = next(cell for cell in body.row(found[0]) if cell != "")
        message = (
            f"Left out {counted(len(found), header.unit)} holding a note, a total or the "
            f"column names again (first on {header.unit} {body.lines[found[0]]:,}: {shown(start)})."
        )
        if len(found) <= _MOST_LINES_SHOWN:
            advice = options.skipping(body.lines[found].tolist())
            message += f" To silence this, pass {advice}."
        warn_about_data(message)
    return found


def _is_foot(body: Body, place: int, header: Header, options: ReadOptions) -> bool:
    row = body.row(place)
    filled = {p: cell for p, cell in enumerate(row) if cell != ""}
    at, label = next(iter(filled.items()), (0, 0))
    if not isinstance(label, str) or looks_numeric(label):
        return False
    is_alone = list(filled) == [0] and len(header.names) > 1
    # Among other text, three words may be a name or an answer.
    is_apart = not body.widths[place - 1] or looks_numeric(body.cells.iat[0, 0])
    is_prose = _SENTENCE.search(label) or (is_apart and label.count(" ") > 1)
    is_note = is_alone and (len(row) == 1 or is_prose)
    if not (is_note or _TOTAL.fullmatch(label.rstrip(":"))):
        return False
    if (body.cells.iloc[:, at] == body.cells.iloc[place, at]).sum() > 1:
        return False
    if is_note:
        return True
    labels = body.cells.iloc[:place, at].astype(str).str.strip(" :")
    above = body.cells.iloc[:place][~labels.str.fullmatch(_TOTAL.pattern, case=False)]
    signs = [
        _summary_sign(cell, above.iloc[:, p])
        for p, cell in filled.items()
        if looks_numeric(cell)
    ]
    if signs.count(2) > 1 or (2 in signs and 0 not in signs):
        return True
    is_suspect = (signs and 0 not in signs) or 2 in signs
    if is_suspect or ("total" in label.lower() and not signs):
        line = int(body.lines[place])
        warn_about_data(
            f"{header.unit.capitalize()} {line:,} starts with {shown(label)}, and "
            "may summarise the rows above. It is kept as data; if it is a summary, pass "
            f"{options.skipping([line])}."
        )
    return False


def _summary_sign(cell: Any, column: "pd.Series[Any]") -> int:
    """Return 2 if the cell is the column's sum or mean, 1 if that may be chance, else 0."""

    def numbers(cells: Any, mark: str) -> Floats:
        read = (number_in(without_sign(trimmed(c))[0], mark) for c in cells)
        return np.array([v for v in read if v is not None and abs(v) < 1e300], float)

    signs = [0]
    for mark in MARKS:
        values = numbers(column.tolist(), mark)
        for value in numbers([cell], mark) if len(values) > 1 else ():
            decimals = len(np.format_float_positional(value).partition(".")[2])
            rounding = max(0.5001 * 10.0**-decimals, 1e-9 * abs(value))
            is_above = value > values.max()
            if abs(values.sum() - value) <= rounding:
                signs.append(2 if decimals or (is_above and value > 5) else 1)
            # A count, or a sum without some code for a missing value.
            signs.append(int(value == len(values) or value > 2 * values.max() > 0))
            if abs(values.mean() - value) <= rounding:
                signs.append(2 if value not in values and decimals else 1)
    return max(signs)


def _has_row_names(body: Body, n_names: int, sep: str) -> bool:
    """Whether rows start with a name that has no heading, as R's write.table leaves it."""
    if (body.widths != n_names + 1).any() or not body.cells.iloc[:, 0].is_unique:
        return False
    has_them = bool(_is_filled(body, n_names).any())
    if not has_them or sep == ",":
        reading = "last is empty, and is left out"
        if has_them:
            reading = "first is read as a row name"
        warn_about_data(
            f"Every row has one field more than the header. The {reading}. If the columns "
            "then stand under the wrong names, correct the header in the file."
        )
    return has_them


def too_long(line: int, n_fields: int, n_names: int, sep: str) -> DataError:
    return DataError(
        f"Line {line:,} has {n_fields:,} fields, but there are {n_names:,} column names. "
        f"Look for an unquoted {shown(sep)} in a value, or pass sep= or header=."
    )


def _check_widths(body: Body, names: list[str], sep: str) -> None:
    extra = range(len(names), body.cells.shape[1])
    if long := [p for place in extra for p in np.flatnonzero(_is_filled(body, place))]:
        raise too_long(body.lines[min(long)], body.widths[min(long)], len(names), sep)
    named = max(place for place, name in enumerate(names, start=1) if name)
    if len(short := np.flatnonzero(body.widths < named)):
        warn_about_data(
            f"Line {body.lines[short[0]]:,} has {counted(body.widths[short[0]], 'field')}, not "
            f"{named} ({counted(len(short), 'line')} in all). The rest are read as missing; "
            "check that no separator is lost and that the file is complete."
        )
