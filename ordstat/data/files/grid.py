"""Finding the table among a file's rows: its header, its body, and what is neither."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordstat.data.files.numbers import looks_numeric
from ordstat.data.files.options import ReadOptions
from ordstat.errors import DataError, DataWarning, counted, shown, warn
from ordstat.options import as_list

_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum(me)?|gesamt|mean", re.IGNORECASE)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))


def trimmed(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return (
        cell.strip()
        if cell.isascii()
        else unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip())
    )


@dataclass(frozen=True)
class Grid:
    """Cells as the file has them; an empty one is ""."""

    rows: list[list[Any]]
    lines: list[int]
    """Each row's number, as the user's editor shows it."""
    unit: str
    sep: str = ""

    def table(self, options: ReadOptions) -> pd.DataFrame:
        """The body, untyped, under its column names and indexed by line."""
        skipped = set(as_list(options.skip))
        rows = {
            line: cells
            for line, row in zip(self.lines, self.rows, strict=True)
            if line not in skipped
            and (cells := list(map(trimmed, row))).count("") < len(row)
        }
        if not rows:
            raise DataError("The file is empty. Check that it was saved.")
        header = self._header_line(rows) if options.header is None else options.header
        if header and header not in rows:
            raise DataError(
                f"header={header}, but that {self.unit} is empty or missing. They count from 1."
            )
        body = {line: row for line, row in rows.items() if line > header}
        names = (
            rows[header]
            if header
            else [f"V{i + 1}" for i in range(max(map(len, rows.values())))]
        )
        self._drop_remarks(body, names)
        if not body:
            raise DataError(
                "The file has column names but no rows. Check that it is complete."
            )
        if options.header is None:
            self._check_header(header, names, body, may_be_double=not skipped)
        return self._framed(names, body)

    def _header_line(self, rows: dict[int, list[Any]]) -> int:
        """The first row that names the columns which the rows after it use."""
        first = list(rows.items())[:_SAMPLE_ROWS]
        later = [_filled(row) for _, row in first[len(first) // 2 :]]
        used = {
            place
            for place, n in Counter(p for row in later for p in row).items()
            if 2 * n > len(later)
        }
        for line, row in first:
            named = set(_filled(row))
            is_remark = str(row[0]).startswith("#") and len(str(row[0])) > 12
            # Row names have no heading, or R leaves the heading out.
            lacks_first = used - named in (
                {min(used, default=0)},
                {len(row)} if self.sep in (" ", "\t") else None,
            )
            is_wide = len(named) > max(0.75 * len(used), 3)
            if not is_remark and (
                used <= named or (lacks_first and len(named) > 1) or is_wide
            ):
                return line
        return first[0][0]

    def _check_header(
        self,
        line: int,
        names: list[Any],
        body: dict[int, list[Any]],
        *,
        may_be_double: bool,
    ) -> None:
        (next_line, below), *rest = list(body.items())[:_SAMPLE_ROWS]
        rows = [row for _, row in rest] or [below]
        numeric = [
            place
            for place in range(min(len(names), len(below)))
            if 2 * sum(looks_numeric(row[place]) for row in rows if place < len(row))
            > len(rows)
        ]
        if numeric and all(looks_numeric(names[place]) for place in numeric):
            raise DataError(
                f"The column names would come from {self.unit} {line}, which holds "
                "numbers like the rows "
                f"below it. If they are names, pass header={line}; if there are none, header=0."
            )
        is_text = [
            re.search(r"[^\W\d]", str(below[p])) and not looks_numeric(below[p])
            for p in numeric
        ]
        is_one_code = len({below[place] for place in numeric}) == 1
        if may_be_double and len(numeric) > 1 and all(is_text) and not is_one_code:
            raise DataError(
                f"Both {self.unit}s {line} and {next_line} look like column names. "
                f"Pass header={next_line} "
                f"to use the second, or skip=[{next_line}] to leave it out."
            )

    def _drop_remarks(self, body: dict[int, list[Any]], names: list[Any]) -> None:
        """Repeated headers, comments, and notes or totals at the foot."""
        remarks = [
            line
            for line, row in body.items()
            if row == names
            or (len(row) == 1 < len(names) and str(row[0]).startswith("#"))
        ]
        firsts = Counter(row[0] for row in body.values())
        for line, row in reversed(body.items()):
            filled = _filled(row)
            label = row[filled[0]]
            is_alone = (
                filled == [0]
                and len(names) > 1
                and (len(row) == 1 or " " in str(label))
            )
            is_note = is_alone and firsts[label] == 1 and not looks_numeric(label)
            is_total = _TOTAL.fullmatch(str(label).rstrip(":")) and not any(
                row[filled[0]] == other[filled[0]]
                for n, other in body.items()
                if n != line and len(other) > filled[0]
            )
            if not (is_note or is_total):
                break
            remarks.append(line)
        if remarks:
            first = min(remarks)
            warn(
                DataWarning(
                    f"Left out {counted(len(set(remarks)), self.unit)} holding a note, "
                    "a total or the column "
                    f"names again (first on {self.unit} {first:,}: "
                    f"{shown(body[first][_filled(body[first])[0]])}). "
                    f"To silence this, pass skip={sorted(set(remarks))[:12]}."
                )
            )
        for line in set(remarks):
            del body[line]

    def _framed(self, names: list[Any], body: dict[int, list[Any]]) -> pd.DataFrame:
        extents = {
            line: _filled(row)[-1] + 1
            for line, row in body.items()
            if len(row) > len(names)
        }
        has_row_names = (
            self.sep in (" ", "\t")
            and len(extents) == len(body)
            and max(extents.values()) == len(names) + 1
        )
        names = ["", *names] if has_row_names else names
        width = len(names)
        if long := [line for line, extent in extents.items() if extent > width]:
            raise DataError(
                f"Line {long[0]:,} has {extents[long[0]]} fields, but there are "
                f"{width} column names. Look for an "
                f"unquoted {shown(self.sep)} in a value, or pass sep= or header=."
            )
        named = _filled(names)[-1] + 1
        if short := [line for line, row in body.items() if len(row) < named]:
            warn(
                DataWarning(
                    f"Line {short[0]:,} has {counted(len(body[short[0]]), 'field')}, not {named} "
                    f"({counted(len(short), 'line')} in all). The rest are read as "
                    "missing; check that "
                    "no separator is lost and that the file is complete."
                )
            )
        rows = [
            row if len(row) == width else (row + [""] * width)[:width]
            for row in body.values()
        ]
        labels = [
            " ".join(shown(n).split())
            if not isinstance(n, str)
            else " ".join(n.split())
            for n in names
        ]
        frame = pd.DataFrame(
            rows, pd.Index(body, name=self.unit), pd.Index(labels), dtype=object
        )
        return frame.loc[
            :,
            [
                bool(name) or (frame.iloc[:, p] != "").any()
                for p, name in enumerate(labels)
            ],
        ]


def _filled(row: list[Any]) -> list[int]:
    return [place for place, cell in enumerate(row) if cell != ""]
