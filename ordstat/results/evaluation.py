"""The result of ``ordstat.evaluate``."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.capabilities import check_conflicts
from ordstat.analysis.fitting import fit_analysis
from ordstat.analysis.held_out import Predictions
from ordstat.analysis.updating import on_part
from ordstat.errors import warn, warning_lines
from ordstat.formula.interval import is_interval
from ordstat.interval_rules.scores import REFERRAL_METRICS, sign_of
from ordstat.prediction.comparing import rival_studies
from ordstat.prediction.pooled_scores import EVERY_METRIC
from ordstat.prediction.run import recall_and_size
from ordstat.report.cross_validation import data_facts, score_interval_note
from ordstat.report.facts import formula_facts
from ordstat.report.scores import interval_report, metric_number
from ordstat.resampling.schemes import Scheme
from ordstat.results.fit import Fit
from ordstat.results.resampled import PermutationResult, ResampledScores
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import DEFAULT_SEED, checked
from ordstat.tables.cells import Cell, Span
from ordstat.tables.table import Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Evaluation(ResampledScores):
    """One model's scores under a partition scheme. Made by `ordstat.evaluate`."""

    def __init__(
        self,
        analysis: Analysis,
        scheme: Scheme,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        studies, first, leaks, question = rival_studies(
            {"": analysis}, scheme, keep_rows=True
        )
        self._analysis, self._leaks, self._question = first, leaks, question
        for leak in leaks:
            warn(leak)
        super().__init__(studies[""], first.plan.settings, n_jobs, checkpoint)

    def __repr__(self) -> str:
        scheme = self.scheme.name(self._analysis.plan.is_tuned)
        metric = "rps" if len(self._analysis.frame.levels) > MANY_RANKS else "f1"
        formula, score = self._analysis.formula.text, self._run.mean(metric)
        return f"<Evaluation: {formula}, {scheme}, {EVERY_METRIC[metric]} {score:.3f}>"

    @property
    def score(self) -> "pd.Series[float]":
        """Each metric's mean over the splits; pooled, for Korjus et al.'s cross-testing."""
        return pd.Series(
            {metric: self._run.mean(metric) for metric in self._run.metrics}
        )

    @property
    def predictions(self) -> pd.DataFrame:
        """One row each time a row was tested, under its index in the data.

        Holds ``split``, ``repeat``, ``fold``, the ``observed`` rank, the ``weight``
        tested, the columns of `Fit.predict`, and ``p_<rank>`` for each rank. With a response
        in ``interval()``, ``observed_lower`` and ``observed_upper`` give each row's range, and
        ``observed`` is missing unless that is one rank.
        """
        levels = self._analysis.frame.levels

        def tabulate(tested: Predictions) -> pd.DataFrame:
            index = self._analysis.frame.index[tested.rows]
            low, high = tested.bounds
            known: dict[str, Any] = {
                "observed": levels.decode(np.where(low < high, -1, low))
            }
            if is_interval(self._analysis.formula.response):
                known["observed_lower"] = levels.decode(low)
                known["observed_upper"] = levels.decode(high)
            known["weight"] = tested.weights
            intervals = tested.intervals.to_frame(levels, index)
            proba = pd.DataFrame(tested.proba, index, levels.names).add_prefix("p_")
            return pd.concat([pd.DataFrame(known, index), intervals, proba], axis=1)

        return self._predictions(tabulate)

    @cached_property
    def tested_fit(self) -> Fit:
        """The model that a single holdout tested, as fitted to its training rows."""
        return Fit(fit_analysis(on_part(self._analysis, *self._tested())))

    def summary(self) -> Summary:
        """Report the scores with their intervals, and what the scheme lets you claim.

        Returns
        -------
        Summary
            It prints as text, and exports to the other formats.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> result = ordstat.evaluate("PID ~ selfLR", anes, scheme=ordstat.Holdout())
        >>> print(result.summary().tables[0].to_text(digits=2))
        Score         Estimate   Std. error         95% CI
        F1                0.42         0.02   [0.38, 0.46]
        Recall            0.67         0.03   [0.60, 0.73]
        Precision         0.32         0.02   [0.28, 0.36]
        Size              2.3          0.0
        Linear loss       1.32         0.10   [1.13, 1.52]
        Log loss          1.62         0.05   [1.52, 1.71]
        RPS               0.90         0.05   [0.81, 0.99]
        The t interval is over the test rows, for the model as fitted.
        """
        run, plan, frame = self._run, self._analysis.plan, self._analysis.frame
        first, *further = formula_facts(plan.formulas[0])
        if len(plan.formulas) > 1:
            first = (("Formula", f"One of {len(plan.formulas)} in the grid"),)
        facts = first, *further, *data_facts(frame, run, plan.is_tuned, self._question)
        spread = "Std. error" if run.is_single else "SD over splits"
        header = "Score", "Estimate", spread, "95% CI"
        rows = tuple(map(self._score_row, run.metrics))
        scores = Table(header, rows, notes=(score_interval_note(run), *run.shortfall()))
        tables = [scores, *self._scheme_tables()]
        tables += interval_report(run, plan.rule, frame.levels, "on test rows")
        notes = (*warning_lines([*frame.doubts, *self._leaks]), *run.notes())
        return Summary(f"Evaluation: {plan.title}", facts, tuple(tables), notes)

    def _score_row(self, metric: str) -> tuple[Cell, ...]:
        is_share = metric in REFERRAL_METRICS or sign_of(metric) > 0
        test, most = self._run.test(metric), 1 if is_share else np.inf
        low, high = np.clip([test.conf_low, test.conf_high], 0, most)
        # Size varies with the training rows, which the interval does not allow for.
        interval = "" if metric in ("mean_size", "referred") else Span.of(low, high)
        spread = metric_number(metric, self._run.spread(metric))
        return (
            EVERY_METRIC[metric],
            metric_number(metric, test.estimate),
            spread,
            interval,
        )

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

        Each shuffle reruns the whole procedure, tuning included. A model with random
        terms is refused, because a shuffle would also change what its groups have in common.

        Parameters
        ----------
        permutations : int
            How many times to shuffle. The smallest p-value is 1 / (permutations + 1).
        metric : {"f1", "recall", "precision", "mean_size", "linear_loss", "log_loss", "rps"}
            The score to test.
        seed : int
            The seed of the shuffles.
        n_jobs : int, optional
            The number of worker processes, or -1 for one a core.
        checkpoint : path, optional
            A folder that keeps finished splits, so that the same call can resume.

        Returns
        -------
        PermutationResult
            Its ``statistic`` is the score on the real response. It also has ``pvalue``,
            ``null_scores`` and ``method``.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> result = ordstat.evaluate("PID ~ selfLR", anes, scheme=ordstat.Holdout())
        >>> result.permutation_test(19).pvalue
        0.05
        """
        if self._question:
            check_conflicts({"random": "", "permutation test": ""})
        if is_interval(self._analysis.formula.response):
            check_conflicts({"ranges": "", "permutation test": ""})
        return self._permutation_test(
            metric, sign_of(metric), permutations, seed, n_jobs, checkpoint
        )

    @checked
    def plot_recall_size(
        self, betas: Any = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw recall against interval size as the rule's beta grows.

        Parameters
        ----------
        betas : list of float, optional
            The values of beta for the F-beta rule. By default, ten from 0.25 to 4.
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> result = ordstat.evaluate("PID ~ selfLR", anes, scheme=ordstat.Holdout())
        >>> ax = result.plot_recall_size([0.5, 1, 2])
        >>> ax.lines[0].get_ydata().round(2).tolist()
        [0.44, 0.67, 0.9]
        >>> pyplot.close(ax.figure)
        """
        from ordstat.report.plots.comparisons import plot_recall_size

        runs = {self._analysis.plan.title: self._run}
        return plot_recall_size(recall_and_size(runs, betas), ax)
