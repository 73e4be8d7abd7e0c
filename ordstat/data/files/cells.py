"""Giving each column of cells its type, and reporting what does not fit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Ints
from ordstat.data.files.numbers import MARKS, number_in, without_sign
from ordstat.data.files.options import ReadOptions
from ordstat.errors import DataError, DataWarning, counted, listed, shown, warn
from ordstat.options import as_list

# "None" is not here: it is the lowest rank of many scales.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "<na>", ".", "n.a."}
_MISSING_NUMBER = _MISSING | {
    "-",
    "--",
    "–",
    "—",
    "?",
    "#div/0!",
    "#value!",
    "#null!",
    "#num!",
    "#ref!",
}
_WRITTEN_BY_PROGRAMS = {"", "NA", "NaN", "nan", "."}
_SCALE_POINT = re.compile(r"\d\d?(\+| ?[-=:(] ?[^\W\d].*)")  # "3+", "5 - Great"
_PADDED = re.compile(r"0\d\d+")
_MOST_SCALE_POINTS = 12
_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class Cells:
    """A column, as its distinct cells and each row's place among them."""

    name: str
    distinct: list[Any]
    codes: Ints
    lines: "pd.Index[Any]"
    options: ReadOptions

    @classmethod
    def of(cls, column: "pd.Series[Any]", options: ReadOptions) -> "Cells":
        codes, distinct = pd.factorize(column.to_numpy(object), use_na_sentinel=False)
        return cls(str(column.name), list(distinct), codes, column.index, options)

    @cached_property
    def _is_declared(self) -> Bools:
        """Empty, or one of the user's codes for a missing value."""
        codes = self.options.missing_codes
        known = {"", *codes, *(shown(code).strip('"') for code in codes)}
        return np.array([cell in known for cell in self.distinct])

    def _among(self, usual: set[str]) -> Bools:
        """Those, and the usual codes unless the column is to be kept as written."""
        usual = set() if self.name in as_list(self.options.text) else usual
        real = self.options.known_labels.get(self.name, ())
        is_usual = [
            isinstance(c, str) and c.lower() in usual and c not in real
            for c in self.distinct
        ]
        return self._is_declared | is_usual

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(self.codes)

    @cached_property
    def _unsigned(self) -> tuple[list[Any], str]:
        """Without the currency or percent sign, if every number has the same one."""
        cells, signs = zip(*map(without_sign, self.distinct), strict=True)
        used = (
            {
                s
                for cell, s in zip(cells, signs, strict=True)
                if s or number_in(cell, ".")
            }
            if any(signs)
            else set()
        )
        return (list(cells), used.pop()) if len(used) == 1 else (self.distinct, "")

    @cached_property
    def _readings(self) -> dict[str, list[float | None]]:
        return {
            mark: [number_in(cell, mark) for cell in self._unsigned[0]]
            for mark in MARKS
        }

    def _reads_with(self, mark: str) -> Bools:
        return np.array([value is not None for value in self._readings[mark]])

    @cached_property
    def is_numeric(self) -> bool:
        if self.options.keeps_text(self.name):
            return False
        present = self._counts * ~self._among(_MISSING_NUMBER)
        cells = [str(cell) for cell in compress(self.distinct, present)]
        is_scale = len(cells) <= _MOST_SCALE_POINTS and any(
            map(_SCALE_POINT.fullmatch, cells)
        )
        is_identifier = present.max() == 1 and any(map(_PADDED.fullmatch, cells))
        if is_scale or is_identifier:
            return False
        return bool(
            2 * present @ (self._reads_with(".") | self._reads_with(","))
            >= present.sum()
        )

    @cached_property
    def own_mark(self) -> str | None:
        """The decimal mark that most of its unambiguous numbers have."""
        if not self.is_numeric:
            return None
        lead = self._counts @ (
            self._reads_with(".").astype(int) - self._reads_with(",")
        )
        return None if not lead else "." if lead > 0 else ","

    def _where(self, which: Bools) -> str:
        rows = which[self.codes]
        values = listed(
            (shown(self.distinct[i]) for i in np.flatnonzero(which)[:50]), most=4
        )
        first = f"{self.lines.name} {self.lines[int(rows.argmax())]:,}"
        return (
            f"{values} on {first}"
            if rows.sum() == 1
            else f"{values} in {counted(rows.sum(), 'row')}, first on {first}"
        )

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
        differs = np.array(
            [a != b for a, b in zip(*self._readings.values(), strict=True)]
        )
        if not differs.any():
            return "."
        problem = (
            f"{self.name} has {self._where(differs)}: a decimal or a thousands mark?"
        )
        if sep != ",":
            raise DataError(f'{problem} Pass decimal="." or decimal=",".')
        warn(
            DataWarning(
                f'{problem} It is read as thousands; otherwise, pass decimal=",".'
            )
        )
        return "."

    def _doubt_commas(self) -> None:
        """Survey tools write several ticked answers as "1,3"."""
        pairs = [str(cell).split(",") for cell in self.distinct]
        is_pair = np.array([len(pair) == 2 for pair in pairs])
        if all("1" <= a < b and len(a + b) < 5 for a, b in compress(pairs, is_pair)):
            warn(
                DataWarning(
                    f"{self.name} has {self._where(is_pair)}, read as decimals. If "
                    "these are lists of "
                    f"answers, pass text=[{shown(self.name)}]."
                )
            )

    def as_numbers(self, mark: str) -> Any:
        is_missing = self._among(_MISSING_NUMBER)
        is_missing |= np.array(
            [value in self.options.missing_codes for value in self._readings[mark]]
        )
        is_stray = ~is_missing & ~self._reads_with(mark)
        values = np.array([*self._readings[mark], None], dtype=object)[:-1]
        values[is_missing] = np.nan
        for warning in self._number_warnings(is_stray):
            warn(warning)
        if is_stray.any():
            values[is_stray] = np.array(self.distinct, dtype=object)[is_stray]
            return values[self.codes]
        if any(isinstance(value, int) and abs(value) > 2**53 for value in values):
            return self.as_text()
        numbers = values.astype(float)
        is_whole = (
            np.isfinite(numbers).all()
            and (numbers % 1 == 0).all()
            and abs(numbers).max() <= 2**53
        )
        return (numbers.astype(np.int64) if is_whole else numbers)[self.codes]

    def _number_warnings(self, is_stray: Bools) -> Iterator[DataWarning]:
        unusual = (
            self._among(_MISSING_NUMBER)
            & ~self._is_declared
            & np.array([cell not in _WRITTEN_BY_PROGRAMS for cell in self.distinct])
        )
        if unusual.any():
            yield DataWarning(
                f"{self.name} holds numbers, but also {self._where(unusual)}, read as missing. To "
                "confirm that, list such codes in missing=[...]."
            )
        if is_stray.any():
            yield DataWarning(
                f"{self.name} holds numbers, but also {self._where(is_stray)}, so no "
                "model can use it "
                "yet. Correct the file, list such codes in missing=[...], or pass "
                f"text=[{shown(self.name)}]."
            )
        if sign := self._unsigned[1]:
            yield DataWarning(
                f"{self.name} is read as numbers, as written but without the {sign} sign."
            )

    def as_text(self) -> Any:
        """Or as truths or dates, if that is all that it holds."""
        is_missing = self._among(_MISSING)
        if (coded := is_missing & ~self._is_declared).any():
            warn(
                DataWarning(
                    f"{self.name} has {self._where(coded)}, read as missing. If that "
                    "is a real answer, "
                    f"pass text=[{shown(self.name)}]; if not, list it in missing=[...]."
                )
            )
        values = [
            None if gone else cell
            for cell, gone in zip(self.distinct, is_missing, strict=True)
        ]
        present = [cell for cell in values if cell is not None]
        if not self.options.keeps_text(self.name):
            if all(str(cell).lower() in _TRUTHS for cell in present):
                truths = [_TRUTHS.get(str(cell).lower()) for cell in values]
                return pd.Series(
                    truths, dtype="boolean" if is_missing.any() else bool
                ).array[self.codes]
            if not any(isinstance(cell, str) for cell in present):
                return pd.Series(values).array[self.codes]
        texts = [
            cell if isinstance(cell, str | None) else shown(cell) for cell in values
        ]
        return pd.Series(texts).array[self.codes]


def typed_columns(
    cells: pd.DataFrame, options: ReadOptions, sep: str
) -> tuple[list[Any], str]:
    """Each column's values, and the file's decimal mark."""
    columns: Sequence[Cells] = [
        Cells.of(column, options) for _, column in cells.items()
    ]
    marks = {column.own_mark for column in columns if column.own_mark}
    values = [
        c.as_numbers(c.mark(marks, sep)) if c.is_numeric else c.as_text()
        for c in columns
    ]
    return values, options.decimal or ("," if marks == {","} else ".")
