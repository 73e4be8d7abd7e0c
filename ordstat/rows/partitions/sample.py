"""A sample of the rows that has every level, gathered as the partitions are read.

Beside rows drawn at random it keeps one example of each value of a factor, and the
extremes of each number. The code for tables in memory then finds the whole table's levels.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.frames import is_time
from ordstat.errors import LimitError
from ordstat.formula.factors import MAX_LEVELS, without_contrast
from ordstat.formula.interval import ends_of
from ordstat.formula.syntax import Node, column_node
from ordstat.formula.transforms import Poly
from ordstat.formula.vocabulary import FACTORS, builtin_name
from ordstat.rows.partitions.digests import Weighted, with_same_moments
from ordstat.rows.partitions.table import stacked
from ordstat.rows.partitions.training import (
    Evaluators,
    TrainingRows,
    check_nothing_else_learned,
    check_subset_by_row,
)
from ordstat.system.arrays import Ints
from ordstat.system.limits import MAX_PARAMETERS

SAMPLE_ROWS = 20_000
_ROWS_A_PARTITION = 2**40  # so that a row's partition and place make one number


class KeepReason(NamedTuple):
    """Why rows are kept."""

    kind: Literal["drawn", "level", "rank", "extreme"]
    name: str = ""


@dataclass(frozen=True)
class Sample:
    rows: pd.DataFrame
    """In the table's order, under an index that says where each came from."""
    kept_rows: Mapping[KeepReason, "pd.Series[Any]"]
    """For each reason, the rows that are kept for it and the numbers that decide."""

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        number: int,
        kept_rows: Mapping[KeepReason, "pd.Series[Any]"],
    ) -> "Sample":
        """Sample one partition. `kept_rows` is indexed by the rows' places in it."""
        kept = {reason: _thinned(reason, keys) for reason, keys in kept_rows.items()}
        places = _places_kept(kept)
        sample = cls(table.iloc[places].set_axis(places), kept)
        return sample._moved(number * _ROWS_A_PARTITION)

    def followed_by(self, later: "Sample") -> "Sample":
        """Join the sample of another pass, in which a place may hold another row."""
        first = int(self.rows.index.max()) + 1
        return self.joined(later._moved(first))

    def _moved(self, by: int) -> "Sample":
        kept_rows = {
            why: keys.set_axis(keys.index + by) for why, keys in self.kept_rows.items()
        }
        return Sample(self.rows.set_axis(self.rows.index + by), kept_rows)

    def joined(self, other: "Sample") -> "Sample":
        kept_rows = dict(self.kept_rows)
        for reason, keys in other.kept_rows.items():
            kept_rows[reason] = (
                _thinned(reason, pd.concat([kept_rows[reason], keys]))
                if reason in kept_rows
                else keys
            )
        rows = stacked([self.rows, other.rows])
        return Sample(rows.loc[_places_kept(kept_rows)], kept_rows)


def distinct(values: pd.DataFrame, places: Ints) -> "pd.Series[Any]":
    """Return a key for each combination of the values, at the place of its first row."""
    firsts = np.flatnonzero(~values.duplicated())
    keys = pd.util.hash_pandas_object(values.iloc[firsts], index=False)
    return pd.Series(keys.to_numpy(), places[firsts])


def _places_kept(kept_rows: Mapping[KeepReason, "pd.Series[Any]"]) -> Ints:
    places = [keys.index.to_numpy(np.int64) for keys in kept_rows.values()]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *places]))


def _thinned(reason: KeepReason, kept_rows: "pd.Series[Any]") -> "pd.Series[Any]":
    if reason.kind == "drawn":
        return kept_rows.nsmallest(SAMPLE_ROWS)
    if reason.kind == "extreme":
        # With one value between them, the extremes show whether there are only two.
        values = kept_rows.to_numpy()
        if np.isnan(values).all():
            return kept_rows.iloc[:0]
        low, high = np.nanargmin(values), np.nanargmax(values)
        between = ((values[low] < values) & (values < values[high])).argmax()
        return kept_rows.iloc[np.unique([low, high, between])]
    kept_rows = kept_rows.drop_duplicates()
    if reason.kind == "rank" and len(kept_rows) > 2 * MAX_PARAMETERS:
        raise LimitError(
            f"{reason.name} has over {MAX_PARAMETERS:,} ranks, which is the limit over "
            "partitions. Bin it, as with cut()."
        )
    if reason.kind == "level" and len(kept_rows) > MAX_LEVELS + 1:  # one may be missing
        raise LimitError(
            f"{reason.name} has over {MAX_LEVELS:,} levels, which is the limit for a factor. "
            "Leave it out, or merge levels. If a term is computed from it, make that term a "
            "column first, with .assign()."
        )
    return kept_rows


class Draw(NamedTuple):
    seed: int
    n_partitions: int

    def kept_rows(self, places: Ints, number: int) -> "pd.Series[Any]":
        # Twice its fair share is plenty, and the rest need not travel.
        most = 2 * SAMPLE_ROWS // self.n_partitions + SAMPLE_ROWS // 20
        keys = np.random.default_rng([self.seed, number]).random(len(places))
        kept = np.argpartition(keys, most)[:most] if most < len(keys) else slice(None)
        return pd.Series(keys[kept], places[kept])


class PartitionSummary(NamedTuple):
    sample: Sample
    numbers: Mapping[Node, Weighted]
    n_inside: int
    n_used: int
    checksum: int


@np.errstate(over="ignore")
def checksum_of(table: pd.DataFrame, places: Ints) -> int:
    """Hash the rows whatever their order, which a merge or a shuffle changes in each pass."""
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


def summarise(
    training: TrainingRows,
    calls: Sequence[Node],
    variables: Sequence[Node],
    draw: Draw | None,
    partition: pd.DataFrame,
    number: int,
) -> PartitionSummary:
    if draw:
        check_subset_by_row(training.selection, partition)
    table, evaluators = training.in_partition(partition)
    used = np.flatnonzero(evaluators.is_used)
    wanted = {node: ends_of(node) for node in variables}
    if draw:  # margins need these too
        wanted |= {
            (n := column_node(c)): [n] for c in training.formula.predictor_columns
        }
    numbers = {}
    for call in calls:
        if builtin_name(call) in FACTORS:
            wanted[call] = evaluators.of(call).by_row_arguments(call)
        elif len((weighted := training.numbers(call, evaluators))[0]):
            numbers[call] = with_same_moments(*weighted, _degree(call))
    kept_rows = dict(_rows_to_keep(evaluators, wanted))
    if draw:
        kept_rows[KeepReason("drawn")] = draw.kept_rows(used, number)
    check_nothing_else_learned(evaluators.predictors.memory, training.formula)
    return PartitionSummary(
        Sample.of(table, number, kept_rows),
        numbers,
        len(table),
        len(used),
        checksum_of(table, used),
    )


def _rows_to_keep(
    evaluators: Evaluators, wanted: Mapping[Node, Sequence[Node]]
) -> Iterator[tuple[KeepReason, "pd.Series[Any]"]]:
    for node, parts in wanted.items():
        evaluator, places = evaluators.of(node), evaluators.places(node)
        values = (
            [without_contrast(evaluator.variable(part)) for part in parts]
            if len(places)
            else []
        )
        if not values or not all(isinstance(each, pd.Series) for each in values):
            continue
        is_alone = list(parts) == [node]
        if evaluator is evaluators.response:
            # A rank counts even if only dropped rows have it.
            table = pd.DataFrame(dict(enumerate([*values, evaluators.is_used[places]])))
            yield KeepReason("rank", node.text), distinct(table, places)
        elif is_alone and values[0].dtype == np.float64:
            yield KeepReason("extreme", node.text), values[0].set_axis(places)
        elif not (is_alone and is_time(values[0])):
            yield (
                KeepReason("level", node.text),
                distinct(pd.DataFrame(dict(enumerate(values))), places),
            )


def _degree(call: Node) -> int:
    """Return a bound on the degree of the polynomials that the call must find."""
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


def joined(
    calls: Sequence[Node], one: PartitionSummary, other: PartitionSummary
) -> PartitionSummary:
    numbers = {**one.numbers, **other.numbers}
    for call in calls:
        if call in one.numbers and call in other.numbers:
            both = zip(one.numbers[call], other.numbers[call], strict=True)
            values, weights = map(np.concatenate, both)
            numbers[call] = with_same_moments(values, weights, _degree(call))
    counts = (a + b for a, b in zip(one[2:], other[2:], strict=True))
    return PartitionSummary(one.sample.joined(other.sample), numbers, *counts)
