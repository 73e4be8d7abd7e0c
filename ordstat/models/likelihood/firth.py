"""Firth's bias reduction for a cumulative link, after Kosmidis (2014).

The estimates are a root of the adjusted score. With more than two ranks that is not the
gradient of any objective, so there are no likelihood ratios and no profiles.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import ConvergenceWarning, OrdstatWarning
from ordstat.models.likelihood.influence import dominating_rows
from ordstat.models.likelihood.linear_fit import LinearFit
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.parameterisation import (
    Parameterisation,
    check_dense_size,
)
from ordstat.models.likelihood.solve import solve
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.numerics.newton import first_point
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parametric import Bootstrap, HasScores
from ordstat.notes import Note
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_limits

_SOLVED_BELOW = 1e-11  # standard errors, for the step that remains
_SLOW_ABOVE = 0.5  # of the last step
_STEPS_BEFORE_NEWTON = 6
_NUDGE = 1e-6  # standard errors
_SHORTEST_SHARE, _LONGEST_SHARE = 1e-6, 2.0  # of a scoring step


class _Point(NamedTuple):
    parameters: Floats
    score: Floats
    """The score, with Firth's adjustment."""
    root: Floats
    """``root @ root.T`` is the inverse of the expected information."""

    @property
    def distance(self) -> float:
        """The length of a scoring step, in standard errors."""
        return float(np.linalg.norm(self.score @ self.root))


class FirthFit(LinearFit, HasScores):
    model: LikelihoodModel

    def __init__(self, model: LikelihoodModel, rows: Rows) -> None:
        assert rows.design.scale is None
        check_limits(model.title, rows.n_ranks)
        check_dense_size(rows)
        parameterisation = Parameterisation.of(rows, model)
        objective = parameterisation.objective(rows)
        root, is_solved = _solve(objective, objective.start(), model.max_iter)
        self.model, self.problems = model, parameterisation.problems
        self.coefficients = parameterisation.coefficients(root.parameters)
        if not is_solved:
            self.undefined = np.ones(len(self.values), dtype=bool)
            remedy = "Look for wild values, or use fewer terms."
            if self.coefficients.may_cross:
                remedy = (
                    "The nominal effects may make two thresholds meet, as when a group has "
                    "no rows in a middle rank. Merge that rank with a neighbour."
                )
            cause = (
                "Firth's equations were not solved, so there are no standard errors."
            )
            self.problems += (ConvergenceWarning(Note("not_converged", cause, remedy)),)

    @property
    def likelihood_model(self) -> LikelihoodModel:
        return self.model

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        wild = dominating_rows(
            rows,
            self.model,
            solve(rows, self.model),
            lambda some: FirthFit(self.model, some).coefficients,
        )
        return [*self.problems, *wild]

    def bread(self, rows: Rows) -> Covariance:
        parameterisation = Parameterisation.of(rows, self.model)
        point = _at(
            parameterisation.objective(rows), parameterisation.parameters(self.values)
        )
        if point is None:
            return RootCovariance.of(np.full((len(self.values),) * 2, np.nan))
        return RootCovariance(parameterisation.values(point.root), self.undefined)

    def refitter(self, rows: Rows) -> Callable[[Floats], Floats | None]:
        parameterisation = Parameterisation.of(rows, self.model)
        start = parameterisation.parameters(self.values)

        def refit(multipliers: Floats) -> Floats | None:
            objective = parameterisation.objective(rows.rescaled(multipliers))
            if _at(objective, start) is None:
                return None
            root, is_solved = _solve(objective, start, self.model.max_iter)
            return parameterisation.values(root.parameters) if is_solved else None

        return refit

    def covariance(self, rows: Rows, bootstrap: Bootstrap) -> tuple[Covariance, str]:
        return self.bread(rows), "Standard errors come from the expected information."


def _solve(objective: Objective, start: Floats, max_iter: int) -> tuple[_Point, bool]:
    """Solve Firth's equations by Fisher scoring.

    Newton's steps take over where that is slow, as under separation.
    """
    point = first_point(_at(objective, start))
    share, slow_steps = 1.0, 0
    for _ in range(max_iter):
        if point.distance < _SOLVED_BELOW * np.sqrt(objective.weights.sum()):
            return point, True
        if slow_steps >= _STEPS_BEFORE_NEWTON:
            # Unless it gains much, it leads to a dip in the score that scoring gets past.
            trial = _after_newton_step(objective, point)
            if trial and trial.distance < _SLOW_ABOVE * point.distance:
                point = trial
                continue
            slow_steps = 0
        step = point.root @ (point.score @ point.root)
        trial = _at(objective, point.parameters + share * step)
        # The share of the score that is left along the step is negative after overshooting.
        left = -np.inf if trial is None else trial.score @ step / point.distance**2
        if trial is None or left < -1 or trial.distance > 4 * point.distance:
            share /= 2
            # This happens when it is pressed against crossing thresholds.
            if share < _SHORTEST_SHARE:
                break
            continue
        share = min(share / np.clip(1 - left, 0.5, 2), _LONGEST_SHARE)
        slow_steps += trial.distance > _SLOW_ABOVE * point.distance
        point = trial
    return point, False


def _after_newton_step(objective: Objective, point: _Point) -> _Point | None:
    slopes = []
    for direction in point.root.T:
        if (moved := _at(objective, point.parameters + _NUDGE * direction)) is None:
            return None
        slopes.append((point.score - moved.score) @ point.root / _NUDGE)
    whitened = np.linalg.lstsq(
        np.transpose(slopes), point.score @ point.root, rcond=None
    )
    return _at(objective, point.parameters + point.root @ whitened[0])


@np.errstate(all="ignore")
def _at(objective: Objective, parameters: Floats) -> _Point | None:
    """Evaluate the adjusted score. Return None if thresholds cross or the information vanishes."""
    if not (objective.gaps(parameters) > 0).all():
        return None
    coefficients = objective.coefficients(parameters)
    expansion = objective.expansion

    def outcomes() -> Iterator[tuple[RowLikelihood, Floats, Floats]]:
        """Yield the rows' likelihood of each rank, with its expected and observed counts."""
        for run in objective.chunk.runs:
            for rank in range(run.predictors.n_cuts + 1):
                ranks = Ranks.exactly(np.full(len(run.weights), rank))
                likelihood = run.predictors.row_likelihood(
                    coefficients, run.family, ranks
                )
                yield (
                    likelihood,
                    run.weights * np.exp(likelihood.log_p),
                    run.weights * (run.ranks.low == rank),
                )

    information = np.zeros((len(expansion),) * 2)
    for likelihood, expected, _ in outcomes():
        rooted = likelihood.scores * np.sqrt(expected)[:, None]
        information += rooted.T @ rooted
    factor, failed = lapack.dpotrf(expansion.T @ information @ expansion)
    if failed:
        return None
    root, score = lapack.dtrtri(factor)[0], np.zeros(len(expansion))
    bread = RootCovariance(expansion @ root)
    for likelihood, expected, observed in outcomes():
        # Each count gains half the trace of its probability's Hessian times the covariance.
        bounds = likelihood.whitened(bread).gradients
        hessian = (
            likelihood.slopes[:, :, None] * likelihood.slopes[:, None]
            - likelihood.information
        )
        trace = (hessian * (bounds @ bounds.swapaxes(1, 2))).sum(axis=(1, 2))
        counts = observed + np.where(expected > 0, expected * trace / 2, 0)
        score += counts[counts != 0] @ likelihood.scores[counts != 0]
    return (
        _Point(parameters, score @ expansion, root)
        if np.isfinite(score).all()
        else None
    )
