"""The ordered ranks of a response."""

import numbers
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ordstat.arrays import Ints
from ordstat.collation import could_be_sorted
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    counted,
    listed,
    shown,
    suggestion,
    warn,
)
from ordstat.scales import likely_order, non_answers, numbered_order

_MOST_LABELS_SHOWN = 30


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


def positions_in(labels: Sequence[Hashable], values: "pd.Series[Any]") -> Ints:
    """Find each value in `labels`, giving -1 if it is missing and -2 if not among them."""
    codes, distinct = pd.factorize(values)
    position = {label: i for i, label in enumerate(labels)}
    found = [position.get(value, -2) for value in distinct]
    lookup: Ints = np.array([*found, -1], dtype=np.intp)
    return lookup[codes]


@dataclass(frozen=True)
class Levels:
    """Labels from the lowest rank to the highest. A rank is a position among them."""

    labels: tuple[Hashable, ...]
    categorical: bool = False
    """Whether numeric labels came as a categorical, and should be returned as one."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.labels]

    def encode(self, response: "pd.Series[Any]") -> Ints:
        """Return the rank of each value, with -1 where it is missing."""
        ranks = positions_in(self.labels, response)
        if (stray := ranks == -2).any():
            values = list(response[stray].unique())
            raise DataError(
                f"{response.name} has {listed(map(shown, values))} in "
                f"{counted(stray.sum(), 'row')}, but its ranks are "
                f"{listed(map(shown, self.labels), most=12)}."
                f"{suggestion(values[0], self.labels)} List every rank in levels=, "
                "or recode these values as a rank or as missing."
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
    response: "pd.Series[Any]", given: object = None, *, is_typed: bool = False
) -> Levels:
    """Settle the order of ranks. It never comes from the alphabet.

    `is_typed` says that the formula lists the response's categories.
    """
    is_categorical = isinstance(response.dtype, pd.CategoricalDtype)
    if given is not None:
        return Levels(_given_labels(given), is_categorical)
    if is_categorical and response.cat.ordered:
        labels = plain_labels(response.cat.categories)
        warn_if_alphabetical(labels, str(response.name), "Pass levels=", is_typed)
    else:
        labels = _inferred_labels(response)
    if strays := non_answers([label for label in labels if isinstance(label, str)]):
        message = (
            f"{response.name} counts {listed(map(shown, strays))} as a rank. If "
            "that is no answer, recode it as missing; if it is a rank, pass levels=."
        )
        warn(DataWarning(message))
    return Levels(labels, is_categorical)


def warn_if_alphabetical(
    labels: Sequence[Hashable], owner: str, fix: str, is_typed: bool = False
) -> None:
    """Warn of a scale that seems to have been sorted as text."""
    words = [label for label in labels if isinstance(label, str)]
    if len(words) < len(labels) or not could_be_sorted(words):
        return
    strays = non_answers(words)
    words = [word for word in words if word not in strays]
    order = likely_order(words)
    found = (
        f"The ranks of {owner} are in alphabetical order "
        f"({' < '.join(words[:_MOST_LABELS_SHOWN])})"
    )
    # Letters and numbered stages are meant to be in that order; words seldom are.
    first_words = {re.sub(r"(?s)[\W\d_].*", "", word.casefold()) for word in words}
    if order and order != words:
        problem = f"{found}, which is not the order of this scale."
        warn(DataWarning(f"{problem} {fix}{_as_code(order)}."))
    elif not (order or is_typed) and sum(len(word) > 2 for word in first_words) > 2:
        problem = f"{found}, as sorting text leaves them."
        advice = "Check that this runs from lowest to highest, and reorder it if not."
        warn(DataWarning(f"{problem} {advice} {fix}{_as_code(words)}."))


def _as_code(labels: Sequence[Hashable]) -> str:
    return f"[{', '.join(map(shown, labels))}]"


def _given_labels(given: Any) -> tuple[Hashable, ...]:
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


def _inferred_labels(response: "pd.Series[Any]") -> tuple[Hashable, ...]:
    found = response.dropna().drop_duplicates().sort_values()
    labels: tuple[Any, ...] = plain_labels(found)
    if all(isinstance(label, numbers.Real) for label in labels):
        return tuple(sorted(labels))
    if len(labels) == 1:
        return labels
    is_text = all(isinstance(label, str) for label in labels)
    if is_text and (order := numbered_order(labels)):
        return tuple(order)
    raise DataError(_order_unknown(str(response.name), labels, is_text))


def _order_unknown(name: str, labels: Sequence[Any], is_text: bool) -> str:
    found = listed(map(shown, labels), most=_MOST_LABELS_SHOWN)
    problem = f"{name} holds labels whose order ordstat will not guess: {found}."
    if len(labels) > _MOST_LABELS_SHOWN:
        return f"{problem} If these are ranks, list them lowest first in levels=[...]."
    strays = non_answers(labels) if is_text else []
    if strays:
        problem += f" Recode {listed(map(shown, strays))} as missing, if not a rank."
    ranks = [label for label in labels if label not in strays]
    if is_text and (order := likely_order(ranks)):
        return f"{problem} If this order is right, pass\n    levels={_as_code(order)}"
    return (
        f"{problem} Reorder this list from lowest to highest, and pass\n"
        f"    levels={_as_code(ranks)}"
    )
