"""A fit under the lasso or the elastic net."""

import numpy as np

from ordstat.data.weights import weighted_variance
from ordstat.errors import ConvergenceWarning, DataError, option
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.lasso import Net
from ordstat.models.likelihood.linear_fit import LinearFit
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.penalties import TotalPenalty
from ordstat.models.likelihood.penalty_path import penalties_for
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.newton import Convergence, covariance_at, first_point
from ordstat.models.parametric import HasScores
from ordstat.notes import Note
from ordstat.rows.rows import Rows

_EXACTLY = 1e-8  # standard errors
_STEPS_ON_THE_WAY = 12


class LassoFit(LinearFit, HasScores):
    """The terms that it leaves out keep their parameters, at exactly zero."""

    model: LikelihoodModel

    def __init__(self, model: LikelihoodModel, rows: Rows, penalty: float) -> None:
        net = Net.of(rows, model)
        if not net.null[1]:
            raise DataError(
                "The terms in "
                + option("unpenalised")
                + " separate the ranks, as when a level has rows in one rank alone, so they "
                "have no finite estimate. Merge rare levels, or penalise those terms too."
            )
        stronger = penalties_for(net, model.l1_ratio, _STEPS_ON_THE_WAY)
        *_, start = net.null[0], *net.path(stronger[stronger > penalty], model.max_iter)
        top, has_converged = net.maximum(start, penalty, _EXACTLY, model.max_iter)
        self.model, self.coefficients = model, net.coefficients(top)
        self.problems = net.parameterisation.problems
        if not has_converged:
            note = Note(
                "not_converged",
                f"The fit did not converge in {model.max_iter} iterations, so the estimates "
                "are not a maximum.",
                "Look for wild values, or raise the penalty or max_iter.",
            )
            self.problems += (ConvergenceWarning(note),)

    @property
    def likelihood_model(self) -> LikelihoodModel:
        return self.model

    @property
    def n_free(self) -> int:
        """The number of parameters that are not held at zero."""
        slopes = self.values[: self.coefficients.blocks.n_slopes]
        return super().n_free - int((slopes == 0).sum())

    def bread(self, rows: Rows) -> RootCovariance:
        """Return the inverse information of the terms that are in, as if those were given."""
        coefficients, design = self.coefficients, rows.design
        is_in, kept = coefficients.slopes != 0, coefficients.blocks.kept("location")
        is_free = np.append(
            is_in[kept], np.ones(coefficients.blocks.n_cuts, dtype=bool)
        )
        blocks = Blocks.parallel(is_in, coefficients.blocks.n_cuts)
        objective = Objective.of(
            coefficients.family, blocks, design, rows.bounds, rows.weights
        )
        top = first_point(objective.at(self.values[is_free]))
        variances = weighted_variance(design.matrix[:, is_in], rows.weights, ddof=0)
        ridge = self.model.ridge * self.model.is_penalised(design)[is_in] * variances
        top = TotalPenalty(
            np.arange(len(ridge)), np.diag(ridge), np.empty(0)
        ).taken_from(top)
        size = len(top.parameters)
        of_free = covariance_at(
            Convergence(top, True, 0), np.eye(size), rows.weights.sum()
        ).root
        root = np.zeros((len(is_free), of_free.shape[1]))
        root[is_free] = of_free
        return RootCovariance(root)
