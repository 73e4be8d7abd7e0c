"""Formula functions that make or reorder factors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ordstat.data.ranks.levels import plain_labels, positions_in
from ordstat.data.spelling import are_words, levels_spelt_as, spelt_as_compared
from ordstat.errors import DataError, counted, listed, shown, suggestion
from ordstat.formula.contrasts import CODINGS, FirstColumns
from ordstat.formula.functions import paste
from ordstat.formula.transforms import (
    Training,
    Transform,
    numbers_in,
    training_numbers,
    whole_number,
)
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.options import as_list

MAX_LEVELS = 1_000
NA_LEVEL = "<NA>"


class UnseenLevelError(DataError):
    rows: Bools
    """Which of the values that were given are the new ones."""


def levels_of(x: "pd.Series[Any]") -> tuple[Hashable, ...]:
    """Return the levels that occur: in a categorical's own order, else sorted."""
    return plain_labels(x.dropna().drop_duplicates().sort_values())


def codes_of(x: "pd.Series[Any]", levels: Sequence[Hashable], name: object) -> Ints:
    """Return each row's place among `levels`, refusing a value that is not there."""
    codes = positions_in(levels, x, any_case=are_words(levels))
    if (unseen := codes == -2).any():
        values = list(x[unseen].unique())
        error = UnseenLevelError(
            f"{name} has {listed(map(shown, values))} in {counted(unseen.sum(), 'row')}, "
            f"but the model knows only the levels {listed(map(shown, levels), most=12)}."
            f"{suggestion(values[0], levels)} Recode these rows, set them to missing, "
            "or fit on data that include the level."
        )
        error.rows = unseen
        raise error
    return codes


def _column(x: Any) -> "pd.Series[Any]":
    if not isinstance(x, pd.Series):
        raise ValueError("its first argument must be one column")
    return x


def _as_found_in(x: "pd.Series[Any]", typed: Any) -> Any:
    """Match a typed level as text, as R does, so that ``ref="2"`` finds the number 2."""
    levels = levels_of(x)
    same_text = [level for level in levels if str(level) == shown(typed).strip('"')]
    return same_text[0] if same_text and typed not in levels else typed


def _has_order(x: "pd.Series[Any]") -> bool:
    is_categorical = isinstance(x.dtype, pd.CategoricalDtype)
    return bool(x.cat.ordered) if is_categorical else x.dtype.kind in "fb"


class Factor(Transform):
    """R's ``factor()``. It is ordered only if something other than the alphabet says so."""

    learns_from_training = False
    excluded: tuple[Hashable, ...] = ()

    def __init__(
        self,
        weights: Floats,
        x: Any,
        levels: Any = None,
        labels: Any = None,
        ordered: Any = None,
        *,
        exclude: Any = np.nan,
    ) -> None:
        x = _column(x)
        given = [] if exclude is None else as_list(exclude)
        x = spelt_as_compared(x, given)
        self.excluded = tuple(_as_found_in(x, v) for v in given if not pd.isna(v))
        self.ordered = _has_order(x) or levels is not None
        if levels is None:
            candidates = (*levels_of(x), NA_LEVEL) if x.hasnans else levels_of(x)
        else:
            named = (NA_LEVEL if pd.isna(v) else _as_found_in(x, v) for v in levels)
            candidates = plain_labels(named)
        # As in R, NA is a level unless it is among those excluded.
        has_na = NA_LEVEL in levels_of(x) or not any(map(pd.isna, given))
        dropped = self.excluded if has_na else (*self.excluded, NA_LEVEL)
        self.levels = plain_labels(v for v in candidates if v not in dropped)
        self.labels = self.levels if labels is None else plain_labels(labels)
        if len(self.labels) != len(self.levels):
            raise ValueError(
                f"it has {len(self.levels)} levels but {len(self.labels)} labels"
            )

    def __call__(self, x: Any) -> Any:
        if NA_LEVEL in self.levels:
            x = x.astype(object).where(x.notna(), NA_LEVEL)
        if self.excluded:
            x = levels_spelt_as(x, (*self.levels, *self.excluded))
            x = x.mask(x.isin(self.excluded))
        # Levels that share a label are merged.
        merged, labels = pd.factorize(pd.Index(self.labels))
        codes = np.append(merged, -1)[codes_of(x, self.levels, x.name or "The factor")]
        return pd.Categorical.from_codes(codes, labels, self.ordered)


def interaction(*columns: Any, sep: str = ".", drop: bool = True) -> Any:
    """Make a level for each combination that occurs. The first column changes fastest."""
    parts = [_column(column) for column in columns]
    codes = [codes_of(part, levels_of(part), part.name) for part in parts]
    names = np.array(paste(*parts, sep=sep), dtype=object)
    firsts = np.unique(codes[::-1], axis=1, return_index=True)[1]
    if len(set(names[firsts])) < len(firsts):
        raise ValueError(
            f'two combinations have one name. Pass another sep= than "{sep}"'
        )
    return pd.Categorical(names, names[firsts])


def relevel(weights: Floats, x: Any, ref: Any) -> Factor:
    levels = levels_of(_column(x))
    if isinstance(ref, int) and not isinstance(ref, bool) and 1 <= ref <= len(levels):
        by_position = levels[ref - 1]
        if ref in levels and by_position != ref:
            raise ValueError(
                f"in R ref={ref} means the level in place {ref}, which is "
                f'{by_position}. Write ref="{ref}" or ref="{by_position}"'
            )
        ref = ref if ref in levels else by_position
    ref = _as_found_in(x, ref)
    if ref not in levels:
        raise ValueError(
            f"{shown(ref)} is not a level.{suggestion(ref, levels)} "
            f"The levels are {listed(map(shown, levels), most=12)}"
        )
    factor = Factor(weights, x, [ref, *(level for level in levels if level != ref)])
    factor.ordered = _has_order(x)  # the other levels are still as they were sorted
    return factor


@dataclass(frozen=True)
class Contrasted:
    """A factor together with the patsy contrast that is to code it."""

    values: Any
    contrast: Any


def without_contrast(value: Any) -> Any:
    return value.values if isinstance(value, Contrasted) else value


class WithContrast(Factor):
    """patsy's ``C(x, contrast, levels)``, and R's ``C(x, contrast, how.many)``."""

    contrast: Any = None  # a saved model needs none, since its recipe holds the matrix

    def __init__(
        self,
        weights: Floats,
        x: Any,
        contrast: Any = None,
        levels: Any = None,
        *,
        base: Any = None,
        how_many: Any = None,
    ) -> None:
        if isinstance(levels, int):  # R has how.many where patsy has the levels
            levels, how_many = None, levels
        super().__init__(weights, x, levels)
        if base is not None:
            if contrast not in (None, patsy.Treatment, CODINGS["contr.treatment"]):
                raise ValueError("base= belongs to treatment contrasts. Leave one out")
            place = whole_number("base", base, 1, len(self.levels))
            contrast = patsy.Treatment(self.levels[place - 1])
        self.contrast = (
            contrast if how_many is None else FirstColumns(contrast, how_many)
        )

    def __call__(self, x: Any) -> Contrasted:
        return Contrasted(super().__call__(x), self.contrast)


class Cut(Transform):
    """R's ``cut()``: given breaks, or a number of equally wide intervals."""

    def __init__(
        self,
        weights: Training,
        x: Any,
        breaks: Any,
        labels: Any = None,
        include_lowest: bool = False,
        right: bool = True,
        ordered_result: bool = False,
    ) -> None:
        self.right, self.include_lowest = right, include_lowest
        self.is_open_ended = np.ndim(breaks) == 0
        if self.is_open_ended:
            values, _ = training_numbers(x, weights)
            count = whole_number("breaks", breaks, 2, MAX_LEVELS)
            breaks = np.linspace(values.min(), values.max(), count + 1)
            breaks[[0, -1]] += np.ptp(values) / 1000 * np.array([-1, 1])
        elif not isinstance(breaks, list):  # quantiles, say, whose ends are the data's
            values, _ = training_numbers(x, weights)
            ends = values.min(), values.max()
            self.is_open_ended = (min(breaks), max(breaks)) == ends
        self.breaks = np.sort(np.asarray(breaks, dtype=float))
        if not (np.diff(self.breaks) > 0).all() or len(self.breaks) < 2:
            raise ValueError("it needs at least two breaks, all different")
        self.as_numbers = labels is False
        is_unnamed = labels is None or self.as_numbers
        self.labels = self._names() if is_unnamed else list(labels)
        if len(self.labels) != len(self.breaks) - 1:
            raise ValueError(f"it needs {len(self.breaks) - 1} labels")

    def _names(self) -> list[str]:
        for digits in range(3, 18):
            ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in self.breaks]
            if len(set(ends)) == len(ends):
                break
        shape = "({},{}]" if self.right else "[{},{})"
        names = [shape.format(*pair) for pair in pairwise(ends)]
        if self.include_lowest:
            closed = 0 if self.right else -1
            names[closed] = f"[{names[closed][1:-1]}]"
        return names

    def __call__(self, x: Any) -> Any:
        values, last = numbers_in(x), len(self.labels) - 1
        side: Any = "left" if self.right else "right"
        codes = np.searchsorted(self.breaks, values, side) - 1
        if self.is_open_ended:
            codes = codes.clip(0, last)
        elif self.include_lowest:
            codes[values == self.breaks[0]] = 0
            codes[values == self.breaks[-1]] = last
        if (outside := (codes < 0) | (codes > last)).any():
            raise ValueError(
                f"{shown(values[outside][0])} is outside the breaks. Widen them (-Inf "
                "and Inf will do), or pass include.lowest=TRUE"
            )
        if self.as_numbers:
            return codes + 1.0
        return pd.Categorical.from_codes(codes, pd.Index(self.labels), ordered=True)
