"""Taking a formula's columns from a table, in the rows where every variable has a value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import (
    check_finite,
    clean_column,
    column_of,
    is_surely_finite,
    is_time,
)
from ordstat.data.ranks.levels import plain_labels
from ordstat.errors import DataError, option, shown
from ordstat.formula.evaluation import (
    Columns,
    Evaluator,
    Memory,
    is_missing,
    is_plain_truth,
)
from ordstat.formula.factors import codes_of
from ordstat.formula.functions import has_code
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula, NonAnswer
from ordstat.formula.vocabulary import makes_missing, needed_columns
from ordstat.notes import Wording, in_shell
from ordstat.system.arrays import Bools, Floats


def clean_columns(data: pd.DataFrame, names: Iterable[str]) -> Columns:
    return {name: clean_column(column_of(data, name)) for name in names}


def mask_non_answers(columns: Columns, non_answers: Iterable[NonAnswer]) -> Columns:
    """Return the columns, with the codes for no answer as missing values."""
    changed = dict(columns)
    for name, code, _ in non_answers:
        if name in changed:
            changed[name] = changed[name].mask(has_code(changed[name], [code]))
    return changed


def usable_rows(
    formulas: Sequence[Formula],
    columns: Columns,
    weights: Floats,
    groups: Sequence[str] = (),
    finite: Collection[str] = (),
) -> Bools:
    """Flag the rows in which the response and the predictors of all `formulas` have values.

    The rows must also have a label in each of the columns `groups`. Those that are known to
    be `finite` are not looked at again.
    """
    variables = [(each, [each.response, *each.computed]) for each in formulas]
    rows = complete_rows({name: columns[name] for name in groups}, len(weights))
    for formula, nodes in variables:
        rows &= rows_with_columns(formula, nodes, columns, len(weights), finite)
    # What a term learns, such as a mean, can decide which branch a row takes.
    while True:
        kept = rows.copy()
        for formula, nodes in variables:
            kept &= rows_with_values(formula, nodes, columns, rows, weights=weights)
        if np.array_equal(kept, rows):
            return kept
        rows = kept


def rows_with_columns(
    formula: Formula,
    nodes: Sequence[Node],
    columns: Columns,
    n_rows: int,
    finite: Collection[str] = (),
) -> Bools:
    """Flag the rows that have every column which these variables need."""
    names = set().union(*map(needed_columns, nodes))
    if formula.needs_every_column:
        names = {name for node in nodes for name in node.columns}
    return complete_rows({n: columns[n] for n in names if n not in finite}, n_rows)


def rows_with_values(
    formula: Formula,
    nodes: Sequence[Node],
    columns: Columns,
    rows: Bools,
    *,
    weights: Floats | None = None,
    memory: Memory | None = None,
    dtypes: Mapping[str, Any] | None = None,
) -> Bools:
    """Flag the `rows` in which no variable is missing. They must have the needed columns.

    Give `weights` before a fit, and its `memory` afterwards. A value that is undefined,
    such as ``log(-1)``, is not missing: it is refused later.
    """
    kept = rows.copy()
    for node in nodes:
        if node.kind == "column":
            continue
        optional = {n: columns[n] for n in set(node.columns) - needed_columns(node)}
        has_gaps = optional and not complete_rows(optional, len(rows))[rows].all()
        if not (has_gaps or makes_missing(node)):
            continue
        if not (rows.any() if weights is None else weights[rows].any()):
            break
        inputs = select_rows({name: columns[name] for name in node.columns}, rows)
        if dtypes is not None:
            inputs = conform(inputs, dtypes)
        training = None if weights is None else weights[rows]
        evaluator = Evaluator(inputs, formula, memory or Memory(), training)
        kept[rows] &= ~is_missing(evaluator.variable(node)) | evaluator.undefined(node)
    return kept


def complete_rows(columns: Columns, n_rows: int) -> Bools:
    complete = np.ones(n_rows, dtype=bool)
    for column in columns.values():
        if not is_surely_finite(column):
            complete &= pd.notna(column.array)
    return complete


def select_rows(columns: Columns, rows: Bools, finite: Collection[str] = ()) -> Columns:
    """Return the given rows under a default index, checked for infinities unless `finite`."""
    selected = {}
    is_all = rows.all()
    for name, whole in columns.items():
        column = whole if is_all else whole[rows]
        if name not in finite:
            check_finite(column)
        is_ready = column.dtype == np.float64 and column.name == name
        if not (is_ready and _has_default_index(column)):
            values = column.to_numpy(bool) if is_plain_truth(column) else column.array
            column = pd.Series(values, name=name, copy=False)
        selected[name] = column
    return selected


def _has_default_index(column: "pd.Series[Any]") -> bool:
    index = column.index
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def conform(columns: Columns, dtypes: Mapping[str, Any]) -> Columns:
    """Convert new rows to the training types, so that a value means what it meant then."""
    return {name: _conformed(column, dtypes[name]) for name, column in columns.items()}


def _conformed(column: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    if column.dtype == dtype == np.float64:
        return column
    if isinstance(dtype, pd.CategoricalDtype):
        codes = codes_of(column, plain_labels(dtype.categories), column.name)
        values = pd.Categorical.from_codes(codes, dtype=dtype)
        return pd.Series(values, name=column.name)
    if column.isna().all():  # an empty column has no type of its own
        kind = "boolean" if dtype.kind == "b" else dtype
        return pd.Series([], dtype=kind, name=column.name).reindex(column.index)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = clean_column(column.astype(object))
    is_number = column.dtype.kind in "fb"
    if dtype.kind == "f" and is_number:
        return pd.Series(column.to_numpy(float, na_value=np.nan), name=column.name)
    is_binary = is_number and column.dropna().isin([0, 1, False, True]).all()
    if dtype.kind == "b" and is_binary:
        return column.astype("boolean" if column.hasnans else bool)
    is_text = isinstance(dtype, pd.StringDtype)
    if is_text and isinstance(column.dtype, pd.StringDtype):
        return column
    if not is_text and dtype.kind not in "fb" and is_time(column):
        return column
    was = "text" if is_text else {"f": "numbers", "b": "True or False"}.get(dtype.kind)
    as_text = option("text", [str(column.name)])
    how = (
        ", as " + Wording(f"read(..., {as_text})", in_shell(as_text)) + " does"
        if is_text
        else ""
    )
    strays = column.dropna()
    if dtype.kind == "f" and isinstance(column.dtype, pd.StringDtype):
        how = ", as pd.to_numeric() does"
        if (is_word := pd.to_numeric(strays, errors="coerce").isna()).any():
            strays = strays[is_word]
            how += ' with errors="coerce", which makes such values missing'
    raise DataError(
        f"{column.name} held {was or 'dates'} when the model was fitted, but now "
        f"holds values such as {shown(strays.iloc[0])}. Convert it to match" + how + "."
    )
