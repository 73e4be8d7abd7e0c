"""The rows of a partition that a formula learns from, and its variables there."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.frames import needs_all_rows
from ordstat.data.labels import codes_in
from ordstat.data.ranks.levels import plain_labels, positions_in
from ordstat.data.ranks.non_answers import recognised_no_answers
from ordstat.formula.checks import check_defined
from ordstat.formula.complete_cases import (
    clean_columns,
    mask_non_answers,
    rows_with_columns,
    rows_with_values,
    select_rows,
)
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.factors import without_contrast
from ordstat.formula.interval import ends_of, is_interval
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula
from ordstat.formula.vocabulary import (
    FACTORS,
    STATISTICS,
    TRANSFORMS,
    builtin_name,
    makes_missing,
    needed_columns,
)
from ordstat.rows.partitions.digests import Weighted
from ordstat.rows.partitions.selection import Selection
from ordstat.rows.response import response_columns, response_values
from ordstat.rows.subset import blamed_on_subset, read_condition
from ordstat.system.arrays import Bools, Floats, Ints


def learning_calls(*nodes: Node) -> list[Node]:
    """Return the calls within the nodes that learn from the rows."""
    names = (*STATISTICS, *TRANSFORMS, *FACTORS)
    inside = (part for node in nodes for part in node.walk() if part.columns)
    return list(dict.fromkeys(part for part in inside if builtin_name(part) in names))


def deciding_variables(formula: Formula, ranks: Any) -> list[Node]:
    """Return the variables that must learn before one can tell which rows are used."""
    variables = [
        node
        for node in (formula.response, *formula.computed)
        if makes_missing(node) or set(node.columns) - needed_columns(node)
    ]
    if ranks and _has_fixed_ranks(formula):  # other answers leave their rows out
        variables.append(formula.response)
    return list(filter(learning_calls, variables))


def _has_fixed_ranks(formula: Formula) -> bool:
    """Whether a row's rank has one label, whichever rows are used."""
    return all(builtin_name(c) in FACTORS for c in learning_calls(formula.response))


def check_no_patsy_transforms(formula: Formula) -> None:
    """Refuse patsy's transforms unrun, since a small partition would fail in them anyway."""
    evaluator = Evaluator({}, formula, Memory())
    for variable in (formula.response, *formula.computed):
        for node in filter(evaluator.is_patsy_transform, variable.walk()):
            _check_can_be_learned(node, formula)


def check_nothing_else_learned(memory: Memory, formula: Formula) -> None:
    for node in (*memory.transforms, *memory.statistics):
        _check_can_be_learned(node, formula)


def _check_can_be_learned(call: Node, formula: Formula) -> None:
    if call not in learning_calls(formula.response, *formula.computed):
        usual = "scale(), poly(), ns(), bs(), cut(), mean() and quantile() work there."
        raise needs_all_rows(call.text, usual)


def read_partition_condition(
    subset: str | None, table: pd.DataFrame, caller: Mapping[str, Any]
) -> Formula | None:
    """Read a subset's condition, which each partition must be able to decide alone."""
    if subset is None:
        return None
    with blamed_on_subset(subset):
        condition = read_condition(subset, table, caller)
    for call in learning_calls(condition.response):
        raise needs_all_rows(f"{call.text} in a subset", "Write its value out.")
    return condition


def check_subset_by_row(selection: Selection, partition: pd.DataFrame) -> None:
    """Only its result shows that a Python function, such as ``np.mean``, is a summary."""
    condition, memory = selection.condition, Memory()
    if not (condition and selection.subset):
        return
    with blamed_on_subset(selection.subset):
        columns = response_columns(condition, selection.conformed(partition))
        response_values(condition, columns, memory, np.ones(len(partition)))
    for call in (*memory.statistics, *memory.transforms):
        raise needs_all_rows(f"{call.text} in a subset", "Write its value out.")


def _are_no_answers(response: "pd.Series[Any]", codes: Mapping[str, Any]) -> Bools:
    if response.dtype.kind != "O" and not codes:
        return np.zeros(len(response), dtype=bool)
    labels = getattr(response.dtype, "categories", None)
    labels = plain_labels(response.dropna().unique() if labels is None else labels)
    return response.isin(recognised_no_answers(labels, codes)).to_numpy(bool)


class Evaluators(NamedTuple):
    """An evaluator for a table's rows that have a response, and one for the rows in use."""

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
class TrainingRows:
    selection: Selection
    formula: Formula
    memory: Memory
    ranks: Sequence[Hashable] | None
    screen: Memory | None
    """What the `deciding_variables` learned. Until then, rows need only their columns."""

    def evaluators(
        self, table: pd.DataFrame, memory: Memory | None = None
    ) -> Evaluators:
        """The `table` must lie inside the subset."""
        formula, memory = self.formula, memory or self.memory
        weights = replace(self.selection, subset=None).inside(table).frequency
        of_response = response_columns(formula, table)
        predictors = mask_non_answers(
            clean_columns(table, formula.predictor_columns), formula.non_answers
        )
        used = self._used({**of_response, **predictors}, weights)
        present = rows_with_columns(
            formula, [formula.response], of_response, len(table)
        )
        response = Evaluator(
            select_rows(of_response, present),
            formula,
            memory,
            (weights * used)[present],
        )
        if is_interval(formula.response):
            used &= self._has_answer(of_response, table)
        elif self.screen and self.ranks and used.any() and _has_fixed_ranks(formula):
            screening = Evaluator(
                select_rows(of_response, used),
                formula,
                copy.deepcopy(self.screen),
                weights[used],
            )
            answers = without_contrast(screening.variable(formula.response))
            used[used] = positions_in(self.ranks, answers, any_case=True) >= 0
        elif not self.ranks and formula.response.kind == "column":
            name = formula.response.value
            used &= ~_are_no_answers(of_response[name], codes_in(table, name))
        evaluator = Evaluator(
            select_rows(predictors, used), formula, memory, weights[used]
        )
        return Evaluators(response, evaluator, present, used, table.index)

    def _has_answer(self, columns: Columns, table: pd.DataFrame) -> Bools:
        """Flag the rows in which some end of a range is more than a non-answer."""
        flags = np.zeros(len(table), dtype=bool)
        for end in ends_of(self.formula.response):
            if end.kind != "column":
                return np.ones(len(table), dtype=bool)
            values = columns[end.value].mask(
                columns[end.value].isin(self.ranks or ()), None
            )
            is_stray = _are_no_answers(values, codes_in(table, end.value))
            flags |= columns[end.value].notna().to_numpy() & ~is_stray
        return flags

    def _used(self, columns: Columns, weights: Floats) -> Bools:
        """Flag the usable rows, without learning anything from this one partition."""
        given = self.formula, [self.formula.response, *self.formula.computed], columns
        rows = rows_with_columns(*given, len(weights)) & (weights > 0)
        if self.screen is None:
            return rows
        return rows_with_values(
            *given, rows, weights=weights, memory=copy.deepcopy(self.screen)
        )

    def in_partition(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, Evaluators]:
        table = self.selection.inside(partition).table
        # Threads share the memory, and a call that is to be refused would write to it.
        return table, self.evaluators(table, copy.deepcopy(self.memory))

    def numbers(self, call: Node, evaluators: Evaluators) -> Weighted:
        """Return the training values of the call's first argument, if those are numbers."""
        evaluator, nothing = evaluators.of(call), np.zeros(0)
        weights, arguments = evaluator.weights, evaluator.by_row_arguments(call)
        if weights is None or not weights.any() or not arguments:
            return nothing, nothing
        values = evaluator.variable(arguments[0])
        if not isinstance(values, pd.Series) or values.dtype.kind not in "fb":
            return nothing, nothing
        numbers = values.to_numpy(float, na_value=np.nan)
        faults = np.isinf(numbers) | evaluator.undefined(arguments[0])
        check_defined(
            arguments[0],
            faults,
            evaluator.columns,
            evaluators.labels[evaluators.places(call)],
        )
        is_training = ~np.isnan(numbers) & (weights > 0)
        return numbers[is_training], weights[is_training]
