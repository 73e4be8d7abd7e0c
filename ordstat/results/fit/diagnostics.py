"""The diagnostics of a `Fit`: residuals, influence and goodness of fit."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.data.weights import drawn_cases
from ordstat.inference.concordance import ordering_score
from ordstat.inference.goodness import cell_tests, lipsitz_test
from ordstat.inference.residuals import (
    probability_residuals,
    reference_link,
    row_influence,
    surrogate_residuals,
)
from ordstat.models.base import WITHHELD
from ordstat.options import DEFAULT_SEED, as_list, check_choice, check_count, checked
from ordstat.results.fit.regression import Regression
from ordstat.results.reports.hypotheses import chi_square_table
from ordstat.tables.table import Table

_MOST_DOTS = 3_000
_USUAL_PANELS = 4


class Diagnostics(Regression):
    @checked
    def residuals(
        self,
        kind: Literal["probability", "surrogate"] = "probability",
        *,
        seed: int = DEFAULT_SEED,
    ) -> "pd.Series[float]":
        """One residual for each row that was used.

        Parameters
        ----------
        kind : {"probability", "surrogate"}
            "probability" is the chance of a lower rank than the observed one, minus that
            of a higher. "surrogate" is a random draw of the latent error: if the model
            is right, it follows the link's distribution, or else the standard normal.
        """
        check_choice("kind", kind, ("probability", "surrogate"))
        check_count("seed", seed, least=0)
        rows = np.arange(len(self._sample.ranks))
        values = (
            probability_residuals(self._fitted, rows)
            if kind == "probability"
            else surrogate_residuals(self._fitted, rows, np.random.default_rng(seed))
        )
        return pd.Series(values, self._sample.index, name=kind)

    def influence(self) -> pd.DataFrame:
        """How far one case of each row moves the estimates, by one Newton step.

        Returns
        -------
        DataFrame
            ``cooks_distance``, ``leverage``, and ``dfbeta_<name>`` for each parameter:
            its estimate minus that without the case.
        """
        self._need_link("measures of influence")
        found, index = row_influence(self._fitted), self._sample.index
        overall = pd.DataFrame(
            {"cooks_distance": found.cooks_distance, "leverage": found.leverage}, index
        )
        changes = pd.DataFrame(found.dfbeta, index, self.params.index).add_prefix(
            "dfbeta_"
        )
        return pd.concat([overall, changes], axis=1)

    @checked
    def goodness_of_fit(self, groups: int = 10) -> Table:
        """Lipsitz's test and, if few cells are sparse, the deviance and Pearson's test.

        Parameters
        ----------
        groups : int
            How many groups Lipsitz's test makes of the rows, by predicted rank.
        """
        self._need_link("test of goodness of fit")
        check_count("groups", groups, least=2)
        fitted = self._fitted
        lipsitz, made = lipsitz_test(fitted, groups)
        cells = {} if fitted.obstacle else cell_tests(fitted)
        by_wald = f", by Wald's test because {fitted.obstacle}" * bool(fitted.obstacle)
        notes = [
            f"A small p speaks against the model. Lipsitz's test gives each of {made} groups of "
            f"rows, by predicted rank, a shift of its own{by_wald}.",
            "The deviance and Pearson's test compare counts in each pattern of predictors."
            if cells
            else "The deviance and Pearson's test are left out: they need a plain likelihood, and "
            "an expected count of 5 in most cells.",
        ]
        if self.model.has_biased_slopes:
            notes = [WITHHELD]
        elif made > self.nobs / (5 * fitted.training.n_ranks):
            notes.append(
                "With under 5 rows for each group and rank, Lipsitz's p is rough."
            )
        return chi_square_table(
            "Goodness of fit", {"Lipsitz": lipsitz, **cells}.items(), notes, "Test"
        )

    @checked
    def plot_residuals(
        self, variables: Any = None, *, seed: int = DEFAULT_SEED, ax: Any = None
    ) -> Any:
        """Draw surrogate residuals against their quantiles, the prediction and predictors.

        Parameters
        ----------
        variables : str or list, optional
            Any columns of the data; by default, the first four predictors.

        Returns
        -------
        array of Axes
        """
        from ordstat.plots.residuals import plot_residuals

        check_count("seed", seed, least=0)
        fitted, sample, rng = self._fitted, self._sample, np.random.default_rng(seed)
        training, predictors = (
            fitted.training,
            self._trained.specification.formula.predictor_columns,
        )
        names = predictors[:_USUAL_PANELS] if variables is None else as_list(variables)
        rows = drawn_cases(training.weights, _MOST_DOTS, rng)
        is_linear = self._has_coefficients and self._coefficients.is_parallel
        score = ordering_score(
            fitted.predictor, training.design.take(rows), training.n_ranks
        )
        against = [
            pd.Series(
                score if is_linear else score + 1,
                name="Linear predictor" if is_linear else "Expected rank",
            )
        ]
        against += [
            column_of(sample.data, name).iloc[sample.rows[rows]] for name in names
        ]
        quantiles = reference_link(fitted.predictor).quantile(
            (np.arange(len(rows)) + 0.5) / len(rows)
        )
        return plot_residuals(
            surrogate_residuals(fitted, rows, rng), quantiles, against, ax
        )
