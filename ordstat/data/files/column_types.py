"""Giving each column of a text file or a sheet its type, and warning of cells that do not fit."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.files.cells import (
    MARKS,
    MISSING,
    MISSING_NUMBER,
    WRITTEN_BY_PROGRAMS,
    Body,
    looks_numeric,
    number_in,
    trimmed,
    without_sign,
)
from ordstat.data.files.delimited import THREADS
from ordstat.data.files.options import ReadOptions
from ordstat.data.ranks.range_labels import ranges_among
from ordstat.errors import DataError, counted, listed, option, shown, warn_about_data
from ordstat.notes import Note
from ordstat.system.arrays import Bools, Floats, Ints

_MOST_COLUMNS_SHOWN = 60
_MOST_CODES_SHOWN = 12
_READINGS = {
    "missing": ", read as missing",
    "stray": " among numbers",
    "sign": ", read as written but without the % sign",
    "list": ", read as decimals",
    "thousands": ", where the comma is read as marking thousands",
}

_LONG_FROM = 5_000  # rows
_SAMPLE_SIZE = 200
_SPELLINGS_OF_MISSING = {
    "".join(letters)
    for word in MISSING
    for letters in product(*zip(word, word.upper(), strict=True))
}

_SCALE_POINT = re.compile(r"\d\d?(\+| ?[-=:(] ?[^\W\d].*)")  # "3+", "5 - Great"
_PADDED = re.compile(r"0\d\d+")
_LIST_OF_CODES = re.compile(r"[0-9]{1,2}(,[1-9][0-9]?)*")
_MOST_SCALE_POINTS = 12
_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class _OddCells:
    """Cells of one column that need a warning, for one of the causes in `_READINGS`."""

    cause: str
    column: str
    values: list[Any]
    where: str = ""
    """As in " on line 4"."""

    @property
    def cells(self) -> str:
        return f"{listed(map(shown, self.values), most=4)}{self.where}"


def typed_columns(
    body: Body, unit: str, sep: str, options: ReadOptions
) -> tuple[list[Any], str]:
    """Return each column's values and the file's decimal mark. Warn of cells that do not fit."""
    work = partial(_typed_column, body=body, unit=unit, options=options)
    with ThreadPoolExecutor(THREADS) as pool:
        each = map if len(body.cells) < _LONG_FROM else pool.map
        typed = list(each(work, (cells for _, cells in body.cells.items())))
    marks = {mark for _, mark, _ in typed if mark}
    columns = []
    for values, _, _ in typed:
        if isinstance(values, _TextColumn):
            values = values.as_numbers(values.decimal_mark(marks, sep))
        columns.append(values)
    _warn_by_cause((odd for _, _, oddities in typed for odd in oddities), options)
    return columns, options.decimal or ("," if marks == {","} else ".")


def _typed_column(
    cells: "pd.Series[Any]", body: Body, unit: str, options: ReadOptions
) -> tuple[Any, str, list[_OddCells]]:
    """Return a column's values, their decimal mark and its odd cells.

    Numbers that pandas did not parse stay a `_TextColumn`, since their mark may depend
    on other columns.
    """
    if cells.dtype.kind in "if":
        has_mark = body.mark in MARKS and _has_fractions(cells.to_numpy())
        numbers = _parsed_numbers(cells, body.mark, options)
        return numbers, body.mark if has_mark else "", []
    if in_bulk := _in_bulk(cells, body, unit, options):
        return in_bulk
    column = _TextColumn(cells, body.lines, unit, options)
    values = column if column.is_numeric else column.as_text()
    return values, column.evident_mark or "", column.oddities


def _in_bulk(
    cells: "pd.Series[Any]", body: Body, unit: str, options: ReadOptions
) -> tuple[Any, str, list[_OddCells]] | None:
    """Convert a long column of decimals or free text, looking closely only at its odd cells."""
    if len(cells) < _LONG_FROM:
        return None
    starts = range(0, len(cells), len(cells) // 4)
    sample = {
        c for at in starts for c in cells.array[at : at + _SAMPLE_SIZE // 4].tolist()
    }
    if 4 * len(sample) < _SAMPLE_SIZE or pd.api.types.infer_dtype(cells) != "string":
        return None
    if all(map(_is_word, sample)):
        text = cells.astype(str).str.strip()
        missing = _SPELLINGS_OF_MISSING | options.missing_cells
        is_missing = text.isin(missing).to_numpy(bool, copy=True)
        if not is_missing.any():
            return text.array, "", []
        is_odd = is_missing & (text != "").to_numpy(bool)
        odd = _TextColumn(text[is_odd], body.lines[is_odd], unit, options)
        is_missing[is_odd] = pd.isna(odd.as_text())
        kept = np.where(is_missing, -1, np.arange(len(text)))
        return text.array.take(kept, allow_fill=True), "", odd.oddities
    if options.keeps_text(cells.name):
        return None
    for mark in options.decimal or MARKS:
        # Three decimals could be thousands.
        decimal = rf"-?[0-9]+[{mark}](?:[0-9][0-9]?|[0-9]{{4,}})"
        is_plain = cells.str.fullmatch(decimal).to_numpy(bool)
        if 2 * np.count_nonzero(is_plain) > len(cells):
            odd = _TextColumn(cells[~is_plain], body.lines[~is_plain], unit, options)
            rest = np.asarray(odd.as_numbers(mark))
            numbers = np.empty(len(cells), np.result_type(rest, float))
            plain = cells[is_plain].str.replace(mark, ".").astype(float)
            numbers[is_plain] = _parsed_numbers(plain, mark, options)
            numbers[~is_plain] = rest
            return numbers, mark, odd.oddities
    return None


class _TextColumn:
    """A column that pandas left as text, as its distinct cells and each row's place among them."""

    def __init__(
        self, cells: "pd.Series[Any]", lines: Ints, unit: str, options: ReadOptions
    ) -> None:
        self.name = str(cells.name)
        self.cells = cells
        self.lines = lines
        self.unit = unit
        self.options = options
        self.oddities: list[_OddCells] = []
        self._written = cells.unique().tolist()
        self.distinct = list(map(trimmed, self._written))
        declared = options.missing_cells
        self._is_declared = np.array([c in declared for c in self.distinct], bool)

    @cached_property
    def codes(self) -> Ints:
        return np.asarray(self.cells.array.factorize(use_na_sentinel=False)[0])

    def _missing(self, usual: set[str]) -> Bools:
        """Flag the cells declared missing, and the `usual` codes unless text= was given."""
        if self.name in self.options.text:
            return self._is_declared.copy()
        real = self.options.known_labels.get(self.name, ())
        texts = (c if isinstance(c, str) else "" for c in self.distinct)
        is_usual = [c.lower() in usual and c not in real for c in texts]
        return np.asarray(self._is_declared | np.array(is_usual, bool))

    @cached_property
    def _unsigned(self) -> tuple[list[Any], str]:
        """The cells without their currency or percent sign, if all numbers share it."""
        pairs = list(map(without_sign, self.distinct))
        signs = {sign for _, sign in pairs if sign}
        bare = (c for c, sign in compress(pairs, ~self._is_declared) if not sign)
        if len(signs) != 1 or any(number_in(cell, ".") for cell in bare):
            return self.distinct, ""
        return [cell for cell, _ in pairs], signs.pop()

    @cached_property
    def _readings(self) -> dict[str, list[float | None]]:
        cells = self._unsigned[0]
        return {mark: [number_in(cell, mark) for cell in cells] for mark in MARKS}

    def _reads_with(self, mark: str) -> Bools:
        return np.array([value is not None for value in self._readings[mark]], bool)

    @cached_property
    def is_numeric(self) -> bool:
        if self.options.keeps_text(self.name):
            return False
        is_present = ~self._missing(MISSING_NUMBER)
        is_number = self._reads_with(".") | self._reads_with(",")
        if not is_number.any():
            return not is_present.any()
        present = np.bincount(self.codes) * is_present
        cells = [str(cell) for cell in compress(self.distinct, present)]
        is_short = len(cells) <= _MOST_SCALE_POINTS
        is_scale = is_short and (
            any(map(_SCALE_POINT.fullmatch, cells))
            # 1/2 may be a half, and no range.
            or any("/" not in cell for cell in ranges_among(cells, cells))
        )
        is_identifier = present.max() == 1 and any(map(_PADDED.fullmatch, cells))
        is_mostly = 2 * (present @ is_number) >= present.sum()
        is_list = _are_lists(cells) and (
            (self.options.has_lists and self.options.decimal != ",")
            or any(cell.count(",") > 1 for cell in cells)
        )
        return bool(is_mostly and not (is_scale or is_identifier or is_list))

    @cached_property
    def evident_mark(self) -> str | None:
        """The decimal mark that most of its unambiguous numbers have."""
        if not self.is_numeric:
            return None
        votes = self._reads_with(".").astype(int) - self._reads_with(",")
        lead = np.bincount(self.codes) @ votes
        return None if not lead else "." if lead > 0 else ","

    def _odd_cells(self, cause: str, which: Bools) -> _OddCells:
        rows = which[self.codes]
        where = f"on {self.unit} {self.lines[int(rows.argmax())]:,}"
        if (count := int(np.count_nonzero(rows))) > 1:
            where = f"in {counted(count, 'row')}, first {where}"
        values = list(dict.fromkeys(compress(self.distinct, which)))[:50]
        return _OddCells(cause, self.name, values, f" {where}")

    def _note(self, cause: str, which: Bools) -> None:
        if which.any():
            self.oddities.append(self._odd_cells(cause, which))

    def decimal_mark(self, in_file: set[str], sep: str) -> str:
        """Settle the column's decimal mark, given those that are evident `in_file`."""
        if not self.options.decimal and sep in (",", "") and self.evident_mark == ",":
            self._doubt_commas()
        if settled := self.options.decimal or self.evident_mark:
            return settled
        has_commas = any("," in str(cell) for cell in self.distinct)
        if (sep == "," or self.options.has_lists) and not has_commas:
            return "."
        if len(in_file) == 1:
            return min(in_file)
        differs = np.array(list(map(operator.ne, *self._readings.values())))
        if sep != "," and differs.any():
            cells = self._odd_cells("", differs).cells
            either = option("decimal", ".") + " or " + option("decimal", ",")
            question = f"{self.name} has {cells}: a decimal or a thousands mark?"
            raise DataError(question + " Pass " + either + ".")
        self._note("thousands", differs)
        return "."

    def _doubt_commas(self) -> None:
        is_pair = np.array([str(cell).count(",") == 1 for cell in self.distinct])
        if _are_lists(list(compress(self.distinct, is_pair))):
            self._note("list", is_pair)

    def as_numbers(self, mark: str) -> Any:
        readings, codes = self._readings[mark], self.options.missing_numbers(mark)
        is_coded = self._missing(MISSING_NUMBER)
        is_missing = is_coded | np.array([v in codes for v in readings], bool)
        is_stray = ~is_missing & ~self._reads_with(mark)
        values = np.array(readings, dtype=object)
        values[is_missing] = np.nan
        is_long = any(isinstance(value, int) and abs(value) > 2**53 for value in values)
        if is_long and not is_stray.any():
            return self.as_text()
        is_usual = np.array([c in WRITTEN_BY_PROGRAMS for c in self.distinct], bool)
        self._note("missing", is_coded & ~self._is_declared & ~is_usual)
        self._note("stray", is_stray)
        if self._unsigned[1] == "%":  # 5% could be meant as 5 or as 0.05
            self.oddities.append(_OddCells("sign", self.name, []))
        if is_stray.any():
            values[is_stray] = np.array(self.distinct, dtype=object)[is_stray]
            return values[self.codes]
        return _whole_if_possible(values.astype(float))[self.codes]

    def as_text(self) -> Any:
        """Return the column as text, or as truths or dates if that is all it holds."""
        is_missing = self._missing(MISSING)
        self._note("missing", is_missing & ~self._is_declared)
        values = [None if is_missing[i] else c for i, c in enumerate(self.distinct)]
        present = [cell for cell in values if cell is not None]
        if not self.options.keeps_text(self.name):
            if all(str(cell).lower() in _TRUTHS for cell in present):
                truths = [_TRUTHS.get(str(cell).lower()) for cell in values]
                dtype = "boolean" if is_missing.any() else "bool"
                return pd.Series(truths, dtype=dtype).array[self.codes]
            if not any(isinstance(cell, str) for cell in present):
                return pd.Series(values).array[self.codes]
        texts = pd.Series(
            [c if isinstance(c, str | None) else shown(c) for c in values]
        )
        is_same = texts.dtype == self.cells.dtype and list(texts) == self._written
        return self.cells.array if is_same else texts.array.take(self.codes)


def _parsed_numbers(cells: "pd.Series[Any]", mark: str, options: ReadOptions) -> Any:
    if codes := options.missing_numbers(mark):
        cells = cells.mask(cells.isin(codes))
    return _whole_if_possible(np.asarray(cells.array, dtype=float))


def _has_fractions(numbers: Any) -> bool:
    some = numbers[:: 1 + len(numbers) // _LONG_FROM]
    return bool((np.rint(some) > some).any() or (np.rint(some) < some).any())


def _whole_if_possible(numbers: Floats) -> Any:
    for part in (numbers[:100], numbers):
        if not ((abs(part) <= 2**53) & (np.rint(part) == part)).all():
            return numbers
    return numbers.astype(np.int64)


def _is_word(cell: str) -> bool:
    return not looks_numeric(cell) and cell.lower() not in _TRUTHS


def _are_lists(cells: list[str]) -> bool:
    """Whether some are like "1,3", which is how survey tools write several ticked answers."""
    if not all(_LIST_OF_CODES.fullmatch(cell.removesuffix(".0")) for cell in cells):
        return False
    lists = [list(map(int, cell.split(","))) for cell in cells if "," in cell]
    is_rising = all(0 < codes[0] < codes[1] for codes in lists)
    return bool(lists) and (is_rising or max(map(len, lists)) > 2)


def _warn_by_cause(oddities: Iterable[_OddCells], options: ReadOptions) -> None:
    """Give one warning for each cause, however many columns share it."""
    by_cause = defaultdict(list)
    for oddity in oddities:
        by_cause[oddity.cause].append(oddity)
    for cause, alike in by_cause.items():
        first = alike[0]
        names = [each.column for each in alike]
        values = list(dict.fromkeys(value for each in alike for value in each.values))
        examples = "numbers" if cause == "sign" else listed(map(shown, values), most=4)
        reading = _READINGS[cause]
        if len(alike) == 1:
            fact = f"{first.column} has {examples}{first.where}{reading}."
        else:
            where = f" ({first.where.strip(' ()')})" if first.where else ""
            columns = listed([first.column + where, *names[1:]], _MOST_COLUMNS_SHOWN)
            count = counted(len(names), "column")
            fact = f"{count} have {examples}{reading}: {columns}."
        remedy = _remedy(
            cause,
            missing=_with_items("missing", [*options.missing_codes, *values]),
            text=_with_items("text", [*options.text, *names]),
        )
        warn_about_data(Note(f"{cause}_cells", fact, remedy))


def _remedy(cause: str, missing: str, text: str) -> str:
    match cause:
        case "missing":
            confirm = "To confirm that, pass " + missing
            return confirm + "; if it is a real answer, pass " + text + "."
        case "stray":
            codes = "If these stand for no value, list them in " + option(
                "missing", ...
            )
            labels = "; if they are labels, such as ranges of ranks, pass " + text
            return codes + labels + ". Otherwise correct the file."
        case "list":
            return "If these are lists of answers, pass " + text + "."
        case "thousands":
            return "If it is the decimal mark, pass " + option("decimal", ",") + "."
    return ""


def _with_items(name: str, items: list[Any]) -> str:
    return option(name, items if len(items) <= _MOST_CODES_SHOWN else ...)
