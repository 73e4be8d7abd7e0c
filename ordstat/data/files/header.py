"""Which of a file's rows names its columns."""

import itertools
from collections import Counter, defaultdict
from typing import Any

from ordstat.data.files.numbers import looks_numeric
from ordstat.errors import DataError

_SAMPLE_ROWS, _ROWS_TO_JUDGE_LABELS = 200, 8

Row = list[Any]


def filled_places(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell != ""]


def _column_kinds(rows: list[Row]) -> tuple[set[int], set[int], set[int]]:
    """Find the columns in use, the numeric ones, and those with a few recurring labels."""
    later, columns = rows[len(rows) // 2 :], defaultdict(list)
    for row in later:
        for place in filled_places(row):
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
    texts = (p for p in filled_places(row) if not looks_numeric(row[p]))
    return {p for p in texts if any(other[p : p + 1] == [row[p]] for other in others)}


def _numeric_places(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row) if looks_numeric(cell)}


def _covers(row: Row, used: set[int]) -> bool:
    """Whether the row could name the columns in use."""
    named = set(filled_places(row))
    # Row names have no heading, or R leaves theirs out.
    lacks_one = used - named in ({min(used, default=0)}, {len(row)})
    is_wide = len(named) > max(0.75 * len(used), 3) and not str(row[0]).startswith("#")
    return used <= named or (lacks_one and len(named) > 1) or is_wide


def _is_title(row: Row, below: Row, rows: list[Row], used: set[int]) -> bool:
    """Whether the row only nearly names every column, and the row below it does."""
    is_text = not _numeric_places(below) and not _recurring(below, rows)
    is_fuller = used <= set(filled_places(below)) and len(row) < len(below)
    return is_text and is_fuller and not used <= set(filled_places(row))


def find_header(lines: dict[int, Row], unit: str, sep: str) -> int:
    """Return the first line that names the columns in use, unless that leaves a doubt."""
    numbers, rows = list(lines)[:_SAMPLE_ROWS], list(lines.values())[:_SAMPLE_ROWS]
    used, numeric, labelled = _column_kinds(rows)

    def is_another_header(row: Row) -> bool:
        strange = [row[p] for p in filled_places(row) if p in numeric | labelled]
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
