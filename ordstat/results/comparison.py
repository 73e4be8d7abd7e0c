"""The result of ``ordstat.compare``."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.held_out import Predictions
from ordstat.errors import OptionError, OrdstatError, listed, warn, warning_lines
from ordstat.inference.agreement import MEASURES
from ordstat.interval_rules.referral import Referral
from ordstat.interval_rules.rules import Point
from ordstat.interval_rules.scores import METRICS, REFERRAL_METRICS
from ordstat.prediction.comparing import rival_studies
from ordstat.prediction.paired_tests import P_VALUES, TestName, paired_tests, untested
from ordstat.prediction.pooled_scores import EVERY_METRIC, POOLED_METRICS
from ordstat.prediction.run import on_common_splits, recall_and_size, run_all
from ordstat.report.cross_validation import correction_name, data_facts
from ordstat.report.paired_tests import mark, marks_note, untested_note
from ordstat.report.scores import (
    METRICS_OF_MANY_RANKS,
    NO_SPREAD,
    REPORTED_METRICS,
    metric_number,
)
from ordstat.resampling.schemes import Scheme
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import as_list, check_choice, checked
from ordstat.tables.cells import Cell, Footnote, Number, Span
from ordstat.tables.table import Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison:
    """Several models on the same splits of one data set. Made by `ordstat.compare`."""

    def __init__(
        self,
        analyses: Mapping[str, Analysis],
        scheme: Scheme,
        reference: str,
        test: TestName,
        metrics: Any,
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        self._reference, self._test = reference, test
        self._metrics = _metrics_for(analyses, metrics)
        studies, first, self._leaks, self._question = rival_studies(
            analyses, scheme, keep_rows=True
        )
        self._frame = first.frame
        for leak in self._leaks:
            warn(leak)
        self._is_tuned = any(study.procedure.is_tuned for study in studies.values())
        runs = run_all(studies.values(), n_jobs, checkpoint)
        self._full_runs = dict(zip(studies, runs, strict=True))
        for name, run in self._full_runs.items():
            run.announce_failures(name)
        self._runs = on_common_splits(self._full_runs)
        self._base = self._runs[reference]
        self._untested = self._withheld(test)
        if not self._base.done:
            raise OrdstatError(
                "There is no split in which every model could be fitted. Leave out "
                "the one that fails most."
            )

    def _withheld(self, test: TestName) -> list[str]:
        return [each for each in untested([self._base], test) if each in self._metrics]

    def __repr__(self) -> str:
        return f"<Comparison: {', '.join(self._runs)}>"

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each model and split. Where a fit failed, ``error`` says why.

        A split's kappa is its share in that of all the test rows.
        """
        frames = {name: run.frame() for name, run in self._full_runs.items()}
        for name, run in self._full_runs.items():
            for metric in (each for each in self._metrics if each in MEASURES):
                frames[name].loc[frames[name]["error"].isna(), metric] = run.values(
                    metric
                )
        return pd.concat(frames, names=["model"]).reset_index()

    @cached_property
    def _tests(self) -> pd.DataFrame:
        pairs = {n: self._reference for n in self._runs if n != self._reference}
        return paired_tests(self._runs, pairs, self._metrics, self._test)

    @property
    def tests(self) -> pd.DataFrame:
        """The tests of each model minus the reference, with one row a model and metric.

        The interval and ``p_corrected`` are Nadeau and Bengio's or, for a single
        split, those of the paired t test over its rows. ``p_adjusted`` is the chosen
        test's, with Holm's adjustment over the models. The tests of ``mean_size``, and of
        a single split's ``recall``, are missing, since they would not hold their level.
        If many ranks are ranges, only the log loss is tested.
        """
        return self._tests.copy()

    def summary(self) -> Summary:
        """Report each model's scores, and its differences from the reference.

        Returns
        -------
        Summary
            It prints as text, and exports to the other formats.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> small = ordstat.fit("PID ~ age", anes)
        >>> fits = {"small": small, "large": small.update(". ~ . + selfLR")}
        >>> result = ordstat.compare(fits, scheme=ordstat.CrossValidation(3))
        >>> scores, differences = result.summary().tables
        >>> scores.to_frame()[["model", "f1", "recall"]].round(2)
                   model    f1  recall
        0          small  0.26    0.40
        1          large  0.41    0.63
        2  No predictors  0.27    0.40
        """
        frame = self._frame
        facts = data_facts(frame, self._base, self._is_tuned, self._question)
        notes: list[Footnote] = [*warning_lines([*frame.doubts, *self._leaks])]
        notes += [
            note
            for name, run in self._full_runs.items()
            for note in run.notes(name, has_log_loss="log_loss" in self._metrics)
        ]
        response = frame.response.formula.response.label
        title = f"Comparison of {len(self._runs)} models for {response}"
        tables = self._score_table(), self._difference_table()
        return Summary(title, facts, tables, tuple(notes))

    def _common_notes(self) -> Iterator[str]:
        if self._untested:
            yield untested_note(self._untested)
        yield from self._base.range_note()
        yield from self._base.shortfall()

    def _marks_note(self) -> Iterator[str]:
        # Under a legend, a score without a mark would pass for tested and no different.
        if self._tests["p_adjusted"].notna().any():
            yield marks_note([self._base], self._test, self._reference)

    def _agreement_note(self) -> Iterator[str]:
        if set(self._metrics) & set(MEASURES):
            yield (
                "Agreement and kappa are those of the most probable rank, or of a Point rule's, "
                "over all the test rows together."
            )

    def _score_table(self) -> Table:
        runs, base = self._runs, self._base
        # Beside a single rank without predictors, any interval would look good.
        names = (self._reference, *runs)
        model = min(names, key=lambda n: isinstance(runs[n].outcomes[0].rule, Point))
        baseline = runs[model].changed(Predictions.without_predictors)
        adjusted = self._tests.set_index(["model", "metric"])["p_adjusted"].to_dict()
        suffix, spread_name = "sd", "standard deviations over the splits"
        if base.is_single:
            suffix, spread_name = "se", "standard errors"
        rows: list[tuple[Cell, ...]] = []
        records = []
        for name, run in (*runs.items(), ("No predictors", baseline)):
            means, spreads = [], []
            record: dict[str, Any] = {"model": name}
            for metric in self._metrics:
                mean, spread = run.mean(metric), run.spread(metric)
                marked = mark(adjusted.get((name, metric), 1))
                means.append(metric_number(metric, mean, mark=marked))
                spreads.append(metric_number(metric, spread, style="bracketed"))
                record |= {metric: mean, f"{metric}_{suffix}": spread}
            rows += [(name, *means), ("", *spreads)]
            records.append(record)
        return Table(
            ("Model", *(EVERY_METRIC[metric] for metric in self._metrics)),
            tuple(rows),
            title="Scores on the test rows",
            notes=(
                f"In brackets: {spread_name}. The model without predictors has the same "
                f"rule as {model}.",
                *self._marks_note(),
                *self._agreement_note(),
                *self._common_notes(),
            ),
            rules=frozenset({len(rows) - 2}),
            data=pd.DataFrame(records),
        )

    def _difference_table(self) -> Table:
        t_name, source = "Corrected p", correction_name(self._base)
        if self._base.is_single:
            t_name, source = "t test p", "the paired t test"
        header = [f"Minus {self._reference}", "Difference", "95% CI"]
        notes = [f"The interval is from {source}."]
        if self._test == "rank-sum":
            header += ["Rank-sum p", t_name]
        else:
            header += ["Wilcoxon p", t_name, "Holm p"]
            whose = "its" if self._test == "corrected" else "Wilcoxon's"
            notes[0] += f" Holm p adjusts {whose} p-value over the models."
        withheld = self._withheld("corrected")
        tested = self._tests[~self._tests["metric"].isin(withheld)]
        tested = tested[[not self._base.leans_on_model(m) for m in tested["metric"]]]
        if withheld and not self._untested:
            notes.append(untested_note(withheld, "t tests"))
        if tested["p_corrected"].hasnans:
            notes.append(NO_SPREAD)
        if self._test == "corrected" and self._base.retests_rows:
            notes.append(
                "Wilcoxon's test is withheld, since it rejects too often when the splits test "
                "the same rows again."
            )
        elif self._base.is_single and tested["metric"].isin(POOLED_METRICS).any():
            notes.append(
                "Wilcoxon's test over rows is n/a for a score of all the rows together."
            )
        elif tested["p_wilcoxon"].hasnans:
            notes.append(
                "Wilcoxon's test over rows needs whole frequencies, with a sum of at "
                "most 2,000,000, and no sampling weights."
            )
        return Table(
            tuple(header),
            tuple(row[: len(header)] for row in self._difference_rows()),
            title=f"Differences from {self._reference}",
            notes=(*notes, *self._common_notes()),
            data=self._tests,
        )

    def _difference_rows(self) -> Iterator[tuple[Cell, ...]]:
        for model, tests in self._tests.groupby("model", sort=False):
            yield (str(model),)
            for test in tests.to_dict("records"):
                metric, number = test["metric"], partial(metric_number, test["metric"])
                marked = mark(test["p_adjusted"])
                difference = number(test["difference"], style="signed", mark=marked)
                interval = Span(number(test["conf_low"]), number(test["conf_high"]))
                p_values = (Number(test[name], "p") for name in P_VALUES)
                yield EVERY_METRIC[metric], difference, interval, *p_values

    @checked
    def plot_scores(self, metric: str = "f1", *, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's score in every split, joining the scores of one split.

        Parameters
        ----------
        metric : {"f1", "recall", "precision", "mean_size", "linear_loss", "log_loss", "rps"}
            The score to draw. It may also be any other that was compared.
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
        >>> small = ordstat.fit("PID ~ age", anes)
        >>> fits = {"small": small, "large": small.update(". ~ . + selfLR")}
        >>> result = ordstat.compare(fits, scheme=ordstat.CrossValidation(3))
        >>> ax = result.plot_scores("recall")
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['small', 'large']
        >>> pyplot.close(ax.figure)
        """
        from ordstat.report.plots.comparisons import plot_paired_scores

        check_choice("metric", metric, dict.fromkeys([*METRICS, *self._metrics]))
        scores = pd.DataFrame({n: run.values(metric) for n, run in self._runs.items()})
        means = [run.mean(metric) for run in self._runs.values()]
        return plot_paired_scores(scores, means, EVERY_METRIC[metric], ax)

    @checked
    def plot_recall_size(
        self, betas: Any = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw each model's recall against interval size as the rule's beta grows.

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
        >>> small = ordstat.fit("PID ~ age", anes)
        >>> fits = {"small": small, "large": small.update(". ~ . + selfLR")}
        >>> result = ordstat.compare(fits, scheme=ordstat.CrossValidation(3))
        >>> ax = result.plot_recall_size([0.5, 1, 2])
        >>> [text.get_text() for text in ax.get_legend().texts]
        ['small', 'large']
        >>> pyplot.close(ax.figure)
        """
        from ordstat.report.plots.comparisons import plot_recall_size

        return plot_recall_size(recall_and_size(self._runs, betas), ax)


def _metrics_for(analyses: Mapping[str, Analysis], given: Any) -> list[str]:
    others = [
        name
        for name, each in analyses.items()
        if not isinstance(each.plan.rule, Referral)
    ]
    errors = {
        (rule.loss, rule.bar)
        for each in analyses.values()
        if isinstance(rule := each.plan.rule, Referral)
    }
    if given is None:
        of_referrals = ["referred"] if len(errors) > 1 else REFERRAL_METRICS
        if others and any(
            len(each.frame.levels) > MANY_RANKS for each in analyses.values()
        ):
            return list(METRICS_OF_MANY_RANKS)
        return list(REPORTED_METRICS) if others else [*of_referrals, "log_loss"]
    if not (metrics := as_list(given)):
        raise OptionError(
            'metrics must name at least one score, as in ["quadratic_kappa"].'
        )
    for metric in metrics:
        check_choice("metrics", metric, EVERY_METRIC)
        if metric in REFERRAL_METRICS and others:
            raise OptionError(
                f"{metric} is a score of referrals, but the rule of {listed(others)} makes none. "
                "Give every fit a rule such as ordstat.Referral(budget=0.2)."
            )
    if "error_rate" in metrics and len(errors) > 1:
        raise OptionError(
            "The rules differ in their loss or bar, so their errors are not of one kind. Give "
            "every fit the same, or leave out error_rate."
        )
    return list(dict.fromkeys(metrics))
