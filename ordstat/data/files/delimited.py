"""From the bytes of a CSV or TSV file to rows of text."""

import contextlib
import csv
import io
import json
import re
from collections import Counter
from itertools import islice
from typing import Any

from ordstat.data.files.grid import Row
from ordstat.data.files.options import ReadOptions
from ordstat.data.files.source import Source
from ordstat.data.frames import warn_about_data
from ordstat.errors import DataError

# On a tie the earlier wins, so that decimal commas are not taken for separators.
_SEPARATORS = ("\t", ";", "|", ",")
_MOST_TITLE_LINES = 10
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 500, 2_000_000
_NOT_A_TABLE = re.compile(
    r'\s*(%PDF|<(\?xml|!doctype|html|table)|\{\\rtf|(\[\s*)?\{\s*")', re.IGNORECASE
)


def read_delimited(source: Source, options: ReadOptions) -> tuple[dict[int, Row], str]:
    """Return the rows under the lines that they start on, and the separator."""
    text = _decoded(source, options.encoding).lstrip("\ufeff").rstrip("\0\x1a")
    if "\0" in text:  # some programs pad their fields
        text = re.sub(r"\0+(?=[,;|\t\r\n\"])", "", text)
    if "\0" in text or _NOT_A_TABLE.match(text):
        raise DataError(
            f"{source.path.name} is not a table in a format that ordstat reads. Save it as CSV, "
            "or as an Excel, SPSS, Stata, SAS, Parquet or R file."
        )
    sep = options.sep or _separator(text[:_SAMPLE_CHARACTERS])
    rows, fault = _records(text, sep, strict=True)
    if fault:
        # Text beside a closing quote is harmless, unless the quote swallowed lines.
        rows, worse_fault = _records(text, sep, strict=False)
        if worse_fault or any(re.search(r"[\r\n]", cell) for cell in rows[fault]):
            raise DataError(
                f"In {source.path.name}, a quotation mark on line {worse_fault or fault:,} is "
                f"never closed, or a field there is longer than {csv.field_size_limit():,} "
                "characters. Correct that line."
            )
    return rows, sep


def _decoded(source: Source, encoding: str | None) -> str:
    # JSON's rule finds byte-order marks, and UTF-16 without one.
    found = encoding or json.detect_encoding(source.content)
    try:
        return source.content.decode(found)
    except (UnicodeError, LookupError):
        if found != "utf-8" or encoding:
            raise DataError(
                f"{source.path.name} is not {found} text. Pass another encoding=."
            ) from None
    text = source.content.decode("cp1252", errors="replace")
    if odd := re.search(r"[^\x00-\x7f]{4,}|[ÃÂ][^\x00-\x7f]|\ufffd", text):
        warn_about_data(
            f"{source.path.name} is not UTF-8, and read as Windows-1252 it has "
            f'"{odd[0][:20]}". If that is wrong, pass encoding=, such as encoding="cp1251".'
        )
    return text


def _reader(text: str, sep: str, strict: bool = False) -> Any:
    file = io.StringIO(text, newline="")
    return csv.reader(file, delimiter=sep, skipinitialspace=True, strict=strict)


def _separator(sample: str) -> str:
    def evenly_split(sep: str) -> int:
        rows = islice(_reader(sample, sep), _SAMPLE_ROWS)
        widths: Counter[int] = Counter()
        with contextlib.suppress(csv.Error):
            widths.update(len(row) for row in rows if any(row))
        commonest = max((n for width, n in widths.items() if width > 1), default=0)
        is_usual = min(2, widths.total()) <= commonest > widths[1] - _MOST_TITLE_LINES
        return commonest if is_usual else 0

    best = max(_SEPARATORS, key=evenly_split)
    # One column of labels may hold spaces, so those must split every line, and numbers or quotes.
    lines = map(str.strip, sample.splitlines()[:_SAMPLE_ROWS])
    is_spaced = all(" " in line for line in lines if line)
    is_spaced &= bool(re.search(r'" "|(?m:^[-.\d]+ [-.\d]+( |$))', sample))
    return best if evenly_split(best) else " " if is_spaced else "\t"


def _records(text: str, sep: str, *, strict: bool) -> tuple[dict[int, Row], int | None]:
    """Return the rows, and the line at which reading failed, if it did."""
    reader, rows, line = _reader(text, sep, strict), {}, 1
    try:
        for row in reader:
            rows[line] = row
            line = reader.line_num + 1
    except csv.Error:
        return rows, line
    return rows, None
