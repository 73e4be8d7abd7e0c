"""Fitting a model to its rows, and saying what went wrong if there is no regular maximum."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
from scipy import special

from ordstat.data.frames import needs_all_rows
from ordstat.errors import (
    ConvergenceWarning,
    CrossingWarning,
    DataWarning,
    OrdstatError,
    OrdstatWarning,
    SeparationWarning,
    counted,
    listed,
    option,
)
from ordstat.formula.design import Design
from ordstat.formula.syntax import Node
from ordstat.models.likelihood.clustered_curves import design_effects
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.kernel import Information
from ordstat.models.likelihood.objective import Objective, Summation
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.models.likelihood.search import (
    BARRIERS,
    TOUCHING_BELOW,
    Maximum,
    highest_maximum,
    nearest_maximum,
)
from ordstat.models.likelihood.separation import (
    find_separation,
    separation_warning,
    takes_firth,
)
from ordstat.models.likelihood.smoothness import smoothest_maximum
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.newton import (
    Convergence,
    DenseInformation,
    covariance_at,
    damped_inverse,
    first_point,
    firth_advice,
    maximise,
    without_maximum,
)
from ordstat.models.numerics.tridiagonal import Inverse
from ordstat.models.parameters import names_in
from ordstat.models.parametric import Smoothing
from ordstat.notes import Note
from ordstat.rows.partitions.rows import PartitionedRows
from ordstat.rows.range_checks import only_in_ranges
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats
from ordstat.system.limits import MAX_PARAMETERS, check_size

_ITERATIONS_BEFORE_DOUBT = 60
_ROWS_WORTH_A_BOUND = 10_000
_LAST_STEP_TO_PREDICT = 3e-4  # leaves the probabilities within about 1e-8
_ALL_BUT_CERTAIN = 0.05  # of the log-likelihood without predictors
_VAGUE_ABOVE = 0.25  # the standard error of the log spread at zero, against the rows'


@dataclass(frozen=True)
class Solution:
    coefficients: Coefficients
    covariance: Inverse | RootCovariance
    log_likelihood: float
    """The log-likelihood, without any penalty."""
    n_parameters: float
    """The number of parameters. Under a penalty, it is the effective number."""
    iterations: int
    problems: tuple[OrdstatWarning, ...] = ()
    barrier: float = 0.0
    """The weight of the objective's barrier, if it needed one."""
    variance_bound: float = math.inf
    """An upper bound on the variance of any row's linear predictor, about the others'."""
    smoothing: Smoothing | None = None
    smoothing_root: Floats | None = None
    """A root of the part of the covariance that allows for the bias of smoothing."""

    @property
    def is_regular(self) -> bool:
        """Whether Newton's method reached a finite maximum."""
        return self.covariance.undefined is None


def solve(
    rows: Rows,
    model: LikelihoodModel,
    *,
    start: Floats | None = None,
    summation: Summation | None = None,
) -> Solution:
    """Maximise the likelihood of the rows, leaving out any random terms.

    From the values of a similar fit as its `start`, only the predictions are exact, and not
    the standard errors. With a `summation` over partitions, the rows are a sample that spans
    the table's columns and has each rank's total weight.
    """
    if isinstance(rows, PartitionedRows):
        return _over_partitions(rows, model)
    return solve_in(
        Parameterisation.of(rows, model), rows, start=start, summation=summation
    )


def _over_partitions(rows: PartitionedRows, model: LikelihoodModel) -> Solution:
    check_size(len(rows.design.names) + rows.n_ranks - 1, "A fit over partitions")
    solution = solve(rows.sample, model, summation=rows.source.sum)
    is_stuck = not solution.is_regular and solution.covariance.flat is None
    if is_stuck and may_meet(rows.sample, solution.coefficients):
        raise needs_all_rows(
            "A fit whose nominal effects or ranges make thresholds meet",
            "Merge a rare rank with its neighbour, or try any nominal term in "
            + option("scale")
            + ".",
        )
    return solution


def solve_in(
    parameterisation: Parameterisation,
    rows: Rows,
    *,
    start: Floats | None = None,
    summation: Summation | None = None,
) -> Solution:
    """Maximise the likelihood as `solve` does, given a parameterisation of these rows."""
    objective = parameterisation.objective(rows, summation)
    max_iter = parameterisation.model.max_iter
    # The kernel's rows allow an exact check for separation, which is quicker than many steps.
    is_checked = parameterisation.is_tridiagonal and not summation
    if objective.penalty and objective.may_run_off:
        is_checked = False
    top = None if start is None else _from_nearby(parameterisation, objective, start)
    if summation:
        top = _from_sample(parameterisation, objective)
    elif parameterisation.bends and parameterisation.bends.strengths is None:
        parameterisation, top = _smoothed(parameterisation, objective, rows)
    elif top is None:
        steps = min(max_iter, _ITERATIONS_BEFORE_DOUBT) if is_checked else max_iter
        top = highest_maximum(objective, steps)
    conclude = _by_separation if is_checked else _by_curvature
    solution = conclude(top, parameterisation, rows)
    if solution.smoothing and solution.is_regular:
        solution = _unless_curves_separate(solution, rows)
    return replace(
        solution, problems=(*parameterisation.problems, *top.rivals, *solution.problems)
    )


def solution_for(
    rows: Rows,
    model: LikelihoodModel,
    values: Floats,
    *,
    is_regular: bool,
    touches: bool,
    smoothing: Smoothing | None = None,
) -> Solution:
    """Return what the likelihood says at known estimates. Nothing is searched for."""
    parameterisation = Parameterisation.of(rows, model, smoothing)
    objective = replace(
        parameterisation.objective(rows), barrier=BARRIERS[-1] if touches else 0.0
    )
    point = first_point(objective.at(parameterisation.parameters(values)))
    return _solution_at(
        Maximum(objective, Convergence(point, is_regular, 0)), parameterisation
    )


def _smoothed(
    parameterisation: Parameterisation, objective: Objective, rows: Rows
) -> tuple[Parameterisation, Maximum]:
    """Choose the curves' smoothness, and do so again if the residuals show that clusters matter."""
    bends, max_iter = parameterisation.bends, parameterisation.model.max_iter
    assert bends
    bends, top = smoothest_maximum(objective, bends, max_iter)
    first = parameterisation.coefficients(top.result.point.parameters)
    if ((effects := design_effects(rows, first)) > 1).any():
        bends = bends._replace(dispersions=bends.dispersions * effects)
        bends, top = smoothest_maximum(objective, bends, max_iter)
    return replace(parameterisation, bends=bends), top


def _from_nearby(
    parameterisation: Parameterisation, objective: Objective, values: Floats
) -> Maximum | None:
    if len(values) != parameterisation.blocks.size:
        return None
    point = objective.at(parameterisation.parameters(values))
    result = point and maximise(objective, point, 10, last_step=_LAST_STEP_TO_PREDICT)
    return Maximum(objective, result) if result and result.converged else None


def _from_sample(parameterisation: Parameterisation, objective: Objective) -> Maximum:
    """Start from the sample's maximum, whose search among several then serves the table."""
    start = objective.start()
    max_iter = parameterisation.model.max_iter
    rivals: tuple[OrdstatWarning, ...] = ()
    with suppress(OrdstatError):
        top = highest_maximum(replace(objective, partitions=None), max_iter)
        values = parameterisation.values(top.result.point.parameters)
        undefined = covariance_at(
            top.result, parameterisation.to_values, objective.weights.sum()
        ).undefined
        undefined = (
            np.zeros(len(values), dtype=bool) if undefined is None else undefined
        )
        unbounded = compress(parameterisation.blocks.parameters, undefined)
        if all(each.column is not None for each in unbounded):
            start = parameterisation.parameters(np.where(undefined, 0, values))
            rivals = top.rivals
    return nearest_maximum(objective, start, max_iter)._replace(rivals=rivals)


def _by_separation(
    top: Maximum, parameterisation: Parameterisation, rows: Rows
) -> Solution:
    """If the search has not converged, decide whether it ever could."""
    objective, result, _ = top
    if result.converged:
        return _solution_at(top, parameterisation)
    ranks, model = objective.chunk.ranks.low, parameterisation.model
    problem: OrdstatWarning
    if not objective.penalty and (
        moves := find_separation(parameterisation.linear, ranks)
    ):
        undefined, flat = moves
        problem = separation_warning(
            parameterisation.linear, ranks, rows, undefined, model.family.link
        )
    else:
        if (steps := model.max_iter - result.iterations) > 0:
            more = maximise(objective, result.point, steps, stop_if_flat=False)
            result = replace(more, iterations=result.iterations + more.iterations)
        if result.converged:
            return _solution_at(Maximum(objective, result), parameterisation)
        undefined = np.ones(objective.size, dtype=bool)
        flat = None
        problem = _still_rising(result, rows, parameterisation.linear.kept)
    solution = _solution_at(Maximum(objective, result), parameterisation)
    covariance = replace(solution.covariance, undefined=undefined, flat=flat)
    return replace(solution, covariance=covariance, problems=(problem,))


def _by_curvature(
    top: Maximum, parameterisation: Parameterisation, rows: Rows
) -> Solution:
    """Read from the information which parameters have no finite estimate."""
    point = top.result.point
    if isinstance(point.information, Information):
        if top.result.converged:
            return _solution_at(top, parameterisation)
        if len(point.parameters) > MAX_PARAMETERS:
            return _without_any_errors(top, parameterisation)
        point = replace(point, information=DenseInformation(point.information.dense()))
        top = top._replace(result=replace(top.result, point=point))
    solution = _solution_at(top, parameterisation)
    coefficients, covariance = solution.coefficients, solution.covariance
    assert isinstance(covariance, RootCovariance)
    problems: list[OrdstatWarning] = []
    if covariance.undefined is not None:
        names = names_in(
            compress(coefficients.blocks.parameters, covariance.undefined), rows
        )
        is_separated = covariance.flat is not None
        remedy = _remedy(parameterisation.model, top, rows, is_separated=is_separated)
        problems.append(without_maximum(top.result, covariance, names, remedy))
    if top.objective.barrier and (solution.is_regular or covariance.flat is not None):
        problems += touching(rows, coefficients)
    if top.objective.n_scales:
        root = covariance.root[coefficients.blocks.places("scale")]
        problems += _far_from_zero(rows, coefficients, root, top.result.converged)
    return replace(solution, problems=tuple(problems))


def _without_any_errors(top: Maximum, parameterisation: Parameterisation) -> Solution:
    """Conclude a search that ran off, where the thresholds are too many to say in which."""
    solution = _solution_at(top, parameterisation)
    note = Note(
        "separation",
        "The likelihood has no finite maximum, so there are no standard errors.",
        "This happens when all of a group's values lie beyond a limit, or beyond those of "
        "all other rows. Merge that level with another, or drop its rows.",
    )
    undefined = np.ones(top.objective.size, dtype=bool)
    covariance = replace(solution.covariance, undefined=undefined)
    return replace(solution, covariance=covariance, problems=(SeparationWarning(note),))


def _unless_curves_separate(solution: Solution, rows: Rows) -> Solution:
    """Withhold the errors if smooth curves all but decide every row's rank.

    A penalty keeps such curves finite, but it is chosen to be so weak that no test holds.
    """
    shares = rows.shares
    entropy = -rows.weights.sum() * special.xlogy(shares, shares).sum()
    if (
        -solution.log_likelihood > _ALL_BUT_CERTAIN * entropy
        or not rows.bounds.are_exact
    ):
        return solution
    note = Note(
        "separation",
        f"With {listed(rows.design.curves, most=5)}, the predictors all but decide every "
        "row's rank, so the curves' heights are arbitrary and there are no standard errors.",
        "This is separation. Check that the response was not computed from a predictor.",
    )
    undefined = np.ones(len(solution.coefficients.values), dtype=bool)
    covariance = replace(solution.covariance, undefined=undefined)
    return replace(solution, covariance=covariance, problems=(SeparationWarning(note),))


def _solution_at(top: Maximum, parameterisation: Parameterisation) -> Solution:
    objective, result, _ = top
    point = result.point
    covariance: Inverse | RootCovariance
    if not isinstance(point.information, Information):
        covariance = covariance_at(
            result, parameterisation.to_values, objective.weights.sum()
        )
    elif isinstance(inverse := damped_inverse(point.information)[0], Inverse):
        covariance = replace(
            inverse, loadings=parameterisation.values(inverse.loadings)
        )
    else:
        covariance = RootCovariance.of(np.full((objective.size,) * 2, np.nan))
    if objective.barrier:
        point = replace(objective, barrier=0.0).at(point.parameters) or point
    solution = Solution(
        parameterisation.coefficients(point.parameters),
        covariance,
        point.value,
        float(objective.size),
        result.iterations,
        barrier=objective.barrier,
        variance_bound=_variance_bound(top, parameterisation),
    )
    if not (penalty := objective.penalty):
        return solution
    coefficients = objective.coefficients(point.parameters)
    root = objective.coefficients(parameterisation.parameters(covariance.main_root))
    lost = penalty.at(coefficients)[0]
    shrinkage = penalty.shrinkage(coefficients, root[penalty.places])
    bends = parameterisation.bends
    return replace(
        solution,
        log_likelihood=point.value + lost,
        n_parameters=objective.size - float((shrinkage**2).sum()),
        smoothing=bends and bends.smoothing(shrinkage, lost),
        smoothing_root=bends and bends.bias_root(covariance.main_root, shrinkage),
    )


def _variance_bound(top: Maximum, parameterisation: Parameterisation) -> float:
    """Bound the variance of any row's linear predictor. Working values lie in [-1, 1]."""
    information = top.result.point.information
    # The bound grows with the square of the width, and would be no use for a wide factor.
    is_large = (
        len(top.objective.weights) >= _ROWS_WORTH_A_BOUND
        and parameterisation.linear.values.is_dense
    )
    if not (isinstance(information, Information) and is_large and top.result.converged):
        return math.inf
    inverse = information.inverse()
    if (
        inverse is None
        or not inverse.n_slopes
        or parameterisation.linear.whitening is not None
    ):
        return math.inf
    root, centre = inverse.loadings[: inverse.n_slopes], information.cross.sum(axis=0)
    reach = ((1 + abs(centre / information.of_shift)) ** 2).sum()
    return float(np.linalg.norm(root, 2) ** 2 * reach)


def _remedy(
    model: LikelihoodModel, top: Maximum, rows: Rows, *, is_separated: bool
) -> str:
    objective, design = top.objective, rows.design
    has_run_out = top.result.iterations >= model.max_iter
    if has_run_out and not is_separated and "max_iter" in model.option_names():
        name = type(model).__name__
        return f"pass model=ordstat.models.{name}(...) with a larger max_iter"
    if is_separated and takes_firth(rows) and not (objective.partitions or model.ridge):
        proviso = (
            ", if no group lacks a middle rank," if design.nominal is not None else ""
        )
        advice = firth_advice()
        if model.family.is_ordered:
            advice = firth_advice(model.family.link, model.thresholds)
        return f"merge rare ranks or levels, drop a term, or{proviso} " + advice
    if len(design.parts) > 1:
        return "merge rare ranks or levels, or use fewer nominal and scale terms"
    return "merge rare ranks or levels, or drop a term"


def _still_rising(result: Convergence, rows: Rows, kept: Bools) -> ConvergenceWarning:
    names = np.array(rows.design.names, dtype=object)[kept]
    steepest = np.argsort(-abs(result.point.gradient[: len(names)]))[:3]
    where = f" in {listed(names[steepest])}" if len(names) else ""
    return ConvergenceWarning(
        Note(
            "not_converged",
            f"The fit did not converge in {result.iterations} iterations: the "
            f"likelihood is still rising{where}.",
            "The estimates are not a maximum and have no standard errors. Look for "
            "wild values, simplify the formula, or pass "
            "model=ordstat.models.Cumulative(...) with a penalty or a larger "
            "max_iter.",
        )
    )


def _far_from_zero(
    rows: Rows, coefficients: Coefficients, root: Floats, has_errors: bool
) -> Iterator[DataWarning]:
    scale, kept = rows.design.parts["scale"], coefficients.blocks.kept("scale")
    columns = scale.matrix[:, kept]
    is_far = (columns.min(axis=0) > 0) | (columns.max(axis=0) < 0)
    centre = np.average(columns, axis=0, weights=rows.weights) * is_far
    is_vague = not has_errors or np.linalg.norm(centre @ root) > _VAGUE_ABOVE
    if is_far.any() and is_vague:
        places = set(np.flatnonzero(kept)[is_far].tolist())
        terms = (
            term for term, span in scale.terms.items() if places.intersection(span)
        )
        yield DataWarning(_centring_note(scale, dict.fromkeys(chain(*terms))))


def _centring_note(scale: Design, far: Collection[Node]) -> Note:
    """Advise the whole scale formula, with the `far` variables centred."""
    names, centred, has_knots = [], {}, False
    for node in far:
        head, inner, tail = "", node, node.text
        # A spline or a polynomial has several columns, so its argument is centred.
        if node.kind == "call" and f"{node.text}[" in "".join(scale.names):
            function, inner, *settings = node.children
            head, tail = function.text, node.text.removeprefix(function.text)
            has_knots |= any(
                n.kind in ("call", "list") for s in settings for n in s.walk()
            )
        names.append(inner.label)
        centred[node] = head + tail.replace(inner.text, f"center({inner.text})", 1)
    terms = (":".join(centred.get(n, n.text) for n in term) for term in scale.terms)
    subject, verb, it = ("terms", "are", "them") if names[1:] else ("term", "is", "it")
    return Note(
        "scale_far_from_zero",
        f"The slopes and thresholds describe a row where the scale {subject} "
        f"{listed(names)} {verb} 0, far from the data, so they and their "
        "standard errors mean little.",
        f"Centre {it}, as in "
        + option("scale", "~ " + " + ".join(terms))
        + (", and take the mean off the knots too." if has_knots else "."),
    )


def may_meet(rows: Rows, coefficients: Coefficients) -> bool:
    """Tell whether the likelihood could be highest where two thresholds meet."""
    is_in_ranges = rows.bounds.never_alone(rows.n_ranks).any()
    return coefficients.may_cross or bool(
        coefficients.family.is_ordered and is_in_ranges
    )


def touching(rows: Rows, coefficients: Coefficients) -> Iterator[CrossingWarning]:
    """Yield a warning if the fit holds some rows' thresholds where they meet."""
    is_touching = coefficients.gaps(rows.design) < TOUCHING_BELOW
    if is_touching.any():
        ranks = compress(rows.present_labels[1:], np.asarray(is_touching.any(axis=1)))
        if not coefficients.may_cross:
            yield CrossingWarning(only_in_ranges(list(ranks)))
            return
        count = float(rows.weighting.frequency @ is_touching.any(axis=0))
        yield CrossingWarning(
            Note(
                "thresholds_meet",
                "The nominal effects would make the thresholds around rank "
                f"{listed(map(str, ranks))} cross for {counted(count, 'row')}, so "
                "the fit holds them where they meet.",
                "Standard errors and tests take that as given, and are "
                "approximate. Merge the rank with a neighbour, or try the term in "
                + option("scale")
                + " instead.",
            )
        )
