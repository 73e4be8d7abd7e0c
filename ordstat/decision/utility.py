"""The interval with the highest expected reward, for any reward by size."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.decision.intervals import Intervals, best_intervals
from ordstat.decision.rules import Rule
from ordstat.errors import OptionError
from ordstat.options import check_choice, checked_init

_QUADRATIC = {"u65": (1.6, 0.6), "u80": (2.2, 1.2)}
_MOST_SIZES = 1_000


@checked_init
@dataclass(frozen=True, repr=False)
class Utility(Rule):
    """Predict the interval with the highest reward for its size times its probability.

    Parameters
    ----------
    reward : {"u65", "u80"}, list, dict or function of the size
        What an interval earns if it holds the true rank. Under "u65" and "u80" one
        rank earns 1, and two earn 0.65 or 0.8. A list starts at size 1, and longer
        intervals than it lists are never predicted.

    Examples
    --------
    >>> import ordstat
    >>> proba = [[0.05, 0.30, 0.25, 0.40]]
    >>> ordstat.decide(proba, ordstat.Utility([1, 0.8]))
       lower  upper  n_ranks  probability
    0      3      4        2         0.65
    """

    reward: str | Sequence[float] | Mapping[int, float] | Callable[[int], float] = "u65"

    def __post_init__(self) -> None:
        if isinstance(self.reward, str):
            check_choice("reward", self.reward, _QUADRATIC)
            return
        if isinstance(self.reward, Mapping):
            object.__setattr__(self, "reward", dict(self.reward).__getitem__)
        if isinstance(self.reward, Set):
            raise OptionError(
                "A set has no order. Give the rewards as a list, from size 1."
            )
        try:
            given = _tabulated(self.reward) if callable(self.reward) else self.reward
            rewards = np.array(list(given), dtype=float)
        except Exception as error:
            raise OptionError(
                f"reward must give a number for each size: {error}."
            ) from error
        is_valid = rewards.ndim == 1 and np.isfinite(rewards).all()
        if not is_valid or not (rewards > 0).any():
            raise OptionError(
                "reward must give a finite number for each size, and some positive."
            )
        # Sizes that earn nothing are never worth predicting.
        useful = rewards.clip(min=0)[: np.flatnonzero(rewards > 0)[-1] + 1]
        object.__setattr__(self, "reward", tuple(useful.tolist()))

    def __repr__(self) -> str:
        return f"Utility({self._name})"

    @property
    def _name(self) -> str:
        if isinstance(self.reward, str):
            return self.reward
        first = [f"{reward:.3g}" for reward in np.asarray(self.reward)[:4]]
        return ", ".join([*first[:3], "..."] if len(first) > 3 else first)

    @property
    def label(self) -> str:
        return f"Interval (utility {self._name})"

    def intervals(self, proba: Floats) -> Intervals:
        sizes = np.arange(1, proba.shape[1] + 1)
        if isinstance(self.reward, str):
            a, b = _QUADRATIC[self.reward]
            return best_intervals(proba, a / sizes - b / sizes**2)
        rewards = np.array(self.reward)
        if not rewards[: len(sizes)].any():
            raise OptionError(
                f"No interval of up to {len(sizes)} ranks earns a reward. Give one."
            )
        return best_intervals(proba, rewards[: len(sizes)] / rewards.max())


def _tabulated(function: Callable[[int], float]) -> list[float]:
    """List the rewards up to the first size that has none, so that the rule holds no code."""
    rewards = []
    for size in range(1, _MOST_SIZES + 1):
        try:
            rewards.append(function(size))
        except (LookupError, OverflowError):
            break
    return rewards
