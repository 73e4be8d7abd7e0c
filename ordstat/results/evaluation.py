"""The result of ``ordstat.evaluate``."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.decision.scores import METRICS, sign_of
from ordstat.errors import warn
from ordstat.options import DEFAULT_SEED, checked
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.arguments import on_part
from ordstat.pipeline.rivals import rival_studies
from ordstat.resampling.schemes import Scheme
from ordstat.resampling.tuning import Choice, Settings
from ordstat.results.fit.front import Fit, fit_analysis
from ordstat.results.reports.intervals import (
    MOST_RANKS_REPORTED,
    fewer_digits,
    interval_report,
)
from ordstat.results.reports.model import (
    formula_facts,
    ranks_fact,
    rows_fact,
    warning_lines,
)
from ordstat.results.reports.scheme import (
    choices_table,
    entitlement,
    interval_note,
    scheme_fact,
)
from ordstat.results.tradeoff import recall_and_size
from ordstat.results.validated import PermutationResult, Validated
from ordstat.tables.cells import Cell, Number, Span
from ordstat.tables.table import Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Evaluation(Validated):
    """One model's scores under a partition scheme. Made by `ordstat.evaluate`."""

    def __init__(
        self,
        analysis: Analysis,
        scheme: Scheme,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        (study,), self._analysis, self._leaks = rival_studies(
            {"": analysis}, scheme, keep_rows=True
        )
        for leak in self._leaks:
            warn(leak)
        procedure: Any = study.procedure
        super().__init__(procedure, scheme, study.cases, n_jobs, checkpoint)

    def __repr__(self) -> str:
        scheme = self.scheme.name(self._analysis.plan.is_tuned)
        return (
            f"<Evaluation: {self._analysis.formula.text}, {scheme}, F1 "
            f"{self._run.mean('f1'):.3f}>"
        )

    def _settings(self, choice: Choice) -> Settings:
        return self._analysis.plan.settings(choice)

    @property
    def score(self) -> "pd.Series[float]":
        """Each metric's mean over the splits; pooled, for Korjus et al.'s cross-testing."""
        return pd.Series({metric: self._run.mean(metric) for metric in METRICS})

    @property
    def predictions(self) -> pd.DataFrame:
        """One row each time a row was tested, under its index in the data.

        Holds ``split``, ``repeat``, ``fold``, the ``observed`` rank, the ``weight``
        tested, the columns of `Fit.predict`, and ``p_<rank>`` for each rank.
        """
        frame, frames = self._analysis.frame, []
        for split, record in enumerate(self._run.records):
            if own := record.outcome:
                index = frame.index[own.rows]
                known: dict[str, Any] = {
                    "split": split,
                    "repeat": record.repeat,
                    "fold": record.fold,
                }
                known |= {
                    "observed": frame.levels.decode(own.ranks),
                    "weight": own.weights,
                }
                parts = (
                    pd.DataFrame(known, index),
                    own.intervals.to_frame(frame.levels, index),
                    pd.DataFrame(own.proba, index, frame.levels.names).add_prefix("p_"),
                )
                frames.append(pd.concat(parts, axis=1))
        return pd.concat(frames)

    @cached_property
    def tested_fit(self) -> Fit:
        """The model that a single holdout tested, as fitted to its training rows."""
        return fit_analysis(on_part(self._analysis, *self._tested()))

    def summary(self) -> Summary:
        """The scores with their intervals, and what the scheme entitles you to report."""
        run, plan, frame = self._run, self._analysis.plan, self._analysis.frame
        formulas = plan.formulas
        first, *further = formula_facts(formulas[0])
        facts = (
            first
            if len(formulas) == 1
            else (("Formula", f"One of {len(formulas)} in the grid"),),
            *further,
            (ranks_fact(frame.levels),),
            (rows_fact(frame),),
            (scheme_fact(run, plan.is_tuned),),
        )
        spread = "Std. error" if run.is_single else "SD over splits"
        scores = Table(
            ("Score", "Estimate", spread, "95% CI"),
            tuple(map(self._score_row, METRICS)),
            notes=(interval_note(run), *run.shortfall()),
        )
        report = []
        if len(frame.levels) <= MOST_RANKS_REPORTED:
            report = interval_report(run, plan.rule, frame.levels, "on test rows")
        tables = (
            scores,
            *choices_table(self._chosen()),
            entitlement(run, plan.is_tuned),
            *report,
        )
        notes = (*warning_lines([*frame.doubts, *self._leaks]), *run.notes())
        return Summary(f"Evaluation: {plan.title}", facts, tables, notes)

    def _score_row(self, metric: str) -> tuple[Cell, ...]:
        test, fewer = self._run.test(metric), fewer_digits(metric)
        low, high = np.clip(
            [test.conf_low, test.conf_high], 0, 1 if sign_of(metric) > 0 else np.inf
        )
        # Size varies with the training rows, which the interval does not allow for.
        interval = "" if metric == "mean_size" else Span.of(low, high)
        mean, spread = (
            Number(v, fewer=fewer) for v in (test.estimate, self._run.spread(metric))
        )
        return METRICS[metric], mean, spread, interval

    @checked
    def permutation_test(
        self,
        permutations: int = 999,
        *,
        metric: str = "f1",
        seed: int = DEFAULT_SEED,
        n_jobs: int | None = None,
        checkpoint: str | Path | None = None,
    ) -> PermutationResult:
        """Test whether the predictors help, by shuffling the response.

        Each shuffle reruns the whole procedure, tuning included.
        """
        return self._permutation_test(
            metric, sign_of(metric), permutations, seed, n_jobs, checkpoint
        )

    @checked
    def plot_recall_size(
        self, betas: Any = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw recall against interval size as the rule's beta grows."""
        from ordstat.plots.tradeoff import plot_recall_size

        return plot_recall_size(
            recall_and_size({self._analysis.plan.title: self._run}, betas), ax
        )
