"""A plan and its sample, in the form that the fold loop runs."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ordstat.arrays import Ints
from ordstat.decision.rules import FBeta, best_beta, mean_f1
from ordstat.errors import OrdstatWarning, warn
from ordstat.formula.sample import Sample
from ordstat.models.shared_start import SharedStart
from ordstat.pipeline.assessment import Batch, Scored
from ordstat.pipeline.plan import Plan, Specification
from ordstat.pipeline.problem import Problem
from ordstat.pipeline.training import train, training_rows
from ordstat.resampling.parts import Split, joined
from ordstat.resampling.schemes import CrossValidation
from ordstat.resampling.tuning import Choice, Settings, attempt, choose

# From here, one more fit to start the folds from pays.
_SEVERAL_ROUNDS, _MANY_ROWS = 5, 20_000


@dataclass(frozen=True)
class Learner:
    plan: Plan
    sample: Sample
    keeps_rows: bool = True
    """Whether an outcome holds its posteriors, or only its scores."""
    start: SharedStart | None = None

    @classmethod
    def of(
        cls, problem: Problem, keeps_rows: bool = True, n_rounds: int = 1
    ) -> "Learner":
        # Workers need the table's index, but not its unused columns.
        sample = replace(problem.sample, data=problem.sample.data.iloc[:, :0])
        first, start = problem.plan.first, None
        is_long = n_rounds >= _SEVERAL_ROUNDS and len(sample.ranks) >= _MANY_ROWS
        if is_long and len(problem.plan.candidates) == 1:
            start = attempt(
                first.model.shared_start, training_rows(first, sample, None)[1]
            )[0]
        return cls(problem.plan, sample, keeps_rows, start)

    @property
    def is_tuned(self) -> bool:
        return self.plan.is_tuned

    def assess(self, choice: Choice, split: Split) -> Scored:
        return Scored.of(
            self.batch(self.plan.specification(choice), split), self.keeps_rows
        )

    def batch(self, specification: Specification, split: Split) -> Batch:
        weights = self.sample.weights
        near = (
            self.start.without(1 - split.train.weights(len(weights)) / weights)
            if self.start
            else None
        )
        trained, _, design = train(specification, self.sample, split.train, near)
        rows = split.test.rows
        tested = design.take(rows)
        return Batch(
            trained.posteriors(tested),
            rows,
            self.sample.ranks[rows],
            split.test.counts,
            specification.rule,
            trained.shares,
            (*trained.predictor.problems, *trained.predictor.doubts(tested)),
            self.sample.sampling_of(rows),
        )

    def choose(self, splits: Sequence[Split]) -> Choice:
        """The candidate, and the rule's settings, with the highest mean F1."""
        candidates = self.plan.candidates
        rows = joined(splits[0].train, splits[0].test)

        @functools.cache
        def searched(candidate: int) -> tuple[Specification, Settings]:
            """A model's own search runs once, on all the rows that tuning may see."""
            given = candidates[candidate].specification
            if not given.model.open_options():
                return given, {}
            training = training_rows(given, self.sample, rows)[1]
            found = given.model.searched(training) if training.n_ranks > 1 else {}
            return replace(given, model=given.model.with_options(found)), found

        def run(candidate: int, split: Split) -> Batch:
            return self.batch(searched(candidate)[0], split)

        def judge(candidate: int, batches: list[Batch]) -> tuple[float, Settings]:
            specification, found = searched(candidate)
            rule, betas = specification.rule, candidates[candidate].betas
            labels = self.sample.levels.labels
            tuned = best_beta(batches, betas) if betas else rule.tuned(batches, labels)
            shown = (
                {"beta": tuned.beta}
                if isinstance(tuned, FBeta) and (betas or rule.needs_tuning)
                else {}
            )
            return mean_f1(batches, tuned), {**found, **shown, "rule": tuned}

        if len(candidates) == 1 and not self.plan.rule.needs_tuning:
            return Choice(0, searched(0)[1])
        return choose(len(candidates), splits, run, judge)

    def identity(self) -> object:
        sample = self.sample
        specifications = [(c.specification, c.betas) for c in self.plan.candidates]
        # A formula's design stands in for the caller's functions that made it.
        designs = [sample.design(formula)[1] for formula in self.plan.formulas]
        return (
            [
                (s.formula.written_out, s.model, s.rule, s.seed, betas)
                for s, betas in specifications
            ],
            [
                (part, d.matrix, d.offset, d.names)
                for each in designs
                for part, d in each.parts.items()
            ],
            sample.sampling,
            [dict(formula.captured) for formula in self.plan.formulas],
            (dict(sample.columns), sample.ranks, sample.levels.names, self.keeps_rows),
        )

    def response(self) -> Ints:
        return self.sample.ranks

    def on_rows(self, rows: Ints) -> Self:
        return replace(
            self, sample=self.sample.repeated(rows), keeps_rows=False, start=None
        )

    def with_response_from(self, rows: Ints) -> Self:
        return replace(
            self, sample=replace(self.sample, ranks=self.sample.ranks[rows]), start=None
        )


def tuned_on_all_rows(problem: Problem) -> Choice:
    if not problem.plan.is_tuned:
        return Choice()
    scheme = CrossValidation(seed=problem.plan.first.seed, groups=problem.cluster)
    choice = Learner.of(problem).choose(scheme.tuning_splits(problem.under(scheme)[1]))
    if choice.problem:
        warn(
            OrdstatWarning(
                f"Some fits failed in tuning. The first error: {choice.problem}"
            )
        )
    return choice
