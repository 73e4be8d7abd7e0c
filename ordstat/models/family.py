"""What the families share that have a linear predictor for each rank but one."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, special

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.weights import weighted_mean
from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.numerics.aliasing import Columns, usable_columns
from ordstat.models.numerics.limits import check_limits
from ordstat.models.numerics.newton import Surface
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parameters import Parameter, Ratio, slopes_and_thresholds
from ordstat.models.parametric import HasLikelihood, HasPieces, LogLikelihood, Piecewise
from ordstat.models.wide import condensed


@dataclass(frozen=True)
class Family(HasPieces):
    """By default the linear predictors are ``theta_j - x'beta``, one for each threshold.

    They are passed as `eta`, which has one row a case.
    """

    has_thresholds = True

    @property
    def accepts(self) -> Collection[str]:
        return ("offset", "sampling")

    @property
    @abstractmethod
    def ratio(self) -> Ratio | None:
        """As in `Parametric.ratio`."""

    @abstractmethod
    def log_probabilities(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def derivatives(self, eta: Floats, ranks: Ints) -> tuple[Floats, Floats]:
        """The slopes and the information of a `RowLikelihood`."""

    @abstractmethod
    def null_eta(self, shares: Floats) -> Floats:
        """The linear predictors that give the ranks these shares."""

    def slopes_by_rank(self, eta: Floats) -> Floats:
        """The derivatives of `log_probabilities`: row, rank, linear predictor."""
        ranks = (np.full(len(eta), rank) for rank in range(eta.shape[1] + 1))
        return np.stack([self.derivatives(eta, each)[0] for each in ranks], axis=1)

    def parameters(self, columns: list[int], n_ranks: int) -> list[Parameter]:
        return slopes_and_thresholds(columns, n_ranks - 1)

    def eta(self, x: Floats, values: Floats) -> Floats:
        slopes, cuts = np.split(values, [x.shape[1]])
        return cuts - (x @ slopes)[:, None]

    def gradients(self, x: Floats, n_ranks: int) -> Floats:
        """Of `eta` in the values: row, linear predictor, parameter."""
        gradients = np.zeros((len(x), n_ranks - 1, x.shape[1] + n_ranks - 1))
        gradients[:, :, : x.shape[1]] = -x[:, None]
        gradients[:, :, x.shape[1] :] = np.eye(n_ranks - 1)
        return gradients

    def totals(
        self, x: Floats, eta: Floats, ranks: Ints, weights: Floats
    ) -> tuple[float, Floats, Floats] | None:
        """As `Parametric.totals`, if the family has a quicker way to them."""
        return None

    def to_user(self, change: Floats, n_ranks: int) -> Floats:
        """The map from the values on working columns, given `Columns.change`."""
        to_user = linalg.block_diag(change[1:, 1:], np.eye(n_ranks - 1))
        to_user[len(change) - 1 :, : len(change) - 1] = -change[0, 1:]
        return np.asarray(to_user)

    def start(self, rows: Rows) -> "FamilyFit":
        """The fit without effects."""
        design = rows.design
        columns = usable_columns(design.transposed(), design.names)
        parameters = self.parameters(
            np.flatnonzero(columns.kept).tolist(), rows.n_ranks
        )
        check_limits(self.title, rows.n_ranks, len(parameters))
        offset = (
            0 if design.offset is None else weighted_mean(design.offset, rows.weights)
        )
        values = np.zeros(len(parameters))
        values[[each.column is None for each in parameters]] = (
            self.null_eta(rows.shares) + offset
        )
        return FamilyFit(self, columns.kept, rows.n_ranks, values, columns.problems)

    def fit(self, rows: Rows) -> "FamilyFit":
        return self.start(rows).maximised(rows)

    def piecewise(self, sample: Rows) -> Piecewise:
        null, design = self.start(sample), sample.design
        columns = usable_columns(design.transposed(), design.names).without_rows()
        to_user = self.to_user(columns.change, sample.n_ranks)

        def fitted(values: Floats, *_: object) -> FamilyFit:
            return null.with_values(values)

        def surface(rows: Rows) -> Surface:
            return null.on_columns(columns.of(rows.design.transposed()), rows)

        return Piecewise(
            surface, to_user, null.on_surface(to_user), null.parameters, fitted
        )


@dataclass(frozen=True)
class LogLinear(Family):
    """The ranks' log probabilities are linear in `eta`, apart from a constant."""

    @abstractmethod
    def loadings(self, n_ranks: int) -> Floats:
        """One row a rank, and one column a linear predictor."""

    def log_probabilities(self, eta: Floats) -> Floats:
        scores = eta @ self.loadings(eta.shape[1] + 1).T
        return np.asarray(special.log_softmax(scores, axis=1))

    def slopes_by_rank(self, eta: Floats) -> Floats:
        loadings = self.loadings(eta.shape[1] + 1)
        return loadings - (np.exp(self.log_probabilities(eta)) @ loadings)[:, None]

    def derivatives(self, eta: Floats, ranks: Ints) -> tuple[Floats, Floats]:
        slopes, proba = self.slopes_by_rank(eta), np.exp(self.log_probabilities(eta))
        information = (slopes.swapaxes(1, 2) * proba[:, None]) @ slopes
        return slopes[np.arange(len(ranks)), ranks], information

    def null_eta(self, shares: Floats) -> Floats:
        loadings = self.loadings(len(shares))
        return np.linalg.solve(
            loadings[1:] - loadings[0], np.log(shares[1:] / shares[0])
        )


@dataclass(eq=False)
class FamilyFit(HasLikelihood):
    model: Family
    kept: Bools
    """Which columns of the design were not dropped."""
    n_ranks: int
    values: Floats
    problems: tuple[OrdstatWarning, ...] = ()
    undefined: Bools | None = None
    flat: Floats | None = None

    @property
    def parameters(self) -> list[Parameter]:
        return self.model.parameters(np.flatnonzero(self.kept).tolist(), self.n_ranks)

    @property
    def ratio(self) -> Ratio | None:
        return self.model.ratio

    def with_one_column(self) -> Self | None:
        if (cuts := self.cuts) is None:
            return None
        return replace(self, kept=np.ones(1, dtype=bool), values=np.append(0.0, cuts))

    def _eta(self, design: Design) -> Floats:
        if own := condensed(self, design):
            assert isinstance(own.predictor, FamilyFit)
            return own.predictor._eta(own.design)
        eta = self.model.eta(design.matrix[:, self.kept], self.values)
        return eta if design.offset is None else eta - design.offset[:, None]

    def predict_proba(self, design: Design) -> Floats:
        return np.exp(self.model.log_probabilities(self._eta(design)))

    def linear_predictor(self, design: Design) -> Floats | None:
        cuts = self.cuts
        return None if cuts is None else cuts[0] - self._eta(design)[:, 0]

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        eta, x = self._eta(rows.design), rows.design.matrix[:, self.kept]
        log_p = self.model.log_probabilities(eta)[np.arange(len(eta)), rows.ranks]
        gradients = self.model.gradients(x, self.n_ranks)
        return RowLikelihood(log_p, gradients, *self.model.derivatives(eta, rows.ranks))

    def totals(self, rows: Rows) -> tuple[float, Floats, Floats]:
        if own := condensed(self, rows.design):
            return own.totals(rows)
        value, gradient, information = rows.sum(self._of_run, self.work_a_row(rows))
        return value, gradient, information

    def _of_run(self, rows: Rows) -> tuple[float, Floats, Floats]:
        eta, x = self._eta(rows.design), rows.design.matrix[:, self.kept]
        quick = self.model.totals(x, eta, rows.ranks, rows.weights)
        return quick or self.row_likelihood(rows).totals(rows.weights)

    def jacobian(self, design: Design, *, cumulative: bool = False) -> Floats:
        slopes = self.model.slopes_by_rank(self._eta(design))
        slopes *= self.predict_proba(design)[..., None]
        slopes = slopes.cumsum(axis=1)[:, :-1] if cumulative else slopes
        return np.asarray(
            slopes @ self.model.gradients(design.matrix[:, self.kept], self.n_ranks)
        )

    def surfaces(self, rows: Rows) -> tuple[list[Surface], Floats]:
        """On well-scaled columns, so that the predictors' units do not matter."""
        columns = usable_columns(rows.design.transposed(), rows.design.names)
        to_user = self.model.to_user(columns.change, self.n_ranks)
        return [self.on_columns(columns, rows)], to_user

    def on_columns(self, columns: Columns, rows: Rows) -> Surface:
        working = replace(rows, design=columns.working_design(rows.design.offset))
        return LogLikelihood(replace(self, kept=self.kept[self.kept]), working)
