"""A fit's predictions for rows with known ranks, from folds or from new data."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.decision.rules import Rule
from ordstat.decision.scores import METRICS
from ordstat.decision.triage import triage
from ordstat.errors import OptionError, counted, listed, shown
from ordstat.inference.calibration import cumulative_calibration
from ordstat.levels import Levels
from ordstat.pipeline.assessment import Batch, Scored
from ordstat.pipeline.learner import Learner
from ordstat.pipeline.problem import Problem
from ordstat.resampling.loop import Record, Study, run_studies
from ordstat.resampling.schemes import Holdout
from ordstat.results.run import Run
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table


@dataclass(frozen=True)
class Validation:
    """The mean scores alone, and a phrase for how they were made."""

    scores: dict[str, float]
    description: str


@dataclass(frozen=True)
class Checked:
    run: Run
    rule: Rule
    levels: Levels
    heading: str
    """Where the rows came from, such as "10-fold cross-validated"."""
    caveats: tuple[str, ...] = ()

    @classmethod
    def by_folds(cls, problem: Problem) -> "Checked":
        plan, scheme = problem.plan, problem.scheme()
        cases = problem.under(scheme)[1]
        folds = scheme.n_rounds(cases)
        (records,) = run_studies(
            [Study(Learner.of(problem, n_rounds=folds), scheme, cases)], folds
        )
        kind = (
            f"{folds}-fold cross-validated"
            if problem.cluster is None
            else "cross-validated by cluster"
        )
        heading = f"{'nested ' * plan.is_tuned}{kind}"
        return cls(Run(records, scheme), plan.rule, problem.sample.levels, heading)

    @classmethod
    def on_rows(
        cls,
        assessed: tuple[Batch, float, str],
        levels: Levels,
        n_train: float,
        clusters: "pd.Series[Any] | None",
    ) -> "Checked":
        batch, dropped, origin = assessed
        n_test = batch.counts.sum()
        groups = (
            None
            if clusters is None
            else pd.factorize(clusters, use_na_sentinel=False)[0]
        )
        record = Record(0, 0, n_train, n_test, None, Scored.of(batch), "")
        run = Run([record], Holdout(), groups)
        caveats = [
            f"{counted(dropped, 'row')} with missing values could not be scored."
        ] * bool(dropped)
        if "apparent" in origin:
            caveats.append(
                "Apparent scores come from training rows, and flatter the model."
            )
        return cls(
            run,
            batch.rule,
            levels,
            f"{counted(n_test, 'row')}, {origin}",
            tuple(caveats),
        )

    @property
    def notes(self) -> list[str]:
        return [*self.run.notes(), *self.caveats]

    def validation(self) -> Validation:
        rule = self.rule.label[0].lower() + self.rule.label[1:]
        description = " ".join([f"{self.heading}: {rule}.", *self.run.shortfall()])
        return Validation(
            {metric: self.run.mean(metric) for metric in METRICS}, description
        )

    def triage_table(self, bar: Hashable) -> Table:
        labels = self.levels.labels
        if not pd.api.types.is_hashable(bar) or bar not in set(labels[1:]):
            raise OptionError(
                "The bar must be a rank above the lowest: "
                f"{listed(map(shown, labels[1:]), most=12, last='or')}, not "
                f"{shown(bar)}."
            )
        self.run.announce_failures()
        found = [
            triage(
                b.rule.intervals(b.proba),
                b.proba,
                b.ranks,
                b.weights,
                labels.index(bar),
            )
            for b in self.run.batches
        ]
        totals, errors = np.sum([(each.totals, each.errors) for each in found], axis=0)
        names = (
            f"Wholly below {bar}",
            f"Wholly at or above {bar}",
            "Across it: to an expert",
        )
        rows: list[tuple[Cell, ...]] = [
            (
                name,
                Number(total, "count"),
                Number(total / totals.sum()),
                Number(wrong / total if total else np.nan),
            )
            for name, total, wrong in zip(names, totals, errors, strict=True)
        ]
        note = (
            f"{self.rule.label}; {self.heading}. An error is a true rank on the other "
            "side of the bar. "
            "Across it, the rate is what taking the likelier side would give."
        )
        notes = (note, *self.run.shortfall(), *self.caveats)
        return Table(
            ("Interval", "Rows", "Share", "Error rate"),
            tuple(rows),
            title=f"Triage at {bar}",
            notes=notes,
        )

    def interval_counts(self) -> pd.DataFrame:
        """The weight of rows with each lower end, upper end and true rank."""
        self.run.announce_failures()
        frames = []
        for batch in self.run.batches:
            found = batch.rule.intervals(batch.proba)
            frames.append(
                pd.DataFrame(
                    {
                        "lower": found.lower,
                        "upper": found.upper,
                        "rank": batch.ranks,
                        "weight": batch.weights,
                    }
                )
            )
        return pd.concat(frames).groupby(["lower", "upper", "rank"]).sum().reset_index()

    def calibration(self, bins: int) -> pd.DataFrame:
        self.run.announce_failures()
        batch = Batch.joined(self.run.batches)
        return cumulative_calibration(batch.proba, batch.ranks, batch.weights, bins)
