"""statsmodels' ``OrderedModel`` on ordstat's likelihood, with real cut points.

Every use of statsmodels' internals is in this file or in `ordered_results`.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.miscmodels.ordinal_model import OrderedModel, OrderedResultsWrapper

from ordstat.arrays import Floats
from ordstat.errors import DataError, OrdstatWarning, UnsupportedError, warn
from ordstat.formula.design import Design, Recipe
from ordstat.frame.rows import Rows
from ordstat.frame.weights import Weights
from ordstat.models.base import WITHHELD
from ordstat.models.estimability import Aliases
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.fits import LikelihoodFit
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.solve import Solution, solve
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import Position
from ordstat.models.regressions import Cumulative
from ordstat.models.statsmodels.ordered_results import CumulativeLinkResults


class CumulativeLinkModel(OrderedModel):  # type: ignore[misc]
    """Parameters are the slopes, then the cut points themselves.

    ``loglike``, ``score`` and ``hessian`` are weighted, and leave out any penalty.
    """

    recipe: Recipe | None = None
    """How the fit's formula turns new rows into the design."""
    aliases: Aliases | None = None

    def __init__(
        self,
        endog: Any,
        exog: Any,
        offset: Any = None,
        distr: str = "logit",
        freq_weights: Any = None,
        penalty: float = 0.0,
    ) -> None:
        self.options = Cumulative(distr, penalty=penalty)
        self._link = LINKS[distr]
        scipy_distribution = getattr(stats, self._link.scipy_name)
        super().__init__(endog, exog, offset, scipy_distribution, hasconst=False)
        self.endog: Any = np.asarray(self.endog).astype(np.intp)
        if freq_weights is None:
            freq_weights = np.ones(len(self.endog))
        self.freq_weights = np.array(freq_weights, float)
        predictors = np.empty((len(self.endog), 0)) if exog is None else self.exog
        design = Design(predictors, tuple(self.exog_names[: self.k_vars]), self.offset)
        weighting = Weights(self.freq_weights)
        self.rows = Rows.of(design, self.endog, weighting, tuple(self.labels))
        self.exog_names[self.k_vars :] = self.rows.cut_names
        self._data_attr += ["rows", "freq_weights", "_objective", "data.frame"]

    @classmethod
    def wrapping(
        cls,
        fitted: LikelihoodFit,
        rows: Rows,
        recipe: Recipe,
        data: pd.DataFrame,
        robust: tuple[Any, str] | None,
    ) -> Any:
        """Build statsmodels' results object for a fit that has already been made."""
        design, kept = rows.design, fitted.coefficients.blocks.kept("location")
        assert isinstance(fitted.model, Cumulative)
        is_plain = fitted.structure == "flexible" and len(design.parts) == 1
        if not is_plain or rows.weighting.sampling is not None:
            raise UnsupportedError(
                "statsmodels' OrderedModel has no nominal effects, scale effects, tied "
                "thresholds or sampling weights. For contrasts, use wald_test()."
            )
        labels, names = pd.Index(rows.present_labels), pd.Index(design.names)[kept]
        ranks = pd.Categorical.from_codes(rows.ranks, labels, True)
        endog = pd.Series(ranks, rows.index, name=recipe.formula.response.label)
        exog = pd.DataFrame(design.matrix[:, kept], rows.index, names)
        offset = None if design.offset is None else design.offset.copy()
        options = fitted.model.link, rows.weights, fitted.model.penalty
        model = cls(endog, exog if kept.any() else None, offset, *options)
        model.recipe, model.formula = recipe, recipe.formula.text
        model.aliases = Aliases.of(fitted, design)
        model.data.frame = data.copy()
        if robust is None:
            return model._results(fitted.solution)
        results = model._results(replace(fitted.solution, covariance=robust[0]))
        results._results.cov_type = "robust"
        results._results.cov_kwds = {"description": robust[1]}
        return results

    @property
    def is_weighted(self) -> bool:
        return bool((self.freq_weights != 1).any())

    def _get_init_kwds(self) -> dict[str, Any]:
        return {
            "offset": self.offset,
            "distr": self.options.link,
            "freq_weights": self.freq_weights,
            "penalty": self.options.penalty,
        }

    @cached_property
    def _objective(self) -> Objective:
        blocks = Blocks.parallel(np.ones(self.k_vars, dtype=bool), self.k_levels - 1)
        family, design = self.options.family, self.rows.design
        return Objective.of(family, blocks, design, self.endog, self.freq_weights)

    def _point(self, params: Any) -> Position:
        point = self._objective.at(np.asarray(params, dtype=float))
        if point is None:
            raise DataError("The likelihood is zero here. Cut points must increase.")
        return point

    @property
    def start_params(self) -> Floats:
        return self._objective.start()

    def transform_threshold_params(self, params: Any) -> Floats:
        return np.hstack([-np.inf, np.asarray(params)[1 - self.k_levels :], np.inf])

    def transform_reverse_threshold_params(self, params: Any) -> Floats:
        return np.asarray(params)[np.isfinite(params)]  # type: ignore[no-any-return]

    def loglikeobs(self, params: Any) -> Floats:
        cuts = np.asarray(params, dtype=float)[self.k_vars :]
        terms = self._link.row_terms(cuts, self._linpred(params), self.endog)
        return np.asarray(self.freq_weights * terms.log_p)

    def score_obs(self, params: Any, **_: Any) -> Floats:
        slopes, cuts = np.split(np.asarray(params, dtype=float), [self.k_vars])
        fitted = Coefficients.cumulative(self.options.link, slopes, cuts)
        scores = fitted.row_likelihood(self.rows.design, self.endog).scores
        return np.asarray(self.freq_weights[:, None] * scores)

    def score(self, params: Any) -> Floats:
        return self._point(params).gradient

    def hessian(self, params: Any) -> Floats:
        return -self._point(params).information.dense()

    def predict(
        self, params: Any, exog: Any = None, offset: Any = None, which: str = "prob"
    ) -> Any:
        recipe = self.recipe
        has_offset = recipe.formula.offsets if recipe else self.offset is not None
        if exog is not None and offset is None and has_offset:
            raise DataError(
                "The model has an offset. Pass offset= for the new rows too."
            )
        if which != "prob":
            return super().predict(params, exog, offset, which)
        cuts = np.asarray(params)[self.k_vars :]
        return self._link.rank_probabilities(cuts, self._linpred(params, exog, offset))

    def fit(
        self,
        start_params: Any = None,
        method: str = "newton",
        maxiter: int = 300,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Any = None,
        **_: Any,
    ) -> Any:
        """Maximise by ordstat's Newton method, whichever optimiser is named."""
        if cov_type != "nonrobust" and self.is_weighted:
            raise UnsupportedError(
                "statsmodels' robust errors are wrong under frequency weights. "
                "Use Fit.robust()."
            )
        solution = solve(self.rows, replace(self.options, max_iter=maxiter))
        if not solution.coefficients.blocks.kept("location").all():
            raise DataError(" ".join(map(str, solution.problems)))
        for problem in solution.problems:
            warn(problem)
        return self._results(solution, cov_type=cov_type, cov_kwds=cov_kwds)

    def _results(self, solution: Solution, **covariance: Any) -> Any:
        params, matrix = solution.coefficients.values, solution.covariance.matrix()
        if self.options.has_biased_slopes:
            # statsmodels makes every test and interval from the covariance.
            matrix, covariance = np.nan * matrix, {}
            warn(OrdstatWarning(f"{WITHHELD} The standard errors are in Fit.bse."))
        covariance.setdefault("cov_type", "nonrobust")
        core = LikelihoodModelResults(self, params, matrix, **covariance)
        core.mle_settings = {"optimizer": "newton"}
        converged = solution.is_regular
        core.mle_retvals = {"converged": converged, "iterations": solution.iterations}
        return OrderedResultsWrapper(CumulativeLinkResults(self, core, solution))
