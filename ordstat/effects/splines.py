"""A spline as papers report it: the contrast of its column's quartiles, and two tests.

Its coefficients mean nothing one by one, and nor do those of the terms that interact with
it, which hold where its columns are 0. As in R's rms, such effects are given at the medians
instead, and Wald's tests take in the terms that contain the spline's.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.analysis.estimate import SplineEffects
from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.effects.margins import Population
from ordstat.effects.outcomes import LATENT
from ordstat.effects.scenarios import scenarios_of
from ordstat.errors import OrdstatError
from ordstat.formula.by_cut import without_shape
from ordstat.formula.coding import Coding
from ordstat.formula.evaluation import Evaluator
from ordstat.formula.smooth_terms import is_smooth
from ordstat.formula.smooths import Smooth
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import basis_name
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.covariance import estimable
from ordstat.system.arrays import Floats

_POINTS = 101
_EXACT_WITHIN = 1e-7


class Curve(NamedTuple):
    """A numeric variable along its column's range."""

    ends: tuple[float, float] | tuple[str, str]
    """The two values or levels to compare."""
    median: float
    basis: Floats
    """Its columns. The last three rows are at the median and the `ends`."""
    argument: Floats
    """What it is a function of, such as log(age) in ``ns(log(age), 3)``."""


class _Member(NamedTuple):
    """A parameter, with the column that it takes of each variable of its term."""

    place: int
    columns: dict[Node, int]


@dataclass(frozen=True)
class _Term:
    """One term's parameters at one rank or threshold."""

    section: tuple[Any, ...]
    codings: Mapping[Node, Coding]
    members: list[_Member]

    def runs(self, along: Sequence[Node]) -> list[list[_Member]]:
        """Group the parameters that differ only in their columns of these variables."""
        runs: dict[Any, list[_Member]] = {}
        for member in self.members:
            others = tuple(v for k, v in member.columns.items() if k not in along)
            runs.setdefault(others, []).append(member)
        return list(runs.values())

    def contains(self, other: "_Term") -> bool:
        return (
            self.section == other.section
            and self.codings.keys() >= other.codings.keys()
        )


@once_for_each_fit
def spline_effects(fit: FittedAnalysis) -> SplineEffects | None:
    """Return the lines that take the place of coefficients, if there are any and it can tell."""
    if fit.stored.splines is not None or not (fit.training and fit.has_coefficients):
        return fit.stored.splines
    whole = _whole_splines(fit.fitted)
    # A smooth's coefficients are never shown, even if it has no contrast to take their place.
    partial = [node for node in fit.fitted.formula.smooths if node not in whole]
    if not (nodes := [*whole, *partial]):
        return None
    population = scenarios_of(fit, None, None, 0.05, LATENT).population
    splines = {node: curve for node in nodes if (curve := _curve(population, node))}
    terms = list(_terms(fit.fitted))
    held = _held(terms, splines, population)
    rows: list[dict[str, Any]] = []
    for term in terms:
        relatives = [other for other in terms if other.contains(term)]
        own = {node: splines[node] for node in term.codings if node in splines}
        if own.keys() & partial:
            rows += (
                {"kind": "contrast", "place": run[0].place}
                for run in term.runs(list(own))
            )
            continue
        if own or any(
            held.keys() & (r.codings.keys() - term.codings) for r in relatives
        ):
            rows += _contrasts(term, relatives, own, held, fit)
        if own and not fit.variance.is_withheld:
            rows += _tests(term, relatives, own, fit)
    if not rows:
        return None
    return SplineEffects(
        pd.DataFrame(rows, columns=SplineEffects.COLUMNS),
        {node.label: curve.ends for node, curve in splines.items()},
        {node.label: curve.median for node, curve in held.items()},
    )


def _whole_splines(fitted: FittedModel) -> list[Node]:
    """Return the splines and polynomials whose column is in no other variable beside them.

    In ``ns(x, 3) + I(x > 0)``, neither term is the whole effect of x.
    """
    codings = fitted.recipe.codings
    beside = [
        {without_shape(c.variable): len(c.suffixes) for term in terms for c in term}
        for terms in (codings["location"] + codings["nominal"], codings["scale"])
    ]
    return [
        node
        for node, width in (beside[0] | beside[1]).items()
        if width > 1
        and basis_name(node)
        and not any(
            other != node and set(other.columns) & set(node.columns)
            for variables in beside
            if node in variables
            for other in variables
        )
    ]


def _curve(population: Population, node: Node) -> Curve | None:
    name, recipe = node.columns[0], population.fitted.recipe
    if (
        isinstance(smooth := recipe.memory.transforms.get(node), Smooth)
        and smooth.levels
    ):
        return _over_levels(smooth)
    values = population.observed[name].dropna().to_numpy()
    if node.columns[1:] or values.dtype.kind != "f":
        return None
    low, median, high = map(float, population.quantiles(name, [0.25, 0.5, 0.75]))
    if low == high:
        low, high = float(values.min()), float(values.max())
    spread = np.quantile(values, np.linspace(0, 1, _POINTS))
    even = np.linspace(spread[0], spread[-1], _POINTS)
    grid = pd.Series([*spread, *even, median, low, high], name=name)
    evaluator = Evaluator({name: grid}, recipe.formula, recipe.memory)
    inner = evaluator.by_row_arguments(node)[0] if basis_name(node) else node
    try:
        basis = evaluator.variable(node).to_numpy(float).reshape(len(grid), -1)
        argument = evaluator.variable(inner).to_numpy(float)
    except OrdstatError:  # it has no value between those in the data
        return None
    is_defined = np.isfinite(basis).all(axis=1)
    if not is_defined[-3:].all():
        return None
    return Curve((low, high), median, basis[is_defined], argument[is_defined])


def _over_levels(smooth: Smooth) -> Curve:
    """Compare the highest level that has rows with the lowest. It is never held at a median."""
    low, high = (int(knot) for knot in smooth.knots[[0, -1]])
    places = [*range(low, high + 1), low, low, high]
    basis = smooth(pd.Series([smooth.levels[place] for place in places]))
    ends = str(smooth.levels[low]), str(smooth.levels[high])
    return Curve(ends, np.nan, basis, np.array(places, dtype=float))


def _terms(fitted: FittedModel) -> Iterator[_Term]:
    for part, terms in fitted.recipe.codings.items():
        spans = fitted.recipe.columns_by_term(part).values()
        for term, span in zip(terms, spans, strict=True):
            codings = {without_shape(coding.variable): coding for coding in term}
            shape = tuple(len(coding.suffixes) for coding in term)
            sections: dict[Any, list[_Member]] = {}
            for place, each in enumerate(fitted.parameters):
                if each.part == part and each.column in span:
                    columns = np.unravel_index(span.index(each.column or 0), shape, "F")
                    member = _Member(
                        place, dict(zip(codings, map(int, columns), strict=True))
                    )
                    sections.setdefault(each._replace(column=None), []).append(member)
            yield from (_Term(key, codings, each) for key, each in sections.items())


def _held(
    terms: Sequence[_Term], splines: Mapping[Node, Curve], population: Population
) -> dict[Node, Curve]:
    """Return the splines that interact, and the numbers other than 0 and 1 that they meet.

    A smooth is not held, since it averages zero and so leaves the other effects their means.
    """
    held = {}
    for term in terms:
        if len(term.codings) > 1 and term.codings.keys() & splines.keys():
            for node, coding in term.codings.items():
                is_flag = population.observed[node.columns[0]].isin([0, 1]).all()
                is_number = coding.contrast is None and not is_smooth(node)
                if is_number and not is_flag and node not in held:
                    held[node] = splines.get(node) or _curve(population, node)
    return {node: curve for node, curve in held.items() if curve}


def _level_weights(coding: Coding) -> Floats:
    """Return the sums of a factor's levels that its constant, and then each column, estimate."""
    assert coding.contrast is not None
    size, width = coding.contrast.shape
    if width == size:  # each column is a level
        return np.vstack([np.eye(1, size), np.eye(size)])
    return np.asarray(
        np.linalg.pinv(np.column_stack([np.ones(size), coding.contrast])).round(14)
    )


def _contrasts(
    term: _Term,
    relatives: Sequence[_Term],
    splines: Mapping[Node, Curve],
    held: Mapping[Node, Curve],
    fit: FittedAnalysis,
) -> Iterator[dict[str, Any]]:
    """Yield the term's effects, with its `splines` moved between their ends."""
    values, variance = fit.parametric.values, fit.variance
    factors = {
        node: _level_weights(coding)
        for other in [*reversed(relatives), term]  # the plainest term's coding prevails
        for node, coding in other.codings.items()
        if coding.contrast is not None
    }

    def weights(node: Node, coding: Coding, own: Mapping[Node, int]) -> Floats:
        """Return how far each of a variable's columns moves, or else where it is held."""
        if coding.contrast is not None:
            return np.asarray(factors[node][own.get(node, -1) + 1] @ coding.contrast)
        if node in splines:
            return np.asarray(np.diff(splines[node].basis[-2:], axis=0)[0])
        if node in own:
            return np.asarray(np.eye(len(coding.suffixes))[own[node]])
        return held[node].basis[-3] if node in held else np.zeros(len(coding.suffixes))

    for run in term.runs(list(splines)):
        row: Floats = np.zeros((1, len(values)))
        for other in relatives:
            by_node = {
                n: weights(n, c, run[0].columns) for n, c in other.codings.items()
            }
            for place, columns in other.members:
                row[0, place] = math.prod(by_node[n][i] for n, i in columns.items())
            if not _has_all_needed(other, by_node, {**held, **splines}):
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


def _has_all_needed(
    term: _Term, weights: Mapping[Node, Floats], curves: Mapping[Node, Curve]
) -> bool:
    """Tell whether the curves that a contrast uses are whole, despite any dropped columns."""
    along = [node for node in term.codings if node in curves]
    for run in term.runs(along):
        if all(weights[n][i] for n, i in run[0].columns.items() if n not in along):
            for node in along:
                basis, kept = curves[node].basis, sorted({m.columns[node] for m in run})
                if _solved(basis[:, kept], basis) is None:
                    return False
    return True


def _solved(columns: Floats, targets: Floats) -> Floats | None:
    """Express the targets in these columns and a constant, if that can be done exactly."""
    columns, targets = (each - each.mean(axis=0) for each in (columns, targets))
    sizes = np.linalg.norm(columns, axis=0).clip(min=1e-300)
    weights = np.linalg.lstsq(columns / sizes, targets, rcond=None)[0]
    gaps = abs(columns / sizes @ weights - targets)
    is_exact = (gaps <= _EXACT_WITHIN * abs(targets).max(axis=0)).all()
    return (weights.T / sizes).T if is_exact else None


def _tests(
    term: _Term,
    relatives: Sequence[_Term],
    splines: Mapping[Node, Curve],
    fit: FittedAnalysis,
) -> Iterator[dict[str, Any]]:
    values = fit.parametric.values
    places = [member.place for other in relatives for member in other.members]
    hypotheses = {"overall": _on_places(np.eye(len(places)), places, len(values))}
    if len(splines) == 1:
        ((node, curve),) = splines.items()
        runs = (run for other in relatives for run in other.runs([node]))
        bends = [_bends(run, node, curve, len(values)) for run in runs]
        if len(known := [each for each in bends if each is not None]) == len(bends):
            hypotheses["nonlinear"] = np.vstack(known)
    for kind, rows in hypotheses.items():
        test = fit.variance.joint(rows @ values, rows)
        yield {
            "kind": kind,
            "place": term.members[0].place,
            "df": test.df,
            "p_value": test.p_value,
        }


def _bends(
    run: Sequence[_Member], node: Node, curve: Curve, size: int
) -> Floats | None:
    """Return the combinations that are zero if the curve is straight, provided that it can be."""
    basis = curve.basis[:, [member.columns[node] for member in run]]
    if (line := _solved(basis, curve.argument)) is None:
        return None
    sizes = basis.std(axis=0)
    rows = linalg.null_space((line * sizes)[None]).T * sizes
    rows[abs(rows) < _EXACT_WITHIN * sizes] = 0
    return _on_places(rows, [member.place for member in run], size)


def _on_places(rows: Floats, places: Sequence[int], size: int) -> Floats:
    spread = np.zeros((len(rows), size))
    spread[:, places] = rows
    return spread
