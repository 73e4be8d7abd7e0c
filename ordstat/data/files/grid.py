"""Finding the table among a file's rows: its header, its body, and what is neither."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordstat.data.files.header import filled_places, find_header
from ordstat.data.files.numbers import looks_numeric
from ordstat.data.files.options import ReadOptions
from ordstat.errors import DataError, DataWarning, counted, shown, warn
from ordstat.options import as_list

_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum(me)?|gesamt|mean", re.IGNORECASE)
_SENTENCE = re.compile(r": |\S+ \S+ \S")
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
        header = (
            find_header(rows, self.unit, self.sep)
            if options.header is None
            else options.header
        )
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
        if options.keeps_empty_rows:
            inside = (
                n for n in self.lines if header < n < max(body) and n not in skipped
            )
            body = {
                n: body.get(n, [""] * len(names))
                for n in inside
                if n in body or n not in rows
            } | body
        return self._framed(names, body)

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
            filled = filled_places(row)
            label = row[filled[0]]
            is_alone = (
                filled == [0]
                and len(names) > 1
                and (len(row) == 1 or _SENTENCE.search(str(label)))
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
                    f"{shown(body[first][filled_places(body[first])[0]])}). "
                    f"To silence this, pass skip={sorted(set(remarks))[:12]}."
                )
            )
        for line in set(remarks):
            del body[line]

    def _has_row_names(self, names: list[Any], body: dict[int, list[Any]]) -> bool:
        """R's write.table gives them no heading."""
        rows = body.values()
        if any(len(row) != len(names) + 1 for row in rows) or len(
            {row[0] for row in rows}
        ) < len(rows):
            return False
        has_them = any(row[-1] != "" for row in rows)
        if not has_them or self.sep == ",":
            reading = (
                "first is read as a row name"
                if has_them
                else "last is empty, and is left out"
            )
            warn(
                DataWarning(
                    f"Every row has one field more than the header. The {reading}. If the columns "
                    "then stand under the wrong names, correct the header in the file."
                )
            )
        return has_them

    def _framed(self, names: list[Any], body: dict[int, list[Any]]) -> pd.DataFrame:
        extents = {
            line: filled_places(row)[-1] + 1
            for line, row in body.items()
            if len(row) > len(names)
        }
        names = ["", *names] if self._has_row_names(names, body) else names
        width = len(names)
        if long := [line for line, extent in extents.items() if extent > width]:
            raise DataError(
                f"Line {long[0]:,} has {extents[long[0]]} fields, but there are "
                f"{width} column names. Look for an "
                f"unquoted {shown(self.sep)} in a value, or pass sep= or header=."
            )
        named = filled_places(names)[-1] + 1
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
