"""Refusing a model that tables from ``impute`` would bias, as their equations lacked a part."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.later_columns import Origin, origins, recoded_from
from ordstat.data.frames import column_of
from ordstat.data.imputed import imputed_in
from ordstat.errors import DataError, OrdstatError, listed, shown
from ordstat.formula.by_cut import without_shapes
from ordstat.formula.complete_cases import clean_columns
from ordstat.formula.evaluation import Evaluator
from ordstat.formula.factors import without_contrast
from ordstat.formula.groups import lies_within
from ordstat.formula.nominal_terms import columns_in
from ordstat.formula.syntax import Node
from ordstat.imputation.derived import NEARLY_LINEAR, follows_from, squares_left
from ordstat.inference.term_tests import term_label
from ordstat.models.likelihood.regressions import Multinomial
from ordstat.models.registry import MODELS
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Bools, Floats, Ints

_WITH_MORE = "impute=ordstat.Impute(20, predictors=[...])"
_MATTERS_BELOW = 1e-3  # a p-value


TOLD_A_MODEL = "a model"
"""Among what tables honour, this shows that they have no parts but those that are named."""


class Part(NamedTuple):
    """Something in a model that goes beyond main effects in independent rows."""

    text: str
    is_lost: bool
    """Whether plain equations, as the tables' mark describes them, misrepresent it."""


class _Imputed(NamedTuple):
    """What the mark of some tables says of one model's columns."""

    mark: dict[str, set[str]]
    outcome: set[str]
    filled: set[str]
    """The model's columns that were imputed, or that were made or renamed from such."""
    numbers: set[str]
    free: set[str]
    """The arm of tables that were imputed apart, or a column that came later and may be one."""
    origins: dict[str, Origin]
    """Those of the model's later columns that are the same in every table."""

    @classmethod
    def of(cls, analysis: Analysis) -> "_Imputed":
        frame, formula = analysis.frame, analysis.formula
        mark = {role: set(names) for role, names in imputed_in(frame.data).items()}
        names = {*formula.response.columns, *formula.predictor_columns}
        later = set(formula.columns) - mark["known"]
        derived = {name for name in later & names if _changes(frame, name).any()}
        numbers = {
            name for name in derived if column_of(frame.data, name).dtype.kind in "fiu"
        }
        # In one table, nothing shows which columns were made from imputed values.
        steady = sorted(later & names - derived) if frame.n_tables > 1 else []
        found = origins(frame.one_table.data, steady)
        bound = {name for name in found if found[name] not in ("arm", "untold")}
        return cls(
            mark,
            set(formula.response.columns),
            mark["filled"] & names | derived,
            mark["numbers"] | numbers,
            mark["within"] | later - derived - bound,
            found,
        )

    def touch(self, columns: set[str]) -> bool:
        """Whether an effect of these columns on the outcome rests on imputed values."""
        return bool(self.filled & (columns | self.outcome))


def _changes(frame: ModelFrame, name: str) -> Bools:
    """Flag where the later tables differ from the first in a column."""
    codes = pd.factorize(column_of(frame.data, name))[0].reshape(frame.n_tables, -1)
    return np.asarray(codes[1:] != codes[0])


def parts_of(analysis: Analysis) -> list[Part]:
    return _parts(analysis, _Imputed.of(analysis))


def _parts(analysis: Analysis, imputed: _Imputed) -> list[Part]:
    kinds = _parts_of_terms, _parts_by_rank, _parts_of_sample
    return sorted(part for kind in kinds for part in kind(analysis, imputed))


def _parts_of_terms(analysis: Analysis, imputed: _Imputed) -> Iterator[Part]:
    formula, frame = analysis.formula, analysis.frame
    for term in {without_shapes(t) for terms in formula.parts.values() for t in terms}:
        if len(term) > 1:
            crossed = [node for node in term if not set(node.columns) <= imputed.free]
            label = term_label(tuple(sorted(term, key=lambda node: node.label)))
            is_lost = len(crossed) > 1 and imputed.touch(columns_in(crossed))
            yield Part(f"the interaction {label}", is_lost)
    for node in _curves(analysis):
        columns = set(node.columns)
        is_number = len(columns - imputed.free) > 1 or bool(columns & imputed.numbers)
        yield Part(f"the term {node.label}", is_number and imputed.touch(columns))
    for name in imputed.origins:
        others = imputed.mark["numbers"].intersection(formula.predictor_columns)
        for source in recoded_from(frame.one_table.data, name, sorted(others)):
            yield Part(
                f"the curve that {name} adds to {source}", imputed.touch({source})
            )
    for name in imputed.mark["numbers"].intersection(formula.predictor_columns):
        if frame.columns[name].dtype.kind != "f" and frame.columns[name].nunique() > 2:
            yield Part(f"{name} as a factor", imputed.touch({name}))


def _parts_by_rank(analysis: Analysis, imputed: _Imputed) -> Iterator[Part]:
    formula, outcome = analysis.formula, imputed.outcome
    is_multinomial = isinstance(analysis.plan.first.model, Multinomial)
    nominal = formula.terms if is_multinomial else formula.nominal
    for part, terms in (("nominal", nominal), ("scale", formula.scale)):
        for term in terms:
            columns = columns_in(term)
            is_lost = imputed.touch(columns) and not columns <= imputed.free
            if is_lost and part == "nominal" and not imputed.mark["honoured"]:
                # Plain equations treat the outcome by its levels, unless it has an order.
                if outcome & imputed.filled:
                    is_lost = bool(
                        outcome & (imputed.numbers | imputed.mark["ordered"])
                    )
                else:
                    doubted = (
                        imputed.filled & columns if outcome & imputed.numbers else set()
                    )
                    ranks = analysis.frame.one_table.ranks
                    is_lost = any(
                        _bend_over(ranks, each)
                        for each in _as_numbers(analysis, doubted)
                    )
            yield Part(
                f"the {part} effect of {term_label(without_shapes(term))}", is_lost
            )


def _parts_of_sample(analysis: Analysis, imputed: _Imputed) -> Iterator[Part]:
    frame, mark = analysis.frame.one_table, imputed.mark
    # A later column may come from reshaping a table that had a row for each group.
    filled = imputed.filled & mark["filled"]
    values = [pd.factorize(column_of(frame.data_in_use, name))[0] for name in filled]
    for text, names, codes in _groupings(analysis):
        is_known = (
            bool(names)
            and names <= (mark["sources"] - mark["numbers"]) | mark["unique"]
        )
        is_lost = not (is_known or all(lies_within(codes, each) for each in values))
        # A survey always has units, and numeric codes did take part. They count if they matter.
        if is_lost and (analysis.survey or (names and names <= mark["sources"])):
            doubted = filled & imputed.outcome if analysis.survey else filled
            is_lost = any(
                _differ_between(codes, each) for each in _as_numbers(analysis, doubted)
            )
        yield Part(text, is_lost)
    for random in analysis.formula.random:
        for slope in random.slopes:
            is_touched = bool(filled & (columns_in(slope) | imputed.outcome))
            is_lost = is_touched and not set(random.group) <= mark["unique"]
            yield Part(f"the random slope of {term_label(slope)}", is_lost)
    if filled and frame.subset and not frame.subset.is_inside.all():
        condition = frame.subset.condition
        is_apart = condition and set(condition.response.columns) <= mark["within"]
        yield Part(
            "the subset's own slopes", not is_apart and _subset_matters(analysis)
        )
    if frame.weighting.sampling is not None:
        yield Part("the sampling weights", bool(filled) and _weights_matter(analysis))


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
                squares_left(np.column_stack(columns), ranks)
                > (1 - NEARLY_LINEAR) * len(ranks) * ranks.var()
            ):
                yield node


def _ranked(column: "pd.Series[Any]") -> Floats:
    return np.asarray(stats.rankdata(pd.factorize(column, sort=True)[0]))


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
    count, line = len(np.unique(ranks)), squares_left(ranks[:, None] * 1.0, values)
    return _is_gain(line, _squares_within(ranks, values), count - 2, len(ranks) - count)


def _weights_matter(analysis: Analysis) -> bool:
    frame = analysis.frame.one_table
    x = frame.design(analysis.formula)[1].matrix
    return _slopes_change(x, frame.ranks, frame.weighting.of_one_case)


def _subset_matters(analysis: Analysis) -> bool:
    frame, table = analysis.frame.one_table, analysis.specification.table
    assert frame.subset
    try:
        ranks = frame.response.bounds(table).exact()
        present, design = frame.design(analysis.formula)[0].apply(table[ranks >= 0])
    except OrdstatError:  # the other rows have levels or ranks of their own
        return False
    rows = np.flatnonzero(ranks >= 0)[present]
    return _slopes_change(
        design.matrix, ranks[rows], 1.0 * frame.subset.is_inside[rows]
    )


def _slopes_change(x: Floats, ranks: Ints, values: Floats) -> bool:
    """Whether the slopes plainly change with some values, as DuMouchel and Duncan (1983) test."""
    y, plain = np.asarray(stats.rankdata(ranks)), np.column_stack([x, values])
    both = np.hstack([plain, (x - x.mean(axis=0)) * values[:, None]])
    sums = squares_left(plain, y), squares_left(both, y)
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
    imputed = _Imputed.of(analysis)
    filled = sorted(imputed.filled, key=names.index)
    unused = {name for name, origin in imputed.origins.items() if origin == "unused"}
    unused |= set(mark["known"]).difference(mark["sources"])
    lost = [
        f"the column {name}"
        for name in names
        if name in unused and set(filled).intersection(mark["filled"]) - {name}
    ]
    if filled:
        honoured = {text.casefold() for text in mark["honoured"]}
        lost += [
            p.text
            for p in _parts(analysis, imputed)
            if p.is_lost and p.text.casefold() not in honoured
        ]
    lost += _made_from_imputed(analysis, mark)
    if lost:
        raise DataError(
            f"The imputation of {listed(filled)} did not allow for {listed(lost, most=4)}, "
            "so these tables would bias the model. Let the fit impute the data as they were "
            f"before, as below. To impute from further columns too, name them in {_WITH_MORE}."
            f"\n    {call_with_impute(to_refit or analysis)}"
        )


def _made_from_imputed(
    analysis: Analysis, mark: Mapping[str, Sequence[str]]
) -> Iterator[str]:
    """Yield the columns that hold a curve or a product of an imputed predictor."""
    frame, names = analysis.frame, analysis.formula.predictor_columns
    changes = {name: _changes(frame, name) for name in names}
    for name in (name for name in names if changes[name].any()):
        sources = [
            each
            for each in names
            if each != name
            and each in mark["filled"]
            and (changes[each] & changes[name]).sum() > changes[name].sum() / 4
        ]
        if not sources:
            continue
        if name in mark["known"]:
            table = frame.one_table.data[changes[name].sum(axis=0) == 0]
            is_made = follows_from(
                pd.DataFrame(clean_columns(table, names)), name, sources
            )
        else:
            is_made = np.any([changes[each] for each in sources], axis=0)[
                changes[name]
            ].all()
        if is_made:
            yield f"the way in which {name} follows from {listed(sources)}"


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
