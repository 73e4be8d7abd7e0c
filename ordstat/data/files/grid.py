"""Finding the table among a file's rows: its header, its body, and what is neither."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from ordstat.data.files.numbers import looks_numeric
from ordstat.data.files.options import ReadOptions
from ordstat.data.frames import warn_about_data
from ordstat.errors import DataError, counted, shown
from ordstat.options import as_list

_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum(me)?|gesamt|mean", re.IGNORECASE)
_SENTENCE = re.compile(r": |\S+ \S+ \S")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_SAMPLE_ROWS, _ROWS_TO_JUDGE_LABELS = 200, 8

Row = list[Any]


def trimmed(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip())


def table_in(
    lines: dict[int, Row], unit: str, sep: str, options: ReadOptions
) -> pd.DataFrame:
    """Return the table's body, untyped, under its column names and indexed by line.

    `lines` holds the file's cells under the numbers that the user's editor shows, and
    `unit` is "line" or "row". An empty cell is "".
    """
    skipped = set(as_list(options.skip))
    lines = {n: list(map(trimmed, row)) for n, row in lines.items() if n not in skipped}
    rows = {n: row for n, row in lines.items() if row.count("") < len(row)}
    if not rows:
        raise DataError("The file is empty. Check that it was saved.")
    header = _find_header(rows, unit, sep) if options.header is None else options.header
    if header and header not in rows:
        raise DataError(
            f"header={header}, but that {unit} is empty or missing. They count from 1."
        )
    body = {line: row for line, row in rows.items() if line > header}
    widest = max(map(len, rows.values()))
    names = rows[header] if header else [f"V{i + 1}" for i in range(widest)]
    _drop_remarks(body, names, unit)
    if not body:
        raise DataError(
            "The file has column names but no rows. Check that it is complete."
        )
    if options.keeps_empty_rows:
        inside = range(header + 1, max(body))
        empty = {n: [""] * len(names) for n in lines if n in inside and n not in rows}
        body = dict(sorted((body | empty).items()))
    return _framed(names, body, unit, sep)


def _drop_remarks(body: dict[int, Row], names: Row, unit: str) -> None:
    """Delete repeated headers, comments, and notes or totals at the foot."""
    remarks = {
        line
        for line, row in body.items()
        if row == names or (len(row) == 1 < len(names) and str(row[0]).startswith("#"))
    }
    firsts = Counter(row[0] for row in body.values())
    for line, row in reversed(body.items()):
        place, *others = _filled_places(row)
        label = row[place]
        is_alone = place == 0 and not others and len(names) > 1
        is_prose = len(row) == 1 or _SENTENCE.search(str(label))
        is_note = is_alone and is_prose and firsts[label] == 1
        column = (r[place] for n, r in body.items() if n != line and len(r) > place)
        is_total = _TOTAL.fullmatch(str(label).rstrip(":")) and label not in column
        if looks_numeric(label) or not (is_note or is_total):
            break
        remarks.add(line)
    if remarks:
        first = min(remarks)
        start = body[first][_filled_places(body[first])[0]]
        warn_about_data(
            f"Left out {counted(len(remarks), unit)} holding a note, a total or the "
            f"column names again (first on {unit} {first:,}: {shown(start)}). "
            f"To silence this, pass skip={sorted(remarks)[:12]}."
        )
    for line in remarks:
        del body[line]


def _has_row_names(names: Row, rows: list[Row], sep: str) -> bool:
    """Whether rows start with a name that has no heading, as R's write.table leaves it."""
    has_extra_field = all(len(row) == len(names) + 1 for row in rows)
    if not has_extra_field or len({row[0] for row in rows}) < len(rows):
        return False
    has_them = any(row[-1] != "" for row in rows)
    if not has_them or sep == ",":
        reading = "last is empty, and is left out"
        if has_them:
            reading = "first is read as a row name"
        warn_about_data(
            f"Every row has one field more than the header. The {reading}. If the columns "
            "then stand under the wrong names, correct the header in the file."
        )
    return has_them


def _framed(names: Row, body: dict[int, Row], unit: str, sep: str) -> pd.DataFrame:
    if _has_row_names(names, list(body.values()), sep):
        names = ["", *names]
    width, named = len(names), _filled_places(names)[-1] + 1
    for line, row in body.items():
        if len(row) > width and (extent := _filled_places(row)[-1] + 1) > width:
            raise DataError(
                f"Line {line:,} has {extent} fields, but there are {width} column names. "
                f"Look for an unquoted {shown(sep)} in a value, or pass sep= or header=."
            )
    if short := [line for line, row in body.items() if len(row) < named]:
        warn_about_data(
            f"Line {short[0]:,} has {counted(len(body[short[0]]), 'field')}, not {named} "
            f"({counted(len(short), 'line')} in all). The rest are read as missing; "
            "check that no separator is lost and that the file is complete."
        )
    rows = [r if len(r) == width else (r + [""] * width)[:width] for r in body.values()]
    labels = [" ".join((n if isinstance(n, str) else shown(n)).split()) for n in names]
    lines = pd.Index(body, name=unit)
    frame = pd.DataFrame(rows, lines, pd.Index(labels), dtype=object)
    return frame.loc[:, [bool(n) or (cells != "").any() for n, cells in frame.items()]]


def _filled_places(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell != ""]


def _column_kinds(rows: list[Row]) -> tuple[set[int], set[int], set[int]]:
    """Find the columns in use, the numeric ones, and those with a few recurring labels."""
    later, columns = rows[len(rows) // 2 :], defaultdict(list)
    for row in later:
        for place in _filled_places(row):
            columns[place].append(row[place])
    used = {place for place, cells in columns.items() if 2 * len(cells) > len(later)}
    numeric, labelled = set(), set()
    for place in used:
        cells = columns[place]
        if 2 * sum(map(looks_numeric, cells)) > len(cells):
            numeric.add(place)
        elif len(cells) >= max(_ROWS_TO_JUDGE_LABELS, 2 * len(set(cells))):
            labelled.add(place)
    return used, numeric, labelled


def _recurring(row: Row, rows: list[Row]) -> set[int]:
    """Find where a row's text comes again in a different row, and so is a value."""
    others = [other for other in rows if other != row]
    texts = (p for p in _filled_places(row) if not looks_numeric(row[p]))
    return {p for p in texts if any(other[p : p + 1] == [row[p]] for other in others)}


def _numeric_places(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row) if looks_numeric(cell)}


def _covers(row: Row, used: set[int]) -> bool:
    """Whether the row could name the columns in use."""
    named = set(_filled_places(row))
    # Row names have no heading, or R leaves theirs out.
    lacks_one = used - named in ({min(used, default=0)}, {len(row)})
    is_wide = len(named) > max(0.75 * len(used), 3) and not str(row[0]).startswith("#")
    return used <= named or (lacks_one and len(named) > 1) or is_wide


def _is_title(row: Row, below: Row, rows: list[Row], used: set[int]) -> bool:
    """Whether the row only nearly names every column, and the row below it does."""
    is_text = not _numeric_places(below) and not _recurring(below, rows)
    is_fuller = used <= set(_filled_places(below)) and len(row) < len(below)
    return is_text and is_fuller and not used <= set(_filled_places(row))


def _find_header(lines: dict[int, Row], unit: str, sep: str) -> int:
    """Return the first line that names the columns in use, unless that leaves a doubt."""
    numbers, rows = list(lines)[:_SAMPLE_ROWS], list(lines.values())[:_SAMPLE_ROWS]
    used, numeric, labelled = _column_kinds(rows)

    def is_another_header(row: Row) -> bool:
        strange = [row[p] for p in _filled_places(row) if p in numeric | labelled]
        is_one_code = len(set(strange)) == 1 and len(str(strange[0])) < 5
        has_values = _numeric_places(row) & numeric or _recurring(row, rows) & used
        return len(strange) > 1 and not is_one_code and not has_values

    place = next((place for place, row in enumerate(rows) if _covers(row, used)), 0)
    if place + 1 < len(rows) and _is_title(rows[place], rows[place + 1], rows, used):
        place += 1
    row, recurring = rows[place], _recurring(rows[place], rows)
    is_numbers = bool(numeric) and numeric <= _numeric_places(row)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if place and (is_numbers or recurring) and len(rows[place - 1]) >= width:
        place -= 1  # some of its cells are blank
    elif is_numbers or (not numeric and 2 * len(recurring) > len(row)):
        hint = ' If it is one column with decimal commas, pass sep=";".'
        raise DataError(
            f"The column names would come from {unit} {numbers[place]}, which looks like "
            f"the rows below it. If they are names, pass header={numbers[place]}; if there "
            f"are none, header=0.{hint if place and width == 2 and sep == ',' else ''}"
        )
    if further := list(itertools.takewhile(is_another_header, rows[place + 1 : -1])):
        others = numbers[place + 1 :][: len(further)]
        raise DataError(
            f"{unit.capitalize()}s {numbers[place]} to {others[-1]} all look like column names. "
            f"Pass skip={others} to use the first, or header={others[-1]} to use the last."
        )
    return numbers[place]
