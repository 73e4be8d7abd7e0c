"""Setting one or more models up to run on identical splits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from ordstat.decision.rules import FBeta, Point, Rule
from ordstat.errors import OrdstatWarning
from ordstat.frame.overlap import check_same_rows
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.arguments import for_scheme
from ordstat.pipeline.clusters import (
    fold_groups,
    leaks_in_scheme,
    question_answered,
    with_clusters,
)
from ordstat.pipeline.plan import Plan
from ordstat.resampling.loop import Study
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import Scheme
from ordstat.resampling.tuning import Choice


def rival_studies(
    analyses: Mapping[str, Analysis], scheme: Scheme, *, keep_rows: bool
) -> tuple[dict[str, Study[Any]], Analysis, list[OrdstatWarning], str]:
    """Return the studies, the first analysis, and warnings of clusters that are split.

    The last is what the scores are for, if a model has random terms.
    Rows are always kept for a single round, whose tests may need them.
    """
    joined = {name: for_scheme(each, scheme) for name, each in analyses.items()}
    (first, (leader, cases)), *others = joined.items()
    for name, (other, _) in others:
        check_same_rows(first, leader.frame, name, other.frame)
    rivals = [analysis for analysis, _ in joined.values()]
    cases = with_clusters(cases, scheme, rivals)
    n_rounds = scheme.n_rounds(cases)
    keep_rows = keep_rows or n_rounds == 1
    studies = {
        name: Study(
            analysis.for_folds(n_rounds, keep_rows, fold_groups(analysis, cases)),
            scheme,
            cases,
        )
        for name, analysis in zip(analyses, rivals, strict=True)
    }
    leaks = leaks_in_scheme(cases, scheme, rivals)
    return studies, leader, leaks, question_answered(cases, scheme, rivals)


@dataclass(frozen=True)
class _SharedFit(Analysis):
    """An analysis whose posteriors also go through some further, fixed rules."""

    rules: tuple[Rule, ...] = ()

    def assess(self, choice: Choice, split: Split) -> Any:
        """Return a list of outcomes: the analysis's own, and then each rule's."""
        own = self.predict(self.plan.specification(choice), split)
        members = [own, *map(own.with_rule, self.rules)]
        return [each.kept(self.keeps_rows) for each in members]

    def identity(self) -> object:
        return super().identity(), self.rules


def _can_follow(plan: Plan, leader: Plan) -> bool:
    """Tell whether a plan can reuse the leader's fits.

    Only rules that cannot fail take part, so that a failure is common to all members.
    """
    are_plain = all(
        len(each.candidates) == 1 and isinstance(each.rule, FBeta | Point)
        for each in (plan, leader)
    )
    same_fit = replace(plan.first, rule=leader.first.rule) == leader.first
    return are_plain and same_fit and not plan.rule.needs_tuning


def shared_studies(
    studies: Mapping[str, Any],
) -> Iterator[tuple[list[str], Study[Any]]]:
    """Merge the studies that differ only in their rule, so that they are fitted once.

    Each merged study comes with the names of its members, in the order of its outcomes.
    """
    plans = {name: study.procedure.plan for name, study in studies.items()}
    groups: dict[str, list[str]] = {}
    for name in sorted(plans, key=lambda name: not plans[name].rule.needs_tuning):
        leader = next((g for g in groups if _can_follow(plans[name], plans[g])), name)
        groups.setdefault(leader, []).append(name)
    for leader, names in groups.items():
        study, rules = studies[leader], tuple(plans[name].rule for name in names[1:])
        own = {f.name: getattr(study.procedure, f.name) for f in fields(Analysis)}
        yield names, replace(study, procedure=_SharedFit(**own, rules=rules))
