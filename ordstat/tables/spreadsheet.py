"""CSV in which numbers are numbers, and text can never run as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from pandas.api.types import is_bool, is_number

from ordstat.tables.layout import Page, one_line, plain_text

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def render_csv(
    page: Page, frames: Sequence[pd.DataFrame], digits: int | None, *, bare: bool
) -> str:
    """Write the frames of a page's tables, with its titles, facts and notes unless `bare`."""
    # A named index, such as a confusion table's ranks, is the first column.
    frames = [
        f.reset_index(allow_duplicates=True) if f.index.name else f for f in frames
    ]
    rows: list[Iterable[Any]] = [[page.title]]
    rows += ([name, plain_text(value)] for line in page.facts for name, value in line)
    for grid, frame in zip(page.grids, frames, strict=True):
        rows += [[], [grid.title]] if grid.title else [[]]
        rows += [frame.columns, *frame.itertuples(index=False)]
        rows += ([plain_text(note)] for note in grid.notes)
    rows += ([plain_text(note)] for note in page.notes)
    if bare:
        rows = [frames[0].columns, *frames[0].itertuples(index=False)]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([_field(value, digits) for value in row] for row in rows)
    return file.getvalue()


def inert(text: str) -> str:
    """Return the text in a form that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _field(value: Any, digits: int | None) -> Any:
    if pd.isna(value):
        return ""
    is_numeric = is_number(value) or is_bool(value)
    if not is_numeric:  # text, a date, a band or a set of states
        return inert(one_line(str(value)))
    if float(value).is_integer():
        return int(value) if abs(value) < 1e15 else float(value)
    if digits is None:
        return float(value)
    # A small p-value or slope must not become zero.
    return round(float(value), digits) or float(f"{value:.1e}")
