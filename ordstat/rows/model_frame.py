"""The rows that a model is fitted to: cleaned once, with their ranks and weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of, is_surely_finite, rows_where
from ordstat.data.labels import codes_in
from ordstat.data.ranks.bounds import Ranks
from ordstat.data.ranks.levels import Levels, find_levels, given_labels
from ordstat.data.spelling import check_group_labels
from ordstat.data.weights import check_frequencies, normalised
from ordstat.errors import (
    DataError,
    DataWarning,
    OrdstatError,
    listed,
    option,
    shown,
    warn,
)
from ordstat.formula.checks import check_numbering
from ordstat.formula.complete_cases import (
    clean_columns,
    mask_non_answers,
    select_rows,
    usable_rows,
)
from ordstat.formula.design import Design, Recipe, learn_design
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.groups import clean_labels
from ordstat.formula.interval import ends_of
from ordstat.formula.terms import Formula
from ordstat.notes import Note
from ordstat.resampling.parts import Part
from ordstat.rows.non_answer_checks import check_predictors, check_response
from ordstat.rows.range_checks import check_ranges, doubts_about_limits
from ordstat.rows.response import (
    Response,
    all_labels,
    read_ends,
    response_columns,
    text_to_wrap,
)
from ordstat.rows.rows import Rows, Weights
from ordstat.rows.subset import Subset
from ordstat.system.arrays import Bools, Floats, Ints


class RowCounts(NamedTuple):
    """What a summary says of the rows in use."""

    total: float
    n_weighted: int | None
    """The number of rows, if they have frequencies."""
    n_dropped: float
    left_out: tuple[str, ...]
    """The non-answers that count as missing, as a summary names them."""
    is_sampled: bool
    subset: tuple[str, int, int] | None
    """Its text, the rows outside it, and how many of those are so for a missing value."""
    n_ranges: float = 0
    """The cases whose rank is known only to lie in a range."""


@dataclass(frozen=True)
class ModelFrame:
    """The rows of positive weight in which every term has a value."""

    data: pd.DataFrame
    """The table as it was given, less any rows outside the subset."""
    rows: Ints
    """Where in `data` the rows in use stand."""
    columns: Columns
    response: Response
    bounds: Ranks
    weighting: Weights
    n_dropped: float
    """The weight of the incomplete rows."""
    doubts: tuple[DataWarning, ...] = ()
    """Warnings about the labels of groups, and about completed tables."""
    subset: Subset | None = None
    _designs: dict[Formula, tuple[Recipe, Design]] = field(default_factory=dict)

    @property
    def levels(self) -> Levels:
        return self.response.levels

    @property
    def formulas(self) -> list[Formula]:
        """The first formula, and any others whose designs were built on these rows."""
        return list(dict.fromkeys([self.response.formula, *self._designs]))

    @property
    def ranks(self) -> Ints:
        """Each row's rank. Whatever reads it is refused if some rows have only a range."""
        return self.bounds.exact()

    @property
    def n_rows(self) -> int:
        return len(self.bounds.low)

    @property
    def index(self) -> "pd.Index[Any]":
        index = self.data.index
        is_all = len(self.rows) == len(index) and (self.rows[1:] > self.rows[:-1]).all()
        return index if is_all else index[self.rows]

    @property
    def data_in_use(self) -> pd.DataFrame:
        """The table's rows that are in use, with all their columns."""
        return self.data.iloc[self.rows]

    @property
    def observed_columns(self) -> pd.DataFrame:
        """The predictors and groups of the rows in use, with NA wherever a value is missing."""
        return pd.DataFrame(dict(self.columns))

    def with_gaps(self, design: Design) -> Design:
        """Return a design of the rows in use, ready to be predicted."""
        return design

    @property
    def n_tables(self) -> int:
        return self.n_rows // self.one_table.n_rows

    @property
    def one_table(self) -> "ModelFrame":
        """The frame itself, or the first in a stack of completed tables."""
        return self

    @property
    def learned_from(self) -> Floats:
        """The weights by which transforms learn."""
        return self.frequency

    @property
    def learned(self) -> Memory | None:
        """What transforms have learned already, if that was from rows beyond these."""
        return None

    def learn(self, formula: Formula, *, check: bool = False) -> tuple[Recipe, Design]:
        """Build a formula's design of every row."""
        weights, known = self.learned_from, self.learned
        recipe, design = learn_design(
            formula, self.columns, self.index, weights, check=check, known=known
        )
        return recipe, self.with_steps(recipe, design)

    def with_steps(self, recipe: Recipe, design: Design) -> Design:
        """Add to a design of the rows in use the steps through any missed visits."""
        return design

    def design(
        self, formula: Formula, training: Floats | None = None, *, check: bool = False
    ) -> tuple[Recipe, Design]:
        """Return the design of every row. Transforms learn from the `training` weights only."""
        if formula not in self._designs:
            self._designs[formula] = self.learn(formula, check=check)
        recipe, design = self._designs[formula]
        if training is None or not recipe.memory.depends_on_training:
            return recipe, design
        recipe, design = learn_design(formula, self.columns, self.index, training)
        return recipe, self.with_steps(recipe, design)

    @property
    def frequency(self) -> Floats:
        return self.weighting.frequency

    @property
    def table_rows(self) -> Ints:
        """Where the rows in use stand in the whole table."""
        if self.subset is None:
            return self.rows
        return np.flatnonzero(self.subset.is_inside)[self.rows]

    @property
    def key(self) -> str:
        """A digest that is equal for frames with the same ranks and weights."""
        return key_of(digest_of(self.bounds, self.weighting.total, self.index))

    @property
    def counts(self) -> RowCounts:
        frequency, subset = self.frequency, self.subset
        return RowCounts(
            frequency.sum(),
            len(frequency) if (frequency != 1).any() else None,
            self.n_dropped,
            self.response.left_out,
            self.weighting.sampling is not None,
            (subset.text, int((~subset.is_inside).sum()), subset.n_missing)
            if subset
            else None,
            float(frequency @ self.bounds.is_range),
        )

    def model_rows(
        self, formula: Formula, seed: int, part: Part | None = None
    ) -> tuple[Recipe, Rows, Design]:
        """Return what the formula learns from a part, the part's rows, and the design of all."""
        learn_from = None if part is None else part.weights(self.n_rows)
        recipe, design = self.design(formula, learn_from)
        used = slice(None) if part is None else part.rows
        rows = Rows.of(
            design if part is None else design.take(part.rows),
            self.bounds.take(used),
            self.weighting.take(used, None if part is None else part.counts),
            self.levels.labels,
            self.index[used],
            seed,
        )
        return recipe, replace(rows, n_tables=self.n_tables), design

    def repeated(self, rows: Ints) -> "ModelFrame":
        """Return these rows, which may repeat, each with frequency 1."""
        columns = {
            k: v.iloc[rows].reset_index(drop=True) for k, v in self.columns.items()
        }
        return replace(
            self,
            rows=self.rows[rows],
            columns=columns,
            bounds=self.bounds.take(rows),
            weighting=self.weighting.take(rows, np.ones(len(rows))),
            _designs={},
        )

    def to_predict(self, recipe: Recipe) -> tuple[pd.DataFrame, Bools, Design]:
        """Return the table, which of its rows can be predicted, and their design."""
        return self.data, *self.predictable_rows(recipe)

    def predictable_rows(
        self,
        recipe: Recipe,
        design_of: Callable[[pd.DataFrame], tuple[Bools, Design]] | None = None,
    ) -> tuple[Bools, Design]:
        """Apply the recipe to the whole table, passing over dropped rows that it refuses."""
        design_of = design_of or recipe.apply
        usable = np.ones(len(self.data), dtype=bool)
        for name, column in clean_columns(self.data, recipe.dtypes).items():
            if column.dtype.kind != "f":
                is_known = column.isin(self.columns[name].dropna().unique())
                usable &= (is_known | column.isna()).to_numpy(bool)
        try:
            complete, design = design_of(self.data[usable])
            usable[np.flatnonzero(usable)] = complete
        except OrdstatError:
            usable = np.isin(np.arange(len(usable)), self.rows)
            design = design_of(self.data[usable])[1]
        return usable, design


def digest_of(bounds: Ranks, weights: Floats, index: "pd.Index[Any]") -> int:
    """Hash the rows. The digests of a table's parts add up to the table's, in 64 bits."""
    rows = pd.DataFrame({"rank": bounds.codes, "weight": weights}, index)
    return int(pd.util.hash_pandas_object(rows).to_numpy().sum())


def key_of(digest: int) -> str:
    """Write a digest, or a sum of several, as the text that a saved file holds."""
    return f"{digest % 2**64:x}"


def model_frame(
    formulas: Sequence[Formula],
    data: pd.DataFrame,
    weights: Floats,
    levels: object,
    sampling: Floats | None = None,
    known: Memory | None = None,
    *,
    check: bool = False,
    doubted_weights: object = None,
) -> ModelFrame:
    """Find the rows that are complete for all of `formulas`, which share a response.

    What is `known` of the response's calls is not learned again, and `levels` may be
    those of an earlier frame. With `check`, it refuses codes that are no ranks or amounts.
    `doubted_weights` are the weights as given, unless they are known to be frequencies.
    """
    if not len(data):
        raise DataError("The data have no rows. Check any filter applied to them.")
    formula = formulas[0]
    names = [name for each in formulas for name in each.predictor_columns]
    groups = [name for each in formulas for name in each.group_columns]
    of_response = response_columns(formula, data)
    non_answers = [code for each in formulas for code in each.non_answers]
    predictors = mask_non_answers(
        clean_columns(data, dict.fromkeys(names)), non_answers
    )
    columns = {**of_response, **predictors}
    labels = {n: clean_labels(column_of(data, n)) for n in groups if n not in columns}
    columns = {**columns, **labels}
    weights = weights if sampling is None else weights * (sampling > 0)
    finite = {name for name, column in columns.items() if is_surely_finite(column)}
    complete = usable_rows(formulas, columns, weights, finite=finite)
    unlabelled = list(_without_group(formulas, columns, complete & (weights > 0)))
    if unlabelled:
        complete = usable_rows(formulas, columns, weights, groups, finite)
    used = complete & (weights > 0)
    if not used.any():
        raise DataError(_nothing_left(columns))
    memory, is_column = known or Memory(), formula.response.kind == "column"
    response, given, codes = _read_response(
        formula, data, of_response, memory, weights * used, levels
    )
    scale, all_bounds = response.levels, response.closed(given, data.index)
    if scale.left_out:
        has_rank = all_bounds.low >= 0
        complete, used = complete & has_rank, used & has_rank
        if not used.any():
            raise DataError(
                f"{formula.response.text} has nothing but non-answers, or none of the ranks "
                "in " + option("levels") + ". Check them."
            )
    bounds = all_bounds.take(used)
    if (shared := bounds.low.max()) <= bounds.high.min():
        has = (
            "has only one rank" if bounds.are_exact else "allows one and the same rank"
        )
        raise DataError(
            f"{formula.response.text} {has}, {shown(scale.labels[shared])}, in the rows that "
            "can be used. "
            "A model needs two or more: check any filter, the missing values and the "
            "weights."
        )
    if doubted_weights is not None:
        rows = weights, all_bounds.strata, complete, data
        check_frequencies(
            doubted_weights, *rows, names + groups, has_groups=bool(groups)
        )
    in_use = select_rows(
        {name: columns[name] for name in (*names, *groups)}, used, finite
    )
    if check:
        inner = {} if is_column else select_rows(of_response, used, finite)
        if levels is None:
            check_numbering(formula.response, Evaluator(inner, formula, memory))
            for end, ranks in zip(ends_of(formula.response), given, strict=False):
                counted = used & (ranks >= 0)
                counts = np.bincount(ranks[counted], weights[counted], len(scale))
                check_response(end, scale, counts.astype(float), codes)
        check_predictors(formulas, {**inner, **in_use}, weights[used], data)
    doubts = tuple(unlabelled)
    if not (given.are_exact or isinstance(levels, Levels)):
        distinct = given.take(used).distinct()[0]
        check_ranges(response, distinct, bounds)
        doubts += tuple(doubts_about_limits(response, distinct))
    for doubt in doubts:
        warn(doubt)
    for name, column in labels.items():
        if check and column.dtype.kind == "O":
            check_group_labels(name, column[used].unique())
    if sampling is not None:
        sampling = normalised(sampling[used], weights[used])
    return ModelFrame(
        data,
        np.flatnonzero(used),
        in_use,
        response,
        bounds,
        Weights(weights[used], sampling),
        float(weights[~complete].sum()),
        doubts,
    )


def _read_response(
    formula: Formula,
    data: pd.DataFrame,
    columns: Columns,
    memory: Memory,
    weights: Floats,
    levels: object,
) -> tuple[Response, Ranks, Mapping[str, Any]]:
    """Settle the ranks. Also return each row's ends as given, and the file's codes for them."""
    node, labels = formula.response, None
    if levels is not None:
        labels = levels.labels if isinstance(levels, Levels) else given_labels(levels)
    ends = read_ends(formula, columns, memory, weights, labels)
    values = all_labels(ends, node.label)
    codes = codes_in(data, next(iter(node.columns), ""))
    if node.kind != "column" and not (codes and values.isin(list(codes)).all()):
        codes = {}
    if not isinstance(levels, Levels):
        levels = find_levels(values, labels, codes, text_to_wrap(formula))
    response = Response(formula, memory, levels.with_codes(codes))
    return response, response.encoded(ends), codes


def _without_group(
    formulas: Sequence[Formula], columns: Columns, usable: Bools
) -> Iterator[DataWarning]:
    terms = {name: t for each in formulas for t in each.random for name in t.group}
    for name, term in terms.items():
        if (missing := columns[name].isna().to_numpy() & usable).any():
            yield DataWarning(
                Note(
                    "group_missing",
                    f"{term.text} needs each row's group, but {name} is missing in "
                    + rows_where(columns[name].index, missing)
                    + ", which the fit leaves out.",
                    "Fill the labels in, or drop such rows first.",
                )
            )


def _nothing_left(columns: Columns) -> str:
    missing = {name: int(column.isna().sum()) for name, column in columns.items()}
    worst = sorted(
        (name for name in missing if missing[name]), key=lambda n: -missing[n]
    )
    counts = listed(f"{name} in {missing[name]:,}" for name in worst) or "a term is NA"
    can_impute = worst and columns[worst[0]].notna().any()
    return (
        f"No rows are left once those with missing values are dropped ({counts}). "
        "Leave the emptiest column out of the formula, or fill it in"
        + (" with " + option("impute", 20) if can_impute else "")
        + "."
    )
