"""Rows that are not data: repeated headers, comments, and notes or totals at the foot."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.files.body import Body
from ordstat.data.files.cells import trimmed
from ordstat.data.files.header import Header
from ordstat.data.files.numbers import MARKS, looks_numeric, number_in, without_sign
from ordstat.data.files.options import ReadOptions
from ordstat.data.frames import warn_about_data
from ordstat.errors import counted, shown

_TOTAL = re.compile(
    r"(?:(?:grand|sub) ?)?(?:totals?|totaal|totale|sum|summe|(?:ins)?gesamt|all|overall"
    r"|mean|average|mittelwert)(?: ?\(.*\))?",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r": |(\S+ ){4}\S|(?=.*[\d.*])(\S+ ){2}\S")
_MOST_LINES_SHOWN = 100


def find_remarks(body: Body, header: Header, options: ReadOptions) -> list[int]:
    """Return their places in the body, with a warning that they are left out."""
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
