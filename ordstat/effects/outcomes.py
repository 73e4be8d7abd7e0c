"""What ``outcome=`` means: the numbers that are taken from a distribution of ranks."""

import numbers
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.data.ranks.levels import Levels
from ordstat.effects import latent
from ordstat.effects.differentiated import (
    Differentiated,
    Distributions,
    beyond_each,
    wald_of,
)
from ordstat.effects.probability_intervals import (
    COLUMNS,
    at_thresholds,
    interval_link,
    with_intervals,
)
from ordstat.effects.quantiles import Scale, quantile_intervals, quantiles
from ordstat.errors import OptionError, UnsupportedError, listed, option, shown
from ordstat.formula.interval import is_interval
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.banded_rows import dense
from ordstat.system.arrays import Floats
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import Better, as_list, check_choice, check_number

OutcomeName: TypeAlias = Literal["rank", "at_least", "mean", "quantile", "latent"]
OUTCOMES = ("rank", "at_least", "mean", "quantile", "latent")


@dataclass(frozen=True)
class Outcome:
    kind: str
    """One of `OUTCOMES`, or "at_most"."""
    chosen: tuple[Any, ...] = ()
    """The values of ``at_least=`` or ``q=``. Without them, every rank has a probability."""

    @classmethod
    def of(
        cls,
        name: str | None,
        at_least: Any = None,
        q: Any = None,
        *,
        cumulative: bool = False,
        default: str = "rank",
    ) -> "Outcome":
        """Read the options. ``at_least=`` and ``q=`` each imply their outcome."""
        if name == "median" and q is None:
            name = "quantile"
        if name is not None:
            check_choice("outcome", name, OUTCOMES)
        asked: dict[str, Any] = {}
        if name is not None and not (cumulative and name == "rank"):
            asked[name] = option("outcome", name)
        for kind, keyword, value in (
            ("at_least", "at_least", at_least),
            ("quantile", "q", q),
        ):
            if value is not None:
                asked[kind] = option(keyword)
        if cumulative:
            asked["at_most"] = "cumulative=True"
        if len(asked) > 1:
            first, second, *_ = asked.values()
            raise OptionError(
                first + " and " + second + " ask for different outcomes. Drop one."
            )
        kind = next(iter(asked), default)
        if kind == "quantile":
            shares = _several("q", 0.5 if q is None else q)
            for share in shares:
                check_number("q", share, above=0, below=1)
            return cls(kind, tuple(map(float, shares)))
        return cls(kind, () if at_least is None else _several("at_least", at_least))

    @property
    def is_latent(self) -> bool:
        return self.kind == "latent"

    @property
    def is_probability(self) -> bool:
        return self.kind in ("rank", "at_least", "at_most")

    def towards(self, better: Better) -> "Outcome":
        """Where lower ranks are better, "at_least" means a rank or a lower one."""
        is_turned = (self.kind, better) == ("at_least", "lower")
        return replace(self, kind="at_most") if is_turned else self

    def is_a_rank(self, fitted: FittedModel) -> bool:
        """Tell whether its values are ranks, as a quantile's are if they cannot be interpolated."""
        is_numeric = fitted.levels.are_numbers and len(fitted.positions) > 2
        return self.kind == "quantile" and not is_numeric

    def check(self, fitted: FittedModel) -> None:
        """Raise if the model cannot give it."""
        if not self.is_latent:
            self._cuts(fitted)
        elif not fitted.parameters:
            raise UnsupportedError(
                f"{fitted.model.title} has no latent scale. Use a model with "
                "coefficients, or compare mean ranks with "
                + option("outcome", "mean")
                + "."
            )

    def check_subtractable(self, fitted: FittedModel) -> None:
        if self.is_a_rank(fitted):
            raise UnsupportedError(
                f"A quantile of {fitted.formula.response.label} is one of its ranks, so "
                "two cannot be subtracted. Compare the chance of reaching a rank with "
                + option("at_least", fitted.present_labels[-1])
                + ", or mean ranks with "
                + option("outcome", "mean")
                + "."
            )

    def groups(self, fitted: FittedModel) -> Any:
        """Return what each of its numbers is for, or None if there is only the one."""
        if self.is_latent:
            return latent.separate_ranks(fitted)
        if self.kind == "quantile":
            return pd.array(self.chosen)
        if self.chosen:
            values = list(map(fitted.levels.label_of, self.chosen))
            labels = fitted.levels.labels
            if all(value in labels for value in values):
                return fitted.levels.decode(np.array(list(map(labels.index, values))))
            return pd.array(values)
        places = {"rank": slice(None), "at_most": slice(-1), "at_least": slice(1, None)}
        if self.kind not in places:
            return None
        return fitted.levels.decode(fitted.positions[places[self.kind]])

    def _cuts(self, fitted: FittedModel) -> list[int]:
        """Return the thresholds of any chosen ranks."""
        if not self.is_probability:
            return []
        sign = 1 if self.kind == "at_least" else -1
        return [threshold_for(fitted, value, sign) for value in self.chosen]

    @property
    def is_by_rank(self) -> bool:
        """Whether it has a probability for every rank or threshold."""
        return self.is_probability and not self.chosen

    def of_distribution(
        self, proba: Differentiated, fitted: FittedModel, variance: Variance | None
    ) -> Differentiated:
        """Work it out from probabilities, whose gradient is cumulative unless it is "rank"."""
        value, gradient = proba.value, proba.gradient
        if self.kind == "quantile":
            value, rows = quantiles(
                proba, quantile_scale(fitted), self.chosen, variance
            )
            return Differentiated(
                value, dense(rows).reshape(*value.shape, rows.shape[1])
            )
        if self.kind == "mean":
            value, gradient = proba.mean(rank_scores(fitted))
            return Differentiated(value[:, None], gradient[:, None])
        if self.kind == "at_least":
            value, gradient = beyond_each(value), -gradient
        elif self.kind == "at_most":
            value = value.cumsum(axis=1)[:, :-1]
        every = Differentiated(value, gradient, proba.thresholds)
        if self.is_by_rank:
            return every
        cuts = np.array([self._cuts(fitted)])
        return Differentiated(value[:, cuts[0]], every.gradient_at(cuts))

    def with_intervals(
        self,
        source: Distributions,
        fitted: FittedModel,
        variance: Variance | None,
        alpha: float,
    ) -> dict[str, Floats]:
        """Return the tidy `COLUMNS`, with intervals that stay on the scale.

        The `source` is as in `of_distribution`, or else it is the latent value. Where the
        outcome `is_a_rank`, the numbers count the ranks that were present.
        """
        link, lowest, highest = interval_link(fitted), -np.inf, np.inf
        if self.kind == "quantile":
            scale = None if self.is_a_rank(fitted) else quantile_scale(fitted)
            return quantile_intervals(source, scale, self.chosen, variance, alpha, link)
        if self.chosen:
            cuts = np.tile(self._cuts(fitted), (source.shape[0], 1))
            is_beyond = self.kind == "at_least"
            return at_thresholds(
                source, cuts, variance, alpha, link, is_beyond=is_beyond
            )
        if self.kind == "mean":
            scores = rank_scores(fitted)
            test = wald_of(*source.mean(scores), variance, alpha)
            lowest, highest = scores[[0, -1]]
        else:
            assert isinstance(source, Differentiated)
            if self.is_by_rank:
                return with_intervals(source, variance, alpha, self.kind, link)
            test = source.tested(variance, alpha)
        ends = np.clip([test.conf_low, test.conf_high], lowest, highest)
        return dict(zip(COLUMNS, (test.estimate, test.std_error, *ends), strict=True))

    def with_labels(self, frame: pd.DataFrame, fitted: FittedModel) -> pd.DataFrame:
        """Put the ranks' labels in place of the numbers that count them, if it `is_a_rank`."""
        if not self.is_a_rank(fitted):
            return frame
        positions = np.append(fitted.positions, -1)
        counted = frame[["estimate", "conf_low", "conf_high"]].fillna(-1).astype(int)
        labelled = {
            str(name): fitted.levels.decode(positions[column.to_numpy()])
            for name, column in counted.items()
        }
        return frame.assign(**labelled)


RANK, LATENT = Outcome("rank"), Outcome("latent")


def _several(keyword: str, given: Any) -> tuple[Any, ...]:
    values = as_list(given)
    if not values or not all(map(np.isscalar, values)):
        raise OptionError(option(keyword) + " takes one value, or a flat list of them.")
    return tuple(dict.fromkeys(values))


def threshold_for(fitted: FittedModel, at_least: Any, sign: int) -> int:
    """Find the threshold between `at_least` and the worse ranks, among those present.

    If the ranks are numbers, any number between them will do.
    """
    levels, size = fitted.levels, len(fitted.positions)

    def n_worse(value: Any) -> int:
        if value in levels.labels:
            worse = sign * fitted.positions < sign * levels.labels.index(value)
            return int(worse.sum())
        if isinstance(value, numbers.Real) and levels.are_numbers:
            return int((sign * rank_scores(fitted) < sign * float(value)).sum())
        return 0

    count = n_worse(levels.label_of(at_least)) if np.isscalar(at_least) else 0
    if not 0 < count < size:
        if is_continuous(fitted):
            worst, best = map(shown, fitted.present_labels[:: size - 1][::sign])
            raise OptionError(
                f"at_least must be a value that some rows reach and others do not: past {worst} "
                f"and up to {best}, not {shown(at_least)}."
            )
        worse = (sign * fitted.positions)[::sign].searchsorted(
            sign * np.arange(len(levels))
        )
        usable = map(shown, compress(levels.labels, (worse > 0) & (worse < size)))
        raise OptionError(
            "at_least must be a rank that some rows reach and others do not: "
            f"{listed(usable, most=12, last='or')}, not {shown(at_least)}."
        )
    return (count if sign > 0 else size - count) - 1


def is_continuous(fitted: FittedModel) -> bool:
    """Tell whether the ranks are many numbers, which are best spoken of as values."""
    return len(fitted.positions) > MANY_RANKS and fitted.levels.are_numbers


def quantile_scale(fitted: FittedModel) -> Scale:
    is_long = is_continuous(fitted)
    return Scale(
        rank_scores(fitted), is_long, is_long and is_interval(fitted.formula.response)
    )


def scale_scores(levels: Levels) -> Floats:
    """Return what each rank counts in a mean: its number, its file's code, or else 1, 2, ..."""
    if levels.numbers is not None:
        return levels.numbers
    return np.array(levels.codes or range(1, len(levels) + 1), dtype=float)


def rank_scores(fitted: FittedModel) -> Floats:
    """Return what each rank that was present counts in a mean."""
    return scale_scores(fitted.levels)[fitted.positions]
