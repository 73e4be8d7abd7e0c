"""Fitting once for learners of one task that differ only in their rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ordstat.decision.rules import FBeta, Point, Rule
from ordstat.errors import OrdstatError
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.plan import Plan
from ordstat.pipeline.rivals import rival_studies
from ordstat.pipeline.tasks import Task
from ordstat.resampling.loop import Record, Study, run_studies
from ordstat.resampling.parts import Split
from ordstat.resampling.tuning import Choice


@dataclass(frozen=True)
class _SharedFit:
    """A learner, whose posteriors also go through some fixed rules."""

    leader: Analysis
    rules: tuple[Rule, ...]

    @property
    def is_tuned(self) -> bool:
        return self.leader.is_tuned

    def choose(self, splits: Sequence[Split]) -> Choice:
        return self.leader.choose(splits)

    def assess(self, choice: Choice, split: Split) -> list[Any]:
        own = self.leader.predict(self.leader.plan.specification(choice), split)
        members = [own, *map(own.with_rule, self.rules)]
        return [each.kept(self.leader.keeps_rows) for each in members]

    def identity(self) -> object:
        return self.leader.identity(), self.rules


def _can_follow(plan: Plan, leader: Plan) -> bool:
    """Only rules that cannot fail take part, so that a failure is everyone's."""
    are_plain = all(
        len(each.candidates) == 1 and isinstance(each.rule, FBeta | Point)
        for each in (plan, leader)
    )
    same_fit = replace(plan.first, rule=leader.first.rule) == leader.first
    return are_plain and same_fit and not plan.rule.needs_tuning


def _sharing(plans: Mapping[str, Plan]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name in sorted(plans, key=lambda name: not plans[name].rule.needs_tuning):
        own = next((f for f in groups if _can_follow(plans[name], plans[f[0]])), None)
        if own is None:
            groups.append([name])
        else:
            own.append(name)
    return groups


def _member(record: Record[list[Any]], place: int) -> Record[Any]:
    choice = record.choice
    if place and choice:
        found = {
            k: v for k, v in choice.refinement.items() if k not in ("beta", "rule")
        }
        choice = replace(choice, refinement=found)
    own: Record[Any] = record
    return replace(own, choice=choice, outcome=record.outcome and record.outcome[place])


def run_tasks(
    tasks: Sequence[Task], n_jobs: int | None, checkpoint: str | Path | None
) -> list[dict[str, tuple[Study[Any], list[Record[Any]]]]]:
    """For each task, each learner's study and records."""
    studies, places = [], []
    for number, task in enumerate(tasks):
        own: dict[str, Any] = dict(zip(task.analyses, _studies(task), strict=True))
        plans = {name: study.procedure.plan for name, study in own.items()}
        for names in _sharing(plans):
            study, rules = own[names[0]], tuple(plans[name].rule for name in names[1:])
            studies.append(replace(study, procedure=_SharedFit(study.procedure, rules)))
            places.append((number, names))
    n_rounds = sum(study.scheme.n_rounds(study.cases) for study in studies)
    results = run_studies(studies, n_rounds, n_jobs=n_jobs, checkpoint=checkpoint)
    found = {
        (number, name): (study, [_member(record, place) for record in records])
        for (number, names), study, records in zip(
            places, studies, results, strict=True
        )
        for place, name in enumerate(names)
    }
    return [
        {name: found[number, name] for name in task.analyses}
        for number, task in enumerate(tasks)
    ]


def _studies(task: Task) -> list[Study[Any]]:
    try:
        return rival_studies(task.analyses, task.scheme, keep_rows=False)[0]
    except OrdstatError as error:
        raise type(error)(f"On {task.name}: {error}") from None
