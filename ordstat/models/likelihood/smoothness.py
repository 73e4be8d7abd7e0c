"""Choosing each curve's smoothness by the marginal likelihood.

A curve's bends count as normal random effects, whose precision is the penalty's strength.
About each Newton step the log-likelihood is taken as quadratic, so that they and the other
parameters can be integrated out (Wood, Pya and Säfken, 2016).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordstat.formula.aliasing import StandardisedColumns
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.penalties import TotalPenalty
from ordstat.models.likelihood.search import Maximum, climbed, highest_maximum
from ordstat.models.numerics.newton import (
    Position,
    damped_inverse,
    first_point,
    maximise,
)
from ordstat.models.numerics.tridiagonal import Inverse
from ordstat.models.parametric import Smoothing
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints

SETTLED_WITHIN = 1e-4  # effective degrees of freedom
MOST_ROUNDS = 40
_FIRST_STEPS, _MOST_STEPS = 2, 60
_LONGEST_STEP = 4.0  # in a strength's logarithm
# These are multiples of the information on a curve's gentlest bend. At the greater, the
# curve is straight but for so small a part of one degree of freedom.
_WEAKEST, _FIRST, _STRONGEST = 1e-10, 1e-2, 1e5


class Bends(NamedTuple):
    """The slopes that are penalised for roughness."""

    places: Ints
    curves: Ints
    """The curve that each belongs to."""
    units: Floats
    """Each one's roughness for a slope of 1 on its well-scaled column."""
    dispersions: Floats
    """By curve, the scores' variance over their information, which a design can raise."""
    strengths: Floats | None = None
    """The penalty on each curve's roughness, once it has been chosen."""

    @classmethod
    def of(
        cls, rows: Rows, linear: StandardisedColumns, chosen: Smoothing | None
    ) -> "Bends | None":
        """Find them among the design's own columns, which are the last in `linear`."""
        design, weights = rows.design, rows.weights
        kept = linear.kept[len(linear.kept) - len(design.names) :]
        curves = np.full(len(kept), -1)
        for number, columns in enumerate(design.curves.values()):
            curves[columns[1:]] = number
        if not len(places := np.flatnonzero(curves[kept] >= 0)):
            return None
        spreads = linear.spread[len(linear.spread) - kept.sum() :][places]
        found = places, curves[kept][places], spreads**-2.0
        if chosen:
            return cls(*found, chosen.dispersions, chosen.strengths)
        of_weights = weights @ rows.weighting.of_one_case / weights.sum()  # Kish's
        return cls(*found, np.full(len(design.curves), of_weights))

    @property
    def n_curves(self) -> int:
        return len(self.dispersions)

    def by_curve(self, values: Floats) -> Floats:
        return np.bincount(self.curves, values, self.n_curves).astype(float)

    def weights(self, size: int) -> Floats:
        """Return the penalty on the square of each of the first `size` coefficients."""
        weights = np.zeros(size)
        if self.strengths is not None:
            weights[self.places] = self.strengths[self.curves] * self.units
        return weights

    def bias_root(self, root: Floats, shrinkage: Floats) -> Floats:
        """Return a root of the part of the covariance that allows for the bias of smoothing."""
        factors = np.sqrt(self.dispersions[self.curves])
        return np.asarray(root @ shrinkage[self.places].T * factors)

    def smoothing(self, shrinkage: Floats, lost: float) -> Smoothing | None:
        """Describe a maximum, at which the penalty takes `lost` from the log-likelihood.

        `shrinkage` is as `TotalPenalty.shrinkage` gives it.
        """
        if self.strengths is None:
            return None
        root = shrinkage[self.places]
        edf = 1 + self.by_curve(1 - (root**2).sum(axis=1))
        log_integral = np.linalg.slogdet(root @ root.T)[1] / 2 - lost
        return Smoothing(self.strengths, self.dispersions, edf, log_integral)

    def applied(self, objective: Objective) -> Objective:
        penalty = objective.penalty
        assert penalty
        matrix = np.diag(self.weights(len(penalty.places)))
        return replace(objective, penalty=replace(penalty, matrix=matrix))


@dataclass(frozen=True)
class Quadratic:
    """The log-likelihood as ``pull @ b - b @ information @ b / 2`` in the bends ``b``.

    The other parameters follow them. Each bend is in units of its own roughness.
    """

    bends: Bends
    information: Floats
    pull: Floats

    @classmethod
    def of(
        cls, bends: Bends, penalty: Floats, covariance: Floats, effects: Floats
    ) -> "Quadratic":
        """Take the `penalty`, a diagonal, off the bends' covariance and their estimates."""
        sizes = np.sqrt(covariance.diagonal()).clip(min=1e-150)
        scaling = np.outer(sizes, sizes)
        precision = np.linalg.pinv(covariance / scaling, hermitian=True) / scaling
        information, units = precision - np.diag(penalty), np.sqrt(bends.units)
        # With scale effects or the cauchit link, it need not be concave.
        values, axes = np.linalg.eigh(information)
        information = (axes * values.clip(min=0)) @ axes.T
        pull = precision @ effects / np.sqrt(bends.dispersions[bends.curves])
        return cls(bends, information / np.outer(units, units), pull / units)

    @property
    def gentlest(self) -> Floats:
        """The information on each curve's best known bend."""
        largest = np.full(self.bends.n_curves, 1e-12)
        np.maximum.at(largest, self.bends.curves, self.information.diagonal())
        return largest

    def _at(self, logs: Floats) -> tuple[float, Floats, Floats]:
        """Return the log marginal likelihood, and the bends' covariance and estimates.

        The last two are in units of each bend's prior standard deviation.
        """
        spreads = np.exp(-logs / 2)[self.bends.curves]
        precision = self.information * np.outer(spreads, spreads) + np.eye(len(spreads))
        covariance, pull = np.linalg.inv(precision), self.pull * spreads
        effects = covariance @ pull
        return (
            (effects @ pull - np.linalg.slogdet(precision)[1]) / 2,
            covariance,
            effects,
        )

    def used_up(self, strengths: Floats) -> Floats:
        return self.bends.by_curve(self._at(np.log(strengths))[1].diagonal())

    def best_strengths(self, start: Floats) -> Floats:
        """Climb the marginal likelihood by Newton's method in their logarithms."""
        member = np.eye(self.bends.n_curves)[self.bends.curves]
        low, high = np.log(np.outer([_WEAKEST, _STRONGEST], self.gentlest))
        logs = np.log(start).clip(low, high)
        value, covariance, effects = self._at(logs)
        for _ in range(_MOST_STEPS):
            squares = (covariance.diagonal() + effects**2) @ member
            slopes = (member.sum(axis=0) - squares) / 2
            pairs = covariance * (covariance / 2 + np.outer(effects, effects))
            curvature = np.diag(squares / 2) - member.T @ pairs @ member
            is_free = np.where(slopes > 0, logs < high, logs > low)
            sizes, axes = np.linalg.eigh(curvature * np.outer(is_free, is_free))
            step = axes @ (slopes * is_free @ axes / abs(sizes).clip(min=1e-12))
            # Towards a straight line every Newton step is 1, however far there is to go.
            step = step * np.where((step > 0.8) & (slopes < 1e-2), _LONGEST_STEP, 1)
            step *= _LONGEST_STEP / max(abs(step).max(), _LONGEST_STEP)
            while abs(step).max() > SETTLED_WITHIN / 10:
                further = (logs + step).clip(low, high)
                if (trial := self._at(further))[0] >= value - 1e-12 * abs(value):
                    break
                step /= 2
            else:
                break
            logs, (value, covariance, effects) = further, trial
        return np.asarray(np.exp(logs))

    def next_strengths(self, round_: int) -> tuple[Floats, bool]:
        """Improve on the bends' strengths, and tell whether that changes anything that matters."""
        strengths = self.bends.strengths
        assert strengths is not None
        better = self.best_strengths(strengths)
        if round_ > MOST_ROUNDS // 4:  # they may be swinging to and fro
            better = np.sqrt(better * strengths)
        moves = abs(self.used_up(better) - self.used_up(strengths))
        return better, bool(moves.max() > SETTLED_WITHIN)


def quadratic_at(
    bends: Bends, penalty: TotalPenalty, coefficients: Floats, covariance: Floats
) -> Quadratic:
    """Expand about a penalised maximum, at which the bends have this covariance."""
    diagonal = penalty.matrix_at(coefficients).diagonal()[bends.places]
    # The strengths are counted in units of a typical row's latent spread.
    units = bends.units * diagonal / penalty.matrix.diagonal()[bends.places]
    return Quadratic.of(
        bends._replace(units=units), diagonal, covariance, coefficients[bends.places]
    )


def _after_step(bends: Bends, objective: Objective, point: Position) -> Quadratic:
    """Expand about the maximum that Newton's next step foresees."""
    inverse = first_point(damped_inverse(point.information)[0])
    covariance: Floats
    if isinstance(inverse, Inverse):
        covariance = inverse.loadings[bends.places] @ inverse.loadings[bends.places].T
    else:
        covariance = inverse(np.eye(objective.size)[:, bends.places])[bends.places]
    foreseen = objective.coefficients(point.parameters + inverse(point.gradient))
    assert objective.penalty
    return quadratic_at(bends, objective.penalty, foreseen, covariance)


def _moved_to(point: Position, before: Objective, after: Objective) -> Position:
    """Change a point's penalty, without another pass over the rows. The slopes come first."""
    assert before.penalty
    assert after.penalty
    change = after.penalty.matrix - before.penalty.matrix
    slopes = np.arange(after.chunk.predictors.parallel.width)
    return TotalPenalty(slopes, change[np.ix_(slopes, slopes)], np.empty(0)).taken_from(
        point
    )


def smoothest_maximum(
    objective: Objective, bends: Bends, max_iter: int
) -> tuple[Bends, Maximum]:
    """Return the bends with their best strengths, and the maximum under those."""
    if not (objective.may_have_several_maxima or objective.may_cross):
        bends, top = _alternated(objective, bends, max_iter, is_concave=True)
        if top.result.converged:
            return bends, top
    else:
        assert objective.penalty
        centred = objective
        # From a remote zero of the scale columns, the log-likelihood is far from quadratic.
        if objective.n_scales and objective.chunk.predictors.offset is None:
            centred = objective.with_scale_from(objective.penalty.scale_centre)
        bends = _alternated(centred, bends, max_iter, is_concave=False)[0]
    return bends, highest_maximum(bends.applied(objective), max_iter)


def _alternated(
    objective: Objective, bends: Bends, max_iter: int, *, is_concave: bool
) -> tuple[Bends, Maximum]:
    """Choose strengths and climb in turn. A concave surface needs one step between choices."""
    squares = objective.chunk.predictors.parallel.squares(objective.chunk.weights)
    sizes = bends.by_curve(squares[bends.places] / bends.units)
    bends = bends._replace(strengths=_FIRST * sizes / 4 + 1e-12)
    objective = bends.applied(objective)
    if is_concave:
        start = first_point(objective.at(objective.start()))
        result = maximise(objective, start, min(_FIRST_STEPS, max_iter))
    else:
        objective, result, _ = highest_maximum(objective, max_iter)
    for round_ in range(min(MOST_ROUNDS, max_iter)):
        quadratic = _after_step(bends, objective, result.point)
        strengths, has_moved = quadratic.next_strengths(round_)
        bends = bends._replace(strengths=strengths)
        before, objective = objective, bends.applied(objective)
        if is_concave:
            start = _moved_to(result.point, before, objective)
            result = maximise(objective, start, 1 if has_moved else max_iter)
        else:
            start = first_point(objective.at(result.point.parameters))
            objective, result, _ = climbed(objective, start, max_iter)
        if not has_moved:
            break
    return bends, Maximum(objective, result)
