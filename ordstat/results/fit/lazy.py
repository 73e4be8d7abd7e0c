"""Any fit's predictions and scores for a Dask DataFrame."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ordstat.data.columns import is_time
from ordstat.formula.columns import clean_columns
from ordstat.frame.model_frame import ModelFrame
from ordstat.models.fitted import FittedModel
from ordstat.partitions.scores import scored
from ordstat.partitions.selection import Source
from ordstat.partitions.table import Partitions
from ordstat.pipeline.groups import Random, check_random
from ordstat.results.fit.new_rows import warn_of_gaps
from ordstat.results.fit.predictions import Tabulate, new_design


def predicted(
    fitted: FittedModel, new: Any, random: Random, table: Tabulate
) -> pd.DataFrame:
    """Nothing is read until the result is computed."""
    return Partitions(new).mapped(
        lambda part: table(fitted, *new_design(fitted, part, random))
    )


def own_predicted(
    fitted: FittedModel,
    source: Source,
    sample: ModelFrame,
    random: Random,
    table: Tabulate,
) -> pd.DataFrame:
    """For the partitions that the model was fitted over. The `sample` has all their levels."""
    check_random(random, [fitted.formula])
    # As in memory, a dropped row may have a level that the model never saw.
    known = {
        name: column.drop_duplicates()
        for name, column in sample.columns.items()
        if column.dtype.kind != "f"
    }
    empty = replace(
        sample.repeated(sample.rows[:0]), data=sample.data.iloc[:0], columns=known
    )
    reader, times = source.reader, [name for name in known if is_time(known[name])]

    def of_partition(partition: pd.DataFrame) -> pd.DataFrame:
        used = reader.used(partition)
        dates = clean_columns(used.inside.table, times)  # the sample has only some
        own = replace(
            empty, data=used.inside.table, rows=used.places, columns={**known, **dates}
        )
        return table(fitted, own.data, *own.own_rows(fitted.recipe))

    return source.partitions.mapped(of_partition)


def scores(
    fitted: FittedModel, source: Source, beta: float | None, random: Random, origin: str
) -> "pd.Series[float]":
    check_random(random, [fitted.formula])
    found = scored(fitted, source, [lambda own: own], beta, random)
    warn_of_gaps(found.doubts, 0 if origin == "apparent" else found.n_dropped)
    return found.means[0].rename(origin)
