"""The rows that a model is fitted to: cleaned once, with their ranks and weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.columns import as_typed, clean_column
from ordstat.data.counts import look_like_sampling_weights
from ordstat.data.frames import column_of, rows_where
from ordstat.data.weights import are_whole, normalised
from ordstat.errors import (
    DataError,
    DataWarning,
    OrdstatError,
    counted,
    listed,
    shown,
    warn,
)
from ordstat.formula.checks import (
    check_defined,
    check_not_time,
    warn_if_numbered_by_alphabet,
)
from ordstat.formula.columns import clean_columns, select_rows
from ordstat.formula.design import Design, Recipe, learn_design
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.factors import Contrasted
from ordstat.formula.rows import rows_with_columns, rows_with_values, usable_rows
from ordstat.formula.terms import Formula
from ordstat.levels import Levels, find_levels


@dataclass(frozen=True)
class Response:
    """How to read ranks out of a table."""

    formula: Formula
    memory: Memory
    levels: Levels

    def ranks(self, data: pd.DataFrame) -> Ints:
        """One rank a row, with -1 where the response is missing."""
        present, values = _response_values(self.formula, data, self.memory, None)
        return _spread(self.levels.encode(values), present)


@dataclass(frozen=True)
class Sample:
    """The rows of positive weight in which every term has a value."""

    data: pd.DataFrame
    """The whole table, as it was given."""
    rows: Ints
    """Where in `data` the sample's rows stand."""
    columns: Columns
    response: Response
    ranks: Ints
    weights: Floats
    n_dropped: float
    """The weight of the incomplete rows."""
    sampling: Floats | None = None
    """Sampling weights, which multiply the frequencies in `weights`."""
    doubts: tuple[DataWarning, ...] = ()
    """About the weights."""
    _designs: dict[Formula, tuple[Recipe, Design]] = field(default_factory=dict)

    @property
    def levels(self) -> Levels:
        return self.response.levels

    @property
    def index(self) -> "pd.Index[Any]":
        return self.data.index[self.rows]

    def design(
        self, formula: Formula, training: Floats | None = None, *, check: bool = False
    ) -> tuple[Recipe, Design]:
        """The design of every row, having learned from the `training` weights only."""
        if formula not in self._designs:
            self._designs[formula] = learn_design(
                formula, self.columns, self.index, self.weights, check=check
            )
        recipe, design = self._designs[formula]
        if training is None or not recipe.memory.depends_on_training:
            return recipe, design
        return learn_design(formula, self.columns, self.index, training)

    def sampling_of(self, rows: Ints | slice) -> Floats | None:
        return None if self.sampling is None else self.sampling[rows]

    def repeated(self, rows: Ints) -> "Sample":
        """These rows, which may repeat, each with weight 1."""
        columns = {
            k: v.iloc[rows].reset_index(drop=True) for k, v in self.columns.items()
        }
        ranks, weights = self.ranks[rows], np.ones(len(rows))
        return Sample(
            self.data,
            self.rows[rows],
            columns,
            self.response,
            ranks,
            weights,
            self.n_dropped,
            self.sampling_of(rows),
        )

    def own_rows(self, recipe: Recipe) -> tuple[Bools, Design]:
        """`Recipe.apply` on the whole table, passing over dropped rows that it refuses."""
        usable = np.ones(len(self.data), dtype=bool)
        for name, column in clean_columns(self.data, recipe.dtypes).items():
            if column.dtype.kind != "f":
                is_known = column.isin(self.columns[name].dropna().unique())
                usable &= (is_known | column.isna()).to_numpy(bool)
        try:
            complete, design = recipe.apply(self.data[usable])
            usable[np.flatnonzero(usable)] = complete
        except OrdstatError:
            usable = np.isin(np.arange(len(usable)), self.rows)
            design = recipe.apply(self.data[usable])[1]
        return usable, design


def draw_sample(
    formulas: Sequence[Formula],
    data: pd.DataFrame,
    weights: Floats,
    levels: object,
    sampling: Floats | None = None,
) -> Sample:
    """The rows that are complete for all of `formulas`, which share a response."""
    if not len(data):
        raise DataError("The data have no rows. Check any filter applied to them.")
    formula = formulas[0]
    names = [name for each in formulas for name in each.predictor_columns]
    columns = clean_columns(data, dict.fromkeys([*formula.response.columns, *names]))
    weights = weights if sampling is None else weights * (sampling > 0)
    complete = usable_rows(formulas, columns, weights)
    used = complete & (weights > 0)
    if not used.any():
        raise DataError(_nothing_left(columns))
    memory = Memory()
    present, values = _response_values(formula, data, memory, weights * used)
    # Ranks that are named in the formula, as by factor(y, levels=c(...)), were chosen.
    is_typed = any(
        node.kind in ("external", "constant") and not isinstance(node.value, bool)
        for node in formula.response.walk()
    )
    response = Response(formula, memory, find_levels(values, levels, is_typed=is_typed))
    all_ranks = _spread(response.levels.encode(values), present)
    ranks = all_ranks[used]
    if ranks.min() == ranks.max():
        raise DataError(
            f"{formula.response.text} has only one rank, "
            f"{shown(response.levels.labels[ranks[0]])}, in the rows that can be used. "
            "A model needs two or more: check any filter, the missing values and the "
            "weights."
        )
    doubts = tuple(_doubts_about(weights, complete, all_ranks, data, names))
    for doubt in doubts:
        warn(doubt)
    return Sample(
        data,
        np.flatnonzero(used),
        select_rows({name: columns[name] for name in names}, used),
        response,
        ranks,
        weights[used],
        float(weights[~complete].sum()),
        None if sampling is None else normalised(sampling[used], weights[used]),
        doubts,
    )


def _doubts_about(
    weights: Floats,
    complete: Bools,
    ranks: Ints,
    data: pd.DataFrame,
    predictors: list[str],
) -> Iterator[DataWarning]:
    """Signs that frequencies are really sampling weights."""
    if not are_whole(weights):
        sign = f"are not whole numbers, in {rows_where(data.index, weights != np.rint(weights))}"
    elif look_like_sampling_weights(weights, ranks, complete, data, predictors):
        sign = f"are large, but these {complete.sum():,} rows do not look like a table of counts"
    else:
        return
    total = counted(round(weights[complete].sum(), 2), "row")
    yield DataWarning(
        f"The weights {sign}. They are read as frequencies, so the standard errors are those "
        f"of {total}. Pass survey weights as sampling_weights=."
    )


def _response_values(
    formula: Formula, data: pd.DataFrame, memory: Memory, weights: Floats | None
) -> tuple[Bools, "pd.Series[Any]"]:
    node = formula.response
    columns: Columns = {
        name: clean_column(as_typed(column_of(data, name))) for name in node.columns
    }
    present = rows_with_columns(formula, [node], columns, len(data))
    learned = memory if weights is None else None
    present = rows_with_values(
        formula, [node], columns, present, weights=weights, memory=learned
    )
    columns = select_rows(columns, present)
    training = None if weights is None else weights[present]
    evaluator = Evaluator(columns, formula, memory, training)
    values = evaluator.variable(node)
    if weights is not None:
        warn_if_numbered_by_alphabet(node, evaluator)
    values = values.values if isinstance(values, Contrasted) else values
    if not isinstance(values, pd.Series):
        raise DataError(
            f"The response {node.text} has several columns. It must have one."
        )
    check_not_time(node, values)
    undefined = ~np.isfinite(values) if values.dtype == np.float64 else values.isna()
    check_defined(node, np.asarray(undefined), columns, data.index[present])
    return present, values.rename(node.label)


def _spread(ranks: Ints, present: Bools) -> Ints:
    spread = np.full(len(present), -1)
    spread[present] = ranks
    return spread


def _nothing_left(columns: Columns) -> str:
    missing = {name: int(column.isna().sum()) for name, column in columns.items()}
    worst = sorted(
        (name for name in missing if missing[name]), key=lambda n: -missing[n]
    )
    counts = listed(f"{name} in {missing[name]:,}" for name in worst) or "a term is NA"
    return (
        f"No rows are left once those with missing values are dropped ({counts}). "
        "Leave the emptiest column out of the formula, or fill it in."
    )
