"""The header rows of survey tools' exports, known by their shape in any language."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

import pandas as pd

from ordstat.data.files.numbers import looks_numeric
from ordstat.data.frames import warn_about_data
from ordstat.errors import counted, listed

_RESPONSE_ID = re.compile(r"R_[A-Za-z0-9]+")
_TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b")
# Qualtrics' codes for a preview, a test, a preview marked as spam, and one made offline.
_PREVIEWS = [1, 2, 9, 17, "Survey Preview", "Survey Test", "preview", "test"]


@dataclass(frozen=True)
class Export:
    n_rows: int
    names: Sequence[Any]
    questions: Sequence[Any] = ()
    is_qualtrics: bool = False
    is_doubtful: bool = False
    """Whether the second row could also be a respondent without an identifier."""


def export_in(rows: list[list[Any]]) -> Export | None:
    if len(rows) < 2 or sum(cell != "" for cell in rows[0]) < 2:
        return None
    return _qualtrics(rows) or _survey_monkey(rows)


def _is_time(cell: Any) -> bool:
    return isinstance(cell, datetime.date) or bool(_TIME.match(str(cell)))


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and not looks_numeric(cell) and not _is_time(cell)


def _columns(rows: list[list[Any]]) -> list[tuple[Any, Any, list[Any]]]:
    """Return each column's first two cells, and the filled ones below them."""
    columns = zip_longest(*rows, fillvalue="")
    return [(one, two, [c for c in rest if c != ""]) for one, two, *rest in columns]


def _qualtrics(rows: list[list[Any]]) -> Export | None:
    """Names, then questions, and in a CSV file a row of identifiers in braces."""
    for place, row in enumerate(rows[1:3], start=1):
        if all(re.fullmatch(r"(?s)\{.*\}|", str(cell)) for cell in row):
            return Export(place + 1, rows[0], rows[1] if place > 1 else (), True)
    if not _is_text(rows[1][0]) or rows[1][0] == "":
        return None
    named = [column for column in _columns(rows) if column[0] != ""]
    if any(question == "" or question in cells for _, question, cells in named):
        return None

    def texts_above(is_kind: Any) -> set[str]:
        above = (q for _, q, cells in named if cells and all(map(is_kind, cells)))
        return {q for q in above if _is_text(q) and not is_kind(q)}

    times = texts_above(_is_time)
    has_ids = texts_above(lambda cell: _RESPONSE_ID.fullmatch(str(cell)))
    has_codes = 2 * sum(" " in str(name) for name, _, _ in named) < len(named)
    if has_codes and (
        has_ids or (times and len(times | texts_above(looks_numeric)) > 2)
    ):
        return Export(2, rows[0], rows[1], True)
    return None


def _survey_monkey(rows: list[list[Any]]) -> Export | None:
    """Questions, then their items, with nothing under the respondent's identifier."""
    if rows[0][0] == "" or rows[1][0] != "" or any(row[0] == "" for row in rows[2:]):
        return None
    columns = _columns(rows)
    n_leading = next(place for place, cell in enumerate(rows[1]) if cell != "")
    if not all(_is_text(q) and q for q, _, _ in columns[: n_leading + 1]):
        return None
    signs = 0
    for question, item, cells in columns:
        is_tick_box = set(cells) == {item}
        if item == "" or is_tick_box or question == "":
            continue
        is_numeric = cells and all(map(looks_numeric, cells))
        if item in cells or (is_numeric and looks_numeric(item)):
            return None
        signs += bool(is_numeric or 2 * len(set(cells)) <= len(cells) > 3)
    has_items = any(q == "" and _is_text(item) and item for q, item, _ in columns)
    is_sure = has_items or (n_leading > 3 and signs > 0)
    if not is_sure and (signs < 2 or max(len(str(cell)) for cell in rows[1]) < 5):
        return None
    names = _joined([(question, item) for question, item, _ in columns])
    return Export(2, names, is_doubtful=not is_sure)


def _joined(pairs: list[tuple[Any, Any]]) -> list[str]:
    """Name a column by its question, and by its item too if the question has several."""
    asked, starts = 0, []
    for place, (question, _) in enumerate(pairs):
        starts.append(asked := place if question != "" else asked)
    groups = [
        (pairs[start][0], [pairs[place][1] for place in places])
        for start, places in groupby(range(len(pairs)), starts.__getitem__)
    ]
    # Such as "Response", which also stands under a question that has a box for "Other".
    fillers = {items[0] for _, items in groups if not any(items[1:])} | {""}
    return [
        str(question)
        if place == 0 and item in fillers
        else f"{question} - {_plain(item)}" * (item != "")
        for question, items in groups
        for place, item in enumerate(items)
    ]


def _plain(item: Any) -> Any:
    return int(item) if isinstance(item, float) and item.is_integer() else item


def report_responses(table: pd.DataFrame) -> None:
    """Warn of Qualtrics' previews and unfinished responses. Its column names are fixed."""
    columns: dict[Any, Any] = dict(table.items())
    is_legacy = "V10" in columns and "V7" in columns
    status = ["V7"] if is_legacy else ["DistributionChannel", "Status"]
    found = {}
    if name := next((name for name in status if name in columns), None):
        found[f"a preview or test (see {name})"] = columns[name].isin(_PREVIEWS).sum()
    for name, complete in (("V10", 1), ("Finished", 1), ("Progress", 100)):
        if name in columns and columns[name].dtype.kind in "bif":
            short = columns[name].astype(float) < complete
            found[f"unfinished (see {name})"] = short.sum()
            break
    if parts := [
        f"{n:,} {'is' if n == 1 else 'are'} {k}" for k, n in found.items() if n
    ]:
        warn_about_data(
            f"Of {counted(len(table), 'response')}, {listed(parts)}. They are kept; to "
            "leave them out of a fit, use subset=."
        )
