"""Setting several models up to run on identical splits, of one data set or of a benchmark's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.job import Job, RuleRows
from ordstat.analysis.leaks import (
    fold_groups,
    leaks_in_scheme,
    question_answered,
    with_clusters,
)
from ordstat.analysis.plan import Plan
from ordstat.analysis.reading import Namespace, read_analysis
from ordstat.analysis.specification import Specification
from ordstat.analysis.updating import asking, for_scheme
from ordstat.errors import OptionError, OrdstatError, OrdstatWarning, shown, warn
from ordstat.interval_rules.rules import FBeta, Point, Rule
from ordstat.notes import message_of
from ordstat.resampling.loop import Study
from ordstat.resampling.parts import Split
from ordstat.resampling.schemes import Holdout, Scheme, as_scheme
from ordstat.resampling.tuning import Choice
from ordstat.rows.overlap import check_same_rows
from ordstat.system.options import check_choice, check_names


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
            Job.of(analysis, n_rounds, keep_rows, fold_groups(analysis, cases)),
            scheme,
            cases,
        )
        for name, analysis in zip(analyses, rivals, strict=True)
    }
    for each in rivals:
        rule = each.plan.rule
        if obstacle := RuleRows.of(each, rule).obstacle(rule, cases.groups):
            raise OptionError(
                f"The rule is for new rows of a known {rule.group_column}, but {obstacle}, or "
                "leave by= out of the rule."
            )
    leaks = leaks_in_scheme(cases, scheme, rivals)
    return studies, leader, leaks, question_answered(cases, scheme, rivals)


@dataclass(frozen=True)
class _SharedFit(Job):
    """A job whose posteriors also go through some further, fixed rules."""

    rules: tuple[Rule, ...] = ()

    def assess(self, choice: Choice, split: Split) -> Any:
        """Return a list of outcomes: the job's own, and then each rule's."""
        predictions = self.predict(self.plan.chosen(choice), split)
        members = [predictions, *map(predictions.with_rule, self.rules)]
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
        job = {f.name: getattr(study.procedure, f.name) for f in fields(Job)}
        yield names, replace(study, procedure=_SharedFit(**job, rules=rules))


_TASK_OPTIONS = (
    "formula",
    "data",
    "levels",
    "weights",
    "sampling_weights",
    "survey",
    "scheme",
    "random",
)
_LEARNER_OPTIONS = ("model", "rule", "grid", "nominal", "scale", "impute")

Tasks = dict[tuple[str, str], dict[str, Study[Any]]]
"""Each learner's study, under the group and the name of each task."""


def named(given: object, option: str, example: str) -> dict[str, Any]:
    """Check that an option is a non-empty dict, and turn its keys into text."""
    if not isinstance(given, Mapping) or not given:
        raise OptionError(f"{option} must be a dict by name, such as {example}.")
    by_text = {str(name): value for name, value in given.items()}
    if len(by_text) < len(given):
        raise OptionError(f"Two of the {option} have the same name. Rename one.")
    return by_text


def read_learners(given: Any) -> dict[str, dict[str, Any]]:
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        given = {name: name for name in given}
    learners = {}
    for name, value in named(given, "learners", '{"odds": "logit"}').items():
        options = dict(value) if isinstance(value, Mapping) else {"model": value}
        check_names(f"The learner {shown(name)}", options, _LEARNER_OPTIONS)
        learners[name] = options
    return learners


def read_references(reference: Any, names: list[str]) -> dict[str, str]:
    """Map each learner that is tested to the one that it is tested against."""
    if isinstance(reference, Mapping):
        pairs = {str(name): str(other) for name, other in reference.items()}
    else:
        other = names[0] if reference is None else str(reference)
        pairs = dict.fromkeys(names, other)
    for name in (*pairs, *pairs.values()):
        check_choice("reference", name, names)
    return {name: other for name, other in pairs.items() if name != other}


def read_tasks(
    given: Any,
    learners: Mapping[str, Mapping[str, Any]],
    scheme: Any,
    seed: int,
    caller: Mapping[str, Any],
) -> Tasks:
    named(given, "tasks", '{"wine": ("rating ~ temp", wine)}')
    tasks, shared = {}, as_scheme(scheme, Holdout(repeats=20, seed=seed))
    for key, value in given.items():
        is_grouped = isinstance(key, tuple) and len(key) == 2
        group, name = map(str, key if is_grouped else ("", key))
        if isinstance(value, tuple | list) and len(value) == 2:
            value = dict(zip(("formula", "data"), value, strict=True))
        if not isinstance(value, Mapping) or not {"formula", "data"} <= value.keys():
            raise OptionError(
                f"The task {shown(name)} must be (formula, data), or a dict with those two."
            )
        check_names(f"The task {shown(name)}", value, _TASK_OPTIONS)
        options: dict[str, Any] = {**value, "seed": seed}
        given_scheme, random = options.pop("scheme", None), options.pop("random", None)
        analyses = {}
        for learner, settings in learners.items():
            try:
                specification = Specification.of(**options, **settings)
                analysis = read_analysis(specification, Namespace(caller))
                analyses.update(asking({learner: analysis}, random))
            except OrdstatError as error:
                raise type(error)(
                    f"{learner} on {name}: " + message_of(error)
                ) from None
        own_scheme = as_scheme(given_scheme, shared)
        try:
            own_scheme = next(iter(analyses.values())).scheme(own_scheme)
            studies, _, leaks, _ = rival_studies(analyses, own_scheme, keep_rows=False)
        except OrdstatError as error:
            raise type(error)(f"On {name}: " + message_of(error)) from None
        for leak in leaks:
            warn(OrdstatWarning(leak.note.after(f"On {name}: ")))
        tasks[group, name] = studies
    return tasks
