"""The capabilities of a fitted model with parameters.

Tests, intervals and effects are written against these, and never against a family.
Whatever a family leaves out is worked out from its probabilities.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from ordstat.errors import UnsupportedError
from ordstat.formula.aliasing import stand_ins
from ordstat.formula.design import Design
from ordstat.formula.nesting import Restriction, have_same_offsets, not_nested, outside
from ordstat.models.base import Model, Predictor
from ordstat.models.numerics.covariance import Covariance, RootCovariance, is_estimable
from ordstat.models.numerics.newton import (
    Convergence,
    DenseInformation,
    Position,
    Surface,
    covariance_at,
    first_point,
    firth_advice,
    maximise,
    parameters_for,
    without_maximum,
)
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parameters import Parameter, Ratio, names_in
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats
from ordstat.system.limits import MANY_RANKS, MAX_PARAMETERS

_STEP = 1e-5  # in the linear predictor, for central differences
_CERTAIN_WITHIN = 1e-7
_STEPS_FROM_NEARBY = 60

Bootstrap: TypeAlias = Callable[[], tuple[Covariance, str]]


@dataclass(frozen=True)
class Smoothing:
    """How smooth a fit's curves came out, in the order of the design's."""

    strengths: Floats
    """The penalty on each one's roughness."""
    dispersions: Floats
    """The design effect that its choice allowed for."""
    edf: Floats
    """The effective degrees of freedom, of which the straight line has 1."""
    log_integral: float
    """What integrating over the bends adds to the log-likelihood."""


@dataclass(frozen=True)
class PenaltyPath:
    """The fits under a run of penalties, from the strongest."""

    penalties: Floats
    slopes: Floats
    """For a standard deviation of each column, with one row a penalty."""
    log_loss: Floats | None = None
    """The mean on held-out rows, if they chose the penalty."""
    log_loss_error: Floats | None = None

    @property
    def best(self) -> float:
        assert self.log_loss is not None
        return float(self.penalties[self.log_loss.argmin()])


class Parametric(Predictor):
    """A fit with parameters, which gives ``params``, ``tidy``, margins, contrasts and tables."""

    is_smooth = True
    values: Floats
    """The estimates, in the order of `parameters`."""
    undefined: Bools | None = None
    """Which of them have no finite estimate, if any lack one."""
    flat: Floats | None = None
    """The directions in which those can move without a loss, if they are known."""
    members: tuple["Parametric", ...] = ()
    """If it was pooled, the fit to each completed table. A saved file leaves them out."""
    smoothing: Smoothing | None = None
    path: PenaltyPath | None = None
    """The path on which its penalty was chosen, if it was."""

    @property
    def chosen(self) -> dict[str, Any]:
        paths = [each.path for each in self.members or [self] if each.path]
        return {"penalty": float(np.median([p.best for p in paths]))} if paths else {}

    @property
    @abstractmethod
    def parameters(self) -> list[Parameter]: ...

    @property
    def ratio(self) -> Ratio | None:
        """The name of ``exp(slope)``, if that has a meaning."""
        return None

    @property
    def cuts(self) -> Floats | None:
        places = self.places_of("threshold")
        return self.values[places] if places else None

    @property
    def structure(self) -> str:
        """How its thresholds are tied together."""
        return "flexible"

    @property
    def n_free(self) -> int:
        """The number of parameters, less any ties between them."""
        return len(self.values)

    @property
    def n_nuisance(self) -> int:
        """The number of unlisted parameters, which follow `values` in `jacobian`."""
        return 0

    def residual_df(self, n_rows: float) -> float:
        """Return the rows less the parameters. Many thresholds count as one, like an intercept.

        They only transform the outcome, and may be as many as the rows.
        """
        n_cuts = len(self.places_of("threshold"))
        is_long = n_cuts >= MANY_RANKS and self.structure == "flexible"
        return max(n_rows - self.n_free + (n_cuts - 1 if is_long else 0), 1.0)

    def n_identified(self, rows: Rows) -> int:
        """Count the free parameters that any data could tell apart."""
        return self.n_free

    def places_of(self, part: str) -> list[int]:
        return [i for i, each in enumerate(self.parameters) if each.part == part]

    def columns_of(self, part: str) -> list[int]:
        """Return the columns of that part's design that were not dropped."""
        columns = (each.column for each in self.parameters if each.part == part)
        return sorted({column for column in columns if column is not None})

    def with_values(self, values: Floats) -> Self:
        changed = copy.copy(self)
        changed.values = values
        return changed

    def fit_alike(self, model: Model, rows: Rows) -> Predictor:
        """Fit the model afresh to reweighted rows. Any smooths keep this fit's smoothness."""
        return model.fit(rows)

    def with_one_column(self) -> Self | None:
        """Return the model with one slope, of zero, if its slopes act only through ``x'beta``."""
        return None

    def averaged(self, members: Sequence[Self]) -> Self:
        """Return the fit with the mean of these fits' values. It only predicts."""
        pooled = self.with_values(np.mean([each.values for each in members], axis=0))
        lost = [each.undefined for each in members if each.undefined is not None]
        pooled.undefined = np.any(lost, axis=0) if lost else None
        pooled.members = tuple(members)
        pooled.flat = None
        if self.smoothing:
            edf = np.mean([m.smoothing.edf for m in members if m.smoothing], axis=0)
            pooled.smoothing = replace(self.smoothing, edf=edf)
        vars(pooled).pop("solution", None)  # it is the first table's alone
        return pooled

    def jacobian(self, design: Design, *, cumulative: bool = False) -> Floats:
        """Return the derivatives of the probabilities, by row, rank and parameter.

        With `cumulative`, they are of the probability of each rank or a lower one.
        """
        slopes = []
        for each, unit in zip(self.parameters, np.eye(len(self.values)), strict=True):
            step = _STEP
            if each.column is not None:
                step /= abs(design.parts[each.part].matrix[:, each.column]).max() or 1
            above = self.with_values(self.values + step * unit).predict_proba(design)
            below = self.with_values(self.values - step * unit).predict_proba(design)
            slopes.append((above - below) / (2 * step))
        jacobian = np.stack(slopes, axis=2)
        return jacobian.cumsum(axis=1)[:, :-1] if cumulative else jacobian

    @property
    def many_thresholds(self) -> slice | None:
        """The thresholds' places, if they are many and each acts only at its own cut."""
        return None

    def banded_jacobian(self, design: Design) -> tuple[Floats, Floats]:
        """Return each cut's density, and the gradient of its linear predictor.

        One column of the gradient stands for all the `many_thresholds`: that of the cut's own.
        """
        raise NotImplementedError

    def unbounded(
        self, design: Design, covariance: Covariance, *, cumulative: bool = False
    ) -> Bools:
        """Flag which probabilities depend on a parameter that has no finite estimate."""
        jacobian = self.jacobian(design, cumulative=cumulative)
        proba = self.predict_proba(design)
        return unbounded_among(proba, jacobian, covariance, cumulative=cumulative)

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        """Return each row's log probability, with its derivatives.

        By default this uses the expected information, which needs only `jacobian`.
        """
        proba = self.predict_proba(rows.design).clip(min=1e-150)
        units = np.eye(proba.shape[1])
        return RowLikelihood(
            np.log(proba[np.arange(len(proba)), rows.ranks]),
            self.jacobian(rows.design) / np.sqrt(proba)[:, :, None],
            units[rows.ranks] / np.sqrt(proba),
            np.broadcast_to(units, (len(proba), *units.shape)),
        )

    def totals(self, rows: Rows) -> tuple[float, Floats, Floats]:
        """Return the weighted log-likelihood, its gradient and its information."""
        value, gradient, information = rows.sum(
            lambda run: self.row_likelihood(run).totals(run.weights),
            self.work_a_row(rows),
        )
        return value, gradient, information

    def work_a_row(self, rows: Rows) -> int:
        """Return about how many numbers `row_likelihood` holds for each row."""
        return 2 * rows.n_ranks * (len(self.values) + rows.n_ranks)

    def covariance(self, rows: Rows, bootstrap: Bootstrap) -> tuple[Covariance, str]:
        """Return the model's own covariance of `values`, and any note on its method."""
        return bootstrap()

    def restriction(self, rows: Rows, smaller: Self, its_rows: Rows) -> Restriction:
        """Return the hypothesis under which this model is a smaller one of its family."""
        if not have_same_offsets(rows.design, its_rows.design):
            raise not_nested("their offsets differ")
        whole, part = stand_ins(rows.design, its_rows.design)
        beyond = outside(
            whole[:, self.columns_of("location")],
            part[:, smaller.columns_of("location")],
        )
        if beyond is None:
            raise not_nested("each has a term that the other lacks")
        units = np.eye(len(self.values))
        parameters = self.parameters
        groups: dict[object, list[int]] = {}
        for place in self.places_of("location"):
            groups.setdefault(parameters[place][2:], []).append(place)
        combinations = np.vstack(
            [units[:0], *(beyond @ units[g] for g in groups.values())]
        )
        return Restriction(combinations, np.zeros(len(combinations)))


class HasScores(Parametric):
    """A fit whose estimates make the rows' scores sum to about zero.

    It gives sandwiches and influence.
    """

    @abstractmethod
    def bread(self, rows: Rows) -> Covariance:
        """Return the inverse of the information."""

    def covariance(self, rows: Rows, bootstrap: Bootstrap) -> tuple[Covariance, str]:
        return self.bread(rows), self.covariance_note

    @property
    def smoothing_root(self) -> Floats | None:
        """A root of the part of `bread` that allows for the bias of smoothing."""
        return None

    @property
    def covariance_note(self) -> str:
        return ""

    def refitter(self, rows: Rows) -> Callable[[Floats], Floats | None]:
        """Return a function from multipliers of the weights to new estimates, found from these.

        An estimate that is not finite is NaN. None means that a fresh start is needed.
        """
        return lambda multipliers: None

    def log_likelihood(self, rows: Rows) -> float:
        """Return the log-likelihood at the estimates, and without any penalty."""
        (total,) = rows.sum(
            lambda run: [run.weights @ self.row_likelihood(run).log_p],
            self.work_a_row(rows),
        )
        return float(total)


class HasLikelihood(HasScores):
    """A fit at a maximum of the likelihood, which gives AIC, likelihood ratios and profiles."""

    def n_effective(self, rows: Rows) -> float:
        """Return the number of parameters that AIC counts."""
        return self.n_free

    def surfaces(self, rows: Rows) -> tuple[list[Surface], Floats]:
        """Return the objective that was maximised, and the map from its parameters to `values`.

        If the parameters have bounds, further surfaces follow. Each has a weaker barrier
        than the last, so that they lead back to the first.
        """
        return [LogLikelihood(self, rows)], np.eye(len(self.values))

    def on_surface(self, to_values: Floats) -> Floats:
        """Return the estimates, as the parameters of `surfaces`."""
        return parameters_for(self.values, to_values)

    def bread(self, rows: Rows) -> Covariance:
        (surface, *_), to_values = self.surfaces(rows)
        top = first_point(surface.at(self.on_surface(to_values)))
        result = Convergence(top, self.undefined is None, 0)
        root = covariance_at(result, to_values, rows.weights.sum()).root
        return RootCovariance(root, self.undefined, self.flat)

    def rescaled_surface(
        self, rows: Rows
    ) -> Callable[[Floats], tuple[Surface, Floats]]:
        """Return a function from multipliers of the weights to the first surface and its map."""

        def rescaled(multipliers: Floats) -> tuple[Surface, Floats]:
            (surface, *_), to_values = self.surfaces(rows.rescaled(multipliers))
            return surface, to_values

        return rescaled

    def refitter(self, rows: Rows) -> Callable[[Floats], Floats | None]:
        rescaled = self.rescaled_surface(rows)

        def refit(multipliers: Floats) -> Floats | None:
            if self.many_thresholds:
                # Values without weight make thresholds meet, and the steps below are dense.
                totals = rows.bounds.totals(rows.weights * multipliers, rows.n_ranks)
                if not totals.all() or len(self.values) > MAX_PARAMETERS:
                    return None
            surface, to_values = rescaled(multipliers)
            if (start := surface.at(self.on_surface(to_values))) is None:
                return None
            result = maximise(surface, start, _STEPS_FROM_NEARBY)
            lost = covariance_at(result, to_values, surface.weights.sum()).undefined
            values = to_values @ result.point.parameters
            if lost is None:
                return values
            return None if lost.all() else np.where(lost, np.nan, values)

        return refit

    def maximised(self, rows: Rows, max_iter: int = 300) -> Self:
        """Return the maximum-likelihood fit, by Newton's method from the present values."""
        (surface, *_), to_values = self.surfaces(rows)
        start = first_point(surface.at(self.on_surface(to_values)))
        result = maximise(surface, start, max_iter)
        covariance = covariance_at(result, to_values, rows.weights.sum())
        predictor = self.with_values(to_values @ result.point.parameters)
        predictor.undefined, predictor.flat = covariance.undefined, covariance.flat
        if covariance.undefined is not None:
            names = names_in(compress(self.parameters, covariance.undefined), rows)
            remedy = "merge rare ranks or levels, drop a term, or " + firth_advice()
            predictor.problems += (without_maximum(result, covariance, names, remedy),)
        return predictor


@dataclass(frozen=True)
class LogLikelihood:
    """A model's log-likelihood, as a surface for Newton's method to climb."""

    predictor: Parametric
    rows: Rows

    @property
    def weights(self) -> Floats:
        return self.rows.weights

    @np.errstate(all="ignore")
    def at(self, parameters: Floats) -> Position | None:
        moved = self.predictor.with_values(parameters)
        value, gradient, information = moved.totals(self.rows)
        if not np.isfinite(value + information.sum()):
            return None
        return Position(parameters, value, gradient, DenseInformation(information))


def unbounded_among(
    proba: Floats, jacobian: Floats, covariance: Covariance, *, cumulative: bool
) -> Bools:
    """Flag the probabilities that depend on a parameter without a finite estimate."""
    proba = proba.cumsum(axis=1)[:, :-1] if cumulative else proba
    is_known = is_estimable(jacobian.reshape(proba.size, -1), covariance)
    # Where the search ran off, the derivatives may have vanished altogether.
    is_certain = proba * (1 - proba) < _CERTAIN_WITHIN
    return np.asarray(~is_known.reshape(proba.shape) | is_certain)


class HasRandomEffects(HasLikelihood):
    """A mixed fit. Its rows are not independent, so it has no sandwich or influence of one row."""

    nodes: int
    """The number of quadrature nodes for each effect. One is Laplace's method."""
    is_settled: bool
    """Whether more nodes were tried, and changed nothing that matters."""
    only_integrated: int | None
    """The one grouping that quadrature took, if Laplace's method took the others."""

    @abstractmethod
    def few_groups(self) -> tuple[Floats, Floats] | None:
        """Return the bias-adjusted covariance and its derivatives in the variance parameters.

        `Satterthwaite` takes both. There are none if the fit has no maximum.
        """

    @property
    @abstractmethod
    def are_slopes_biased(self) -> bool:
        """Whether the approximation of the likelihood moves a slope too far for any test."""

    @abstractmethod
    def components(self, rows: Rows, alpha: float) -> pd.DataFrame:
        """Tabulate the deviations, correlations and intraclass correlations, with intervals."""

    @abstractmethod
    def variances_like(self, other: Any) -> tuple[Floats, Floats]:
        """Return the variance parameters in another such fit's terms, and the Jacobian of that."""

    @abstractmethod
    def given_new_effects(self, design: Design, rng: np.random.Generator) -> Floats:
        """Draw effects for the design's groups, and return the rows' probabilities given those."""

    @abstractmethod
    def error_of_groups(self, design: Design, means: Any) -> Floats:
        """Return how much is unknown of some mean cumulative probabilities, given the parameters.

        Each row of `means` averages rows that share their known groups. The result has, by
        mean and threshold, the change for each independent error in those groups' effects.
        """

    @abstractmethod
    def shift_of_groups(self, design: Design, means: Any) -> tuple[Floats, Floats]:
        """Return what known groups add to those means of the linear predictor, and its gradient.

        The gradient ends in the independent errors of `error_of_groups`.
        """

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        raise UnsupportedError(
            "A model with random terms has no likelihood of single rows. Fit the model "
            "without them for this."
        )
