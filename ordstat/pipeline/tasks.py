"""Reading a benchmark's data sets and learners."""

from collections.abc import Mapping
from typing import Any

from ordstat.errors import OptionError, OrdstatError, OrdstatWarning, shown, warn
from ordstat.options import check_choice, check_names
from ordstat.pipeline.arguments import asking, read_analysis
from ordstat.pipeline.rivals import rival_studies
from ordstat.resampling.loop import Study
from ordstat.resampling.schemes import Holdout, as_scheme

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
_LEARNER_OPTIONS = ("model", "rule", "grid", "nominal", "scale")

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
        learners[name] = {"model": "logit", "rule": None, "grid": None} | options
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
                analysis = read_analysis(caller, **options, **settings)
                analyses.update(asking({learner: analysis}, random))
            except OrdstatError as error:
                raise type(error)(f"{learner} on {name}: {error}") from None
        own_scheme = as_scheme(given_scheme, shared)
        try:
            own_scheme = next(iter(analyses.values())).scheme(own_scheme)
            studies, _, leaks, _ = rival_studies(analyses, own_scheme, keep_rows=False)
        except OrdstatError as error:
            raise type(error)(f"On {name}: {error}") from None
        for leak in leaks:
            warn(OrdstatWarning(f"On {name}: {leak}"))
        tasks[group, name] = studies
    return tasks
