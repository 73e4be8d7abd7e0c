"""Reading an analysis again with changes: a user's, or those that ordstat makes to refit."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.random_effects import Random, check_random
from ordstat.analysis.reading import Namespace, Settled, read_analysis
from ordstat.analysis.separate_test import (
    check_not_filled_from_response,
    check_test_table,
    is_table,
)
from ordstat.analysis.specification import BY_ROW, LeftOut, Specification
from ordstat.data.frames import as_frame, column_of, stacked
from ordstat.data.ranks.levels import Levels
from ordstat.data.spelling import are_words, columns_spelt_as, labels_spelt_as
from ordstat.errors import DataError, OptionError, UnsupportedError, option
from ordstat.formula.by_cut import is_by_cut, shape_node
from ordstat.formula.scope import UNTRUSTED, for_update
from ordstat.formula.terms import Formula
from ordstat.inference.variance.choice import with_cluster
from ordstat.interval_rules.rules import Rule
from ordstat.resampling.cases import Cases
from ordstat.resampling.parts import Part
from ordstat.resampling.schemes import Scheme
from ordstat.resampling.tuning import Choice, grid_points
from ordstat.rows.transitions.frame import TransitionFrame
from ordstat.rows.transitions.history import with_history


def updated(
    specification: Specification,
    formulas: Sequence[Formula],
    subset_variables: Mapping[str, Any],
    changes: Mapping[str, Any],
    caller: Mapping[str, Any],
    *,
    takes_partitions: bool,
) -> Analysis:
    """Read the rows afresh, with a user's changes.

    `formulas` are those that the specification had. In a new one, a dot stands for the first.
    """
    namespace = Namespace(
        _variables_for(changes, caller, formulas),
        caller if "subset" in changes else subset_variables,
        formulas[0] if "formula" in changes else None,
    )
    changed = specification.updated(changes)
    return read_analysis(changed, namespace, takes_partitions=takes_partitions)


def updated_analysis(
    analysis: Analysis,
    changes: Mapping[str, Any],
    caller: Mapping[str, Any],
    *,
    takes_partitions: bool = False,
) -> Analysis:
    formulas = [analysis.formula, *analysis.plan.formulas]
    variables = analysis.subset_variables
    return updated(
        analysis.specification,
        formulas,
        variables,
        changes,
        caller,
        takes_partitions=takes_partitions,
    )


def refitted(
    analysis: Analysis, changed: Specification, *, keeps_ranks: bool = True
) -> Analysis:
    """Read a specification that ordstat itself has changed, keeping what was settled.

    Its text may come from a stranger's file, so it sees none of the caller's variables.
    """
    formula, before = analysis.formula, analysis.specification
    variables = ChainMap({}, *(f.captured for f in (formula, *analysis.plan.formulas)))
    is_rewritten = changed.formula != before.formula
    namespace = Namespace(
        variables, analysis.subset_variables, formula if is_rewritten else None
    )
    levels = analysis.frame.levels if keeps_ranks else None
    again = read_analysis(changed, namespace, Settled(formula, levels))
    return replace(again, random=analysis.random)


def restored(
    specification: Specification,
    formula: Formula,
    changes: Mapping[str, Any],
    caller: Mapping[str, Any],
    levels: Levels | None = None,
) -> Analysis:
    """Read a saved specification. `changes` give it the data, and other things left out."""
    of_rows = ("data", *BY_ROW, "cluster", "survey")
    given = {name: changes[name] for name in of_rows if name in changes}
    data = given.pop("data")
    specification = replace(specification.updated(given), data=data)
    if isinstance(specification.subset, LeftOut):
        raise DataError(
            "The fit's subset= named single rows or groups, so it was left out with the rows. "
            "Pass subset= again, or subset=None to use every row."
        )
    for name in (*BY_ROW, "cluster"):
        if isinstance(getattr(specification, name), LeftOut):
            raise DataError(
                f"The fit's {name}= was an array, which was left out with the rows. Fit the "
                "model anew, and name a column or save with rows=True."
            )
    namespace = Namespace(formula.captured, caller if "subset" in changes else None)
    return read_analysis(specification, namespace, Settled(formula, levels))


def _variables_for(
    changes: Mapping[str, Any],
    caller: Mapping[str, Any],
    formulas: Sequence[Formula],
) -> Mapping[str, Any]:
    """Return the variables that `formulas` are read against when an update reads them again.

    What is typed anew sees the caller's as they are now, and the rest as they were.
    """
    earlier = [each.captured for each in formulas]
    texts = [changes.get(option) for option in ("formula", "nominal", "scale")]
    texts += [point.get("formula") for point in grid_points(changes.get("grid"))]
    present = for_update(caller, formulas[0].captured, texts)
    shapes = _shape_variables(formulas[0], present, "nominal" in changes)
    if "formula" in changes or changes.get("grid") is not None:
        return ChainMap(shapes, present, *earlier)
    typed = {UNTRUSTED: present[UNTRUSTED]} if UNTRUSTED in present else {}
    return ChainMap(shapes, typed, *earlier, present)


def _shape_variables(
    formula: Formula, present: Mapping[str, Any], is_typed_anew: bool
) -> dict[str, Any]:
    """Return the variables in the shapes of ``by_cut``, which change only with ``nominal=``."""
    shapes = (shape_node(call) for call in formula.variables if is_by_cut(call))
    names = {n.value for shape in shapes for n in shape.walk() if n.kind == "external"}
    source = present if is_typed_anew else formula.captured
    return {name: source[name] for name in names if name in source}


def asking(analyses: Mapping[str, Analysis], random: Random) -> dict[str, Analysis]:
    """Give the analyses the option ``random=``, which at least one must be able to take."""
    check_random(random, (f for each in analyses.values() for f in each.plan.formulas))
    return {name: replace(each, random=random) for name, each in analyses.items()}


def with_rule(specification: Specification, rule: Rule) -> Specification:
    """Return the specification with another rule, in place of any grid of beta too."""
    points = grid_points(specification.grid)
    kept = {tuple((k, id(v)) for k, v in p.items() if k != "beta"): p for p in points}
    grid = [{k: [v] for k, v in p.items() if k != "beta"} for p in kept.values()]
    return specification.updated({"rule": rule, "grid": None if grid == [{}] else grid})


def on_part(analysis: Analysis, choice: Choice, part: Part) -> Analysis:
    """Return the analysis of some rows, with the hyper-parameters chosen for them."""
    chosen, frame = analysis.plan.chosen(choice), analysis.frame
    whole, data = analysis.specification, frame.data.iloc[frame.rows[part.rows]]
    if whole.transitions:
        raise UnsupportedError(
            "A split's rows leave out the states that they follow, so it has no fit of its "
            "own. Fit the subjects that you want, with " + option("subset") + "."
        )
    # Some of a survey's units are not a sample by its design, so they become clusters.
    weights, sampling, robust = whole.weights, whole.sampled_by, whole.robust
    if isinstance(weights, str):
        data = data.assign(**{weights: part.counts})
    elif weights is not None:
        weights = pd.Series(part.counts, data.index)
    if not isinstance(sampling, str | None):
        sampling = frame.weighting.take(part.rows).sampling
    codes = analysis.cluster_codes()
    if codes is not None and not isinstance(analysis.cluster, str):
        robust = with_cluster(robust, codes[part.rows])
    changed = replace(
        whole,
        formula=chosen.formula.written_out,
        data=data,
        model=chosen.model,
        levels=frame.levels.labels,
        weights=weights,
        sampling_weights=sampling,
        survey=None,
        subset=None,
        rule=chosen.rule.uncalibrated,
        grid=None,
        robust=robust,
    )
    return refitted(analysis, changed, keeps_ranks=False)


def _spelt_as_in(analysis: Analysis, test: pd.DataFrame) -> pd.DataFrame:
    """Give a separate test table the letter case of the data's columns, ranks and levels."""
    frame, response = analysis.frame, analysis.formula.response
    test = columns_spelt_as(test, map(str, frame.data.columns)).copy(deep=False)
    factors = frame.design(analysis.formula)[0].levels_of_columns
    labels = {name: levels for name, levels in factors.items() if are_words(levels)}
    if response.kind == "column":
        labels[response.value] = frame.levels.labels
    for name in labels.keys() & set(test.columns):
        test[name] = labels_spelt_as(column_of(test, name), labels[name])
    return test


def for_scheme(analysis: Analysis, scheme: Scheme) -> tuple[Analysis, Cases]:
    """Return the analysis with any separate test table joined on, and the cases to divide."""
    frame, specification = analysis.frame, analysis.specification
    test = scheme.user_test
    analysis.require("evaluation")
    if test is not None and not isinstance(test, str) and is_table(test):
        if analysis.survey:
            raise OptionError(
                "A separate test table cannot join a survey's design. Fit the model, and pass "
                "the table to its summary() or score()."
            )
        extra = _spelt_as_in(analysis, as_frame(test))
        if isinstance(frame, TransitionFrame):
            extra = with_history(frame.schedule, extra)
        check_not_filled_from_response(extra, analysis.formula)
        weights = [specification.weights, specification.sampling_weights]
        if not all(isinstance(each, str | None) for each in weights):
            raise OptionError(
                "With a separate test table, any weights must name a column of both tables."
            )
        needed = [*analysis.formula.response.columns, *frame.columns]
        needed += [name for name in (*weights, scheme.groups) if isinstance(name, str)]
        joined = {"data": stacked(frame.data, extra, needed), "subset": None}
        analysis = refitted(analysis, specification.updated(joined), keeps_ranks=False)
        check_test_table(frame, extra, specification.weights)
        test = np.arange(len(frame.data) + len(extra)) >= len(frame.data)
    return analysis, analysis.cases(scheme.groups, test)
