"""The ordered ranks of a response."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ordstat.data.frames import clean_column
from ordstat.data.ranks.non_answers import (
    check_is_no_rank,
    no_answers,
    recognised_no_answers,
)
from ordstat.data.ranks.order_checks import pass_levels
from ordstat.data.ranks.range_labels import range_advice
from ordstat.data.ranks.scales import likely_order, non_answers, numbered_order
from ordstat.data.spelling import by_folded_case
from ordstat.errors import (
    DataError,
    OptionError,
    counted,
    listed,
    option,
    shown,
    suggestion,
)
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS

_MOST_LABELS_SHOWN = 30
_MOST_COUNTED = 10_000
_NINES = 10.0 ** np.arange(1, 10) - 1
MOST_STEPS = 100
"""Equal steps up to this many make a scale, whose values tell nothing of any person."""


@dataclass(frozen=True)
class Levels:
    """Labels from the lowest rank to the highest. A rank is a position among them."""

    labels: tuple[Hashable, ...]
    categorical: bool = False
    """Whether numeric labels came as a categorical, and should be returned as one."""
    left_out: tuple[Hashable, ...] = field(default=(), compare=False)
    """Values such as "Don't know" that levels= did not list, and that count as missing."""
    codes: tuple[float, ...] = field(default=(), compare=False)
    """The numbers that a file gave these labels, if they increase."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.labels]

    @cached_property
    def numbers(self) -> Floats | None:
        """The labels, if they are numbers that increase. Falling ones are only labels."""
        if not {int, float}.issuperset(map(type, self.labels)):
            return None
        values = np.array(self.labels, dtype=float)
        return values if (np.diff(values) > 0).all() else None

    @property
    def are_numbers(self) -> bool:
        return self.numbers is not None

    def rounded(self, response: "pd.Series[Any]") -> "pd.Series[Any]":
        """Move each new value of a continuous outcome to the nearest one that it has."""
        values = self.numbers
        if (
            values is None
            or len(self) <= MANY_RANKS
            or response.dtype.kind not in "fiu"
        ):
            return response
        given = response.to_numpy(float, na_value=np.nan)
        is_kept = ~np.isfinite(given) | response.isin(self.left_out).to_numpy()
        # Far outside, a whole number may be a code for a missing value, and is left to be refused.
        is_far = abs(given - given.clip(values[0], values[-1])) > np.ptp(values) / 2
        is_scale = len(self) <= MOST_STEPS + 1 and not (values % 1).any()
        is_code = (
            np.isin(abs(given), _NINES) | response.duplicated(keep=False).to_numpy()
        )
        is_kept |= is_far & (given == given.round()) & (is_scale | is_code)
        nearest = values[(values[:-1] + np.diff(values) / 2).searchsorted(given)]
        return pd.Series(
            np.where(is_kept, given, nearest), response.index, name=response.name
        )

    def with_codes(self, codes: Mapping[Any, Any]) -> "Levels":
        in_order: list[Any] = [codes.get(label) for label in self.labels]
        are_numbers = all(isinstance(code, Real) for code in in_order)
        if are_numbers and all(low < high for low, high in pairwise(in_order)):
            return replace(self, codes=tuple(map(float, in_order)))
        return self

    def label_of(self, given: Any) -> Any:
        """Return the label that has this code, or else what was given."""
        is_code = isinstance(given, Real) and given in self.codes
        if is_code and given not in self.labels:
            return self.labels[self.codes.index(given)]
        return given

    def encode(self, response: "pd.Series[Any]", typed: str = "") -> Ints:
        """Return the rank of each value, with -1 where it is missing.

        If the values are a formula's response, `typed` is its text.
        """
        ranks = positions_in((*self.labels, *self.left_out), response, any_case=True)
        if self.left_out:
            ranks[ranks >= len(self)] = -1
        if (stray := ranks == -2).any():
            values = list(response[stray].unique())
            problem = (
                f"{response.name} has {listed(map(shown, values))} in "
                f"{counted(stray.sum(), 'row')}, but its ranks are "
                f"{listed(map(shown, self.labels), most=12)}."
            )
            if advice := range_advice(values, self.labels, typed):
                raise DataError(f"{problem} " + advice)
            raise DataError(
                f"{problem}{suggestion(values[0], self.labels)} List every rank in "
                + option("levels")
                + ", or recode these values as a rank or as missing."
            )
        return ranks

    def decode(self, ranks: Ints) -> ExtensionArray:
        """Return the labels of ranks, in a type that compares in rank order; -1 is missing."""
        index = pd.Index(self.labels, tupleize_cols=False)
        is_numeric = index.dtype.kind in "if" and index.is_monotonic_increasing
        if is_numeric and not self.categorical:
            values: ExtensionArray = pd.array(index.to_numpy())
            return values.take(ranks, allow_fill=True)
        return pd.Categorical.from_codes(ranks, index, ordered=True)


def find_levels(
    response: "pd.Series[Any]",
    given: object = None,
    codes: Mapping[str, Any] | None = None,
    typed: str = "",
) -> Levels:
    """Settle the order of ranks. It never comes from the alphabet.

    `codes` gives the codes that a file had for its labels. A non-answer is left out, unless
    it is among the ranks that are `given`. `typed` is as in `Levels.encode`.
    """
    is_categorical = isinstance(response.dtype, pd.CategoricalDtype)
    if given is not None:
        levels = Levels(given_labels(given), is_categorical)
        return _with_left_out(levels, response, codes or {})
    if is_categorical and response.cat.ordered:
        labels = plain_labels(response.cat.categories)
    else:
        labels = _inferred_labels(response, typed)
    if not (codes or any(isinstance(label, str) for label in labels)):
        return Levels(labels, is_categorical)
    strays = tuple(recognised_no_answers(labels, codes or {}))
    if len(strays) == 1 < len(labels) and response.isin(strays).any():
        check_is_no_rank(str(response.name), strays[0], labels, codes or {})
    ranks = tuple(label for label in labels if label not in strays)
    if not ranks:
        return Levels(labels, is_categorical)
    return Levels(ranks, is_categorical, strays)


def common_scale(
    columns: Sequence["pd.Series[Any]"],
    given: object,
    codes: Mapping[str, Any] | None = None,
) -> Levels:
    """Settle one order of ranks for several columns. An order that any has is that of all."""
    name = listed((str(each.name) for each in columns), most=4, last="or")
    ordered = [each for each in columns if getattr(each.dtype, "ordered", False)]
    if given is not None or not ordered:
        stack = pd.concat([each.astype(object) for each in columns], ignore_index=True)
        return find_levels(clean_column(stack.rename(name)), given, codes)
    scales = {str(each.name): find_levels(each, None, codes) for each in ordered}
    fullest = max(scales, key=lambda name: len(scales[name]))
    for other, scale in scales.items():
        if (
            tuple(v for v in scales[fullest].labels if v in scale.labels)
            != scale.labels
        ):
            first, second = sorted((fullest, other), key=list(scales).index)
            raise DataError(
                f"{first} and {second} order their ranks differently. Give the order in "
                + option("levels")
                + "."
            )
    left_out = (label for scale in scales.values() for label in scale.left_out)
    return replace(scales[fullest], left_out=tuple(dict.fromkeys(left_out)))


def given_labels(given: Any) -> tuple[Hashable, ...]:
    if isinstance(given, str | bytes | Set | Mapping) or not np.iterable(given):
        raise OptionError(
            "levels must be a list of the ranks from lowest to highest, such as "
            f'["low", "medium", "high"], not {given!r}.'
        )
    labels = plain_labels(given)
    if not all(map(pd.api.types.is_hashable, labels)) or pd.Series(labels).hasnans:
        raise OptionError("levels must hold plain labels, none of them missing.")
    if repeated := [label for label, n in Counter(labels).items() if n > 1]:
        raise OptionError(
            f"levels repeats {listed(map(shown, repeated))}. List each rank once."
        )
    if len(labels) < 2:
        raise OptionError("levels must list at least two ranks, lowest first.")
    return labels


def _with_left_out(
    levels: Levels, response: "pd.Series[Any]", codes: Mapping[str, Any]
) -> Levels:
    """Count as missing the non-answers that the user did not list as ranks."""
    is_categorical = isinstance(response.dtype, pd.CategoricalDtype)
    observed = plain_labels(
        response.cat.categories if is_categorical else response.unique()
    )
    if set(observed) <= set(levels.labels):
        return levels
    ranks = positions_in(
        levels.labels, pd.Series(observed, dtype=object), any_case=True
    )
    if is_categorical and len(set(ranks[ranks >= 0])) < len(levels):
        codes = {}  # a rank may be misspelt, and must not pass for a non-answer
    listed_labels = set(compress(observed, ranks >= 0))
    strays = (
        label for label in no_answers(observed, codes) if label not in listed_labels
    )
    return replace(levels, left_out=tuple(strays))


def _inferred_labels(response: "pd.Series[Any]", typed: str) -> tuple[Hashable, ...]:
    if (whole := _small_counts(response)) is not None:
        return tuple(np.bincount(whole).nonzero()[0].tolist())
    observed = response.dropna().drop_duplicates()
    by_text = observed.dtype == object  # its values may be of several types
    observed = observed.sort_values(key=(lambda v: v.astype(str)) if by_text else None)
    labels: tuple[Any, ...] = plain_labels(observed)
    if all(isinstance(label, Real) for label in labels):
        return tuple(sorted(labels))
    if len(labels) == 1:
        return labels
    if advice := range_advice(labels, labels, typed):
        examples = listed(map(shown, labels), most=_MOST_LABELS_SHOWN)
        raise DataError(f"{response.name} holds the labels {examples}. " + advice)
    is_text = all(isinstance(label, str) for label in labels)
    strays = non_answers(labels) if is_text else []
    if is_text and (order := numbered_order([v for v in labels if v not in strays])):
        return (*order, *strays)
    raise DataError(_order_unknown(str(response.name), labels, is_text))


def _order_unknown(name: str, labels: Sequence[Any], is_text: bool) -> str:
    examples = listed(map(shown, labels), most=_MOST_LABELS_SHOWN)
    problem = f"{name} holds labels whose order ordstat will not guess: {examples}."
    if len(labels) > _MOST_LABELS_SHOWN:
        advice = " If these are ranks, list them lowest first in "
        return problem + advice + option("levels", ...) + "."
    strays = non_answers(labels) if is_text else []
    if strays:
        named = listed(map(shown, strays))
        problem += (
            " Unless " + option("levels") + f" lists {named}, that counts as missing."
        )
    ranks = [label for label in labels if label not in strays]
    if is_text and (order := likely_order(ranks)):
        return problem + " If this order is right, " + pass_levels(order)
    return (
        problem + " Reorder this list from lowest to highest, and " + pass_levels(ranks)
    )


def plain_labels(values: Iterable[Any]) -> tuple[Hashable, ...]:
    """Convert to Python's own scalars, and to integers if all are whole numbers."""
    labels = [v.item() if isinstance(v, np.generic) else v for v in values]
    if all(isinstance(v, float) and v.is_integer() and abs(v) < 2**62 for v in labels):
        return tuple(map(int, labels))
    return tuple(labels)


def cut_name(low: Hashable, high: Hashable) -> str:
    return f"{low}|{high}"


def cut_names(labels: Iterable[Hashable]) -> list[str]:
    return [cut_name(low, high) for low, high in pairwise(labels)]


def positions_in(
    labels: Sequence[Hashable], values: "pd.Series[Any]", *, any_case: bool = False
) -> Ints:
    """Find each value in `labels`, giving -1 if it is missing and -2 if not among them.

    With `any_case`, text in another letter case is found too, if only one label can match.
    """
    codes, distinct = _factorised(values)
    position = {label: i for i, label in enumerate(labels)}
    places = [position.get(value, -2) for value in distinct]
    if any_case and -2 in places:
        folded = {key: position[text] for key, text in by_folded_case(labels).items()}
        for place, value in enumerate(distinct):
            if places[place] == -2 and isinstance(value, str):
                places[place] = folded.get(value.casefold(), -2)
    lookup: Ints = np.array([*places, -1], dtype=np.intp)
    return lookup[codes]


def _factorised(values: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    """Return codes, with -1 for missing, and the values that they stand for."""
    if (whole := _small_counts(values)) is not None:
        return whole, list(range(whole.max() + 1))
    codes, distinct = pd.factorize(values)
    return codes, distinct.tolist()


def _small_counts(values: "pd.Series[Any]") -> Ints | None:
    """Return the values if all are small whole numbers, as most ranks are. They need no hashing."""
    if values.dtype != np.float64 or not len(values):
        return None
    numbers = values.to_numpy()
    if not 0 <= numbers.min() <= numbers.max() <= min(len(numbers), _MOST_COUNTED):
        return None
    whole = numbers.astype(np.intp)
    return whole if (whole == numbers).all() else None
