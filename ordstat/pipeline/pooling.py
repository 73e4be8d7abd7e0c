"""One analysis of several completed tables, stacked one under the other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools
from ordstat.data.frames import column_of
from ordstat.data.imputed import imputed_in
from ordstat.errors import DataError, DataWarning, listed, warn
from ordstat.formula.design import Design, Recipe
from ordstat.frame.model_frame import ModelFrame
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.matching import check_alike

_LEAST_AGREEMENT = 0.5


def stacked(analyses: Sequence[Analysis]) -> Analysis:
    """The tables one under the other, with each row's frequency shared out among them."""
    check_alike(analyses, "table")
    first, frames = analyses[0], [each.frame for each in analyses]
    own, m = first.frame, len(frames)
    doubts = tuple(_doubts(analyses))
    for doubt in doubts:
        warn(doubt)
    if first.imputed_columns and (own.frequency != 1).any():
        raise DataError(
            "A row with a frequency weight stands for several cases, but they were imputed as "
            "one. Repeat each row by its weight before you impute, and fit without weights=."
        )
    places = np.tile(np.arange(len(own.rows)), m)
    frame = replace(
        own,
        data=pd.concat([each.data for each in frames]),
        rows=np.concatenate([own.rows + number * len(own.data) for number in range(m)]),
        columns={
            name: pd.concat([each.columns[name] for each in frames], ignore_index=True)
            for name in own.columns
        },
        ranks=np.concatenate([each.ranks for each in frames]),
        weighting=own.weighting.take(places, own.frequency[places] / m),
        doubts=(*own.doubts, *doubts),
        first=own,
        _designs={},
    )
    frame.data.attrs = own.data.attrs
    return replace(
        first,
        frame=frame,
        survey=first.survey and first.survey.take(places),
        tables=tuple(each.arguments["data"] for each in analyses),
    )


def _doubts(analyses: Sequence[Analysis]) -> Iterator[DataWarning]:
    formula, frames = analyses[0].formula, [each.frame for each in analyses]
    mark = imputed_in(frames[0].data)
    agreement = {
        name: _agreement([column_of(each.data, name) for each in frames])
        for name in dict.fromkeys(
            [*formula.response.columns, *formula.predictor_columns]
        )
    }
    if mark["filled"] and all(each.data.equals(frames[0].data) for each in frames[1:]):
        yield DataWarning(
            "The completed tables are all alike, so the errors do not allow for the imputation. "
            "Check that each fit was given a table of its own."
        )
    elif np.mean(list(agreement.values())) < _LEAST_AGREEMENT:
        yield DataWarning(
            "The tables disagree in most of the model's values, so they do not seem to complete "
            "the same rows. Check that they hold the same cases, in the same order."
        )
    filled = [name for name in agreement if name in mark["filled"]]
    # A later column that varies between the tables was made from imputed values.
    unused = [
        name
        for name, share in agreement.items()
        if name not in mark["sources"]
        and (name in mark["known"] or share == 1)
        and set(filled) - {name}
    ]
    if unused:
        later = listed(name for name in unused if name not in mark["known"])
        excuse = f" Ignore this if you computed {later} from those predictors."
        yield DataWarning(
            f"The imputation of {listed(filled)} did not use {listed(unused)}, which biases the "
            "estimates, mostly towards zero. Impute again, with every column of the model among "
            f"the predictors.{later and excuse}"
        )


def _agreement(columns: Sequence["pd.Series[Any]"]) -> float:
    """The share of the later tables' values that are those of the first."""
    codes = pd.factorize(pd.concat(columns))[0].reshape(len(columns), -1)
    return float((codes[1:] == codes[0]).mean())


def own_rows(frame: ModelFrame, recipe: Recipe) -> tuple[pd.DataFrame, Bools, Design]:
    """A stack as one table, its rows that are always complete, and their stacked design.

    In the table, a value is missing unless all the completed tables agree on it.
    """
    table, m = frame.one_table.data.copy(), frame.n_tables
    for place in range(table.shape[1]):
        codes = pd.factorize(frame.data.iloc[:, place])[0].reshape(m, -1)
        if (differs := (codes != codes[0]).any(axis=0)).any():
            table.isetitem(place, table.iloc[:, place].mask(differs))  # type: ignore[arg-type]
    usable, design = frame.own_rows(recipe)
    always = np.asarray(usable.reshape(m, -1).all(axis=0))
    return table, always, design.take(np.flatnonzero(np.tile(always, m)[usable]))
