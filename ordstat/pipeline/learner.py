"""A plan and its sample, in the form that the fold loop runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordstat.arrays import Ints
from ordstat.decision.coverage import Coverage
from ordstat.decision.intervals import TIE_TOLERANCE
from ordstat.decision.rules import FBeta, Rule
from ordstat.decision.scores import interval_scores, mean_scores
from ordstat.errors import OrdstatWarning, warn
from ordstat.formula.sample import Sample
from ordstat.levels import Levels
from ordstat.pipeline.assessment import Batch, Scored
from ordstat.pipeline.plan import Plan, Specification
from ordstat.pipeline.problem import Problem
from ordstat.pipeline.training import train
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import CrossValidation, Round
from ordstat.resampling.tuning import Choice, Settings, choose

# Alonso et al.'s search. The earlier wins a tie, so beta = 1 is first.
_COARSE_BETAS = (1.0, 0.5, 1.5)
_FINE_STEP = 0.2


@dataclass(frozen=True)
class Learner:
    plan: Plan
    sample: Sample
    keeps_rows: bool = True
    """Whether an outcome holds its posteriors, or only its scores."""

    @classmethod
    def of(cls, problem: Problem, keeps_rows: bool = True) -> "Learner":
        # Workers need the table's index, but not its unused columns.
        sample = replace(problem.sample, data=problem.sample.data.iloc[:, :0])
        return cls(problem.plan, sample, keeps_rows)

    @property
    def is_tuned(self) -> bool:
        return self.plan.is_tuned

    def assess(self, choice: Choice, split: Split) -> Scored:
        return Scored.of(
            self._batch(self.plan.specification(choice), split), self.keeps_rows
        )

    def _batch(self, specification: Specification, split: Split) -> Batch:
        trained, _, design = train(specification, self.sample, split.train)
        rows = split.test.rows
        return Batch(
            trained.posteriors(design.take(rows)),
            rows,
            self.sample.ranks[rows],
            split.test.counts,
            specification.rule,
            trained.shares,
            trained.predictor.problems,
        )

    def choose(self, splits: Sequence[Split]) -> Choice:
        """The candidate, and the beta, with the highest mean F1."""
        candidates = self.plan.candidates

        def run(candidate: int, split: Split) -> Batch:
            return self._batch(candidates[candidate].specification, split)

        def judge(candidate: int, batches: list[Batch]) -> tuple[float, Settings]:
            rule, betas = (
                candidates[candidate].specification.rule,
                candidates[candidate].betas,
            )
            if isinstance(rule, Coverage):
                rule = calibrated(rule, batches, self.sample.levels, is_held_out=False)
                return _mean_f1(batches, rule), {"rule": rule}
            if rule.needs_tuning:
                best = _best_beta(batches, _COARSE_BETAS)[1]["beta"]
                betas = (best, round(best - _FINE_STEP, 1), round(best + _FINE_STEP, 1))
            return (
                _best_beta(batches, betas) if betas else (_mean_f1(batches, rule), {})
            )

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
            [(d.matrix, d.offset, d.names) for d in designs],
            [dict(formula.captured) for formula in self.plan.formulas],
            (dict(sample.columns), sample.ranks, sample.levels.names, self.keeps_rows),
        )

    def response(self) -> Ints:
        return self.sample.ranks

    def on_rows(self, rows: Ints) -> Self:
        return replace(self, sample=self.sample.repeated(rows), keeps_rows=False)

    def with_response_from(self, rows: Ints) -> Self:
        return replace(self, sample=replace(self.sample, ranks=self.sample.ranks[rows]))


def tuned_on_all_rows(problem: Problem) -> Choice:
    if not problem.plan.is_tuned:
        return Choice()
    scheme = CrossValidation(seed=problem.plan.first.seed)
    cases = problem.under(scheme)[1]
    choice = Learner.of(problem).choose(
        scheme.inner_splits(cases, Round(0, 0, cases.whole, ()))
    )
    if choice.problem:
        warn(
            OrdstatWarning(
                f"Some fits failed in tuning. The first error: {choice.problem}"
            )
        )
    return choice


def calibrated(
    rule: Coverage, batches: Sequence[Batch], levels: Levels, *, is_held_out: bool
) -> Rule:
    rows = Batch.joined(batches)
    return rule.calibrated(
        rows.proba, rows.ranks, rows.weights, levels.labels, is_held_out=is_held_out
    )


def _mean_f1(batches: Sequence[Batch], rule: Rule) -> float:
    scores = (
        mean_scores(interval_scores(rule.intervals(b.proba), b.ranks), b.weights)["f1"]
        for b in batches
    )
    return float(np.mean(list(scores)))


def _best_beta(
    batches: Sequence[Batch], betas: Sequence[float]
) -> tuple[float, Settings]:
    scores = np.array([_mean_f1(batches, FBeta(beta)) for beta in betas])
    best = int((scores >= scores.max() - TIE_TOLERANCE).argmax())
    return float(scores[best]), {"beta": betas[best], "rule": FBeta(betas[best])}
