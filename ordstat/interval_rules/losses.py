"""What a wrong decision costs, and the decision that costs least on average."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.ranks.levels import plain_labels
from ordstat.errors import LimitError, OptionError, listed, option, shown
from ordstat.interval_rules.intervals import TIE_TOLERANCE, bar_position
from ordstat.interval_rules.long_posteriors import Posteriors, as_table, sides_of
from ordstat.interval_rules.scores import rank_distances
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.options import check_choice

_MOST_RANKS = 1_000


@dataclass(frozen=True, repr=False)
class LossMatrix:
    """A user's losses, with a row for each true rank and a column for each decision."""

    values: tuple[tuple[float, ...], ...]
    labels: tuple[Any, ...] = ()
    """The ranks, if the user's table named them."""

    def __repr__(self) -> str:
        return str([list(row) for row in self.values])


Loss: TypeAlias = Literal["zero-one", "linear"] | LossMatrix


def read_loss(given: Any, has_bar: bool) -> Loss:
    if isinstance(given, str):
        check_choice(
            "loss", given, ("zero-one",) if has_bar else ("zero-one", "linear")
        )
        return "linear" if given == "linear" else "zero-one"
    labels: tuple[Any, ...] = ()
    if isinstance(given, LossMatrix):
        given, labels = given.values, given.labels
    elif isinstance(given, pd.DataFrame) and not _is_unlabelled(given):
        if (
            has_bar
            or set(given.index) != set(given.columns)
            or not given.index.is_unique
        ):
            raise OptionError(
                "A table of losses must have each rank once as a row and once as a column. With "
                "bar=, give a plain list such as [[0, 1], [5, 0]]."
            )
        given, labels = given.reindex(columns=given.index), plain_labels(given.index)
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    is_square = values.ndim == 2 and len(values) == values.shape[1] > 1
    if not (
        is_square and np.isfinite(values).all() and values.min() >= 0 < values.max()
    ):
        raise OptionError(
            'loss must be "zero-one", "linear", or a square matrix with a row for each true rank '
            "and a column for each decision. Its numbers must be finite, and none negative."
        )
    if values.diagonal().any():
        raise OptionError(
            "The diagonal of loss must be 0, since a right decision costs nothing. Subtract "
            "each row's diagonal entry from that row."
        )
    return LossMatrix(tuple(map(tuple, values.tolist())), labels)


def _is_unlabelled(table: pd.DataFrame) -> bool:
    return all(
        isinstance(axis, pd.RangeIndex) and axis.start == 0 for axis in table.axes
    )


def loss_name(loss: Loss, bar: Hashable) -> str:
    name = "your own loss" if isinstance(loss, LossMatrix) else f"{loss} loss"
    return name if bar is None else f"{name} at the bar {bar}"


class Decisions(NamedTuple):
    actions: Ints
    """Each row's rank or, with a bar, 0 for below it and 1 for at or above it."""
    risks: Floats
    """The loss that each is expected to cause."""


@dataclass(frozen=True)
class Losses:
    """A loss on one scale of ranks."""

    values: tuple[tuple[float, ...], ...]
    """By true rank and action."""
    bar: int | None = None

    @classmethod
    def of(cls, loss: Loss, bar: Hashable, labels: Sequence[Hashable]) -> "Losses":
        place = None if bar is None else bar_position(bar, labels)
        size = len(labels) if place is None else 2
        if size > _MOST_RANKS:
            raise LimitError(
                f"A loss for each pair of {size:,} ranks is too large; the limit is "
                f"{_MOST_RANKS:,} ranks. Decide only the side of a value, with "
                + option("bar")
                + "."
            )
        values = rank_distances(size)
        if isinstance(loss, LossMatrix):
            values = _in_order(loss, size, labels)
        elif loss == "zero-one":
            values = values.clip(max=1)
        if place is not None:
            values = values[(np.arange(len(labels)) >= place).astype(np.intp)]
        return cls(tuple(map(tuple, values.tolist())), place)

    def decisions(self, proba: Posteriors) -> Decisions:
        """Ties go to the lower action."""
        if proba.shape[1] != len(self.values):
            raise OptionError(
                f"The rule was set for {len(self.values)} ranks, not {proba.shape[1]}. "
                "Calibrate it again."
            )
        if self.bar is None:
            expected = as_table(proba) @ np.array(self.values)
        else:
            expected = sides_of(proba, self.bar) @ np.array(
                self.values[self.bar - 1 : self.bar + 1]
            )
        risks = expected.min(axis=1)
        is_least = expected <= risks[:, None] * (1 + TIE_TOLERANCE) + TIE_TOLERANCE
        return Decisions(is_least.argmax(axis=1), risks)

    def incurred(self, actions: Ints, ranks: Ints) -> Floats:
        return np.asarray(np.array(self.values)[ranks, actions])

    def at_worst(self, actions: Ints, bounds: Ranks) -> Floats:
        """Return the highest loss that a row's range allows, which does not lean on the model."""
        return bounds.highest(partial(self.incurred, actions), len(self.values))

    def are_wrong(self, actions: Ints, ranks: Ints) -> Bools:
        """An error is any decision that has a loss."""
        return self.incurred(actions, ranks) > 0

    def chances_of_error(self, actions: Ints, proba: Floats) -> Floats:
        return np.asarray((proba * (np.array(self.values).T > 0)[actions]).sum(axis=1))


def _in_order(loss: LossMatrix, size: int, labels: Sequence[Hashable]) -> Floats:
    values = np.array(loss.values)
    if len(values) != size:
        what = "ranks" if size == len(labels) else "sides of the bar"
        raise OptionError(
            f"loss has {len(values)} rows and columns, but there are {size} {what}. Give it "
            "one for each."
        )
    if not loss.labels:
        return values
    if set(loss.labels) != set(labels):
        raise OptionError(
            f"loss names the ranks {listed(map(shown, loss.labels), most=12)}, but they are "
            f"{listed(map(shown, labels), most=12)}. Rename its rows and columns."
        )
    order = list(map(loss.labels.index, labels))
    return np.asarray(values[np.ix_(order, order)])
