"""Refusing a model that tables from ``impute`` would bias, as their equations lacked a part."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from ordstat.analysis.analysis import Analysis
from ordstat.data.frames import column_of
from ordstat.data.imputed import imputed_in
from ordstat.errors import DataError, listed, shown
from ordstat.formula.by_cut import without_shapes
from ordstat.formula.evaluation import Evaluator
from ordstat.formula.factors import without_contrast
from ordstat.formula.groups import lies_within
from ordstat.formula.nominal_terms import columns_in
from ordstat.formula.syntax import Node
from ordstat.inference.term_tests import term_label
from ordstat.models.likelihood.regressions import Multinomial
from ordstat.models.registry import MODELS
from ordstat.system.arrays import Floats, Ints

_NEARLY_LINEAR = 0.7  # the share of a variable's variance that its columns explain
_WITH_MORE = "impute=ordstat.Impute(20, predictors=[...])"
_MATTERS_BELOW = 1e-3  # a p-value


class Part(NamedTuple):
    """Something in a model that goes beyond main effects in independent rows."""

    text: str
    is_lost: bool
    """Whether plain equations, as the tables' mark describes them, misrepresent it."""


def parts_of(analysis: Analysis) -> list[Part]:
    frame, formula = analysis.frame.one_table, analysis.formula
    mark = {role: set(names) for role, names in imputed_in(frame.data).items()}
    outcome = set(formula.response.columns)
    filled = mark["filled"] & {*outcome, *formula.predictor_columns}
    # The arm of tables that were imputed apart, or a column that came later and may be one.
    free = mark["within"] | (set(formula.columns) - mark["known"])

    def is_touched(columns: set[str]) -> bool:
        return bool(filled & (columns | outcome))

    parts = []
    for term in {without_shapes(t) for terms in formula.parts.values() for t in terms}:
        if len(term) > 1:
            crossed = [node for node in term if not set(node.columns) <= free]
            label = term_label(tuple(sorted(term, key=lambda node: node.label)))
            is_lost = len(crossed) > 1 and is_touched(columns_in(crossed))
            parts.append(Part(f"the interaction {label}", is_lost))
    for node in _curves(analysis):
        columns = set(node.columns)
        is_number = len(columns - free) > 1 or bool(columns & mark["numbers"])
        parts.append(Part(f"the term {node.label}", is_number and is_touched(columns)))
    by_rank = [(term, "nominal") for term in formula.nominal]
    if isinstance(analysis.plan.first.model, Multinomial):
        by_rank = [(term, "nominal") for term in formula.terms]
    for term, part in (*by_rank, *((term, "scale") for term in formula.scale)):
        columns = columns_in(term)
        is_lost = is_touched(columns) and not columns <= free
        if is_lost and part == "nominal" and outcome & filled:
            is_lost = bool(outcome & (mark["numbers"] | mark["ordered"]))
        elif is_lost and part == "nominal":
            # An observed outcome predicted the others by its levels, unless it was a number.
            doubted = (
                _as_numbers(analysis, filled & columns)
                if outcome & mark["numbers"]
                else ()
            )
            is_lost = any(_bend_over(frame.ranks, each) for each in doubted)
        parts.append(
            Part(f"the {part} effect of {term_label(without_shapes(term))}", is_lost)
        )
    values = [pd.factorize(column_of(frame.data_in_use, name))[0] for name in filled]
    for text, names, codes in _groupings(analysis):
        is_known = (
            bool(names)
            and names <= (mark["sources"] - mark["numbers"]) | mark["unique"]
        )
        is_lost = not (is_known or all(lies_within(codes, each) for each in values))
        # A survey always has units, and numeric codes did take part. They count if they matter.
        if is_lost and (analysis.survey or (names and names <= mark["sources"])):
            doubted = _as_numbers(
                analysis, filled & outcome if analysis.survey else filled
            )
            is_lost = any(_differ_between(codes, each) for each in doubted)
        parts.append(Part(text, is_lost))
    for random in formula.random:
        for slope in random.slopes:
            is_lost = (
                is_touched(columns_in(slope))
                and not set(random.group) <= mark["unique"]
            )
            parts.append(Part(f"the random slope of {term_label(slope)}", is_lost))
    if frame.weighting.sampling is not None:
        parts.append(
            Part("the sampling weights", bool(filled) and _weights_matter(analysis))
        )
    return sorted(parts)


def _curves(analysis: Analysis) -> Iterator[Node]:
    """Yield the calls that are not one monotone, or nearly linear, stand-in for their columns."""
    frame, formula = analysis.frame.one_table, analysis.formula
    nodes = list(dict.fromkeys(without_shapes(formula.variables)))
    evaluator = Evaluator(frame.columns, formula, frame.design(formula)[0].memory)
    for node in (node for node in nodes if node.kind != "column"):
        columns = [_ranked(frame.columns[name]) for name in dict.fromkeys(node.columns)]
        if not columns[1:] and len(np.unique(columns[0])) <= 2:
            continue
        value = without_contrast(evaluator.variable(node))
        is_wide = value.ndim > 1 or (value.dtype.kind != "f" and value.nunique() > 2)
        if is_wide or any(
            set(node.columns) & set(o.columns) for o in nodes if o != node
        ):
            yield node
        elif not columns[1:]:
            steps = np.diff(_ranked(value)[np.argsort(columns[0])])
            if (steps > 0).any() and (steps < 0).any():
                yield node
        else:
            ranks = _ranked(value)
            if (
                _squares_left(np.column_stack(columns), ranks)
                > (1 - _NEARLY_LINEAR) * len(ranks) * ranks.var()
            ):
                yield node


def _ranked(column: "pd.Series[float]") -> Floats:
    return np.asarray(stats.rankdata(pd.factorize(column, sort=True)[0]))


def _squares_left(x: Floats, y: Floats) -> float:
    x, y = x - x.mean(axis=0), y - y.mean()
    return float(((y - x @ np.linalg.lstsq(x, y, rcond=None)[0]) ** 2).sum())


def _groupings(analysis: Analysis) -> Iterator[tuple[str, set[str], Ints]]:
    """Yield the words for each set of groups, its columns, and each row's group."""
    frame = analysis.frame.one_table
    for each in frame.design(analysis.formula)[1].random:
        yield (
            f"the groups of {each.grouping.name}",
            set(each.grouping.terms[0].group),
            each.codes,
        )
    if (codes := analysis.cluster_codes()) is not None:
        names = analysis.specification.unit_columns
        text = f"the groups of {':'.join(names)}" if names else "the clusters"
        yield text, set(names), codes[: len(frame.rows)]


def _as_numbers(analysis: Analysis, names: set[str]) -> Iterator[Floats]:
    return (
        _ranked(column_of(analysis.frame.one_table.data_in_use, name)) for name in names
    )


def _squares_within(codes: Ints, values: Floats) -> float:
    means = np.bincount(codes, values) / np.bincount(codes).clip(min=1)
    return float(((values - means[codes]) ** 2).sum())


def _differ_between(codes: Ints, values: Floats) -> bool:
    """Whether the groups plainly differ in their mean value."""
    count, total = len(np.unique(codes)), len(values) * values.var()
    return _is_gain(
        total, _squares_within(codes, values), count - 1, len(codes) - count
    )


def _bend_over(ranks: Ints, values: Floats) -> bool:
    """Whether the ranks' mean values plainly depart from a straight line."""
    count, line = len(np.unique(ranks)), _squares_left(ranks[:, None] * 1.0, values)
    return _is_gain(line, _squares_within(ranks, values), count - 2, len(ranks) - count)


def _weights_matter(analysis: Analysis) -> bool:
    """Whether the slopes change with the weights, by DuMouchel and Duncan's (1983) test."""
    frame = analysis.frame.one_table
    x, ranks = (
        frame.design(analysis.formula)[1].matrix,
        np.asarray(stats.rankdata(frame.ranks)),
    )
    weights = frame.weighting.of_one_case[:, None]
    plain = np.hstack([x, weights])
    both = np.hstack([plain, (x - x.mean(axis=0)) * weights])
    sums = _squares_left(plain, ranks), _squares_left(both, ranks)
    return _is_gain(*sums, x.shape[1], len(x) - both.shape[1] - 1)


def _is_gain(before: float, after: float, df: int, df_left: int) -> bool:
    if min(df, df_left, after) <= 0:
        return False
    return bool(
        special.fdtrc(df, df_left, (before - after) / df / (after / df_left))
        < _MATTERS_BELOW
    )


def check_represented(analysis: Analysis, to_refit: Analysis | None = None) -> None:
    """Refuse if the data came from ``impute``, whose equations lacked a part of this model.

    If ordstat itself made the model, the user's own is the one `to_refit`.
    """
    formula, mark = analysis.formula, imputed_in(analysis.frame.data)
    names = list(dict.fromkeys([*formula.response.columns, *formula.predictor_columns]))
    if not mark["filled"]:
        return
    filled = [name for name in names if name in mark["filled"]]
    lost = [
        f"the column {name}"
        for name in names
        if name in mark["known"]
        and name not in mark["sources"]
        and set(filled) - {name}
    ]
    if filled:
        honoured = {text.casefold() for text in mark["honoured"]}
        lost += [
            p.text
            for p in parts_of(analysis)
            if p.is_lost and p.text.casefold() not in honoured
        ]
    lost += _made_from_imputed(analysis, filled, mark["known"])
    if lost:
        raise DataError(
            f"The imputation of {listed(filled)} did not allow for {listed(lost, most=4)}, "
            "so these tables would bias the model. Let the fit impute the data as they were "
            f"before, as below. To impute from further columns too, name them in {_WITH_MORE}."
            f"\n    {call_with_impute(to_refit or analysis)}"
        )


def _made_from_imputed(
    analysis: Analysis, filled: Sequence[str], known: Sequence[str]
) -> Iterator[str]:
    """A later column that changes only with an imputed predictor is a curve or a product of it."""
    frame, changes = analysis.frame, {}
    for name in analysis.formula.predictor_columns:
        codes = pd.factorize(frame.columns[name])[0].reshape(frame.n_tables, -1)
        changes[name] = codes[1:] != codes[0]
    for name in (
        name for name, flags in changes.items() if name not in known and flags.any()
    ):
        sources = [
            each
            for each in filled
            if each in changes and (changes[each] & changes[name]).any()
        ]
        if (
            sources
            and np.any([changes[each] for each in sources], axis=0)[changes[name]].all()
        ):
            yield f"{name}, which was computed from {listed(sources)} and belongs in the formula"


def call_with_impute(analysis: Analysis) -> str:
    """Write the call that fits the model to the data as they were."""
    asked = analysis.specification
    arguments = [shown(analysis.formula.text), "data"]
    model = next(
        (shown(name) for name, each in MODELS.items() if each == asked.model), None
    )
    if asked.model != MODELS["logit"]:
        arguments.append(model or f"ordstat.models.{asked.model!r}")
    if asked.levels is not None:
        arguments.append(f"levels=[{', '.join(map(shown, asked.levels))}]")
    for name in ("nominal", "scale", "cluster", "sampling_weights", "subset"):
        if (value := getattr(asked, name)) is not None:
            arguments.append(
                f"{name}={shown(value) if isinstance(value, str) else '...'}"
            )
    if asked.survey:
        arguments.append(f"survey=ordstat.{asked.survey!r}")
    return f"ordstat.fit({', '.join(arguments)}, impute=20)"
