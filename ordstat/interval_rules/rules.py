"""Decision rules: from each row's posterior to an interval of ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import OptionError
from ordstat.interval_rules.intervals import (
    TIE_TOLERANCE,
    Intervals,
    best_by_ratio,
    best_intervals,
    modes_of,
)
from ordstat.interval_rules.long_posteriors import (
    Posteriors,
    between,
    in_runs,
    quantile_ranks,
)
from ordstat.interval_rules.scores import (
    LOSSES,
    RowScores,
    f_beta_reward,
    scores_of_intervals,
)
from ordstat.notes import Note
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import check_choice, check_number, checked_init

# Alonso et al.'s search. The earlier wins a tie, so beta = 1 is first.
_COARSE_BETAS = (1.0, 0.5, 1.5)
_FINE_STEP = 0.2
_WIDEST_BETA = 1e3  # beyond it, rounding would hide what a further rank costs

_QUADRATIC = {"u65": (1.6, 0.6), "u80": (2.2, 1.2)}
_MOST_SIZES = 1_000


class KnownRows(Protocol):
    """Posteriors for rows that the model was not fitted to, with their true ranks."""

    @property
    def proba(self) -> Floats: ...

    @property
    def posteriors(self) -> Posteriors: ...

    @property
    def bounds(self) -> Ranks: ...

    @property
    def reach(self) -> Ranks | None: ...

    @property
    def weights(self) -> Floats: ...

    @property
    def groups(self) -> "pd.Series[Any] | None": ...

    @property
    def clusters(self) -> Ints | None: ...


class Rule(ABC):
    """What `decide`, `fit` and `Fit.predict` take as ``rule=``."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The rule's name in a table."""

    @property
    def needs_tuning(self) -> bool:
        return False

    @property
    def note(self) -> Note | None:
        """Anything that a summary must say about it."""
        return None

    @property
    def group_column(self) -> str | None:
        """The column whose groups have thresholds of their own."""
        return None

    @property
    def uncalibrated(self) -> "Rule":
        """The rule as it was asked for. A calibration belongs to one model."""
        return self

    def on_scale(self, labels: Sequence[Hashable]) -> "Rule":
        """Return the rule for these ranks, if it names any."""
        return self

    def tuned(self, folds: Sequence[KnownRows], labels: Sequence[Hashable]) -> "Rule":
        """Return the rule to predict with, if this one `needs_tuning`."""
        return self

    def for_shares(self, shares: Floats) -> "Rule":
        """Return the same rule, for a model whose posterior is always `shares`."""
        return self

    @abstractmethod
    def intervals(self, proba: Floats) -> Intervals:
        """Return one interval for each row of valid posteriors."""

    def intervals_in(self, proba: Floats, groups: "pd.Series[Any] | None") -> Intervals:
        """The same, for rows that have these labels in any `group_column`."""
        return self.intervals(proba)

    def intervals_of(
        self, posteriors: Posteriors, groups: "pd.Series[Any] | None" = None
    ) -> Intervals:
        """The same, for posteriors that may be too long for a table."""
        return Intervals.joined(
            [
                self.intervals_in(table, None if groups is None else groups.iloc[run])
                for run, table in in_runs(posteriors)
            ]
        )

    def merit(self, folds: Sequence[KnownRows]) -> float:
        """Return what tuning maximises. With ranges, F1 would favour an overconfident model."""
        if all(fold.bounds.are_exact for fold in folds):
            return mean_f1(folds, self)
        return -mean_loss(folds, "log_loss")

    def own_scores(self, posteriors: Posteriors, bounds: Ranks) -> RowScores:
        """Return the scores that only this kind of rule has."""
        return {}


@checked_init
@dataclass(frozen=True)
class FBeta(Rule):
    """Predict the interval with the highest expected F-beta (Alonso et al. 2008).

    Parameters
    ----------
    beta : float or "tune"
        Larger values favour recall, and so wider intervals. "tune" picks the beta
        with the best cross-validated F1, from 0.5, 1 and 1.5, then the best ± 0.2.

    Examples
    --------
    >>> import ordstat
    >>> proba = [[0.05, 0.30, 0.25, 0.40]]
    >>> ordstat.decide(proba, ordstat.FBeta(0.5))
       lower  upper  n_ranks  probability
    0      4      4        1          0.4
    >>> ordstat.decide(proba, ordstat.FBeta(2))
       lower  upper  n_ranks  probability
    0      2      4        3         0.95
    """

    beta: float | Literal["tune"] = 1.0

    def __post_init__(self) -> None:
        if not self.needs_tuning:
            check_number("beta", self.beta, above=0, below=1e100)

    @property
    def needs_tuning(self) -> bool:
        return isinstance(self.beta, str) and self.beta == "tune"

    @property
    def label(self) -> str:
        beta = "tuned" if self.needs_tuning else f"= {self.beta:g}"
        return f"Interval (F-beta rule, beta {beta})"

    def tuned(self, folds: Sequence[KnownRows], labels: Sequence[Hashable]) -> Rule:
        if not self.needs_tuning:
            return self
        best = float(best_beta(folds, _COARSE_BETAS).beta)
        nearby = (round(best + step, 1) for step in (0, -_FINE_STEP, _FINE_STEP))
        return best_beta(folds, list(nearby))

    def intervals(self, proba: Floats) -> Intervals:
        if isinstance(self.beta, str):
            raise OptionError(
                'FBeta("tune") needs rows to tune on. Pass it to fit() or evaluate(), '
                "and give a number here."
            )
        if proba.shape[1] > MANY_RANKS and self.beta < _WIDEST_BETA:
            return best_by_ratio(proba, self.beta**2)
        sizes = np.arange(1, proba.shape[1] + 1)
        return best_intervals(proba, f_beta_reward(sizes, self.beta))


@checked_init
@dataclass(frozen=True)
class Point(Rule):
    """Predict a single rank.

    Parameters
    ----------
    kind : {"mode", "median"}
        The most probable rank is right most often; the median rank has the least
        linear loss. Ties go to the lower rank.

    Examples
    --------
    >>> import ordstat
    >>> proba = [[0.05, 0.30, 0.25, 0.40]]
    >>> ordstat.decide(proba, ordstat.Point("median"))
       lower  upper  n_ranks  probability
    0      3      3        1         0.25
    """

    kind: Literal["mode", "median"] = "mode"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("mode", "median"))

    @property
    def label(self) -> str:
        return "Most probable rank" if self.kind == "mode" else "Median rank"

    def intervals(self, proba: Floats) -> Intervals:
        if self.kind == "median":
            return self.intervals_of(proba)
        ranks = modes_of(proba)
        return Intervals(ranks, ranks, between(proba, Ranks.exactly(ranks)))

    def intervals_of(
        self, posteriors: Posteriors, groups: "pd.Series[Any] | None" = None
    ) -> Intervals:
        if self.kind == "mode":
            return super().intervals_of(posteriors)
        ranks = quantile_ranks(posteriors, 0.5 - TIE_TOLERANCE)
        return Intervals(ranks, ranks, between(posteriors, Ranks.exactly(ranks)))


@checked_init
@dataclass(frozen=True)
class Central(Rule):
    """Predict the interval between two quantiles. It is the default above 50 ranks.

    Parameters
    ----------
    level : float
        The least probability that the interval holds. At most half of the rest lies on
        either side of it.

    Examples
    --------
    >>> import ordstat
    >>> proba = [[0.05, 0.30, 0.25, 0.32, 0.08]]
    >>> ordstat.decide(proba, ordstat.Central(0.8))
       lower  upper  n_ranks  probability
    0      2      4        3         0.87
    """

    level: float = 0.8

    def __post_init__(self) -> None:
        check_number("level", self.level, above=0, below=1)

    @property
    def label(self) -> str:
        return f"Interval (central {100 * self.level:g}%)"

    def intervals(self, proba: Floats) -> Intervals:
        return self.intervals_of(proba)

    def intervals_of(
        self, posteriors: Posteriors, groups: "pd.Series[Any] | None" = None
    ) -> Intervals:
        tail = min((1 - self.level) / 2 + TIE_TOLERANCE, 0.5)
        lower, upper = (quantile_ranks(posteriors, share) for share in (tail, 1 - tail))
        return Intervals(
            lower, upper, between(posteriors, Ranks(lower, upper)).clip(0, 1)
        )

    def merit(self, folds: Sequence[KnownRows]) -> float:
        """F1 counts ranks, and the log loss fails at a value that no training row has."""
        return -mean_loss(folds, "rps")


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


def mean_f1(folds: Sequence[KnownRows], rule: Rule) -> float:
    scores = []
    for fold in folds:
        intervals = rule.intervals_of(fold.posteriors, fold.groups)
        f1 = scores_of_intervals(intervals, fold.posteriors, fold.bounds)["f1"]
        scores.append(np.average(f1, weights=fold.weights))
    return float(np.mean(scores))


def mean_loss(folds: Sequence[KnownRows], metric: str) -> float:
    losses = [LOSSES[metric](fold.posteriors, fold.bounds) for fold in folds]
    weights = np.concatenate([fold.weights for fold in folds])
    return float(np.average(np.concatenate(losses), weights=weights))


def best_beta(folds: Sequence[KnownRows], betas: Sequence[float]) -> FBeta:
    scores = np.array([mean_f1(folds, FBeta(beta)) for beta in betas])
    return FBeta(betas[int((scores >= scores.max() - TIE_TOLERANCE).argmax())])


DEFAULT_RULE = FBeta()


def usual_rule(n_ranks: int) -> Rule:
    """With many ranks, F-beta would pick out the commonest value, such as a detection limit."""
    return Central() if n_ranks > MANY_RANKS else DEFAULT_RULE


def as_rule(rule: object, default: Rule = DEFAULT_RULE) -> Rule:
    if rule is None:
        return default
    if not isinstance(rule, Rule):
        raise OptionError(
            f"rule={rule!r} is not a rule. Pass one such as ordstat.FBeta(1) or "
            'ordstat.Point("median").'
        )
    return rule
