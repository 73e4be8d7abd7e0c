"""Giving each column of cells its type, and reporting what does not fit it."""

import operator
import re
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools
from ordstat.data.files.numbers import MARKS, number_in, without_sign
from ordstat.data.files.options import ReadOptions
from ordstat.data.frames import warn_about_data
from ordstat.errors import DataError, counted, listed, shown
from ordstat.options import as_list

# "None" is not here: it is the lowest rank of many scales.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "<na>", ".", "n.a."}
_EXCEL_ERRORS = {"#div/0!", "#value!", "#null!", "#num!", "#ref!"}
_MISSING_NUMBER = _MISSING | _EXCEL_ERRORS | {"-", "--", "–", "—", "?"}
_WRITTEN_BY_PROGRAMS = {"", "NA", "NaN", "nan", "."}
_SCALE_POINT = re.compile(r"\d\d?(\+| ?[-=:(] ?[^\W\d].*)")  # "3+", "5 - Great"
_PADDED = re.compile(r"0\d\d+")
_MOST_SCALE_POINTS = 12
_TRUTHS = {"true": True, "false": False}


class _Column:
    """A column, as its distinct cells and each row's place among them."""

    def __init__(self, column: "pd.Series[Any]", options: ReadOptions) -> None:
        self.name, self.lines, self.options = str(column.name), column.index, options
        self.codes, cells = pd.factorize(column.to_numpy(object), use_na_sentinel=False)
        self.distinct = list(cells)
        self._counts = np.bincount(self.codes)
        codes = options.missing_codes
        declared = {"", *codes, *(shown(code).strip('"') for code in codes)}
        self._is_declared = np.array([cell in declared for cell in self.distinct])

    def _among(self, usual: set[str]) -> Bools:
        """Flag the cells declared missing, and the `usual` codes unless text= was given."""
        if self.name in as_list(self.options.text):
            return self._is_declared.copy()
        real = self.options.known_labels.get(self.name, ())
        texts = (c if isinstance(c, str) else "" for c in self.distinct)
        is_usual = [c.lower() in usual and c not in real for c in texts]
        return np.asarray(self._is_declared | is_usual)

    @cached_property
    def _unsigned(self) -> tuple[list[Any], str]:
        """The cells without their currency or percent sign, if all numbers share it."""
        pairs = list(map(without_sign, self.distinct))
        signs = {sign for _, sign in pairs if sign}
        if len(signs) != 1 or any(number_in(c, ".") for c, sign in pairs if not sign):
            return self.distinct, ""
        return [cell for cell, _ in pairs], signs.pop()

    @cached_property
    def _readings(self) -> dict[str, list[float | None]]:
        cells = self._unsigned[0]
        return {mark: [number_in(cell, mark) for cell in cells] for mark in MARKS}

    def _reads_with(self, mark: str) -> Bools:
        return np.array([value is not None for value in self._readings[mark]])

    @cached_property
    def is_numeric(self) -> bool:
        if self.options.keeps_text(self.name):
            return False
        present = self._counts * ~self._among(_MISSING_NUMBER)
        cells = [str(cell) for cell in compress(self.distinct, present)]
        is_short = len(cells) <= _MOST_SCALE_POINTS
        is_scale = is_short and any(map(_SCALE_POINT.fullmatch, cells))
        is_identifier = present.max() == 1 and any(map(_PADDED.fullmatch, cells))
        if is_scale or is_identifier:
            return False
        n_numbers = present @ (self._reads_with(".") | self._reads_with(","))
        return bool(2 * n_numbers >= present.sum())

    @cached_property
    def own_mark(self) -> str | None:
        """The decimal mark that most of its unambiguous numbers have."""
        if not self.is_numeric:
            return None
        votes = self._reads_with(".").astype(int) - self._reads_with(",")
        lead = self._counts @ votes
        return None if not lead else "." if lead > 0 else ","

    def _where(self, which: Bools) -> str:
        rows = which[self.codes]
        values = listed(map(shown, list(compress(self.distinct, which))[:50]), most=4)
        first = f"{self.lines.name} {self.lines[int(rows.argmax())]:,}"
        if rows.sum() == 1:
            return f"{values} on {first}"
        return f"{values} in {counted(rows.sum(), 'row')}, first on {first}"

    def mark(self, in_file: set[str], sep: str) -> str:
        if not self.options.decimal and sep == "," == self.own_mark:
            self._doubt_commas()
        if settled := self.options.decimal or self.own_mark:
            return settled
        has_commas = any("," in str(cell) for cell in self.distinct)
        if sep == "," and not has_commas:
            return "."
        if len(in_file) == 1:
            return min(in_file)
        differs = np.array(list(map(operator.ne, *self._readings.values())))
        if not differs.any():
            return "."
        cells = self._where(differs)
        doubt = f"{self.name} has {cells}: a decimal or a thousands mark?"
        if sep != ",":
            raise DataError(f'{doubt} Pass decimal="." or decimal=",".')
        warn_about_data(
            f'{doubt} It is read as thousands; otherwise, pass decimal=",".'
        )
        return "."

    def _doubt_commas(self) -> None:
        """Warn of "1,3", which is how survey tools write several ticked answers."""
        pairs = [str(cell).split(",") for cell in self.distinct]
        is_pair = np.array([len(pair) == 2 for pair in pairs])
        if all("1" <= a < b and len(a + b) < 5 for a, b in compress(pairs, is_pair)):
            warn_about_data(
                f"{self.name} has {self._where(is_pair)}, read as decimals. If these are "
                f"lists of answers, pass text=[{shown(self.name)}]."
            )

    def as_numbers(self, mark: str) -> Any:
        readings, codes = self._readings[mark], self.options.missing_codes
        is_missing = self._among(_MISSING_NUMBER) | [v in codes for v in readings]
        is_stray = ~is_missing & ~self._reads_with(mark)
        values = np.array(readings, dtype=object)
        values[is_missing] = np.nan
        self._warn_about_numbers(is_stray)
        if is_stray.any():
            values[is_stray] = np.array(self.distinct, dtype=object)[is_stray]
            return values[self.codes]
        if any(isinstance(value, int) and abs(value) > 2**53 for value in values):
            return self.as_text()
        numbers = values.astype(float)
        is_whole = (abs(numbers) <= 2**53).all() and (numbers % 1 == 0).all()
        return (numbers.astype(np.int64) if is_whole else numbers)[self.codes]

    def _warn_about_numbers(self, is_stray: Bools) -> None:
        unusual = self._among(_MISSING_NUMBER) & ~self._is_declared
        unusual &= [cell not in _WRITTEN_BY_PROGRAMS for cell in self.distinct]
        if unusual.any():
            warn_about_data(
                f"{self.name} holds numbers, but also {self._where(unusual)}, read as missing. To "
                "confirm that, list such codes in missing=[...]."
            )
        if is_stray.any():
            warn_about_data(
                f"{self.name} holds numbers, but also {self._where(is_stray)}, so no model "
                "can use it yet. Correct the file, list such codes in missing=[...], or pass "
                f"text=[{shown(self.name)}]."
            )
        if sign := self._unsigned[1]:
            warn_about_data(
                f"{self.name} is read as numbers, as written but without the {sign} sign."
            )

    def as_text(self) -> Any:
        """Return the column as text, or as truths or dates if that is all it holds."""
        is_missing = self._among(_MISSING)
        if (coded := is_missing & ~self._is_declared).any():
            warn_about_data(
                f"{self.name} has {self._where(coded)}, read as missing. If that is a real "
                f"answer, pass text=[{shown(self.name)}]; if not, list it in missing=[...]."
            )
        values = [None if is_missing[i] else c for i, c in enumerate(self.distinct)]
        present = [cell for cell in values if cell is not None]
        if not self.options.keeps_text(self.name):
            if all(str(cell).lower() in _TRUTHS for cell in present):
                truths = [_TRUTHS.get(str(cell).lower()) for cell in values]
                dtype = "boolean" if is_missing.any() else "bool"
                return pd.Series(truths, dtype=dtype).array[self.codes]
            if not any(isinstance(cell, str) for cell in present):
                return pd.Series(values).array[self.codes]
        texts = [c if isinstance(c, str | None) else shown(c) for c in values]
        return pd.Series(texts).array[self.codes]


def typed_columns(
    cells: pd.DataFrame, options: ReadOptions, sep: str
) -> tuple[list[Any], str]:
    """Return each column's values, and the file's decimal mark."""
    columns = [_Column(column, options) for _, column in cells.items()]
    marks = {column.own_mark for column in columns if column.own_mark}
    values = [
        c.as_numbers(c.mark(marks, sep)) if c.is_numeric else c.as_text()
        for c in columns
    ]
    return values, options.decimal or ("," if marks == {","} else ".")
