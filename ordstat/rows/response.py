"""Reading the ranks out of a table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of, float32_as_decimals, rows_where
from ordstat.data.ranks.bounds import Ranks
from ordstat.data.ranks.levels import Levels, plain_labels
from ordstat.data.ranks.range_labels import (
    check_read,
    ends_by_label,
    in_listed_order,
    ranges_among,
)
from ordstat.errors import DataError, option, shown
from ordstat.formula.checks import (
    check_defined,
    check_not_time,
    undefined_rows,
)
from ordstat.formula.complete_cases import (
    mask_non_answers,
    rows_with_columns,
    rows_with_values,
    select_rows,
)
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.factors import without_contrast
from ordstat.formula.functions import as_character
from ordstat.formula.interval import ends_of, is_interval
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula
from ordstat.system.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Response:
    """How to read ranks out of a table."""

    formula: Formula
    memory: Memory
    levels: Levels

    @property
    def left_out(self) -> tuple[str, ...]:
        """Name the non-answers that count as missing, here or in a predictor."""
        named = (
            f"{shown(label)} in {name}"
            if code == label
            else f"{shown(label)} ({shown(code)}) in {name}"
            for name, code, label in self.formula.non_answers
        )
        ranks = (shown(each) for each in self.levels.left_out)
        return (*ranks, *named)

    def bounds(self, data: pd.DataFrame) -> Ranks:
        """Return each row's rank or range, with -1 where the response is missing."""
        return self.bounds_and_reach(data)[0]

    def bounds_and_reach(self, data: pd.DataFrame) -> tuple[Ranks, Ranks | None]:
        """Also return the ranks that an interval must span to hold a value that was rounded.

        They lie one past an end of the scale for a value beyond it.
        """
        columns = response_columns(self.formula, data)
        given = read_ends(self.formula, columns, self.memory, None, self.levels.labels)
        ends = [End(present, self.levels.rounded(values)) for present, values in given]
        bounds = self.closed(self.encoded(ends), data.index)
        if all(a.values is b.values for a, b in zip(given, ends, strict=True)):
            return bounds, None
        moves = np.zeros((len(ends), len(data)))
        for move, (present, values), (_, nearest) in zip(
            moves, given, ends, strict=True
        ):
            if values is not nearest:
                move[present] = values.to_numpy(float) - nearest.to_numpy()
        return bounds, Ranks.between(
            bounds.low - (moves[0] < 0), bounds.high + (moves[-1] > 0)
        )

    def encoded(self, ends: Sequence["End"]) -> Ranks:
        """Return the ranks of the ends as they are given, with -1 for an open one."""
        typed = text_to_wrap(self.formula)
        low, *others = (
            _with_gaps(self.levels.encode(values, typed), present)
            for present, values in ends
        )
        return Ranks.between(low, *others) if others else Ranks.exactly(low)

    def closed(self, given: Ranks, index: "pd.Index[Any]") -> Ranks:
        """Extend each open end to the end of the scale, and refuse ends that are out of order."""
        if given.are_exact:
            return given
        low, high = given
        is_present, node = (low >= 0) | (high >= 0), self.formula.response
        low = np.where(is_present, low.clip(min=0), -1)
        high = np.where(is_present & (high < 0), len(self.levels) - 1, high)
        if len(ends := ends_of(node)) == 1:  # "3 or 2" is "2 or 3"
            return Ranks.between(np.minimum(low, high), np.maximum(low, high))
        if (is_reversed := low > high).any():
            raise DataError(
                f"In {node.text}, {ends[0].text} is above {ends[1].text} in "
                + rows_where(index, is_reversed)
                + ". Put the lower end first, and check the order of any "
                + option("levels")
                + "."
            )
        return Ranks.between(low, high)


class End(NamedTuple):
    """Which rows have a response, or one end of a range, and its values there."""

    present: Bools
    values: "pd.Series[Any]"


def text_to_wrap(formula: Formula) -> str:
    """Return the response's text, unless it is in ``interval()`` already."""
    return "" if is_interval(formula.response) else formula.response.text


def response_columns(formula: Formula, data: pd.DataFrame) -> Columns:
    names = formula.response.columns
    columns = {
        name: clean_column(_ranges_as_text(float32_as_decimals(column_of(data, name))))
        for name in names
    }
    if len(ends := ends_of(formula.response)) == 2:
        for end, infinity in zip(ends, (-np.inf, np.inf), strict=True):
            for name in (n for n in end.columns if columns[n].dtype == np.float64):
                columns[name] = columns[name].mask(columns[name] == infinity)
    return mask_non_answers(columns, formula.non_answers)


def _ranges_as_text(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Make text of labels such as 1, 2 and "1-2", which a spreadsheet gives in two types."""
    if column.dtype != object or not pd.api.types.infer_dtype(column).startswith(
        "mixed"
    ):
        return column
    labels = column.dropna().astype(str).unique()
    if not ranges_among(labels, labels):
        return column
    texts = as_character(column).to_numpy()
    return pd.Series(texts, column.index, name=column.name).mask(column.isna())


def read_ends(
    formula: Formula,
    columns: Columns,
    memory: Memory,
    weights: Floats | None,
    ranks: Sequence[Hashable] | None,
) -> list[End]:
    """Return the response or, for ``interval()``, its two ends. The `ranks` may be unknown."""
    nodes = ends_of(formula.response)
    ends = [response_values(formula, columns, memory, weights, n) for n in nodes]
    if len(ends) == 1 and is_interval(formula.response):
        return _split(ends[0], ranks)
    return ends


def response_values(
    formula: Formula,
    columns: Columns,
    memory: Memory,
    weights: Floats | None,
    node: Node | None = None,
) -> End:
    """Compute the response, or the `node` of one of its ends."""
    node, index = node or formula.response, next(iter(columns.values())).index
    present = rows_with_columns(formula, [node], columns, len(index))
    learned = memory if weights is None else None
    present = rows_with_values(
        formula, [node], columns, present, weights=weights, memory=learned
    )
    columns = select_rows(columns, present)
    training = None if weights is None else weights[present]
    evaluator = Evaluator(columns, formula, memory, training)
    values = without_contrast(evaluator.variable(node))
    if not isinstance(values, pd.Series):
        raise DataError(
            f"The response {node.text} has several columns. It must have one."
        )
    check_not_time(node, values)
    if node.kind != "column":
        check_defined(node, undefined_rows(values), columns, index[present])
    return End(
        present, values if values.name == node.label else values.rename(node.label)
    )


def _split(labelled: End, ranks: Sequence[Hashable] | None) -> list[End]:
    """Read labels such as "2-3" as two ends. A categorical's ranks keep their order."""
    present, values = labelled
    column = values.astype("category")
    by_label = ends_by_label(plain_labels(column.cat.categories), ranks)
    labels = list(dict.fromkeys(chain(*by_label.values())))
    if ranks is None:
        check_read(str(values.name), by_label)
    if is_ordered := ranks is None and bool(column.cat.ordered):
        labels = in_listed_order(str(values.name), by_label)
    places = {label: place for place, label in enumerate(labels)}
    categories = pd.Index(plain_labels(labels), dtype=object)
    ends = []
    for side in (0, 1):
        codes = np.array([places[pair[side]] for pair in by_label.values()], np.intp)
        split = pd.Categorical.from_codes(
            codes[column.cat.codes], categories, is_ordered
        )
        ends.append(End(present, pd.Series(split, name=values.name)))
    return ends


def all_labels(ends: Sequence[End], name: str) -> "pd.Series[Any]":
    """Join the ends' values, in the order of any categorical that has them all."""
    if len(ends) == 1:
        return ends[0].values
    parts = [values.drop_duplicates() for _, values in ends]
    joined: pd.Series[Any] = pd.concat([e.astype(object) for e in parts]).rename(name)
    orders = [
        list(each.cat.categories)
        for each in parts
        if getattr(each.dtype, "ordered", False)
    ]
    for order in orders:
        agrees = all([v for v in order if v in other] == other for other in orders)
        if agrees and joined.isin(order).all():
            return joined.astype(pd.CategoricalDtype(order, ordered=True))
    return joined


def _with_gaps(ranks: Ints, present: Bools) -> Ints:
    """Spread the ranks over the `present` rows, with -1 for the others."""
    if len(ranks) == len(present):
        return ranks
    spread = np.full(len(present), -1)
    spread[present] = ranks
    return spread
