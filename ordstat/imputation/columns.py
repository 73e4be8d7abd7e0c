"""Which columns are filled and which predict, and each one as numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of, is_time, rows_where
from ordstat.data.ranks.levels import positions_in
from ordstat.data.spelling import warn_of_twins
from ordstat.errors import DataError, LimitError, OptionError, listed
from ordstat.formula.factors import levels_of
from ordstat.formula.groups import clean_labels
from ordstat.notes import Note, Wording
from ordstat.system.arrays import Bools, Floats
from ordstat.system.options import as_list

MAX_LEVELS = 50
MAX_WIDTH = 500
MAX_PARAMETERS = 2_000
_FEWEST_IDENTIFIED = 20
IDENTIFIER = "an identifier's values"
_NAMES_ROWS = re.compile(
    r"(?i:(^|[_. ])(id|seqn)$|^id[_. ]|^unnamed: 0$"
    r"|^(case|record|resp|row|subj|p|u|hh?)_?(id|names)$)"
    r"|[a-z]I[Dd]$"
)


@dataclass(frozen=True)
class ChainColumn:
    """A column that takes part in the chain of equations."""

    name: str
    kind: Literal["number", "ordered", "unordered"]
    values: Floats
    """Numbers, or the places of the levels; NaN where missing."""
    levels: tuple[Any, ...]
    """The levels that were observed."""
    is_filled: bool
    is_predictor: bool

    @property
    def is_missing(self) -> Bools:
        return np.isnan(self.values)

    @property
    def width(self) -> int:
        """The number of columns that it gives a design."""
        if not self.is_predictor:
            return 0
        return 1 if self.kind == "number" else len(self.levels) - 1


def read_columns(
    table: pd.DataFrame, columns: Any, predictors: Any
) -> tuple[list[ChainColumn], dict[str, str]]:
    """Return the columns that take part, and why any others were left out unasked."""
    everything = list(map(str, table.columns))
    to_fill, to_use = (
        None if given is None else _named(option, given, table)
        for option, given in (("columns", columns), ("predictors", predictors))
    )
    taking_part = []
    left_out = {}
    for name in everything:
        is_named = name in (*(to_fill or ()), *(to_use or ()))
        is_filled = to_fill is None or name in to_fill
        is_predictor = to_use is None or name in to_use
        given = column_of(table, name) if is_filled or is_predictor else None
        if given is None or not (is_predictor or clean_labels(given).hasnans):
            continue
        column = clean_labels(given).rename(name)
        if column.isna().all() and (is_filled or is_named):
            raise DataError(
                f"{name} has no observed value, so there is nothing to learn its values from. "
                "Drop the column from the table, and from any formula."
            )
        if (reason := why_unusable(column)) and is_named:
            raise DataError(
                f"{name} cannot take part in the imputation, since it has {reason}. Turn it into "
                f"numbers or into at most {MAX_LEVELS} levels, or leave it out."
            )
        is_plain = not (is_named or is_time(column) or column.isna().all())
        if is_plain and _is_identifier(column):
            reason = IDENTIFIER
        if reason:
            left_out[name] = reason
        else:
            taking_part.append(
                as_numbers(column, is_filled=is_filled, is_predictor=is_predictor)
            )
    check_size(taking_part)
    return taking_part, left_out


def _named(option: str, given: Any, table: pd.DataFrame) -> list[str]:
    names = as_list(given)
    if not all(isinstance(name, str | int) for name in names):
        raise OptionError(f"{option} must be the name of a column, or a list of names.")
    for name in names:
        column_of(table, name)
    return list(map(str, names))


def why_unusable(column: "pd.Series[Any]") -> str:
    if column.isna().all():
        return "no values"
    if is_time(column):
        return "dates or times"
    if column.dtype.kind != "f" and (count := column.nunique()) > MAX_LEVELS:
        return f"{count:,} levels"
    return ""


def _is_identifier(column: "pd.Series[Any]") -> bool:
    """Whether a column names the rows, by its name or as a serial number does."""
    known = column.dropna()
    count, is_numeric = known.nunique(), column.dtype.kind == "f"
    if is_numeric and (known % 1 != 0).any():
        return False
    is_varied = count >= min(_FEWEST_IDENTIFIED, len(known))
    if is_varied and _NAMES_ROWS.search(str(column.name)):
        return True
    is_serial = not is_numeric or np.ptp(known.to_numpy()) < 1.2 * count
    return bool(count == len(column) >= _FEWEST_IDENTIFIED and is_serial)


def as_numbers(
    column: "pd.Series[Any]",
    *,
    is_filled: bool = True,
    is_predictor: bool = True,
    is_factor: bool = False,
) -> ChainColumn:
    """With `is_factor`, numbers are the codes of levels that have no order."""
    name = str(column.name)
    if column.dtype.kind == "f" and not is_factor:
        if (is_infinite := np.isinf(column.to_numpy())).any():
            raise DataError(
                f"{name} is infinite in {rows_where(column.index, is_infinite)}. "
                "Correct the value, set it to missing, or name the other columns "
                "in " + Wording("predictors=", "--impute-from") + "."
            )
        return ChainColumn(
            name, "number", column.to_numpy(), (), is_filled, is_predictor
        )
    levels = levels_of(column)
    if isinstance(column.dtype, pd.StringDtype):
        warn_of_twins(name, levels)
    places = positions_in(levels, column)
    is_ordered = getattr(column.dtype, "ordered", False)
    return ChainColumn(
        name,
        "ordered" if is_ordered else "unordered",
        np.where(places < 0, np.nan, places),
        tuple(levels),
        is_filled,
        is_predictor,
    )


def check_size(columns: list[ChainColumn], n_terms: int = 0) -> None:
    """`n_terms` counts the columns of a model's design."""
    width = max(sum(column.width for column in columns), n_terms)
    remedy = (
        "Name the analysis's columns, and those that best predict the gaps, in "
        + Wording("predictors=", "--impute-from")
        + "."
    )
    if width > MAX_WIDTH:
        raise LimitError(
            f"The predictors make {width:,} columns, counting each level; the "
            f"limit is {MAX_WIDTH:,}. " + remedy
        )
    wide = [
        each.name
        for each in columns
        if each.kind == "unordered"
        and each.is_missing.any()
        and (len(each.levels) - 1) * (width - each.width + 1) > MAX_PARAMETERS
    ]
    if wide:
        raise LimitError(
            f"Imputing {listed(wide)} takes more than {MAX_PARAMETERS:,} "
            "parameters, which is the limit. Merge some levels. " + remedy
        )


def left_out_note(left_out: Mapping[str, str], table: pd.DataFrame) -> Note:
    reasons = listed(f"{name} ({reason})" for name, reason in left_out.items())
    gaps = listed(name for name in left_out if column_of(table, name).hasnans)
    return Note(
        "not_imputed",
        f"The imputation leaves out {reasons}.{gaps and f' The gaps in {gaps} stay.'}",
        "To choose its columns yourself, name them in "
        + Wording("predictors= and columns=", "--impute-from")
        + ".",
        for_readers="",
    )


def are_worth_naming(left_out: Mapping[str, str], table: pd.DataFrame) -> bool:
    """Tell whether anything but the rows' own identifier was left out."""
    return not all(
        why == IDENTIFIER and column_of(table, name).is_unique
        for name, why in left_out.items()
    )
