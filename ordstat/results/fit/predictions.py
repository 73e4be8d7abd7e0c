"""The predictions of a `Fit`: intervals, their scores, and checks on known ranks."""

import copy
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats
from ordstat.data.frames import as_frame
from ordstat.decision.coverage import Coverage
from ordstat.decision.rules import Rule, as_rule
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    OrdstatWarning,
    counted,
    warn,
)
from ordstat.options import check_count, check_number, checked
from ordstat.pipeline.assessment import Batch
from ordstat.pipeline.clusters import leaks_between
from ordstat.pipeline.new_rows import assess_new_rows
from ordstat.pipeline.training import Trained
from ordstat.results.fit.checks import Checked, Validation
from ordstat.results.fit.state import FitState
from ordstat.results.reports.model import warning_lines
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Predictions(FitState):
    @cached_property
    def _folds(self) -> dict[Rule | None, Checked]:
        return {}

    @cached_property
    def _validation(self) -> Validation:
        return self._checked().validation()

    def _posteriors(self, new: Any) -> tuple[pd.DataFrame, Bools, Floats]:
        data, present, design = self._design(new)
        return data, present, self._trained.posteriors(design)

    @checked
    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Each rank's probability; missing where a predictor is missing."""
        return self._proba_frame(*self._posteriors(new))

    def _proba_frame(
        self, data: pd.DataFrame, present: Bools, proba: Floats
    ) -> pd.DataFrame:
        filled = np.full((len(data), proba.shape[1]), np.nan)
        filled[present] = proba
        return pd.DataFrame(
            filled, data.index, pd.Index(self.levels, tupleize_cols=False)
        )

    @checked
    def predict(self, new: Any = None, rule: Rule | None = None) -> pd.DataFrame:
        """An interval of ranks for each row, by the fit's rule or another.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` in the response's own labels, ``n_ranks``, and
            the posterior ``probability`` inside; missing where a predictor is.
        """
        rule = self._rule(rule)
        data, present, proba = self._posteriors(new)
        return rule.intervals(proba).to_frame(
            self._trained.response.levels, data.index, present
        )

    def _assessed(
        self, trained: Trained, data: pd.DataFrame, weights: Any
    ) -> tuple[Batch, float, str]:
        return assess_new_rows(
            trained,
            self._arguments,
            self._sample if self._rows else None,
            data,
            weights,
        )

    def _announce_leaks(self, data: pd.DataFrame, origin: str) -> list[OrdstatWarning]:
        """Rows that are not held out are reported as apparent already."""
        if origin != "held-out":
            return []
        leaks = list(
            leaks_between(self._problem, data, "testing", self._calibration_rows)
        )
        for leak in leaks:
            warn(leak)
        return leaks

    def _complete_rows(self, new: Any, weights: Any) -> tuple[Batch, str]:
        batch, dropped, origin = self._assessed(
            self._trained, self._frame(new), weights
        )
        for doubt in batch.problems:
            warn(doubt)
        if dropped and new is not None:
            warn(
                DataWarning(
                    f"The results leave out {counted(dropped, 'row')} with a missing "
                    "response or predictor. Drop them first to silence this."
                )
            )
        return batch, origin

    @checked
    def score(
        self,
        new: Any = None,
        rule: Rule | None = None,
        *,
        beta: float | None = None,
        weights: Any = None,
    ) -> "pd.Series[float]":
        """Score the predictions against the ranks in `new`.

        Parameters
        ----------
        rule : Rule, optional
            How to predict; by default, the fit's rule.
        beta : float, optional
            Adds ``f_beta``, judged with this beta whatever the rule's is.
        weights : str or array, optional
            Frequencies. By default, the fit's weights column if `new` has it.

        Returns
        -------
        Series
            ``f1``, ``recall``, ``precision``, ``mean_size``, ``linear_loss``,
            ``log_loss`` and ``rps``. Its name is "apparent" on training rows.
        """
        rule = self._rule(rule)
        if beta is not None:
            check_number("beta", beta, above=0, below=1e100)
        batch, origin = self._complete_rows(new, weights)
        self._announce_leaks(self._frame(new), origin)
        return pd.Series(batch.under(rule).scores(beta), name=origin)

    @checked
    def calibrate(
        self, data: Any, rule: Coverage | None = None, *, weights: Any = None
    ) -> Self:
        """The same model, with a `Coverage` rule calibrated on held-out rows.

        For new rows drawn like `data`, the intervals then hold the true rank at the
        stated rate or more, on average over calibration sets. By default the rule is
        the fit's own if that is a `Coverage`, and otherwise ``Coverage(0.9)``.
        """
        own = self._problem.plan.rule
        rule = as_rule(rule, own if isinstance(own, Coverage) else Coverage())  # type: ignore[assignment]
        if not isinstance(rule, Coverage):
            raise OptionError("calibrate() takes a rule such as ordstat.Coverage(0.9).")
        problem = self._problem.with_rule(rule)
        batch, origin = self._complete_rows(data, weights)
        if origin != "held-out":
            raise DataError(
                "These rows include training rows, so they would guarantee nothing. "
                "Calibrate on rows that the model was not fitted to."
            )
        twin = copy.copy(self)
        twin._attach(problem, self._fitted.training, self._fitted.predictor)
        twin._trained = self._trained.under(
            rule.calibrated(
                batch.proba, batch.ranks, batch.weights, self.levels, is_held_out=True
            )
        )
        twin._hyperparameters = {
            k: v for k, v in self._hyperparameters.items() if k != "beta"
        }
        twin._calibration_rows = as_frame(data, copy=True)
        for leak in twin._calibration_leaks():
            warn(leak)
        return twin

    def _rule(self, rule: Rule | None) -> Rule:
        """The fit's own, or another; one that needs tuning is tuned on the folds."""
        rule = as_rule(rule, self.rule)
        if not rule.needs_tuning:
            return rule
        if rule == (self._problem.plan.rule if self._rows else self._arguments["rule"]):
            return self.rule
        self._problem.check_rule(rule)
        run = self._checked().run
        run.announce_failures()
        rule = rule.tuned(run.batches, self.levels)
        if rule.note:
            warn(OrdstatWarning(rule.note))
        return rule

    def _checked(
        self, data: Any = None, weights: Any = None, rule: Rule | None = None
    ) -> Checked:
        if data is not None:
            trained = self._trained.under(self._rule(rule))
            frame, cluster = as_frame(data), self._robust and self._robust.cluster
            clusters = frame.get(cluster) if isinstance(cluster, str) else None
            assessed = self._assessed(trained, frame, weights)
            leaks = warning_lines(self._announce_leaks(frame, assessed[2]))
            found = Checked.on_rows(
                assessed, trained.response.levels, self.nobs, clusters
            )
            return replace(found, caveats=(*found.caveats, *leaks))
        if weights is not None:
            raise OptionError("weights= belongs to held-out rows. Pass data= too.")
        if rule not in self._folds:
            problem = (
                self._problem
                if rule is None
                else self._problem.with_rule(as_rule(rule))
            )
            self._folds[rule] = Checked.by_folds(problem)
        return self._folds[rule]

    @checked
    def triage(
        self,
        bar: Hashable,
        data: Any = None,
        rule: Rule | None = None,
        *,
        weights: Any = None,
    ) -> Table:
        """How many rows fall wholly below a rank, wholly at or above it, or across it.

        Gives each group's share and error rate, on `data` or else cross-validated.
        """
        return self._checked(data, weights, rule).triage_table(bar)

    @checked
    def plot_intervals(
        self,
        data: Any = None,
        rule: Rule | None = None,
        *,
        weights: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the true ranks against each interval, on `data` or else cross-validated."""
        from ordstat.plots.predictions import plot_intervals

        rows = self._checked(data, weights, rule)
        return plot_intervals(
            rows.interval_counts(),
            rows.levels.names,
            f"{rows.rule.label} in grey\n{rows.heading}",
            ax,
        )

    @checked
    def plot_calibration(
        self,
        data: Any = None,
        *,
        bins: int = 8,
        weights: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw observed against predicted cumulative probabilities, for up to six cuts."""
        from ordstat.plots.predictions import plot_calibration

        check_count("bins", bins, least=1)
        rows = self._checked(data, weights)
        return plot_calibration(
            rows.calibration(bins), rows.levels.names, rows.heading, ax
        )

    @checked
    def augment(self, new: Any = None, rule: Rule | None = None) -> pd.DataFrame:
        """The data with the columns of `predict`, and ``p_<rank>`` for each rank.

        A new column whose name is taken gets ``_fit`` added.
        """
        data, present, proba = self._posteriors(new)
        intervals = self._rule(rule).intervals(proba)
        augmented = data.copy()
        for added in (
            intervals.to_frame(self._trained.response.levels, data.index, present),
            self._proba_frame(data, present, proba).add_prefix("p_"),
        ):
            added.columns = pd.Index([_unused(str(name), augmented) for name in added])
            augmented = pd.concat([augmented, added], axis=1)
        return augmented


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(f"{name}_fit", frame) if name in frame.columns else name
