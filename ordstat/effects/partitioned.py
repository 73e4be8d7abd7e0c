"""Averaging a fit's predictions over the partitions of a Dask DataFrame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of, needs_all_rows
from ordstat.effects.margins import Population
from ordstat.errors import LimitError, option
from ordstat.formula.complete_cases import clean_columns, select_rows
from ordstat.resampling.cases import row_values
from ordstat.rows.partitions.digests import exact_quantiles
from ordstat.rows.partitions.selection import Source, UsedRows, table_changed
from ordstat.rows.partitions.table import stacked
from ordstat.system.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class PartitionedPopulation(Population):
    """The rows of a Dask DataFrame.

    `observed` is a sample with every level and each column's extremes.
    """

    source: Source
    keys: pd.DataFrame
    """One row a group."""

    def by_group(
        self, means: Callable[[Population], Sequence[Floats]]
    ) -> Sequence[Floats]:
        keys = self.keys
        names = list(self.observed)
        like = Population(
            self.fitted,
            self.variance,
            pd.DataFrame(),
            self.weighting.take(slice(0)),
            self.groups[:0],
            self.fixed,
            [],
            self.outcome,
            nudge=self.nudge,
        )

        def work(used: UsedRows) -> list[Any]:
            present, groups = np.unique(_codes(keys, used), return_inverse=True)
            part = replace(
                like,
                observed=_observed(used, names),
                weighting=used.weighting,
                groups=groups,
                doubts=[],
            )
            totals = np.zeros(len(keys))
            totals[present] = np.bincount(groups, used.weighting.total)
            sums = []
            for each in means(part):
                sums.append(np.zeros((len(keys), *each.shape[1:])))
                sums[-1][present] = (each.T * totals[present]).T
            return [part.doubts[:1], totals, *sums]

        reduced = self.source.reduce(work, over=self.source.needed(*map(str, keys)))
        if reduced is None:
            raise table_changed()
        doubts, totals, *sums = reduced
        self.doubts.extend(
            type(d)(d.note.after("In one of the partitions: ")) for d in doubts[:1]
        )
        return [(each.T / totals).T for each in sums]

    def check_in_memory(self, what: str) -> None:
        raise needs_all_rows(what)

    def quantiles(self, name: str, shares: Sequence[float]) -> Floats:
        source = self.source

        def over(
            work: Callable[[Floats, Floats], Any], join: Callable[[Any, Any], Any]
        ) -> Any:
            return source.reduce(partial(_on_column, work, name), join)

        return exact_quantiles(over, self._present(name)[0], shares, -np.inf, np.inf)


def _on_column(work: Callable[[Floats, Floats], Any], name: str, used: UsedRows) -> Any:
    return work(_observed(used, [name])[name].to_numpy(), used.weighting.frequency)


def _observed(used: UsedRows, names: Sequence[Any]) -> pd.DataFrame:
    columns = select_rows(
        clean_columns(used.table, names), np.ones(len(used.places), dtype=bool)
    )
    return pd.DataFrame(dict(columns), range(len(used.places)), copy=False)


def _key_columns(names: Sequence[str], used: UsedRows) -> pd.DataFrame:
    table, places = used.inside.table, used.places
    return pd.DataFrame({n: row_values(n, "by", table, places).array for n in names})


def distinct_combinations(
    source: Source, names: Sequence[str], limit: int
) -> pd.DataFrame:
    """Return each combination of the ``by=`` columns that occurs in any partition."""
    for name in names:
        column_of(source.partitions.empty, name)

    def distinct(table: pd.DataFrame) -> pd.DataFrame:
        if len(combinations := table.drop_duplicates()) > limit:
            raise LimitError(
                option("by")
                + f" makes over {limit:,} combinations, which is the limit. Bin a "
                "numeric column."
            )
        return combinations

    combinations = source.reduce(
        lambda used: distinct(_key_columns(names, used)),
        lambda one, other: distinct(stacked([one, other])),
        source.needed(*names),
    )
    if combinations is None:
        raise table_changed()
    return combinations


def _codes(keys: pd.DataFrame, used: UsedRows) -> Ints:
    if not len(keys.columns):
        return np.zeros(len(used.places), dtype=np.intp)
    of_rows = pd.MultiIndex.from_frame(_key_columns(list(keys.columns), used))
    return np.asarray(pd.MultiIndex.from_frame(keys).get_indexer(of_rows))
