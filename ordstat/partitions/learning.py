"""Learning a formula's levels and transforms from all the partitions.

Each pass serves every call whose arguments can be computed so far. So a formula takes one
pass, unless such calls are nested or need quantiles.
"""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.columns import is_time
from ordstat.data.frames import needs_all_rows
from ordstat.errors import DataError
from ordstat.formula.checks import check_defined
from ordstat.formula.columns import clean_columns, select_rows
from ordstat.formula.evaluation import Evaluator, Memory
from ordstat.formula.factors import Contrasted
from ordstat.formula.missing import builtin_name
from ordstat.formula.rows import rows_with_columns, usable_rows
from ordstat.formula.syntax import Node, column_node
from ordstat.formula.terms import Formula
from ordstat.formula.transforms import Digest, Poly
from ordstat.formula.vocabulary import FACTORS, STATISTICS, TRANSFORMS
from ordstat.frame.response import response_columns
from ordstat.frame.subset import no_row_inside
from ordstat.levels import positions_in
from ordstat.partitions import sample as samples
from ordstat.partitions.digests import Weighted, exact_quantiles, with_same_moments
from ordstat.partitions.sample import Reason, Sample, distinct
from ordstat.partitions.selection import Selection
from ordstat.partitions.table import Partitions


class Learned(NamedTuple):
    memory: Memory
    sample: pd.DataFrame
    """Rows inside the subset, among which are all the levels and ranks."""
    checksum: int
    """Of the rows that were learned from."""


def checksum_of(places: Ints, number: int) -> int:
    return (number + 1) * int((places.astype(np.uint64) ** 2 + 1).sum())


def learning_calls(*nodes: Node) -> list[Node]:
    """The calls within these that learn from the rows."""
    names = (*STATISTICS, *TRANSFORMS, *FACTORS)
    inside = (part for node in nodes for part in node.walk() if part.columns)
    return list(dict.fromkeys(part for part in inside if builtin_name(part) in names))


def check_nothing_else_learned(memory: Memory, formula: Formula) -> None:
    known = learning_calls(formula.response, *formula.computed)
    for node in (*memory.transforms, *memory.statistics):
        if node not in known:
            usual = "scale(), poly(), ns(), bs(), cut(), mean() and quantile() do."
            raise needs_all_rows(node.text, usual)


def learn(
    partitions: Partitions,
    selection: Selection,
    formula: Formula,
    ranks: Any,
    seed: int,
) -> Learned:
    """`ranks` are those that the user listed, if any."""
    memory, sample, checksum = Memory(), None, 0
    scope = _Scope(selection, formula, memory, ranks)
    waiting = [formula.response, *formula.variables]
    while True:
        calls = [
            c
            for c in _unlearned(memory, formula)
            if not _unlearned_in(memory, c.children)
        ]
        ready = [node for node in waiting if not _unlearned_in(memory, [node])]
        if sample is not None:  # numbers have no levels to look for
            own = scope.evaluators(sample.rows)
            ready = [
                node
                for node in ready
                if node == formula.response or _is_factor(own.of(node), node)
            ]
            waiting = [n for n in waiting if n in ready or _unlearned_in(memory, [n])]
            if not (calls or ready):
                return Learned(memory, sample.rows.reset_index(drop=True), checksum)
        work = partial(
            _look,
            scope,
            calls,
            ready,
            None if sample else _Draw(seed, partitions.table.npartitions),
        )
        found = partitions.reduce(work, partial(_joined, calls))
        assert found is not None
        if not found.n_used:
            raise _no_rows(selection, found.n_inside)
        sample, checksum = (
            sample.joined(found.sample) if sample else found.sample,
            found.checksum,
        )
        own = scope.evaluators(sample.rows)
        for call in calls:
            evaluator = own.of(call)
            if call in found.numbers:
                guide = scope.numbers(call, own)[0]
                over = partial(_over_numbers, partitions, scope, call)
                quantiles = partial(exact_quantiles, over, guide)
                values, weights = found.numbers[call]
                evaluator.digests = {call: Digest(values, weights, quantiles)}
            evaluator.learn(call)
        # A factor() has the levels of its argument, which has just been looked at.
        seen = [
            *ready,
            *(c for c in calls if builtin_name(c) in FACTORS and c != formula.response),
        ]
        waiting = [node for node in waiting if node not in seen]


def _unlearned_in(memory: Memory, nodes: Sequence[Node]) -> list[Node]:
    return [call for call in learning_calls(*nodes) if call not in memory]


def _unlearned(memory: Memory, formula: Formula) -> list[Node]:
    return _unlearned_in(memory, [formula.response, *formula.computed])


def _plain(value: Any) -> Any:
    return value.values if isinstance(value, Contrasted) else value


def _is_factor(evaluator: Evaluator, node: Node) -> bool:
    values = _plain(evaluator.variable(node))
    return isinstance(values, pd.Series) and values.dtype != np.float64


def _no_rows(selection: Selection, n_inside: int) -> DataError:
    if selection.subset and not n_inside:
        return no_row_inside(selection.subset)
    return DataError(
        "No row has a positive weight, the response and every predictor. Check any filter, "
        "and leave the emptiest column out of the formula."
    )


class _Evaluators(NamedTuple):
    """For a table's rows that have a response, and for those of them that are used."""

    response: Evaluator
    predictors: Evaluator
    has_response: Bools
    is_used: Bools
    labels: "pd.Index[Any]"

    def of(self, node: Node) -> Evaluator:
        is_responses = node in self.response.formula.response.walk()
        return self.response if is_responses else self.predictors

    def places(self, node: Node) -> Ints:
        return np.flatnonzero(
            self.has_response if self.of(node) is self.response else self.is_used
        )


@dataclass(frozen=True)
class _Scope:
    selection: Selection
    formula: Formula
    memory: Memory
    ranks: Sequence[Hashable] | None

    def evaluators(
        self, table: pd.DataFrame, memory: Memory | None = None
    ) -> _Evaluators:
        """The `table` must lie inside the subset."""
        formula, memory = self.formula, memory or self.memory
        weights = replace(self.selection, subset=None).inside(table).frequency
        of_response = response_columns(formula, table)
        predictors = clean_columns(table, formula.predictor_columns)
        used = usable_rows([formula], {**of_response, **predictors}, weights) & (
            weights > 0
        )
        present = rows_with_columns(
            formula, [formula.response], of_response, len(table)
        )
        response = Evaluator(
            select_rows(of_response, present),
            formula,
            memory,
            (weights * used)[present],
        )
        if self.ranks and used.any() and not learning_calls(formula.response):
            values = _plain(response.variable(formula.response))
            used[present] &= positions_in(self.ranks, values) >= 0
        evaluator = Evaluator(
            select_rows(predictors, used), formula, memory, weights[used]
        )
        return _Evaluators(response, evaluator, present, used, table.index)

    def in_partition(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, _Evaluators]:
        table = self.selection.inside(partition).table
        # Threads share the memory, and a call that is to be refused would write to it.
        return table, self.evaluators(table, copy.deepcopy(self.memory))

    def numbers(self, call: Node, own: _Evaluators) -> Weighted:
        """The training values of the call's first argument. Other things count as none."""
        evaluator, nothing = own.of(call), np.zeros(0)
        weights, arguments = evaluator.weights, evaluator.by_row_arguments(call)
        if weights is None or not weights.any() or not arguments:
            return nothing, nothing
        values = evaluator.variable(arguments[0])
        if not isinstance(values, pd.Series) or values.dtype.kind not in "fb":
            return nothing, nothing
        numbers = values.to_numpy(float, na_value=np.nan)
        faults = np.isinf(numbers) | evaluator.undefined(arguments[0])
        check_defined(
            arguments[0], faults, evaluator.columns, own.labels[own.places(call)]
        )
        is_training = ~np.isnan(numbers) & (weights > 0)
        return numbers[is_training], weights[is_training]


class _Draw(NamedTuple):
    seed: int
    n_partitions: int

    def marks(self, places: Ints, number: int) -> "pd.Series[Any]":
        # Twice its fair share is plenty, and the rest need not travel.
        most = 2 * samples.SAMPLE_ROWS // self.n_partitions + samples.SAMPLE_ROWS // 20
        keys = np.random.default_rng([self.seed, number]).random(len(places))
        kept = np.argpartition(keys, most)[:most] if most < len(keys) else slice(None)
        return pd.Series(keys[kept], places[kept])


class _Look(NamedTuple):
    sample: Sample
    numbers: Mapping[Node, Weighted]
    n_inside: int
    n_used: int
    checksum: int


def _look(
    scope: _Scope,
    calls: Sequence[Node],
    variables: Sequence[Node],
    draw: _Draw | None,
    partition: pd.DataFrame,
    number: int,
) -> _Look:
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
    return _Look(
        Sample.of(table, number, marks),
        numbers,
        len(table),
        len(used),
        checksum_of(used, number),
    )


def _marks(
    own: _Evaluators, wanted: Mapping[Node, Sequence[Node]]
) -> Iterator[tuple[Reason, "pd.Series[Any]"]]:
    for node, parts in wanted.items():
        evaluator, places = own.of(node), own.places(node)
        values = (
            [_plain(evaluator.variable(part)) for part in parts] if len(places) else []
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


def _joined(calls: Sequence[Node], one: _Look, other: _Look) -> _Look:
    numbers = {**one.numbers, **other.numbers}
    for call in calls:
        if call in one.numbers and call in other.numbers:
            both = zip(one.numbers[call], other.numbers[call], strict=True)
            values, weights = map(np.concatenate, both)
            numbers[call] = with_same_moments(values, weights, _degree(call))
    counts = (a + b for a, b in zip(one[2:], other[2:], strict=True))
    return _Look(one.sample.joined(other.sample), numbers, *counts)


def _over_numbers(
    partitions: Partitions,
    scope: _Scope,
    call: Node,
    work: Callable[[Floats, Floats], Any],
    join: Callable[[Any, Any], Any],
) -> Any:
    return partitions.reduce(
        lambda partition, _: work(
            *scope.numbers(call, scope.in_partition(partition)[1])
        ),
        join,
    )
