"""The faults of a mixed fit, as warnings."""

from collections.abc import Iterator
from itertools import compress

from ordstat.errors import (
    ConvergenceWarning,
    CrossingWarning,
    DataError,
    OrdstatWarning,
    SeparationWarning,
    listed,
)
from ordstat.formula.groups import terms_text
from ordstat.frame.rows import Rows
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.model import LikelihoodModel
from ordstat.models.likelihood.solve import Solution, touching
from ordstat.models.mixed.solution import MixedSolution
from ordstat.models.parameters import names_in

_NOTABLE_MOVE = 0.1  # standard errors


def terms_of(rows: Rows) -> str:
    return terms_text(rows.design.random)


def check_start(pooled: Solution, rows: Rows) -> None:
    """Refuse a fixed part that has no estimates even without the random terms."""
    undefined = pooled.covariance.undefined
    if undefined is None:
        return
    if pooled.covariance.flat is None:
        raise DataError(
            f"The model does not converge even without {terms_of(rows)}. Fit it without, and "
            "heed that fit's warning."
        )
    if undefined.all():
        raise DataError(
            "There is separation: the fixed terms order the ranks without overlap, which "
            f"leaves nothing to estimate {terms_of(rows)} from. Drop a term, or merge ranks."
        )


def inherited(pooled: Solution, rows: Rows) -> Iterator[OrdstatWarning]:
    """The faults of the fixed part, which random effects do not mend."""
    yield from (
        problem
        for problem in pooled.problems
        if not isinstance(problem, SeparationWarning | CrossingWarning)
    )
    if (undefined := pooled.covariance.undefined) is not None:
        names = names_in(
            compress(pooled.coefficients.blocks.parameters, undefined), rows
        )
        yield SeparationWarning(
            f"There is separation, so there is no finite estimate or standard error for "
            f"{listed(names, most=6)}. The other parameters are usable. Merge rare ranks or "
            "levels, or drop the term."
        )


def of_search(
    solution: MixedSolution, fitted: Coefficients, rows: Rows, model: LikelihoodModel
) -> Iterator[OrdstatWarning]:
    if solution.has_run_off:
        yield ConvergenceWarning(
            f"The effects of {terms_of(rows)} swamp the latent error, as when the ranks are in "
            "perfect order within each group. The estimates may have no bound, so they have "
            "no standard errors. Use fewer terms."
        )
    elif not solution.has_converged:
        yield no_maximum(solution, rows, model)
    elif solution.last_move > _NOTABLE_MOVE:
        yield ConvergenceWarning(
            f"Even {solution.likelihood.nodes} quadrature nodes may be too few for "
            f"{terms_of(rows)}: the last increase moved the estimates by "
            f"{solution.last_move:.1f} standard errors. Use fewer random terms."
        )
    if fitted.may_cross:
        yield from touching(rows, fitted)


def no_maximum(
    solution: MixedSolution, rows: Rows, model: LikelihoodModel
) -> ConvergenceWarning:
    remedy = "Use fewer random terms, or look for wild values."
    if solution.top.iterations >= model.max_iter:
        remedy = f"Pass model=ordstat.models.{type(model).__name__}(...) with a larger max_iter."
    elif solution.likelihood.guide.link == "cauchit":
        remedy = (
            "Under the cauchit link a small group's effect can have two modes, which the "
            "Laplace approximation cannot follow. Use another link, or more nodes if the "
            "groups are not crossed."
        )
    return ConvergenceWarning(
        f"The fit with {terms_of(rows)} did not reach a maximum in {solution.top.iterations} "
        f"iterations, so it has no standard errors. {remedy}"
    )
