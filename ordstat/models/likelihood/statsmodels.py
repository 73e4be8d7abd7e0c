"""statsmodels' ``OrderedModel`` and its results, on ordstat's likelihood.

Every use of statsmodels' internals is in this file.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.miscmodels.ordinal_model import (
    OrderedModel,
    OrderedResults,
    OrderedResultsWrapper,
)
from statsmodels.stats.contrast import MultiCompResult, t_test_multi

from ordstat.data.frames import as_frame
from ordstat.errors import DataError, OrdstatWarning, UnsupportedError, listed, warn
from ordstat.formula.aliasing import Aliases
from ordstat.formula.design import Design, Recipe
from ordstat.formula.terms import term_text
from ordstat.models.base import WITHHELD
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.linear_fit import LikelihoodFit
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.models.likelihood.solve import Solution, solve
from ordstat.models.numerics.covariance import spread_of
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import Position
from ordstat.notes import Note
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Floats
from ordstat.system.options import check_choice


class CumulativeLinkResults(OrderedResults):  # type: ignore[misc]
    """Corrects what ``OrderedResults`` computes without weights or an offset."""

    def __init__(self, model: Any, core: Any, solution: Solution) -> None:
        super().__init__(model, core)
        self.hasconst = 0
        self._data_attr += ["endog", "exog"]
        self.n_parameters = solution.n_parameters
        is_model_based = (
            self.cov_type == "nonrobust" and not model.options.has_biased_slopes
        )
        self._covariance = solution.covariance if is_model_based else None
        total = float(model.freq_weights.sum())
        self.nobs = int(total) if total.is_integer() else total
        self.df_resid = self.nobs - len(core.params)

    @property
    def df_modelwc(self) -> float:
        return self.n_parameters

    @cached_property
    def llnull(self) -> float:
        bare = self.model.rows.without_predictors()
        return float(solve(bare, self.model.options).log_likelihood)

    @property
    def llr_pvalue(self) -> float:
        is_valid = not self.model.options.penalty and self.cov_type == "nonrobust"
        return float(super().llr_pvalue) if is_valid else np.nan

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Return the covariance. An infinite estimate spoils only the contrasts that use it."""
        covariance = self._covariance
        if (
            covariance is None
            or r_matrix is None
            or not (scale is cov_p is other is None)
        ):
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        root = spread_of(np.atleast_2d(np.asarray(r_matrix, dtype=float)), covariance)
        return root @ root.T if np.ndim(r_matrix) == 2 else (root @ root.T)[0, 0]

    def wald_test(self, r_matrix: Any, *args: Any, **options: Any) -> Any:
        if not self.model.options.has_biased_slopes:
            return super().wald_test(r_matrix, *args, **options)
        # statsmodels refuses a covariance of NaN, so any other fills in the result's form.
        options["cov_p"] = np.eye(len(self.params))
        test = super().wald_test(r_matrix, **options)
        test.statistic = test.fvalue = test.pvalue = np.nan * test.pvalue
        return test

    def remove_data(self) -> None:
        _ = self.llnull  # it is kept, and needs the rows
        super().remove_data()

    @property
    def _outer_scores(self) -> Any:
        return (self.score_obsv.T / self.model.freq_weights) @ self.score_obsv

    @property
    def covjac(self) -> Any:
        return np.linalg.inv(self._outer_scores)

    @property
    def covjhj(self) -> Any:
        bread = self.normalized_cov_params
        return bread @ self._outer_scores @ bread

    def predict(
        self,
        exog: Any = None,
        transform: bool = True,
        offset: Any = None,
        which: str = "prob",
    ) -> Any:
        """Predict for rows of data, as formula results do, or for rows of the design.

        Named columns are matched by name. A row with a missing predictor gives NaN.
        """
        recipe = self.model.recipe if transform else None
        names = self._slope_names
        needed = list(recipe.dtypes) if recipe else []
        if (rows := _named_rows(exog, {*names, *needed})) is None:
            return super().predict(exog, False, offset=offset, which=which)
        lacks_offset = recipe and recipe.formula.offsets and offset is None
        if set(names) <= set(rows) and not lacks_offset:
            matrix = rows[names].to_numpy(float, na_value=np.nan)
        elif missing := [n for n in (needed if recipe else names) if n not in rows]:
            raise DataError(
                f"The table to predict lacks {listed(missing)}. Give it the formula's "
                "columns, or those of the design with any offset=."
            )
        else:
            matrix, formula_offset = self._built(rows)
            offset = formula_offset if offset is None else offset
        design = pd.DataFrame(matrix, rows.index)
        return super().predict(design, False, offset=offset, which=which)

    @property
    def _slope_names(self) -> list[str]:
        return list(self.model.exog_names[: self.model.k_vars])

    def _built(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Build the design's kept columns and offset, with NaN for unpredictable rows."""
        present, design = self.model.recipe.apply(rows)
        matrix = np.full((len(rows), self.model.k_vars), np.nan)
        matrix[present] = design.matrix[:, np.isin(design.names, self._slope_names)]
        if self.model.aliases and len(design):
            broken = self.model.aliases.broken_by(design)
            matrix[np.flatnonzero(present)[broken]] = np.nan
        offset = np.where(present, 0.0, np.nan)
        if design.offset is not None:
            offset[present] = design.offset
        return matrix, offset

    def _term_rows(self) -> dict[str, Floats]:
        """Return, for each term, the matrix that picks its slopes from the parameters."""
        recipe = self.model.recipe
        identity = np.eye(len(self.params))
        names = np.array(recipe.names_of("location"), dtype=object)
        return {
            term_text(term): identity[np.isin(self.model.exog_names, names[columns])]
            for term, columns in recipe.columns_by_term("location").items()
        }

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Any = None,
        combine_terms: Any = None,
        scalar: bool = True,
    ) -> Any:
        """Test the slopes of each term of the formula jointly."""
        test_terms = super().wald_test_terms
        if self.model.recipe is None:
            return test_terms(skip_single, extra_constraints, combine_terms, scalar)
        terms = self._term_rows().items()
        tests = [(name, rows) for name, rows in terms if len(rows) > skip_single]
        for part in combine_terms or ():
            tests.append((part, np.vstack([r for name, r in terms if part in name])))
        return test_terms(True, [*tests, *(extra_constraints or ())], None, scalar)

    def t_test_pairwise(
        self,
        term_name: str,
        method: Any = "hs",
        alpha: float = 0.05,
        factor_labels: Any = None,
    ) -> Any:
        """Test the differences between all pairs of a factor's levels."""
        recipe = self.model.recipe
        factors = {
            coding.variable.text: coding
            for coding, *others in (recipe.codings["location"] if recipe else ())
            if not others and coding.contrast is not None
        }
        check_choice("term_name", term_name, factors)
        coding, slopes = factors[term_name], self._term_rows()[term_name]
        contrast, levels = coding.contrast, factor_labels
        if levels is None:
            levels = recipe.levels[coding.variable]
        if contrast.shape != (len(levels), len(slopes)):
            raise DataError(
                f"{term_name} has a dropped column, or not one of factor_labels for each "
                "level. Check the labels, or use t_test()."
            )
        pairs = list(combinations(range(len(levels)), 2))
        rows = np.array([contrast[b] - contrast[a] for a, b in pairs]) @ slopes
        labels = [f"{levels[b]}-{levels[a]}" for a, b in pairs]
        return MultiCompResult(
            result_frame=t_test_multi(self, rows, method, alpha, None, labels),
            contrasts=rows,
            term=term_name,
            contrast_labels=labels,
            term_encoding_matrix=contrast,
        )

    def get_prediction(self, *args: Any, **options: Any) -> Any:
        raise UnsupportedError(
            "statsmodels' get_prediction() does not handle ranks. Use predict()."
        )

    def pred_table(self) -> pd.DataFrame:
        counts = np.zeros((self.model.k_levels, self.model.k_levels))
        pairs = self.model.endog, self.predict().argmax(axis=1)
        np.add.at(counts, pairs, self.model.freq_weights)
        table = pd.DataFrame(counts).rename_axis(index="observed", columns="predicted")
        table["All"] = table.sum(axis=1)
        table.loc["All"] = table.sum()
        return table

    def bootstrap(self, *args: Any, **options: Any) -> Any:
        if self.model.is_weighted or self.model.offset is not None:
            raise UnsupportedError(
                "statsmodels' bootstrap does not resample weights or offsets with "
                "their rows. Use the standard errors in bse."
            )
        return super().bootstrap(*args, **options)


def _named_rows(exog: Any, columns: set[str]) -> pd.DataFrame | None:
    """Return `exog` as a table, or None if it has no names and is read by position."""
    if isinstance(exog, pd.Series):
        if exog.name in columns and not columns & set(exog.index):
            return exog.to_frame()
        if exog.index.inferred_type == "integer":
            return None
    is_table = isinstance(exog, pd.Series | Mapping) or hasattr(exog, "columns")
    has_fields = isinstance(exog, np.ndarray) and exog.dtype.names
    return as_frame(exog).rename(columns=str) if is_table or has_fields else None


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
        predictor: LikelihoodFit,
        rows: Rows,
        recipe: Recipe,
        data: pd.DataFrame,
        robust: tuple[Any, str] | None,
    ) -> Any:
        """Build statsmodels' results object for a fit that has already been made."""
        design = rows.design
        kept = predictor.coefficients.blocks.kept("location")
        assert isinstance(predictor.model, Cumulative)
        is_plain = predictor.structure == "flexible" and len(design.parts) == 1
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
        options = predictor.model.link, rows.weights, predictor.model.ridge
        model = cls(endog, exog if kept.any() else None, offset, *options)
        model.recipe, model.formula = recipe, recipe.formula.text
        model.aliases = Aliases.of(design, predictor.columns_of)
        model.data.frame = data.copy()
        if robust is None:
            return model._results(predictor.solution)
        results = model._results(replace(predictor.solution, covariance=robust[0]))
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
        coefficients = Coefficients.cumulative(self.options.link, slopes, cuts)
        scores = coefficients.row_likelihood(self.rows.design, self.endog).scores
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
        params = solution.coefficients.values
        matrix = solution.covariance.matrix()
        if self.options.has_biased_slopes:
            # statsmodels makes every test and interval from the covariance.
            matrix = np.nan * matrix
            covariance = {}
            remedy = "The standard errors are in Fit.bse."
            warn(OrdstatWarning(Note("tests_withheld", WITHHELD, remedy)))
        covariance.setdefault("cov_type", "nonrobust")
        core = LikelihoodModelResults(self, params, matrix, **covariance)
        core.mle_settings = {"optimizer": "newton"}
        converged = solution.is_regular
        core.mle_retvals = {"converged": converged, "iterations": solution.iterations}
        return OrderedResultsWrapper(CumulativeLinkResults(self, core, solution))
