"""Which of a predictor's levels are compared: pairs of them, or polynomial trends."""

import itertools
import math
import shlex
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ordstat.data.ranks.non_answers import recognised_no_answers
from ordstat.data.ranks.scales import could_be_sorted, likely_order
from ordstat.effects.margins import SLOPE, contrast_text
from ordstat.effects.scenarios import Scenarios, check_variable
from ordstat.errors import DataWarning, OptionError, listed, option, shown, warn
from ordstat.formula.factors import levels_of
from ordstat.notes import Note, Wording
from ordstat.system.arrays import Floats
from ordstat.system.options import check_choice

Pairs: TypeAlias = Literal["reference", "all", "consecutive", "trend"]
_PAIRS = ("reference", "all", "consecutive", "trend")
_TRENDS = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")

Pair = tuple[Any, ...]
"""The earlier level and the later one."""


class Comparisons(NamedTuple):
    """Weighted sums of a predictor's levels. Without levels, the one sum is its slope."""

    variable: str
    levels: list[Any]
    weights: sparse.csr_array
    """One row a comparison, and one column a level."""
    names: Sequence[Pair | str]

    @classmethod
    def of_pairs(cls, variable: str, pairs: Sequence[Pair]) -> "Comparisons":
        ends = list(itertools.chain(*pairs))
        places = {level: place for place, level in enumerate(dict.fromkeys(ends))}
        cells = np.repeat(np.arange(len(pairs)), 2), [places[end] for end in ends]
        weights = sparse.csr_array((np.tile([-1.0, 1.0], len(pairs)), cells))
        return cls(variable, list(places), weights, pairs)

    @property
    def are_trends(self) -> bool:
        return self.names[0] == _TRENDS[0]


def contrast_name(name: Pair | str) -> str:
    return name if isinstance(name, str) else contrast_text(*name)


def read_comparisons(
    scenarios: Scenarios, variable: Any, pairs: Any
) -> list[Comparisons]:
    """Read one predictor, or several whose comparisons are crossed.

    Among several, one number without values in ``at=`` is compared by its slope.
    """
    names = list(variable) if isinstance(variable, list | tuple) else [variable]
    for name in names or [variable]:
        _check_variable(scenarios, name)
    if len(set(names)) < len(names):
        raise OptionError(f"{listed(names)} names a predictor twice. Name each once.")
    kinds = list(pairs) if isinstance(pairs, list | tuple) else [pairs] * len(names)
    if len(kinds) != len(names):
        raise OptionError(
            option("pairs") + f" takes one choice, or one for each of {listed(names)}."
        )
    remedy, chosen = "give its values with " + option("at"), list[Comparisons]()
    for name, kind in zip(names, kinds, strict=True):
        check_choice("pairs", kind, _PAIRS)
        may_be_slope = len(names) > 1 and all(each.levels for each in chosen)
        if may_be_slope and not _levels(scenarios, name, kind):
            chosen.append(Comparisons(name, [], sparse.csr_array([[1.0]]), [SLOPE]))
        elif kind == "trend":
            chosen.append(_trends(scenarios, name, remedy))
        else:
            of_name = _level_pairs(scenarios, name, kind, remedy)
            chosen.append(Comparisons.of_pairs(name, of_name))
    return chosen


def _check_variable(scenarios: Scenarios, name: Any) -> None:
    keyword = Wording("variable", "The variable")
    check_variable(keyword, name, scenarios.population.fitted)


def _levels(scenarios: Scenarios, variable: str, pairs: str) -> list[Any]:
    """List the levels, of which a number has none. Values in ``at=`` take their place."""
    population = scenarios.population
    if variable in scenarios.at:
        return list(dict.fromkeys(scenarios.at[variable]))
    levels = population.categories(variable, reference_first=pairs == "reference")
    if not levels and population.observed[variable].nunique() == 2:
        return list(levels_of(population.observed[variable]))
    return levels or []


def _two_or_more_levels(
    scenarios: Scenarios, variable: str, pairs: str, remedy: str
) -> list[Any]:
    if not (levels := _levels(scenarios, variable, pairs)):
        raise OptionError(
            f"{variable} is numeric, so it has no levels to compare. Write "
            f"factor({variable}) in the formula, or " + remedy + "."
        )
    if pairs in ("trend", "consecutive") and variable not in scenarios.at:
        # "Don't know" has no place in an order.
        off_scale = recognised_no_answers(levels, {})
        levels = [level for level in levels if level not in off_scale] or levels
    if len(levels) < 2:
        raise OptionError(
            f"{variable} has only the value {shown(levels[0])} here. It needs two."
        )
    return levels


def arms_of(scenarios: Scenarios, variable: str) -> list[Any]:
    """List a treatment's levels, with the reference first."""
    _check_variable(scenarios, variable)
    return _two_or_more_levels(
        scenarios, variable, "reference", "code the arms as 0 and 1"
    )


def _level_pairs(
    scenarios: Scenarios, variable: str, pairs: str, remedy: str
) -> list[Pair]:
    levels = _two_or_more_levels(scenarios, variable, pairs, remedy)
    if pairs == "reference":
        return [(levels[0], level) for level in levels[1:]]
    if pairs == "all":
        return list(itertools.combinations(levels, 2))
    if _follow_alphabet(scenarios, variable, levels):
        remedy = "If their order is another, list them in that order with "
        fact = _alphabetical(variable, levels)
        warn(
            DataWarning(Note("alphabetical_levels", fact, remedy + option("at") + "."))
        )
    return list(itertools.pairwise(levels))


def _follow_alphabet(scenarios: Scenarios, variable: str, levels: list[Any]) -> bool:
    """Tell whether sorting, and nothing else, put three or more labels in this order."""
    if variable in scenarios.at or len(levels) < 3:
        return False
    if getattr(scenarios.population.observed[variable].dtype, "ordered", False):
        return False
    is_text = all(isinstance(level, str) for level in levels)
    return is_text and could_be_sorted(levels) and likely_order(levels) != levels


def _alphabetical(variable: str, levels: list[Any]) -> str:
    names = listed(map(shown, levels), most=12)
    return f"{variable} is text, so its levels follow the alphabet: {names}."


def _trends(scenarios: Scenarios, variable: str, remedy: str) -> Comparisons:
    """Return orthogonal polynomials. Numbers keep their spacing, and labels are evenly spaced."""
    levels = _two_or_more_levels(scenarios, variable, "trend", remedy)
    if _follow_alphabet(scenarios, variable, levels):
        order = likely_order(levels) or levels
        in_shell = shlex.quote(f"{variable}={','.join(order)}")
        in_python = f"{{{shown(variable)}: [{', '.join(map(shown, order))}]}}"
        raise OptionError(
            f"{_alphabetical(variable, levels)} A trend needs their own order. Check this "
            "one, and pass it:\n    " + Wording(f"at={in_python}", f"--at {in_shell}")
        )
    scores = list(map(Fraction, range(len(levels))))
    if all(isinstance(level, int | float | np.number) for level in levels):
        if not np.isfinite(levels).all():
            raise OptionError(
                f"A trend needs finite values of {variable}. Check "
                + option("at")
                + "."
            )
        levels = sorted(levels)
        if not np.allclose(np.diff(levels), levels[1] - levels[0], rtol=1e-9, atol=0):
            scores = [Fraction(float(level)) for level in levels]
    names = _TRENDS[: len(levels) - 1]
    weights = _polynomials(scores, len(names))
    return Comparisons(variable, levels, sparse.csr_array(weights), names)


def _polynomials(scores: list[Fraction], degree: int) -> Floats:
    """Return whole numbers for even scores, such as -1, 0, 1, and otherwise unit lengths.

    The arithmetic is exact, or a trend that a model rules out would not come to zero.
    """
    is_even = len({high - low for low, high in itertools.pairwise(scores)}) == 1
    rows = [np.array(scores) ** 0]
    for power in range(1, degree + 1):
        row = np.array(scores) ** power
        for earlier in rows:
            row = row - earlier * (row @ earlier) / (earlier @ earlier)
        if is_even:
            row *= math.lcm(*(each.denominator for each in row))
        rows.append(row / (math.gcd(*map(int, row)) if is_even else abs(row).max()))
    weights = np.array(rows[1:], dtype=float)
    return (
        weights if is_even else weights / np.linalg.norm(weights, axis=1, keepdims=True)
    )
