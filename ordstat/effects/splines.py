"""A spline as papers report it: the contrast of its column's quartiles, and two tests.

Its coefficients mean nothing one by one. The tests are Wald's, and take in the terms that
contain the spline's, as ``anova`` does in R's rms.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.effects.margins import Population
from ordstat.effects.outcomes import LATENT
from ordstat.effects.scenarios import scenarios_of
from ordstat.errors import OrdstatError
from ordstat.formula.by_cut import without_shape
from ordstat.formula.coding import Coding
from ordstat.formula.evaluation import Evaluator
from ordstat.formula.nominal_terms import columns_in
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import basis_name
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.covariance import estimable
from ordstat.system.arrays import Floats

_POINTS = 101
_EXACT_WITHIN = 1e-7
SPLINE_COLUMNS = [
    *("kind", "place", "spline", "low", "high"),
    *("estimate", "std_error", "tested_error", "df", "p_value"),
]


class Curve(NamedTuple):
    """A spline's basis along its column's range."""

    ends: tuple[float, float]
    """The two values to compare."""
    basis: Floats
    """Its last two rows are at the `ends`."""
    argument: Floats
    """What the spline is of, such as log(age) in ``ns(log(age), 3)``."""


class _Member(NamedTuple):
    """A parameter, with the column that it takes of each variable of its term."""

    place: int
    columns: dict[Node, int]


@dataclass(frozen=True)
class _Term:
    """One term's parameters at one rank or threshold."""

    section: tuple[Any, ...]
    codings: Sequence[Coding]
    members: list[_Member]

    @property
    def nodes(self) -> list[Node]:
        return [without_shape(coding.variable) for coding in self.codings]

    def runs(self, along: Sequence[Node]) -> list[list[_Member]]:
        """Group the parameters that differ only in their columns of these variables."""
        runs: dict[Any, list[_Member]] = {}
        for member in self.members:
            others = tuple(v for k, v in member.columns.items() if k not in along)
            runs.setdefault(others, []).append(member)
        return list(runs.values())


def spline_nodes(fitted: FittedModel) -> list[Node]:
    """Return the splines and polynomials of one column that no plainer term overlaps."""
    terms = [term for part in fitted.recipe.codings.values() for term in part]
    nodes = [[without_shape(coding.variable) for coding in term] for term in terms]
    widths = {without_shape(c.variable): len(c.suffixes) for t in terms for c in t}

    def stands_alone(node: Node) -> bool:
        """In ``x + ns(x, 3)``, neither term is the whole effect of x."""
        own = [columns_in(term) for term in nodes if node in term]
        return not any(
            node not in term and columns_in(term) in own for term in nodes
        ) and all(
            set(node.columns).isdisjoint(other.columns)
            for term in nodes
            for other in term
            if node in term and other != node
        )

    return [
        node
        for node, width in widths.items()
        if width > 1
        and basis_name(node)
        and len(node.columns) == 1
        and stands_alone(node)
    ]


@once_for_each_fit
def spline_effects(fit: FittedAnalysis) -> pd.DataFrame | None:
    """Return a row for each contrast and test, if there are splines and it can tell.

    The columns are ``kind`` ("contrast", "overall" or "nonlinear"), the ``place`` of the first
    parameter that it stands for, its ``spline`` with the ``low`` and ``high`` values compared,
    and the numbers. A test has its own degrees of freedom in ``df``.
    """
    if fit.stored.splines is not None or not (fit.training and fit.has_coefficients):
        return fit.stored.splines
    if not (nodes := spline_nodes(fit.fitted)):
        return None
    population = scenarios_of(fit, None, None, 0.05, LATENT).population
    curves = {node: curve for node in nodes if (curve := _curve(population, node))}
    terms = list(_terms(fit.fitted))
    rows: list[dict[str, Any]] = []
    for term in terms:
        if splines := [node for node in term.nodes if node in curves]:
            results = (
                *_contrasts(term, {node: curves[node] for node in splines}, fit),
                *_tests(term, terms, splines, curves, fit),
            )
            low, high = curves[splines[0]].ends
            keys = {"spline": splines[0].label, "low": low, "high": high}
            rows += (result | keys for result in results)
    return pd.DataFrame(rows, columns=SPLINE_COLUMNS) if rows else None


def _curve(population: Population, node: Node) -> Curve | None:
    (name,), recipe = node.columns, population.fitted.recipe
    values = population.observed[name].dropna().to_numpy()
    if values.dtype.kind != "f":
        return None
    ends = population.quartiles(name)
    if ends[0] == ends[1]:
        ends = np.array([values.min(), values.max()])
    spread = np.quantile(values, np.linspace(0, 1, _POINTS))
    grid = np.concatenate([spread, np.linspace(spread[0], spread[-1], _POINTS), ends])
    evaluator = Evaluator(
        {name: pd.Series(grid, name=name)}, recipe.formula, recipe.memory
    )
    try:
        basis = evaluator.variable(node).to_numpy(float)
        argument = evaluator.variable(evaluator.by_row_arguments(node)[0]).to_numpy(
            float
        )
    except OrdstatError:  # it has no value between those in the data
        return None
    is_defined = np.isfinite(basis).all(axis=1)
    if not is_defined[-2:].all():
        return None
    return Curve((ends[0], ends[1]), basis[is_defined], argument[is_defined])


def _terms(fitted: FittedModel) -> Iterator[_Term]:
    for part, terms in fitted.recipe.codings.items():
        spans = fitted.recipe.columns_by_term(part).values()
        for codings, span in zip(terms, spans, strict=True):
            nodes = [without_shape(coding.variable) for coding in codings]
            shape = tuple(len(coding.suffixes) for coding in codings)
            sections: dict[Any, list[_Member]] = {}
            for place, each in enumerate(fitted.parameters):
                if each.part == part and each.column in span:
                    columns = np.unravel_index(span.index(each.column or 0), shape, "F")
                    member = _Member(
                        place, dict(zip(nodes, map(int, columns), strict=True))
                    )
                    sections.setdefault(each._replace(column=None), []).append(member)
            yield from (_Term(key, codings, each) for key, each in sections.items())


def _solved(columns: Floats, targets: Floats) -> Floats | None:
    """Express the targets in these columns and a constant, if that can be done exactly."""
    columns, targets = (each - each.mean(axis=0) for each in (columns, targets))
    sizes = np.linalg.norm(columns, axis=0).clip(min=1e-300)
    weights = np.linalg.lstsq(columns / sizes, targets, rcond=None)[0]
    gaps = abs(columns / sizes @ weights - targets)
    is_exact = (gaps <= _EXACT_WITHIN * abs(targets).max(axis=0)).all()
    return (weights.T / sizes).T if is_exact else None


def _contrasts(
    term: _Term, curves: Mapping[Node, Curve], fit: FittedAnalysis
) -> Iterator[dict[str, Any]]:
    values, variance = fit.parametric.values, fit.variance
    for run in term.runs(list(curves)):
        row: Floats = np.zeros((1, len(values)))
        for place, columns in run:
            row[0, place] = math.prod(
                np.diff(curve.basis[-2:, columns[node]])[0]
                for node, curve in curves.items()
            )
        for node, curve in curves.items():  # a dropped column may have been needed
            kept = sorted({member.columns[node] for member in run})
            if _solved(curve.basis[:, kept], curve.basis) is None:
                row[:] = np.nan
        row = estimable(row, variance.covariance)
        tested, df = variance.tested(row, is_curved=False)
        yield {
            "kind": "contrast",
            "place": run[0].place,
            "estimate": (row @ values).item(),
            "std_error": variance.errors(row).item(),
            "tested_error": tested.item(),
            "df": np.nan if df is None else df.item(),
        }


def _tests(
    term: _Term,
    terms: Sequence[_Term],
    splines: Sequence[Node],
    curves: Mapping[Node, Curve],
    fit: FittedAnalysis,
) -> Iterator[dict[str, Any]]:
    values, variance = fit.parametric.values, fit.variance
    relatives = [
        other
        for other in terms
        if other.section == term.section
        and columns_in(term.nodes) <= columns_in(other.nodes)
    ]
    places = [member.place for other in relatives for member in other.members]
    hypotheses = {"overall": _on_places(np.eye(len(places)), places, len(values))}
    if len(splines) == 1:
        runs = (other.runs(splines) for other in relatives if splines[0] in other.nodes)
        bends = [
            _bends(run, splines[0], curves, len(values))
            for run in itertools.chain(*runs)
        ]
        if len(known := [each for each in bends if each is not None]) == len(bends):
            hypotheses["nonlinear"] = np.vstack(known)
    for kind, rows in hypotheses.items():
        yield {
            "kind": kind,
            "place": term.members[0].place,
            **_joint(variance, values, rows),
        }


def _bends(
    run: Sequence[_Member], node: Node, curves: Mapping[Node, Curve], size: int
) -> Floats | None:
    """Return the combinations that are zero if the curve is straight, provided that it can be."""
    basis = curves[node].basis[:, [member.columns[node] for member in run]]
    if (line := _solved(basis, curves[node].argument)) is None:
        return None
    sizes = basis.std(axis=0)
    rows = linalg.null_space((line * sizes)[None]).T * sizes
    rows[abs(rows) < _EXACT_WITHIN * sizes] = 0
    return _on_places(rows, [member.place for member in run], size)


def _on_places(rows: Floats, places: Sequence[int], size: int) -> Floats:
    spread = np.zeros((len(rows), size))
    spread[:, places] = rows
    return spread


def _joint(variance: Variance, values: Floats, rows: Floats) -> dict[str, float]:
    test = variance.joint(rows @ values, rows)
    return {"df": test.df, "p_value": test.p_value}
