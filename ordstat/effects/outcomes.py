"""What is made of the ranks' probabilities: the chance of reaching a rank, or the mean."""

from typing import Any, Literal, TypeAlias

import numpy as np

from ordstat.arrays import Floats
from ordstat.effects.probabilities import Differentiated, beyond_each
from ordstat.levels import Levels
from ordstat.models.fitted import FittedModel

Outcome: TypeAlias = Literal["rank", "at_least", "mean"]
OUTCOMES = ("rank", "at_least", "mean")


def has_own_scores(levels: Levels) -> bool:
    """Whether the ranks are numbers that increase."""
    are_numbers = all(type(label) in (int, float) for label in levels.labels)
    return are_numbers and bool((np.diff(np.array(levels.labels, float)) > 0).all())


def scale_scores(levels: Levels) -> Floats:
    """What each rank counts in a mean: its own number or its file's code, or else 1, 2, ..."""
    own = levels.labels if has_own_scores(levels) else levels.codes
    return np.array(own or range(1, len(levels) + 1), dtype=float)


def rank_scores(fitted: FittedModel) -> Floats:
    """Those of the ranks that were present."""
    return scale_scores(fitted.levels)[fitted.positions]


def as_outcome(
    proba: Differentiated, outcome: str, fitted: FittedModel
) -> Differentiated:
    """Unless the outcome is "rank", the gradient of `proba` must be the cumulative one."""
    if outcome == "at_least":
        return Differentiated(beyond_each(proba.value), -proba.gradient)
    if outcome == "at_most":
        return Differentiated(proba.value.cumsum(axis=1)[:, :-1], proba.gradient)
    if outcome == "mean":
        scores = rank_scores(fitted)
        gradient = -np.diff(scores) @ proba.gradient
        return Differentiated((proba.value @ scores)[:, None], gradient[:, None])
    return proba


def ranks_of(fitted: FittedModel, outcome: str) -> Any:
    """The rank that each of an outcome's numbers is for, or None for the mean."""
    places = {"rank": slice(None), "at_most": slice(-1), "at_least": slice(1, None)}
    if outcome not in places:
        return None
    return fitted.levels.decode(fitted.positions[places[outcome]])
