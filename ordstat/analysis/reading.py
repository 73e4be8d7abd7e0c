"""Reading a `Specification` against its data, wherever the rows are, into an `Analysis`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis import capabilities, gaps, pooling
from ordstat.analysis.analysis import Analysis
from ordstat.analysis.misrepresented import check_represented
from ordstat.analysis.plan import (
    Plan,
    check_penalty,
    check_quadrature,
    has_quadrature,
    make_plan,
    with_usual_rule,
)
from ordstat.analysis.specification import Specification
from ordstat.data.frames import as_frame, is_partitioned
from ordstat.data.imputed import possibly_filled
from ordstat.data.ranks.levels import Levels, given_labels
from ordstat.data.spelling import columns_spelt_as
from ordstat.data.weights import read_weights, weights_columns
from ordstat.errors import FormulaError, silenced
from ordstat.formula.interval import is_interval
from ordstat.formula.scope import columns_meant
from ordstat.formula.terms import Formula, read_formula
from ordstat.inference.variance.choice import with_cluster
from ordstat.interval_rules.calibration import has_guarantee
from ordstat.models.base import Model
from ordstat.models.likelihood.mixed.checks import check_random_terms
from ordstat.rows.model_frame import ModelFrame, model_frame
from ordstat.rows.non_answer_checks import check_subset, with_non_answers
from ordstat.rows.partitions.frame import partitioned_frame
from ordstat.rows.partitions.selection import Selection, check_named
from ordstat.rows.partitions.table import Partitions
from ordstat.rows.partitions.training import read_partition_condition
from ordstat.rows.subset import read_subset, spelt_as_in_subset
from ordstat.rows.transitions.frame import (
    TransitionFrame,
    history_columns,
    transition_frame,
)
from ordstat.surveys.design import read_design
from ordstat.system.arrays import Floats


class Settled(NamedTuple):
    """What an earlier reading decided. With it, codes and weights are not questioned again."""

    formula: Formula | None = None
    levels: Levels | None = None


class Namespace(NamedTuple):
    """What the names in a specification's texts refer to, beside the table's columns."""

    variables: Mapping[str, Any]
    of_subset: Mapping[str, Any] | None = None
    """The subset's variables, if they are others."""
    previous: Formula | None = None
    """The formula that a dot stands for, in an update."""

    @property
    def subset_variables(self) -> Mapping[str, Any]:
        return self.variables if self.of_subset is None else self.of_subset


_ReadPlan = Callable[[pd.DataFrame, list[str]], tuple[Formula, Model, Plan]]
"""From a table, and its columns that a dot leaves out, to what is to be fitted."""


def read_analysis(
    specification: Specification,
    namespace: Namespace,
    settled: Settled | None = None,
    *,
    takes_partitions: bool = False,
) -> Analysis:
    """Check a specification, and take copies of it that the user's later edits cannot reach.

    A Dask frame is refused unless the caller `takes_partitions`, whose frame is only a sample.
    """
    is_swapped = not isinstance(specification.formula, str)
    if is_swapped and isinstance(specification.data, str):
        raise FormulaError(
            'The formula comes first, then the data: fit("y ~ x", data).'
        )
    if specification.survey and specification.cluster is None:
        # The design gives the errors.
        specification = replace(specification, robust=None)
    specification = replace(specification, grid=copy.deepcopy(specification.grid))
    capabilities.check_conflicts(capabilities.features_asked(specification))
    if (transitions := specification.transitions) and specification.cluster is None:
        robust = with_cluster(specification.robust, transitions.subject)
        specification = replace(specification, robust=robust)
    read_plan = partial(_read_plan, specification, namespace, settled)
    if takes_partitions and is_partitioned(specification.data):
        return _over_partitions(specification, namespace, read_plan)

    def read(table: Any) -> Analysis:
        return _in_memory(
            replace(specification, data=table), namespace, settled, read_plan
        )

    if specification.has_tables:
        first, *others = specification.data
        analyses = [read(first)]
        with silenced():  # the others would repeat the first one's warnings
            analyses += map(read, others)
        analysis = pooling.stacked(analyses)
    else:
        analysis = read(specification.data)
    if settled is None and not specification.impute:
        if not specification.has_tables:
            pooling.check_not_long(analysis)
        check_represented(analysis)
    return analysis


def _read_plan(
    specification: Specification,
    namespace: Namespace,
    settled: Settled | None,
    table: pd.DataFrame,
    not_predictors: list[str],
) -> tuple[Formula, Model, Plan]:
    not_predictors = [*not_predictors, *_undotted(specification, table, settled)]

    def read(text: str, relative_to: Formula | None) -> Formula:
        formula = read_formula(
            text,
            table,
            namespace.variables,
            not_predictors=not_predictors,
            previous=relative_to,
            nominal=specification.nominal,
            scale=specification.scale,
        )
        if settled is None:
            return with_non_answers(formula, table)
        return formula.choosing_rows_as(settled.formula) if settled.formula else formula

    base, model = read(specification.formula, namespace.previous), specification.model
    has_lost_groups = (
        namespace.previous and namespace.previous.random and not base.random
    )
    if has_lost_groups and has_quadrature(model):
        model = model.with_options({"quadrature": None})
    plan = make_plan(
        replace(specification, model=model), base, lambda text: read(text, base)
    )
    features = capabilities.features_asked(specification)
    if plan.is_tuned and settled is None:  # a calibrated rule is not tuned again
        features["tuning"] = ""
    if is_interval(base.response) and possibly_filled(table, base.columns):
        features["imputed"] = ""
    if has_guarantee(plan.first.rule):
        features["guarantee"] = ""
    for each in plan.candidates:
        of_model = capabilities.features_of_model(each.model, each.formula)
        capabilities.check(features | of_model, each.model)
    check_quadrature(plan)
    check_penalty(plan)
    return base, model, plan


def _undotted(
    specification: Specification, table: pd.DataFrame, settled: Settled | None
) -> list[str]:
    """Return the columns of the subset and the clusters, which a dot leaves out."""
    subset, cluster = specification.subset, specification.cluster
    if isinstance(cluster, pd.Series):
        is_column = cluster.name in table and cluster.equals(table[cluster.name])
        cluster = str(cluster.name) if is_column else None
    # A dot keeps the clusters if it stood for them before they were declared.
    earlier = settled.formula.predictor_columns if settled and settled.formula else []
    names = [subset] if isinstance(subset, str) else []
    if isinstance(cluster, str) and cluster not in earlier:
        names.append(cluster)
    return names


def _in_memory(
    specification: Specification,
    namespace: Namespace,
    settled: Settled | None,
    read_plan: _ReadPlan,
) -> Analysis:
    is_fresh, weights = settled is None, specification.weights
    table = spelt_as_typed(
        as_frame(specification.data, copy=True), specification, namespace
    )
    subset, inside = None, None
    if specification.subset is not None:
        earlier = settled.formula if settled else None
        weighing = weights if earlier is None or earlier.weighs_subset else None
        subset = read_subset(
            specification.subset, table, namespace.subset_variables, weighing
        )
        inside = subset.is_inside
    counts = read_weights(weights, table, used=inside)
    of_weights, sampling, design = weights_columns(weights, counts, table), None, None
    if specification.survey:
        design = read_design(specification.survey, table, inside, check=is_fresh)
        of_weights, sampling = design.columns, design.weights
    elif (given := specification.sampling_weights) is not None:
        sampling = read_weights(given, table, "sampling_weights", inside)
        of_weights += weights_columns(given, sampling, table)
    transitions, header = specification.transitions, table
    if transitions:
        added = history_columns(transitions, specification.formula, namespace.previous)
        header = table.assign(**dict.fromkeys(added, np.nan))
        of_weights = [*of_weights, added[-1], transitions.subject]
    formula, model, plan = read_plan(header, of_weights)
    condition = subset.condition if subset else None
    if subset and condition and is_fresh:
        check_subset(condition, table, subset.is_inside, formula)
    rows = slice(None) if inside is None else inside
    data = complete = table if inside is None else table[inside]
    if specification.impute:
        its_gaps = gaps.predictor_gaps(plan.formulas, data)
        complete = gaps.with_stand_ins(plan.formulas, data, its_gaps)
    sampling_of_rows = None if sampling is None else sampling[rows]
    levels = settled.levels if settled and settled.levels else specification.levels

    def frame_of(
        formulas: Sequence[Formula], given: pd.DataFrame, is_counted: Any, known: Any
    ) -> ModelFrame:
        return model_frame(
            formulas,
            given,
            counts[rows] * is_counted,
            levels if known is None else known,
            sampling_of_rows,
            check=is_fresh,
            doubted_weights=weights
            if is_fresh and not specification.are_counts
            else None,
        )

    frame: ModelFrame
    if transitions:
        frame = transition_frame(
            transitions, plan.formulas, data, frame_of, check=is_fresh
        )
    else:
        frame = frame_of(plan.formulas, complete, True, None)
    frame = replace(frame, subset=subset) if subset else frame
    for each in plan.formulas:
        frame.design(each, check=True)
        if each.random:
            check_random_terms(frame.model_rows(each, specification.seed)[1])
    copied = replace(
        specification,
        formula=formula.text,
        data=table,
        model=model,
        levels=None if specification.levels is None else frame.levels.labels,
        weights=_copied(weights, counts),
        sampling_weights=_copied(specification.sampling_weights, sampling),
        subset=specification.subset if condition else inside,
    )
    variables = condition.captured if condition else {}
    survey = design and design.on_rows(frame.table_rows)
    plan = with_usual_rule(plan, specification, len(frame.levels))
    analysis = Analysis(copied, formula, plan, frame, variables, survey)
    if isinstance(frame, TransitionFrame) and frame.n_missed:
        for candidate in plan.candidates:
            of_model = capabilities.features_of_model(
                candidate.model, candidate.formula
            )
            capabilities.check_conflicts(analysis.features_of_rows | of_model)
    if not specification.impute:
        return analysis
    analysis.require("impute")
    frame = gaps.incomplete_frame(
        analysis, data, its_gaps, sampling_of_rows, check=is_fresh
    )
    return replace(analysis, frame=frame)


def _copied(weights: Any, values: Floats | None) -> Any:
    if isinstance(weights, pd.Series):
        return weights.copy()
    return weights if weights is None or isinstance(weights, str) else np.array(values)


def _over_partitions(
    specification: Specification, namespace: Namespace, read_plan: _ReadPlan
) -> Analysis:
    table, subset = specification.data, specification.subset
    if isinstance(subset, str):
        table = spelt_as_in_subset(table, subset, namespace.subset_variables)
    partitions = Partitions(spelt_as_typed(table, specification, namespace))
    header, cluster = partitions.empty, specification.cluster
    weights, sampling = specification.weights, specification.sampling_weights
    check_named(
        header,
        cluster=cluster,
        weights=weights,
        sampling_weights=sampling,
        subset=subset,
    )
    condition = read_partition_condition(subset, header, namespace.subset_variables)
    formula, model, plan = read_plan(header, specification.named_columns)
    levels = specification.levels
    levels = None if levels is None else given_labels(levels)
    frame = partitioned_frame(
        plan.first.formula,
        partitions,
        Selection(weights, sampling, cluster, subset, condition),
        levels,
        specification.seed,
        are_counts=specification.are_counts,
    )
    copied = replace(specification, formula=formula.text, model=model, levels=levels)
    plan = with_usual_rule(plan, specification, len(frame.levels))
    return Analysis(
        copied, formula, plan, frame, condition.captured if condition else {}
    )


def spelt_as_typed(
    table: Any, specification: Specification, namespace: Namespace
) -> Any:
    """Return the table, with its columns in the letter case in which the user names them."""
    names = specification.named_columns
    names += namespace.previous.columns if namespace.previous else []
    for text in (specification.formula, specification.nominal, specification.scale):
        if isinstance(text, str):
            names += columns_meant(text, table, namespace.variables)
    return columns_spelt_as(table, names)
