"""Which of a file's rows names its columns."""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ordstat.data.files.numbers import looks_numeric
from ordstat.errors import DataError

_SAMPLE_ROWS, _ROWS_TO_JUDGE_LABELS = 200, 8

Row = list[Any]


def filled_places(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell != ""]


@dataclass(frozen=True)
class _Body:
    """What the rows of data look like, judged from the later ones."""

    rows: list[Row]
    used: set[int]
    numeric: set[int]
    labelled: set[int]
    """The columns with a few labels that recur."""

    @classmethod
    def of(cls, rows: list[Row]) -> "_Body":
        later, columns = rows[len(rows) // 2 :], dict[int, list[Any]]()
        for row in later:
            for place in filled_places(row):
                columns.setdefault(place, []).append(row[place])
        used = {
            place for place, cells in columns.items() if 2 * len(cells) > len(later)
        }
        numeric = {
            p for p in used if 2 * sum(map(looks_numeric, columns[p])) > len(columns[p])
        }
        labelled = {
            p
            for p in used - numeric
            if len(columns[p]) >= _ROWS_TO_JUDGE_LABELS
            and 2 * len(set(columns[p])) <= len(columns[p])
        }
        return cls(rows, used, numeric, labelled)

    def recurring(self, row: Row) -> set[int]:
        """Where its text is found again in a different row, and so is a value."""
        others = [other for other in self.rows if other != row]
        return {
            p
            for p in filled_places(row)
            if not looks_numeric(row[p])
            and any(other[p : p + 1] == [row[p]] for other in others)
        }

    def numbers(self, row: Row) -> set[int]:
        return {p for p in self.numeric if p < len(row) and looks_numeric(row[p])}

    def is_covered_by(self, row: Row) -> bool:
        named = set(filled_places(row))
        # Row names have no heading, or R leaves theirs out.
        lacks_one = self.used - named in (
            {min(self.used, default=0)},
            {len(row)},
        )
        is_wide = len(named) > max(0.75 * len(self.used), 3) and not str(
            row[0]
        ).startswith("#")
        return self.used <= named or (lacks_one and len(named) > 1) or is_wide

    def outdoes(self, row: Row, title: Row) -> bool:
        """Whether it names every column, below a row that only nearly does."""
        is_text = not any(map(looks_numeric, row)) and not self.recurring(row)
        return (
            is_text
            and set(filled_places(row)) >= self.used
            and not set(filled_places(title)) >= self.used
            and len(title) < len(row)
        )

    def is_another_header(self, row: Row) -> bool:
        strange = [
            row[p] for p in filled_places(row) if p in self.numeric | self.labelled
        ]
        is_one_code = len(set(strange)) == 1 and len(str(strange[0])) < 5
        return (
            len(strange) > 1
            and not is_one_code
            and not self.numbers(row)
            and not self.recurring(row) & self.used
        )


def find_header(lines: dict[int, Row], unit: str, sep: str) -> int:
    """The first row that names the columns in use, unless that leaves a doubt."""
    numbers, rows = list(lines)[:_SAMPLE_ROWS], list(lines.values())[:_SAMPLE_ROWS]
    body = _Body.of(rows)
    place = next(
        (place for place, row in enumerate(rows) if body.is_covered_by(row)), 0
    )
    if place + 1 < len(rows) and body.outdoes(rows[place + 1], rows[place]):
        place += 1
    row = rows[place]
    is_numbers = bool(body.numeric) and body.numbers(row) == body.numeric
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if place and (is_numbers or body.recurring(row)) and len(rows[place - 1]) >= width:
        place -= 1  # some of its cells are blank
    elif is_numbers or (not body.numeric and 2 * len(body.recurring(row)) > len(row)):
        one_column = ' If it is one column with decimal commas, pass sep=";".' * bool(
            place and width == 2 and sep == ","
        )
        raise DataError(
            f"The column names would come from {unit} {numbers[place]}, which looks "
            "like the rows below it. "
            f"If they are names, pass header={numbers[place]}; if there are none, "
            f"header=0.{one_column}"
        )
    further = list(itertools.takewhile(body.is_another_header, rows[place + 1 : -1]))
    if further:
        others = numbers[place + 1 :][: len(further)]
        raise DataError(
            f"{unit.capitalize()}s {numbers[place]} to {others[-1]} all look like "
            "column names. Pass "
            f"skip={others} to use the first, or header={others[-1]} to use the last."
        )
    return numbers[place]
