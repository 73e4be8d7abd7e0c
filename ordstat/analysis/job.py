"""An analysis as the fold loop runs it, with only what a worker needs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.automatic import chosen_in_part
from ordstat.analysis.held_out import Predictions
from ordstat.analysis.imputing import fit_imputed_part
from ordstat.analysis.plan import GridPoint, Plan
from ordstat.analysis.random_effects import Random, as_asked
from ordstat.data.frames import column_of
from ordstat.data.spelling import columns_spelt_as
from ordstat.formula.design import Design
from ordstat.formula.groups import lies_within
from ordstat.imputation.options import Impute
from ordstat.interval_rules.calibration import has_guarantee
from ordstat.interval_rules.rules import DEFAULT_RULE, FBeta, Rule, best_beta
from ordstat.models.fitted_model import Candidate, FittedModel, fit_model
from ordstat.models.parametric import HasScores
from ordstat.models.warm_start import start_without
from ordstat.resampling.parts import Part, Split, joined
from ordstat.resampling.tuning import Choice, Settings, attempt, choose
from ordstat.rows.incomplete import IncompleteFrame
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Ints

# From here, one more fit to start the folds from pays.
_SEVERAL_ROUNDS, _MANY_ROWS = 5, 20_000


class RuleRows(NamedTuple):
    """What calibrating a rule needs to know of each row in use."""

    groups: "pd.Series[Any] | None" = None
    clusters: Ints | None = None

    @classmethod
    def of(cls, analysis: Analysis, rule: Rule) -> "RuleRows":
        if not has_guarantee(rule):
            return cls()
        groups, name = None, rule.group_column
        if name and name in (
            table := columns_spelt_as(analysis.frame.data_in_use, [name])
        ):
            groups = column_of(table, name)
        return cls(groups, analysis.cases(analysis.groups).groups)

    def obstacle(self, rule: Rule, kept_whole: Ints | None) -> str:
        """Say why splits that keep these together cannot test the rule in its groups, if so."""
        if (name := rule.group_column) is None:
            return ""
        if self.groups is None or self.groups.hasnans:
            return f"some rows have no {name}. Give each one, or drop them"
        if kept_whole is not None and lies_within(
            pd.factorize(self.groups)[0], kept_whole
        ):
            return (
                f"the splits keep each {name} on one side. Give the scheme groups=False"
            )
        return ""

    def take(self, rows: Ints) -> "RuleRows":
        return RuleRows(
            None if self.groups is None else self.groups.iloc[rows],
            None if self.clusters is None else self.clusters[rows],
        )


@dataclass(frozen=True)
class Job:
    plan: Plan
    frame: ModelFrame
    """It has the table's index, but not its unused columns."""
    random: Random
    fold_groups: Ints | None
    """What a model's own folds keep whole, and the clusters for smooths and for tests."""
    keeps_rows: bool = True
    """Whether a split's outcome holds its posteriors, or only its scores."""
    start: tuple[HasScores, Rows] | None = None
    """A fit to all the rows, which the fits to parts of them start from."""
    measure: "Callable[[Job, Candidate, Split], Any] | None" = None
    """What to do with each split, if not to predict its test rows."""
    impute: Impute | None = None
    rule_rows: RuleRows = field(default_factory=RuleRows)

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        n_rounds: int = 1,
        keeps_rows: bool = True,
        groups: Ints | None = None,
    ) -> Self:
        """A model's own folds keep `groups` whole, which by default are the clusters."""
        plan = analysis.plan
        has_folds = any(each.model.holds_rows_out for each in plan.candidates)
        if not (
            has_folds or any(f.chooses_nominal or f.smooths for f in plan.formulas)
        ):
            groups = None
        elif groups is None:
            groups = analysis.cluster_codes()
        frame = replace(analysis.frame, data=analysis.frame.data.iloc[:, :0])
        first, start = plan.first, None
        is_long = n_rounds >= _SEVERAL_ROUNDS and frame.n_rows >= _MANY_ROWS
        impute = analysis.specification.impute
        if is_long and len(plan.points) == 1 and not impute:
            rows = frame.model_rows(first.formula, first.seed)[1]
            if first.model.gains_from_start(rows.design):
                whole = attempt(first.model.fit, rows)[0]
                if isinstance(whole, HasScores) and whole.undefined is None:
                    start = whole, rows
        rule_rows = RuleRows.of(analysis, plan.rule)
        return cls(
            plan,
            frame,
            analysis.random,
            groups,
            keeps_rows,
            start,
            None,
            impute,
            rule_rows,
        )

    def measuring(self, measure: "Callable[[Job, Candidate, Split], Any]") -> Self:
        """Return the job for a measure of probabilities, which no rule changes."""
        plan = self.plan
        if len(plan.points) == 1:
            plan = Plan((GridPoint({}, replace(plan.first, rule=DEFAULT_RULE)),))
        return replace(self, plan=plan, measure=measure)

    @property
    def is_tuned(self) -> bool:
        return self.plan.is_tuned

    def assess(self, choice: Choice, split: Split) -> Any:
        """Return `Predictions` or their `Scores`, unless there is a `measure`."""
        candidate = self.plan.chosen(choice)
        if self.measure:
            return self.measure(self, candidate, split)
        return self.predict(candidate, split).kept(self.keeps_rows)

    def fit(self, candidate: Candidate, part: Part) -> tuple[FittedModel, Design]:
        """Fit to a part, with any imputation inside it. Also return the design of all rows."""
        frame, start = self.frame, None
        if isinstance(frame, IncompleteFrame):
            assert self.impute
            return fit_imputed_part(
                candidate, frame, self.impute, part, self.fold_groups
            )
        if self.start:
            shares = 1 - part.weights(frame.n_rows) / frame.frequency
            start = start_without(*self.start, shares)
        choose = chosen_in_part if candidate.formula.chooses_nominal else None
        fitted, _, design = fit_model(
            candidate, frame, part, start, self.fold_groups, choose
        )
        return fitted, design

    def predict(self, candidate: Candidate, split: Split) -> Predictions:
        """Fit to one side of a split, and predict the other."""
        frame, rows = self.frame, split.test.rows
        fitted, design = self.fit(candidate, split.train)
        tested = as_asked(design.take(rows), self.random)
        return Predictions(
            fitted.long_posteriors(tested),
            rows,
            frame.bounds.take(rows),
            frame.weighting.take(rows, split.test.counts),
            fitted.rule,
            fitted.shares,
            (*fitted.predictor.problems, *fitted.predictor.doubts(tested)),
            *self.rule_rows.take(rows),
        )

    def choose(self, splits: Sequence[Split]) -> Choice:
        """Return the grid's point, and the rule's settings, of the highest merit."""
        points = self.plan.points
        whole = joined(splits[0].train, splits[0].test)

        @functools.cache
        def searched(point: int) -> tuple[Candidate, Settings]:
            """A model's own search runs once, on all the rows that tuning may see."""
            given = points[point].candidate
            if not given.model.open_options():
                return given, {}
            rows = self.frame.model_rows(given.formula, given.seed, whole)[1]
            if self.fold_groups is not None:
                rows = rows.in_clusters(self.fold_groups[whole.rows])
            options = given.model.searched(rows) if rows.n_ranks > 1 else {}
            return replace(given, model=given.model.with_options(options)), options

        def run(point: int, split: Split) -> Predictions:
            return self.predict(searched(point)[0], split)

        def judge(point: int, folds: list[Predictions]) -> tuple[float, Settings]:
            candidate, settings = searched(point)
            rule, betas = candidate.rule, points[point].betas
            labels = self.frame.levels.labels
            tuned = best_beta(folds, betas) if betas else rule.tuned(folds, labels)
            if isinstance(tuned, FBeta) and (betas or rule.needs_tuning):
                settings = {**settings, "beta": tuned.beta}
            return tuned.on_scale(labels).merit(folds), {**settings, "rule": tuned}

        if len(points) == 1 and not self.plan.rule.needs_tuning:
            return Choice(0, searched(0)[1])
        return choose(len(points), splits, run, judge)

    def identity(self) -> object:
        frame, formulas = self.frame, self.plan.formulas
        points = [(each.candidate, each.betas) for each in self.plan.points]
        # A formula's design stands in for the caller's functions that made it.
        designs = [frame.design(formula)[1].parts for formula in formulas]
        return (
            [(c.formula.written_out, c.model, c.rule, c.seed, b) for c, b in points],
            [
                (k, d.columns.arrays, d.offset, d.names)
                for each in designs
                for k, d in each.items()
            ],
            [g.matrix for f in formulas for g in frame.design(f)[1].random],
            (frame.weighting.sampling, self.random, self.fold_groups),
            [dict(formula.captured) for formula in formulas],
            *(["auto"] if formulas[0].chooses_nominal else []),
            (
                dict(frame.columns),
                frame.bounds.codes,
                frame.levels.names,
                self.keeps_rows,
            ),
            *(each for each in self.rule_rows if each is not None),
            *(
                [self.impute, vars(frame.everyone)]
                if isinstance(frame, IncompleteFrame)
                else []
            ),
        )

    def response(self) -> Ints:
        return self.frame.bounds.strata

    def on_rows(self, rows: Ints) -> Self:
        groups = None if self.fold_groups is None else self.fold_groups[rows]
        frame = self.frame.repeated(rows)
        return replace(
            self,
            frame=frame,
            keeps_rows=False,
            start=None,
            fold_groups=groups,
            rule_rows=self.rule_rows.take(rows),
        )

    def with_response_from(self, rows: Ints) -> Self:
        frame = replace(self.frame, bounds=self.frame.bounds.take(rows))
        return replace(self, frame=frame, start=None)
