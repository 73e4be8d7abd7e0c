"""Giving each column of a text file or a sheet its type."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.files.body import Body
from ordstat.data.files.cells import MISSING, Column, is_word, whole_if_possible
from ordstat.data.files.findings import Finding
from ordstat.data.files.numbers import MARKS
from ordstat.data.files.options import ReadOptions

_LONG, _SAMPLE = 5_000, 200
_SPELLINGS = {
    "".join(letters)
    for word in MISSING
    for letters in product(*zip(word, word.upper(), strict=True))
}


def typed_columns(
    body: Body, unit: str, sep: str, options: ReadOptions
) -> tuple[list[Any], str, list[Finding]]:
    """Return each column's values, the file's decimal mark, and what did not fit."""
    values: dict[int, Any] = {}
    looked_at, marks, findings = {}, set(), []
    for place, (_, cells) in enumerate(body.cells.items()):
        if cells.dtype.kind in "if":
            values[place] = _parsed(cells, options)
            if body.mark in MARKS and _has_fractions(cells.to_numpy()):
                marks.add(body.mark)
        elif in_bulk := _in_bulk(cells, body, unit, options):
            values[place], mark, found = in_bulk
            marks.update(mark)
            findings += found
        else:
            column = Column(cells, body.lines, unit, options)
            if column.is_numeric:  # its decimal mark may depend on a later column
                looked_at[place] = column
                marks.update(column.own_mark or "")
            else:
                values[place] = column.as_text()
                findings += column.findings
    for place, column in looked_at.items():
        values[place] = column.as_numbers(column.mark(marks, sep))
        findings += column.findings
    order = {name: place for place, name in enumerate(body.cells.columns)}
    return (
        [values[place] for place in sorted(values)],
        options.decimal or ("," if marks == {","} else "."),
        sorted(findings, key=lambda finding: order[finding.column]),
    )


def _parsed(cells: "pd.Series[Any]", options: ReadOptions) -> Any:
    if codes := options.missing_numbers:
        cells = cells.mask(cells.isin(codes))
    return whole_if_possible(np.asarray(cells.array, dtype=float))


def _has_fractions(numbers: Any) -> bool:
    some = numbers[:: 1 + len(numbers) // _LONG]
    return bool((np.rint(some) > some).any() or (np.rint(some) < some).any())


def _in_bulk(
    cells: "pd.Series[Any]", body: Body, unit: str, options: ReadOptions
) -> tuple[Any, str, list[Finding]] | None:
    """Convert a long column of decimals or free text, looking closely only at its odd cells."""
    if len(cells) < _LONG or isinstance(cells.dtype, pd.CategoricalDtype):
        return None
    sample = set(cells.iloc[:: len(cells) // _SAMPLE].tolist())
    if 2 * len(sample) < _SAMPLE or pd.api.types.infer_dtype(cells) != "string":
        return None
    if all(map(is_word, sample)):
        text = cells.str.strip()
        is_odd = text.isin(_SPELLINGS | options.missing_cells).to_numpy(bool, copy=True)
        if not is_odd.any():
            return text.array, "", []
        odd = Column(text[is_odd], body.lines[is_odd], unit, options)
        is_odd[is_odd] = pd.isna(odd.as_text())
        return text.mask(is_odd).array, "", odd.findings
    for mark in () if options.keeps_text(cells.name) else options.decimal or MARKS:
        # Three decimals could be thousands.
        decimal = rf"-?[0-9]+[{mark}](?:[0-9][0-9]?|[0-9]{{4,}})"
        is_plain = cells.str.fullmatch(decimal).to_numpy(bool)
        if 2 * np.count_nonzero(is_plain) > len(cells):
            odd = Column(cells[~is_plain], body.lines[~is_plain], unit, options)
            rest = np.asarray(odd.as_numbers(mark))
            numbers = np.empty(len(cells), np.result_type(rest, float))
            plain = cells[is_plain].str.replace(mark, ".").astype(float)
            numbers[is_plain], numbers[~is_plain] = _parsed(plain, options), rest
            return numbers, mark, odd.findings
    return None
