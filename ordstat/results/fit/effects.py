"""The effects of a `Fit`, on the scale of probabilities and as a forest."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ordstat.errors import OptionError, listed
from ordstat.formula.factors import levels_of
from ordstat.inference.probabilities import Smooth, with_intervals, work_a_row
from ordstat.memory import check_memory
from ordstat.models.covariance import Covariance
from ordstat.options import as_list, check_choice, check_number, checked
from ordstat.pipeline.scenarios import (
    Scenarios,
    check_ranks,
    column_for,
    with_valid_intervals,
)
from ordstat.results.fit.regression import IntervalMethod, Regression
from ordstat.results.reports.effects import effect_table, scenario_text
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import interval_heading
from ordstat.results.reports.ratios import (
    PART_HEADINGS,
    EstimateKind,
    as_odds_ratios,
    labelled_estimates,
)
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS_A_CURVE = 30
_NUMBERS = ("estimate", "std_error", "conf_low", "conf_high")


class Marginals(Regression):
    """Every model gives point estimates; those with coefficients give intervals too."""

    @property
    def _covariance(self) -> Covariance | None:
        return self._estimates.errors.covariance if self._has_coefficients else None

    @property
    def _error_notes(self) -> list[str]:
        if not self._has_coefficients:
            return [
                "This model has no standard errors; the cumulative links and mord's have."
            ]
        undefined = listed(self.bse.index[self.bse.isna()])
        lacking = (
            f" There is no finite estimate of {undefined}, and so no error for a result "
            "that depends on where the search for it stopped."
        )
        return [
            f"Standard errors are by the delta method.{lacking * bool(undefined)}",
            self._estimates.note,
        ]

    def _scenarios(self, at: Any, by: Any, alpha: float) -> Scenarios:
        return Scenarios.of(
            self._trained, self._sample, self._covariance, at, by, alpha
        )

    @checked
    def probabilities(
        self, new: Any = None, *, cumulative: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Each row's probability of each rank, with an interval inside [0, 1].

        Parameters
        ----------
        cumulative : bool
            Give the probability of that rank or a lower one.

        Returns
        -------
        DataFrame
            One row for each row and rank, under the index of `new`: ``group`` (the rank),
            ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``.
        """
        check_ranks(self._trained)
        check_number("alpha", alpha, above=0, below=1)
        (data, present, design), predictor = self._design(new), self._trained.predictor
        ranks = self._trained.positions[: -1 if cumulative else None]
        check_memory(
            len(data) * len(ranks), 2, "The table of probabilities", "Pass fewer rows."
        )
        numbers, places = (
            np.full((len(_NUMBERS), len(data), len(ranks)), np.nan),
            np.flatnonzero(present),
        )
        for rows, part in design.chunks(work_a_row(predictor, len(ranks) + 1)):
            found = with_intervals(
                Smooth.probabilities(predictor, part, self._covariance),
                self._covariance,
                alpha,
                cumulative=cumulative,
            )
            numbers[:, places[rows]] = [
                found[name].reshape(len(part), -1) for name in _NUMBERS
            ]
        numbers[:, places[self._trained.unestimable(design)]] = np.nan
        group = self._trained.response.levels.decode(np.tile(ranks, len(data)))
        columns = dict(zip(_NUMBERS, numbers.reshape(len(_NUMBERS), -1), strict=True))
        frame = pd.DataFrame({"group": group, **columns}, data.index.repeat(len(ranks)))
        self._warn_if_withheld()
        return with_valid_intervals(frame, self._trained)

    @checked
    def average_probabilities(
        self,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        cumulative: bool = False,
        alpha: float = 0.05,
    ) -> Table:
        """Each rank's probability, averaged over the rows. Options are as in `margins`."""
        scenarios = self._scenarios(at, by, alpha)
        return effect_table(
            scenarios.probabilities(cumulative=cumulative),
            scenarios.keys,
            f"Average {'cumulative ' * bool(cumulative)}probabilities",
            alpha,
            self._error_notes,
            "Up to rank" if cumulative else "Rank",
        )

    @checked
    def margins(
        self,
        variables: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
    ) -> Table:
        """The average effect of each predictor on the probability of each rank.

        A factor's levels are compared with its reference, and a 0/1 column's 1 with 0.
        A number gets its slope or, where there is none (trees, or a term such as
        ``cut(age, 3)``), its upper quartile is compared with its lower.

        Parameters
        ----------
        variables : str, list or dict, optional
            Columns of the data; by default, every predictor. A dict gives two values to
            compare, as in ``{"age": (30, 60)}``.
        by : str or list, optional
            Average within each group of these columns.
        at : dict, optional
            Set predictors to these values in every row, as in ``{"age": [30, 60]}``.
        """
        scenarios = self._scenarios(at, by, alpha)
        frame = scenarios.margins(variables)
        slope = " dY/dX is the change for each unit." * bool(
            (frame["contrast"] == "dY/dX").any()
        )
        note = f"Changes in each rank's probability, averaged over the rows.{slope}"
        return effect_table(
            frame,
            scenarios.keys,
            "Average marginal effects",
            alpha,
            [note, *self._error_notes],
        )

    @checked
    def plot_effect(
        self,
        variable: str,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: Literal["lines", "stacked"] = "lines",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw `average_probabilities` as one predictor runs over its values.

        `labels` renames columns, levels and ranks.

        Returns
        -------
        Axes, or array of Axes
            An array if `by` or `at` make several panels.
        """
        from ordstat.plots.effects import plot_effect

        check_choice("kind", kind, ("lines", "stacked"))
        given = self._scenarios(at, by, alpha)
        check_choice("variable", variable, list(map(str, given.population.observed)))
        observed, categories = (
            given.population.observed[variable],
            given.population.categories(variable),
        )
        if variable in as_list(by):
            raise OptionError(
                f"{variable} is already along the axis. Leave it out of by=."
            )
        values = (
            levels_of(observed)
            if categories
            else np.linspace(observed.min(), observed.max(), _POINTS_A_CURVE)
        )
        scenarios = self._scenarios({variable: values, **given.at}, by, alpha)
        frame = scenarios.probabilities(cumulative=False)
        self._warn_if_withheld()
        others = [key for key in scenarios.keys if key != variable]
        x, own = (
            frame[column_for(variable)],
            Labels.of(labels, [self._trained], frame[list(map(column_for, others))]),
        )
        tidy = frame[list(_NUMBERS)].assign(
            group=[own(rank) for rank in frame["group"]],
            x=[own(value) for value in x] if categories else x.astype(float),
            panel=[scenario_text(row, others, own) for row in frame.to_dict("records")],
        )
        response = self._trained.specification.formula.response.label
        return plot_effect(tidy, own(variable), own(response), kind == "stacked", ax)

    @checked
    def plot_forest(
        self,
        *,
        estimate: EstimateKind | None = None,
        method: IntervalMethod = "wald",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the odds ratios with their intervals. Options are as in `ordstat.table`."""
        from ordstat.plots.coefficients import plot_forest

        estimates, as_odds = (
            self._estimates,
            as_odds_ratios(estimate, [self._estimates]),
        )
        ends, used = self._intervals(alpha, method)
        self._warn_if_withheld()
        lines = labelled_estimates(
            estimates, ends, Labels.of(labels, [self._trained]), as_odds
        )
        lines = lines[lines["part"] != "threshold"].assign(
            heading=lambda f: f["part"].map(PART_HEADINGS)
        )
        label = "Odds ratio" if as_odds else "Coefficient"
        if used:
            label += f", {used} {interval_heading(alpha)}"
        return plot_forest(lines, label, as_odds, ax)
