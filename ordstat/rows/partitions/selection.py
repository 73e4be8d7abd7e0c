"""Which rows of a partition count, and the arrays that a model is given of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import valid_weights
from ordstat.errors import DataError, OptionError
from ordstat.formula.design import Design, Recipe
from ordstat.formula.terms import Formula
from ordstat.resampling.cases import row_values
from ordstat.rows.partitions.table import Partitions, added
from ordstat.rows.response import Response
from ordstat.rows.rows import Rows, Weights
from ordstat.rows.subset import Subset, subset_where
from ordstat.system.arrays import Floats, Ints

_Result = TypeVar("_Result")


class SubsetRows(NamedTuple):
    """A partition's rows that are in the subset."""

    table: pd.DataFrame
    frequency: Floats
    """It is zero where the sampling weight is."""
    sampling: Floats | None
    subset: Subset | None


@dataclass(frozen=True)
class Selection:
    """The options of ``fit`` that have a value for each row. Each names a column."""

    weights: str | None = None
    sampling: str | None = None
    cluster: str | None = None
    subset: str | None = None
    condition: Formula | None = None
    categories: Mapping[Any, Any] = field(default_factory=dict)
    """The types that some columns have in the whole table."""

    def columns(self, formula: Formula) -> set[str]:
        named = filter(None, (self.weights, self.sampling, self.cluster))
        tested = self.condition.response.columns if self.condition else []
        return {*formula.response.columns, *formula.predictor_columns, *named, *tested}

    def conformed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a partition the whole table's categories, so that a code has one meaning."""
        if self.categories:
            table = table.copy(deep=False)
        for name, dtype in self.categories.items():
            # astype() would ignore a change of order.
            column = table[name].astype("category")
            table[name] = column.cat.set_categories(dtype.categories, dtype.ordered)
        return table

    def inside(self, table: pd.DataFrame) -> SubsetRows:
        table, subset = self.conformed(table), None
        if self.condition and self.subset:
            subset = subset_where(self.condition, self.subset, table)
            table = table[subset.is_inside]
        frequency = valid_weights(self.weights, table, "weights")
        if self.sampling is None:
            return SubsetRows(table, frequency, None, subset)
        sampling = valid_weights(self.sampling, table, "sampling_weights")
        return SubsetRows(table, frequency * (sampling > 0), sampling, subset)


class UsedRows(NamedTuple):
    """A partition's rows of positive weight in which every term has a value."""

    inside: SubsetRows
    places: Ints
    """Where they stand in the table of `inside`."""
    bounds: Ranks
    """On the whole scale."""
    weighting: Weights
    design: Design

    @property
    def table(self) -> pd.DataFrame:
        whole = self.inside.table
        return whole if len(whole) == len(self.places) else whole.iloc[self.places]


@dataclass(frozen=True)
class Reader:
    """Turns a partition into rows, once the formula has learned all that it needs."""

    selection: Selection
    response: Response
    recipe: Recipe
    positions: Ints
    """The ranks that the whole table has."""
    mean_sampling: float = 1.0
    terms: Recipe | None = None
    """For a test, other terms on the same rows."""
    scale_centre: Floats | None = None
    """For a test, where the scale terms are measured from."""
    has_columns: bool = True
    """False for the null model, which keeps only the offsets."""

    def used(self, partition: pd.DataFrame) -> UsedRows:
        inside = self.selection.inside(partition)
        table, bounds = inside.table, self.response.bounds(inside.table)
        counted = np.flatnonzero((bounds.low >= 0) & (inside.frequency > 0))
        complete, design = self.recipe.apply(
            table if len(counted) == len(table) else table.iloc[counted]
        )
        places, sampling = counted[complete], inside.sampling
        weighting = Weights(
            inside.frequency[places],
            None if sampling is None else sampling[places] / self.mean_sampling,
        )
        return UsedRows(inside, places, bounds.take(places), weighting, design)

    def rows(self, used: UsedRows) -> Rows:
        """Return a partition's rows, whose ranks are numbered as in the whole table."""
        design = self.terms.apply(used.table)[1] if self.terms else used.design
        if not self.has_columns:
            design = Design(np.empty((len(design), 0)), (), design.offset)
        labels = self.response.levels.labels
        index = pd.RangeIndex(len(used.places))
        return Rows(
            self.centred(design),
            used.bounds.among(self.positions),
            used.weighting,
            self.positions,
            labels,
            index,
            0,
        )

    def centred(self, design: Design) -> Design:
        if self.scale_centre is None or design.scale is None:
            return design
        columns = design.scale.matrix - self.scale_centre
        return replace(design, scale=replace(design.scale, source=columns))

    def clustered(self, used: UsedRows) -> tuple[Rows, "pd.Index[Any]"]:
        """Return the rows with codes for their clusters, and the label of each code."""
        name = self.selection.cluster
        values = row_values(name, "cluster", used.inside.table, used.places)
        codes, labels = pd.factorize(values)
        rows = replace(
            self.rows(used), weighting=replace(used.weighting, cluster=codes)
        )
        return rows, pd.Index(np.asarray(labels))


@dataclass(frozen=True)
class Source:
    """A Dask frame, and how to read a model's rows from it."""

    partitions: Partitions
    """All the columns."""
    reader: Reader
    n_clusters: dict[str | None, int] = field(default_factory=dict)
    """By column, as passes over the table have counted them."""

    def needed(self, *also: str) -> Partitions:
        names = self.reader.selection.columns(self.reader.recipe.formula)
        return self.partitions.only({*names, *also})

    def changed(self, **changes: Any) -> "Source":
        return replace(self, reader=replace(self.reader, **changes))

    def reduce(
        self,
        work: Callable[[UsedRows], _Result | None],
        join: Callable[[Any, Any], Any] = added,
        over: Partitions | None = None,
    ) -> _Result | None:
        """Join what `work` gives for each partition that has any rows in use."""
        reader = self.reader

        def of_partition(partition: pd.DataFrame, _: int) -> _Result | None:
            used = reader.used(partition)
            return work(used) if len(used.places) else None

        return (over or self.needed()).reduce(of_partition, join)

    def sum(self, terms: Callable[[Rows], Any]) -> list[Any]:
        """Add up each of the numbers or arrays that `terms` gives for a partition."""
        reader = self.reader
        totals = self.reduce(lambda used: list(terms(reader.rows(used))))
        if totals is None:
            raise table_changed()
        return totals


def table_changed() -> DataError:
    return DataError(
        "The table gave other rows when it was read again. A fit reads it several times, "
        "so do not change its files meanwhile, and give any random step a seed."
    )


def check_named(table: pd.DataFrame, **options: Any) -> None:
    """Refuse an array, which cannot be matched with the rows of partitions."""
    for name, column in options.items():
        if not isinstance(column, str | None):
            raise OptionError(
                f"Over partitions, {name}= must name a column. Add the values to the table "
                "with .assign(), or bring it into memory with .compute()."
            )
        if column is not None and name != "subset":
            column_of(table, column)
