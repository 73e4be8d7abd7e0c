"""Any fit's predictions and scores for a Dask DataFrame."""

from collections.abc import Callable
from typing import Any, TypeAlias

import pandas as pd

from ordstat.arrays import Bools
from ordstat.formula.design import Design
from ordstat.models.fitted import FittedModel
from ordstat.partitions.scores import scored
from ordstat.partitions.selection import Source
from ordstat.partitions.table import Partitions
from ordstat.pipeline.groups import Random, as_asked, check_labels, check_random
from ordstat.results.fit import checks

Tabulate: TypeAlias = Callable[[FittedModel, pd.DataFrame, Bools, Design], pd.DataFrame]
"""From a table, which of its rows are complete and their design, to the predictions."""


def new_design(
    fitted: FittedModel, data: pd.DataFrame, random: Random
) -> tuple[pd.DataFrame, Bools, Design]:
    present, design = fitted.recipe.apply(data)
    checks.warn_of_doubts(fitted, design, are_new=True)
    check_labels(design, data, present, random)
    return data, present, as_asked(design, random)


def predicted(
    fitted: FittedModel, new: Any, random: Random, table: Tabulate
) -> pd.DataFrame:
    """Nothing is read until the result is computed."""
    check_random(random, [fitted.formula])
    return Partitions(new).mapped(
        lambda part: table(fitted, *new_design(fitted, part, random))
    )


def scores(
    fitted: FittedModel, source: Source, beta: float | None, random: Random, origin: str
) -> "pd.Series[float]":
    check_random(random, [fitted.formula])
    found = scored(fitted, source, [lambda own: own], beta, random)
    checks.warn_of_gaps(found.doubts, 0 if origin == "apparent" else found.n_dropped)
    return found.means[0].rename(origin)
