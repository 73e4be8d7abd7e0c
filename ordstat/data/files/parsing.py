"""The body of a CSV or TSV file, through pandas.

pandas reads in parallel only from a path, and is fastest when it infers text itself.
It pads a short row in silence, so two counts of bytes check that there is none.
"""

import io
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Ints
from ordstat.data.files.body import Body, blank_rows
from ordstat.data.files.cells import WRITTEN_BY_PROGRAMS, is_word, trimmed
from ordstat.data.files.delimited import Delimited
from ordstat.data.files.header import Header
from ordstat.data.files.numbers import are_plain, plain_mark
from ordstat.data.files.options import ReadOptions
from ordstat.options import as_list

# Before 3.1, pandas' default parser may get the last digit of a decimal wrong.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_BLOCK = 2**18


def parsed_body(text: Delimited, header: Header, options: ReadOptions) -> Body:
    skipped, above = set(as_list(options.skip)), []
    for start, first in text.rows():
        if start > header.line and start not in skipped:
            break
        above.append(first)
    n_lines, n_blank = _count_lines(text)
    columns = [set(cells) for cells in zip_longest(*header.first_rows, fillvalue="")]
    columns = [cells - WRITTEN_BY_PROGRAMS for cells in columns]
    mark = options.decimal or ("." if text.sep == "," else plain_mark(columns))
    dtypes = dict(enumerate(_dtypes(columns, mark, header, options)))

    def parse(width: int) -> pd.DataFrame:
        if n_lines * width > text.source.size:  # only short rows have so many cells
            text.source.check_cells(n_lines, width)
        every = {place: dtypes.get(place, "category") for place in range(width)}
        return _cells(text, every, skiprows=len(above), decimal=mark)

    width = max(len(first), len(header.names), len(columns))
    try:
        cells = parse(width)
    except pd.errors.ParserError:
        lines, widths, widest = _measured(text, start)
        if widest <= width:
            raise text.never_closed(lines[-1]) from None
        return Body(parse(widest), lines, widths, mark)
    rows = cells.iloc[: len(cells) - n_blank]
    is_regular = len(cells) == n_lines - start + 1 and not text.has_lone_returns
    if is_regular and len(blank_rows(rows.iloc[:, -1:])):
        expected = len(rows) * (width - 1) + sum(len(row[1:]) for row in above)
        is_regular = not len(blank_rows(rows)) and _count_separators(text) == expected
    if not is_regular:
        return Body(cells, *_measured(text, start)[:2], mark)
    return Body(rows, start + np.arange(len(rows)), np.full(len(rows), width), mark)


def _dtypes(
    columns: list[set[str]], mark: str, header: Header, options: ReadOptions
) -> Iterator[Any]:
    """Yield float for plain numbers, None for words, and a type of text for the doubtful."""
    shift = int(len(columns) > len(header.names))  # by row names, perhaps
    for place, cells in enumerate(columns):
        names = header.names[max(place - shift, 0) : place + 1]
        is_kept = options.as_written or any(map(options.keeps_text, names))
        if cells and not is_kept and are_plain(cells, mark):
            yield float
        elif cells and not is_kept and all(map(is_word, sorted(cells)[:5])):
            yield None
        else:
            yield "category" if 2 * len(cells) <= len(header.first_rows) else str


def _cells(text: Delimited, dtypes: dict[int, Any], **layout: Any) -> pd.DataFrame:
    """Return floats where a column parsed as planned, and otherwise its text as written."""
    try:
        cells = _read_csv(text, dtypes, **layout)
    except (pd.errors.ParserError, UnicodeError):
        raise
    except (ValueError, pd.errors.DtypeWarning):  # pandas does not say in which column
        inferred = {k: "infer" if v is float else v for k, v in dtypes.items()}
        cells = _read_csv(text, inferred, low_memory=False, **layout)
    if again := [k for k, v in dtypes.items() if not _is_as_planned(cells[k], v)]:
        written = _read_csv(text, dict.fromkeys(dtypes, str), usecols=again, **layout)
        cells = pd.DataFrame(dict(cells.items()) | dict(written.items()), copy=False)
    return cells


def _is_as_planned(column: "pd.Series[Any]", dtype: Any) -> bool:
    if dtype is not float:
        return dtype is not None or pd.api.types.infer_dtype(column) == "string"
    if column.dtype.kind not in "if":
        return False
    values = column.to_numpy()  # longer codes would lose their last digits
    return not max(np.fmax.reduce(values), -np.fmin.reduce(values)) >= 2**53


def _read_csv(text: Delimited, dtypes: dict[int, Any], **given: Any) -> pd.DataFrame:
    numeric = [place for place, dtype in dtypes.items() if dtype in (float, "infer")]
    missing: Any = dict.fromkeys(numeric, WRITTEN_BY_PROGRAMS)
    if not text.sep.isascii():
        given |= {"engine": "python", "low_memory": True}
    elif not _IS_EXACT:
        given["float_precision"] = "round_trip"
    # pandas loses an empty first field after a skipped line that ends in a lone return.
    with io.TextIOWrapper(text.source.open(), text.encoding) as translated:
        cells: Any = pd.read_csv(
            translated if text.has_lone_returns else text.source.for_library(),
            sep=text.sep,
            encoding=text.encoding,
            compression=None,
            header=None,
            names=list(dtypes),
            dtype={k: v for k, v in dtypes.items() if v not in (None, "infer")},
            na_values=missing,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **given,
        )
    return pd.DataFrame(cells)


def _measured(text: Delimited, start: int) -> tuple[Ints, Ints, int]:
    """Return each row's line, its fields or 0 if all are empty, and the most fields."""
    found = (
        (line, len(row), any(map(trimmed, row)))
        for line, row in text.rows()
        if line >= start
    )
    lines, widths, is_filled = np.fromiter(found, np.dtype((int, 3))).T
    return lines, widths * is_filled, widths.max()


def _blocks(text: Delimited) -> Iterator[bytes]:
    with text.source.open() as file:
        while block := file.read(_BLOCK) + file.readline():
            yield block


def _count_lines(text: Delimited) -> tuple[int, int]:
    """Count the lines, and the empty ones at the end."""
    count, end = 0, ord("\r" if text.has_lone_returns else "\n")
    for block in _blocks(text):
        count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end))
    last_ends = block[len(block.rstrip(b"\0\r\n")) :].count(end)
    return count + (not last_ends), max(last_ends - 1, 0)


def _count_separators(text: Delimited) -> int:
    """Count those outside quotation marks."""
    count = 0
    for block in _blocks(text):
        codes = np.frombuffer(block, np.uint8)
        count += int(np.count_nonzero(is_separator := codes == ord(text.sep) % 256))
        if b'"' in block:
            quotes = np.flatnonzero(codes == ord('"'))
            count -= np.diff(np.flatnonzero(is_separator).searchsorted(quotes))[
                ::2
            ].sum()
    return count
