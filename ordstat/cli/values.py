"""Reading the text of a flag as a list, a number, a rule or a scheme."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, cast

import ordstat
from ordstat.analysis.random_effects import RANDOM_CHOICES, Random
from ordstat.cli.flags import NewRows, Splitting
from ordstat.data.files.cells import number_in
from ordstat.effects.margins import value_text
from ordstat.errors import OptionError, shown
from ordstat.formula.factors import levels_of
from ordstat.interval_rules.rules import Rule
from ordstat.resampling.schemes import Scheme
from ordstat.results.fit import Fit
from ordstat.system.options import check_choice, check_number

_SCHEMES: dict[str, Any] = {
    "cross-validation": (ordstat.CrossValidation, {"folds"}),
    "holdout": (ordstat.Holdout, {"test_size"}),
    "cross-testing": (ordstat.CrossTesting, {"folds", "test_size"}),
}

_OF_REFERRAL = {"budget", "error", "cost", "loss", "bar", "confidence"}


def items(text: str | None) -> list[str]:
    """Split at commas, as in a CSV file, or at " < " if the items hold commas."""
    if not text:
        return []
    parts = (
        text.split(" < ")
        if " < " in text
        else chain(*csv.reader(text.splitlines(), skipinitialspace=True))
    )
    return [item.strip() for item in parts]


def number_or_text(item: str) -> Any:
    return item if (number := number_in(item, ".")) is None else number


def frequencies(weights: Any, counts: Any) -> Any:
    if weights is not None and counts is not None:
        raise OptionError("--weights and --counts both name the frequencies. Give one.")
    return weights if counts is None else ordstat.Counts(counts)


def assigned(texts: Iterable[str], example: str) -> dict[str, str]:
    by_name = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not (sign and name.strip()):
            raise OptionError(
                f"{shown(text)} needs a name, then = and a value, as in {example}."
            )
        by_name[name.strip()] = value.strip()
    return by_name


def labels(texts: list[str] | None) -> dict[str, str]:
    return assigned(texts or (), '--label "age=Age (years)"')


def among(text: str | None, values: Iterable[Any]) -> Any:
    """Return the value that prints as this text, so that "2" finds a number or a label."""
    if text is None:
        return None
    return next(
        (value for value in values if value_text(value) == text), number_or_text(text)
    )


def values_of(name: str, model: Fit) -> Sequence[Any]:
    column = model._fit.training_or_sample.analysis.frame.columns.get(name)
    return () if column is None else levels_of(column)


def settings(texts: list[str] | None, model: Fit) -> dict[str, list[Any]]:
    """Read --at. The values of a predictor that is named again are added to its list."""
    by_name: dict[str, list[Any]] = {}
    for given in texts or ():
        ((name, text),) = assigned([given], "--at age=30,60").items()
        known = values_of(name, model)
        by_name.setdefault(name, []).extend(among(item, known) for item in items(text))
    return by_name


def random(text: str | None) -> Random:
    if text is not None:
        check_choice("--random", text, RANDOM_CHOICES)
    return cast(Random, text)


def new_rows(flags: NewRows) -> dict[str, Any]:
    return {
        "random": random(flags.random),
        "unseen": flags.unseen,
        "extrapolate": flags.extrapolate,
    }


def rule(text: str | None) -> Rule | None:
    """Read a rule's name, or its settings such as ``error=0.05,bar=3``."""
    if text is None:
        return None
    settings: dict[str, Any] = {}
    for item in items(text):
        name, _, value = (part.strip() for part in item.partition("="))
        name = name.lower().replace("-", "_")
        is_label = name in ("by", "bar")
        settings[name] = (
            value if is_label else number_or_text(value.lower()) if value else None
        )
    if (word := text.strip().lower()) in ("mode", "median"):
        return ordstat.Point(cast(Any, word))
    if word in ("u65", "u80"):
        return ordstat.Utility(word)
    if settings.keys() == {"beta"}:
        return ordstat.FBeta(1.0 if settings["beta"] is None else settings["beta"])
    if settings.keys() == {"central"}:
        level = 0.8 if settings["central"] is None else settings["central"]
        check_number("--rule central", level, above=0, below=1)
        return ordstat.Central(level)
    if (
        "coverage" in settings
        and settings.keys() <= {"coverage", "by", "by_rank"}
        and settings.get("by_rank") is None
        and settings.get("by") != ""
    ):
        level = 0.9 if settings["coverage"] is None else settings["coverage"]
        check_number("--rule coverage", level, above=0, below=1)
        return ordstat.Coverage(
            level, by_rank="by_rank" in settings, by=settings.get("by")
        )
    if settings and settings.keys() <= _OF_REFERRAL and None not in settings.values():
        return ordstat.Referral(**settings)
    raise OptionError(
        f"--rule {shown(text)} is not known. Use beta=2, beta=tune, mode, median, u65, u80, "
        "central=0.8, coverage=0.9, budget=0.2, error=0.05 or cost=0.3. After a comma, coverage "
        "takes by=site and by_rank, and the last three take bar=3, loss=linear and confidence=0.95."
    )


def scheme(splitting: Splitting, seed: int) -> Scheme:
    check_choice("--scheme", splitting.scheme, _SCHEMES)
    kind, takes = _SCHEMES[splitting.scheme]
    sizes = {"folds": splitting.folds, "test_size": splitting.test_size}
    given = {name: value for name, value in sizes.items() if value is not None}
    for name in given.keys() - takes:
        raise OptionError(
            f"--{name.replace('_', '-')} does not apply to {splitting.scheme}. Leave "
            "it out, or change --scheme."
        )
    return kind(repeats=splitting.repeats, seed=seed, groups=splitting.groups, **given)  # type: ignore[no-any-return]
