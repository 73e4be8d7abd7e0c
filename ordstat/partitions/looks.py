"""What one pass gathers for a formula: rows for the sample, and digests of numbers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.arrays import Ints
from ordstat.data.columns import is_time
from ordstat.formula.factors import without_contrast
from ordstat.formula.missing import builtin_name
from ordstat.formula.syntax import Node, column_node
from ordstat.formula.transforms import Poly
from ordstat.formula.vocabulary import FACTORS
from ordstat.partitions import sample as samples
from ordstat.partitions.digests import Weighted, with_same_moments
from ordstat.partitions.sample import Reason, Sample, distinct
from ordstat.partitions.training import (
    Evaluators,
    Scope,
    check_nothing_else_learned,
    check_subset_by_row,
)


class Draw(NamedTuple):
    seed: int
    n_partitions: int

    def marks(self, places: Ints, number: int) -> "pd.Series[Any]":
        # Twice its fair share is plenty, and the rest need not travel.
        most = 2 * samples.SAMPLE_ROWS // self.n_partitions + samples.SAMPLE_ROWS // 20
        keys = np.random.default_rng([self.seed, number]).random(len(places))
        kept = np.argpartition(keys, most)[:most] if most < len(keys) else slice(None)
        return pd.Series(keys[kept], places[kept])


class Look(NamedTuple):
    sample: Sample
    numbers: Mapping[Node, Weighted]
    n_inside: int
    n_used: int
    checksum: int


@np.errstate(over="ignore")
def checksum_of(table: pd.DataFrame, places: Ints) -> int:
    """Of these rows in any order, since a merge or a shuffle gives another in each pass."""
    total = 0
    keys: Any
    for _, column in table.items():
        if column.dtype.kind in "iuf":
            # Short floats hide the rounding of a sum's order.
            keys = column.to_numpy(np.float32, na_value=np.nan).view(np.uint32)
        else:
            keys = pd.util.hash_pandas_object(column, index=False).to_numpy()
        total += int(keys[places].astype(np.uint32, copy=False).sum(dtype=np.uint64))
    return total + len(places)


def look(
    scope: Scope,
    calls: Sequence[Node],
    variables: Sequence[Node],
    draw: Draw | None,
    partition: pd.DataFrame,
    number: int,
) -> Look:
    if draw:
        check_subset_by_row(scope.selection, partition)
    table, own = scope.in_partition(partition)
    used = np.flatnonzero(own.is_used)
    wanted = {node: [node] for node in variables}
    if draw:  # margins need these too
        wanted |= {(n := column_node(c)): [n] for c in scope.formula.predictor_columns}
    numbers = {}
    for call in calls:
        if builtin_name(call) in FACTORS:
            wanted[call] = own.of(call).by_row_arguments(call)
        elif len((found := scope.numbers(call, own))[0]):
            numbers[call] = with_same_moments(*found, _degree(call))
    marks = dict(_marks(own, wanted))
    if draw:
        marks[Reason("drawn")] = draw.marks(used, number)
    check_nothing_else_learned(own.predictors.memory, scope.formula)
    return Look(
        Sample.of(table, number, marks),
        numbers,
        len(table),
        len(used),
        checksum_of(table, used),
    )


def _marks(
    own: Evaluators, wanted: Mapping[Node, Sequence[Node]]
) -> Iterator[tuple[Reason, "pd.Series[Any]"]]:
    for node, parts in wanted.items():
        evaluator, places = own.of(node), own.places(node)
        values = (
            [without_contrast(evaluator.variable(part)) for part in parts]
            if len(places)
            else []
        )
        if not values or not all(isinstance(each, pd.Series) for each in values):
            continue
        is_alone = list(parts) == [node]
        if evaluator is own.response:  # a rank counts even if only dropped rows have it
            table = pd.DataFrame(dict(enumerate([*values, own.is_used[places]])))
            yield Reason("rank", node.text), distinct(table, places)
        elif is_alone and values[0].dtype == np.float64:
            yield Reason("extreme", node.text), values[0].set_axis(places)
        elif not (is_alone and is_time(values[0])):
            yield (
                Reason("level", node.text),
                distinct(pd.DataFrame(dict(enumerate(values))), places),
            )


def _degree(call: Node) -> int:
    """A bound on the degree of the polynomials that the call must find."""
    if builtin_name(call) != "poly":
        return 1
    options = [
        part
        for child in call.children[1:]
        if not child.columns
        for part in child.walk()
    ]
    if any(part.kind not in ("constant", "keyword") for part in options):
        return Poly.MAX_DEGREE
    given = [part.value for part in options if isinstance(part.value, int | float)]
    return int(np.clip(max(given, default=1), 1, Poly.MAX_DEGREE))


def joined(calls: Sequence[Node], one: Look, other: Look) -> Look:
    numbers = {**one.numbers, **other.numbers}
    for call in calls:
        if call in one.numbers and call in other.numbers:
            both = zip(one.numbers[call], other.numbers[call], strict=True)
            values, weights = map(np.concatenate, both)
            numbers[call] = with_same_moments(values, weights, _degree(call))
    counts = (a + b for a, b in zip(one[2:], other[2:], strict=True))
    return Look(one.sample.joined(other.sample), numbers, *counts)
