"""The result of ``ordstat.compare``."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordstat.decision.rules import Point
from ordstat.decision.scores import METRICS
from ordstat.errors import OrdstatError, warn
from ordstat.options import check_choice, checked
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.predictions import Predictions
from ordstat.pipeline.rivals import rival_studies
from ordstat.resampling.loop import run_studies
from ordstat.resampling.schemes import Scheme
from ordstat.results.reports.intervals import NO_SPREAD, REPORTED_METRICS, fewer_digits
from ordstat.results.reports.model import ranks_fact, rows_fact, warning_lines
from ordstat.results.reports.scheme import correction_name, scheme_fact
from ordstat.results.run import Run, on_common_splits
from ordstat.results.significance import (
    TestName,
    mark,
    marks_note,
    paired_tests,
    unmarked,
    unmarked_note,
)
from ordstat.results.tradeoff import recall_and_size
from ordstat.tables.cells import Cell, Number, Span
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
        n_jobs: int | None,
        checkpoint: str | Path | None,
    ) -> None:
        self._reference, self._test = reference, test
        studies, first, self._leaks = rival_studies(analyses, scheme, keep_rows=True)
        self._frame = first.frame
        for leak in self._leaks:
            warn(leak)
        cases = studies[0].cases
        self._is_tuned = any(study.procedure.is_tuned for study in studies)
        results = run_studies(
            studies,
            len(studies) * scheme.n_rounds(cases),
            n_jobs=n_jobs,
            checkpoint=checkpoint,
        )
        self._own = {
            name: Run(r, scheme, cases.groups)
            for name, r in zip(analyses, results, strict=True)
        }
        for name, run in self._own.items():
            run.announce_failures(name)
        self._runs = dict(
            zip(analyses, on_common_splits(list(self._own.values())), strict=True)
        )
        if not self._runs[reference].done:
            raise OrdstatError(
                "There is no split in which every model could be fitted. Leave out "
                "the one that fails most."
            )

    def __repr__(self) -> str:
        return f"<Comparison: {', '.join(self._runs)}>"

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each model and split. Where a fit failed, ``error`` says why."""
        frames = {name: run.frame() for name, run in self._own.items()}
        return pd.concat(frames, names=["model"]).reset_index()

    @cached_property
    def _tests(self) -> pd.DataFrame:
        references = {
            name: self._reference for name in self._runs if name != self._reference
        }
        return paired_tests(self._runs, references, REPORTED_METRICS, self._test)

    @property
    def tests(self) -> pd.DataFrame:
        """Each model minus the reference, by metric.

        The interval and ``p_corrected`` are Nadeau and Bengio's or, for a single
        split, those of the paired t test over its rows. ``p_adjusted`` is the chosen
        test's, with Holm's adjustment over the models. The tests of
        ``mean_size``, and of a single split's ``recall``, describe this sample only.
        """
        return self._tests.copy()

    def summary(self) -> Summary:
        """Scores with their spread, then each difference from the reference."""
        run = self._runs[self._reference]
        facts = (
            (ranks_fact(self._frame.levels),),
            (rows_fact(self._frame),),
            (scheme_fact(run, self._is_tuned),),
        )
        notes = warning_lines([*self._frame.doubts, *self._leaks])
        notes += [note for name, own in self._own.items() for note in own.notes(name)]
        title = (
            f"Comparison of {len(self._runs)} models for "
            f"{self._frame.response.formula.response.label}"
        )
        return Summary(
            title, facts, (self._score_table(), self._difference_table()), tuple(notes)
        )

    @property
    def _unmarked(self) -> tuple[str, ...]:
        return unmarked([self._runs[self._reference]], self._test)

    def _mark(self, metric: str, p_value: float) -> str:
        return "" if metric in self._unmarked else mark(p_value)

    def _unmarked_notes(self) -> list[str]:
        return [unmarked_note(self._unmarked)] if self._unmarked else []

    def _score_table(self) -> Table:
        reference = self._runs[self._reference]
        # Beside a single rank without predictors, any interval would look good.
        with_intervals = (
            n
            for n in (self._reference, *self._runs)
            if not isinstance(self._runs[n].outcomes[0].rule, Point)
        )
        model = next(with_intervals, self._reference)
        runs = [
            *self._runs.items(),
            (
                "No predictors",
                self._runs[model].changed(Predictions.without_predictors),
            ),
        ]
        adjusted = self._tests.set_index(["model", "metric"])["p_adjusted"].to_dict()
        rows: list[tuple[Cell, ...]] = []
        records = []
        for name, run in runs:
            means, spreads = [], []
            record: dict[str, Any] = {"model": name}
            for metric in REPORTED_METRICS:
                fewer = fewer_digits(metric)
                marked = self._mark(metric, adjusted.get((name, metric), 1))
                means.append(Number(run.mean(metric), fewer=fewer, mark=marked))
                spreads.append(Number(run.spread(metric), "bracketed", fewer))
                record[metric] = means[-1].value
                record[f"{metric}_{'se' if run.is_single else 'sd'}"] = spreads[
                    -1
                ].value
            rows += [(name, *means), ("", *spreads)]
            records.append(record)
        spread = (
            "standard errors"
            if reference.is_single
            else "standard deviations over the splits"
        )
        return Table(
            ("Model", *(METRICS[metric] for metric in REPORTED_METRICS)),
            tuple(rows),
            title="Scores on the test rows",
            notes=(
                f"In brackets: {spread}. The model without predictors has the same "
                f"rule as {model}.",
                marks_note([reference], self._test, self._reference),
                *self._unmarked_notes(),
                *reference.shortfall(),
            ),
            rules=frozenset({len(rows) - 2}),
            data=pd.DataFrame(records),
        )

    def _difference_table(self) -> Table:
        is_single = self._runs[self._reference].is_single
        wilcoxon = "Rank-sum p" if self._test == "rank-sum" else "Wilcoxon p"
        header = (
            f"Minus {self._reference}",
            "Difference",
            "95% CI",
            wilcoxon,
            "t test p" if is_single else "Corrected p",
        )
        has_holm = self._test != "rank-sum"
        source = (
            "the paired t test"
            if is_single
            else correction_name(self._runs[self._reference])
        )
        whose = "its" if self._test == "corrected" else "Wilcoxon's"
        adjustment = f" Holm p adjusts {whose} p-value over the models."
        notes = [f"The interval is from {source}.{adjustment * has_holm}"]
        if self._tests["p_corrected"].hasnans:
            notes.append(NO_SPREAD)
        if self._tests["p_wilcoxon"].hasnans:
            notes.append(
                "Wilcoxon's test over rows needs whole frequencies, with a sum of at "
                "most 2,000,000, and no sampling weights."
            )
        notes += self._unmarked_notes()
        notes += self._runs[self._reference].shortfall()
        return Table(
            (*header, "Holm p") if has_holm else header,
            tuple(row[: len(header) + has_holm] for row in self._difference_rows()),
            title=f"Differences from {self._reference}",
            notes=tuple(notes),
            data=self._tests,
        )

    def _difference_rows(self) -> Iterator[tuple[Cell, ...]]:
        for model, tests in self._tests.groupby("model", sort=False):
            yield (str(model),)
            for test in tests.to_dict("records"):
                fewer = fewer_digits(test["metric"])
                yield (
                    METRICS[test["metric"]],
                    Number(
                        test["difference"],
                        "signed",
                        fewer,
                        mark=self._mark(test["metric"], test["p_adjusted"]),
                    ),
                    Span(
                        Number(test["conf_low"], fewer=fewer),
                        Number(test["conf_high"], fewer=fewer),
                    ),
                    *(
                        Number(test[p], "p")
                        for p in ("p_wilcoxon", "p_corrected", "p_adjusted")
                    ),
                )

    @checked
    def plot_scores(self, metric: str = "f1", *, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's score in every split, joining the scores of one split."""
        from ordstat.plots.scores import plot_paired_scores

        check_choice("metric", metric, METRICS)
        scores = pd.DataFrame(
            {name: run.values(metric) for name, run in self._runs.items()}
        )
        means = [run.mean(metric) for run in self._runs.values()]
        return plot_paired_scores(scores, means, METRICS[metric], ax)

    @checked
    def plot_recall_size(
        self, betas: Any = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw each model's recall against interval size as the rule's beta grows."""
        from ordstat.plots.tradeoff import plot_recall_size

        return plot_recall_size(recall_and_size(self._runs, betas), ax)
