"""Deciding the sure rows, and referring the rest to an expert."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, OptionError, counted, shown
from ordstat.interval_rules.calibration import Calibratable, Calibrated, CalibrationRows
from ordstat.interval_rules.error_control import fewest_rows, safe_threshold, tie_groups
from ordstat.interval_rules.intervals import TIE_TOLERANCE, Intervals, best_intervals
from ordstat.interval_rules.long_posteriors import Posteriors
from ordstat.interval_rules.losses import Losses, loss_name, read_loss
from ordstat.interval_rules.rules import KnownRows, Rule, mean_loss
from ordstat.interval_rules.scores import (
    RowScores,
    expected,
    f_beta_reward,
)
from ordstat.notes import Note, Wording, joined
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.options import check_number, checked_init

_USUAL_CONFIDENCE = 0.9


@checked_init
@dataclass(frozen=True, kw_only=True, repr=False)
class Referral(Calibratable):
    """Decide the rows of least expected loss, and refer the others to an expert.

    Give one of `budget`, `error` and `cost`. A row is referred if its expected loss is above a
    threshold that is set in advance, so its fate does not depend on the other rows.
    Predictions gain the column ``refer``. A decided row has one rank, or one whole side of the
    `bar`. A referred row has the likeliest interval of several ranks, or one across the bar.

    Parameters
    ----------
    budget : float, optional
        About what share of the rows to refer. `Fit.calibrate` sets the threshold on held-out
        rows, and otherwise cross-validation does.
    error : float, optional
        The highest share of wrong decisions among the rows that are not referred. It is
        guaranteed if `Fit.calibrate` sets the threshold, and otherwise approximate.
    cost : float, optional
        What a referral costs, in the units of the loss. It needs no calibration.
    loss : {"zero-one", "linear"} or matrix
        What a wrong decision costs: 1, its distance in ranks, or an entry of your matrix, which
        has a row for each true rank and a column for each decision. Any decision that has a
        loss counts as an error.
    bar : rank, optional
        Decide only whether the rank is below this one, or at or above it. A matrix of losses
        then has two rows and columns, in that order.
    confidence : float, optional
        With `error`, the chance that calibration gives a rule that keeps it. The default is 0.9.

    Examples
    --------
    >>> import ordstat
    >>> proba = [[0.9, 0.1, 0.0], [0.1, 0.5, 0.4]]
    >>> ordstat.decide(proba, ordstat.Referral(cost=0.2))
       lower  upper  n_ranks  probability  refer
    0      1      1        1          0.9  False
    1      2      3        2          0.9   True
    """

    budget: float | None = None
    error: float | None = None
    cost: float | None = None
    loss: Any = "zero-one"
    bar: Hashable = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        aims = {"budget": self.budget, "error": self.error, "cost": self.cost}
        given = [name for name, value in aims.items() if value is not None]
        if len(given) != 1:
            raise OptionError(
                "A referral needs exactly one of budget, error and cost, as in "
                + Wording("Referral(budget=0.2)", "--rule budget=0.2")
                + "."
            )
        if self.cost is None:
            check_number(given[0], aims[given[0]], above=0, below=1)
        else:
            check_number("cost", self.cost, least=0)
        if self.confidence is not None and self.error is None:
            raise OptionError("confidence belongs to a guaranteed error. Leave it out.")
        if self.error is not None:
            level = _USUAL_CONFIDENCE if self.confidence is None else self.confidence
            check_number("confidence", level, least=0.5, below=1)
            object.__setattr__(self, "confidence", level)
        if not pd.api.types.is_hashable(self.bar):
            raise OptionError(f"bar must be one rank, not {shown(self.bar)}.")
        if isinstance(self.bar, np.generic):
            object.__setattr__(self, "bar", self.bar.item())
        object.__setattr__(self, "loss", read_loss(self.loss, self.bar is not None))

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if value is not None and (name, value) != ("loss", "zero-one")
        )
        return f"Referral({', '.join(given)})"

    @property
    def needs_tuning(self) -> bool:
        return self.cost is None

    @property
    def has_guarantee(self) -> bool:
        return self.error is not None

    @property
    def label(self) -> str:
        if self.budget is not None:
            aim = f"{100 * self.budget:g}% budget"
        elif self.error is not None:
            aim = f"{100 * self.error:g}% error"
        else:
            aim = f"cost {self.cost:g}"
        loss = "" if self.loss == "zero-one" else loss_name(self.loss, None)
        bar = "" if self.bar is None else f"bar {self.bar}"
        return f"Referral ({joined((aim, loss, bar), ', ')})"

    def intervals(self, proba: Floats) -> Intervals:
        raise OptionError(
            "With a budget or an error rate, Referral() has to be calibrated on rows like "
            "those to come. Pass it to fit(), evaluate(), Fit.predict() or Fit.calibrate(), or "
            "give it a cost."
        )

    def on_scale(self, labels: Sequence[Hashable]) -> Rule:
        losses = Losses.of(self.loss, self.bar, labels)
        return (
            self if self.cost is None else CalibratedReferral(self, losses, self.cost)
        )

    def calibrated(
        self, rows: CalibrationRows, labels: Sequence[Hashable], *, is_held_out: bool
    ) -> Rule:
        if self.cost is not None:
            raise OptionError(
                "A cost needs no calibration. Pass that rule to predict or to fit, or calibrate "
                "one with a budget or an error rate."
            )
        return self.set_on(rows, Losses.of(self.loss, self.bar, labels), is_held_out)

    def set_on(
        self, rows: CalibrationRows, losses: Losses, is_held_out: bool
    ) -> "CalibratedReferral":
        actions, risks = losses.decisions(rows.proba)
        n_rows = float(rows.weights.sum())
        if self.budget is not None:
            threshold = _threshold_within(self.budget, risks, rows.weights)
        else:
            assert self.error
            assert self.confidence
            _check_enough(n_rows, self.error, self.confidence)
            threshold = safe_threshold(
                rows,
                risks,
                1.0 * (losses.at_worst(actions, rows.bounds) > 0),
                losses.chances_of_error(actions, rows.proba),
                self.error,
                self.confidence,
            )
        share = float(rows.weights @ are_above(risks, threshold) / n_rows)
        return CalibratedReferral(
            self,
            losses,
            threshold,
            n_rows,
            share,
            is_held_out=is_held_out,
            n_clusters=rows.n_clusters,
        )


def are_above(risks: Floats, threshold: float) -> Bools:
    return risks > threshold + 4 * TIE_TOLERANCE * max(threshold, 1)


def thresholds_for(shares: Floats, risks: Floats, weights: Floats) -> Floats:
    """Return the thresholds that come nearest to referring each share. Equal risks go together."""
    distinct, places = tie_groups(risks)
    referred = 1 - np.append(0, np.bincount(places, weights).cumsum()) / weights.sum()
    between = np.concatenate([[-np.inf], (distinct[:-1] + distinct[1:]) / 2, [np.inf]])
    # Of two that are equally near, the one that refers fewer.
    halfway = (referred[:-1] + referred[1:])[::-1] / 2
    return np.asarray(between[::-1][halfway.searchsorted(shares - TIE_TOLERANCE)])


def _threshold_within(budget: float, risks: Floats, weights: Floats) -> float:
    threshold = thresholds_for(np.array([budget]), risks, weights).item()
    # A later row may be more doubtful than all of these.
    return float(min(threshold, risks.max()))


def _check_enough(n_rows: float, error: float, confidence: float) -> None:
    if n_rows < (needed := fewest_rows(error, confidence)):
        raise DataError(
            f"An error rate of {100 * error:g}% with {100 * confidence:g}% confidence needs at "
            f"least {counted(needed, 'calibration row')}, but there are {n_rows:,.6g}. Give "
            "more rows, or allow more errors."
        )


@dataclass(frozen=True, repr=False)
class CalibratedReferral(Calibrated):
    """A `Referral` with its threshold."""

    asked: Referral
    losses: Losses
    threshold: float
    """The highest expected loss with which a row is decided."""
    n_rows: float = 0.0
    share: float = 0.0
    """The share of the calibration rows that it refers."""

    def __repr__(self) -> str:
        return f"<{self.asked!r}, which refers above an expected loss of {self.threshold:.4g}>"

    @property
    def label(self) -> str:
        return self.asked.label

    @property
    def uncalibrated(self) -> Rule:
        return self.asked

    @property
    def note(self) -> Note | None:
        asked = self.asked
        if asked.cost is not None:
            return None
        rows = "cross-validated rows"
        if self.is_held_out:
            rows = f"{counted(self.n_rows, 'row')} held out"
        if self.threshold == -math.inf and asked.error is not None:
            units = "clusters" if self.n_clusters else "rows"
            return Note(
                "all_referred",
                f"The rule refers every row, since the {rows} do not show that any threshold "
                f"keeps the errors within {100 * asked.error:g}%.",
                f"Allow more errors, calibrate on more {units}, or improve the model.",
            )
        fact = (
            f"The rule refers a row whose expected loss is above {self.threshold:.3g}, as "
            f"{self.share:.1%} of the {rows} are."
        )
        if asked.error is None or asked.confidence is None:
            besides = "A row that has no prediction is referred besides."
            return Note("referral_budget", fact, besides)
        if not self.is_held_out:
            return Note(
                "approximate_error",
                f"{fact} Its error rate is approximate.",
                "For a guarantee, call calibrate() with held-out rows.",
            )
        promise = (
            f"With {100 * asked.confidence:g}% confidence, at most {100 * asked.error:g}% of its "
            f"decisions are wrong for {self.rows_like_them}."
        )
        return Note("guaranteed_error", joined((fact, promise, self.of_clusters)))

    def for_shares(self, shares: Floats) -> Rule:
        if self.asked.cost is not None:
            return self
        return self.asked.set_on(CalibrationRows.of_shares(shares), self.losses, False)

    def intervals(self, proba: Floats) -> Intervals:
        actions, risks = self.losses.decisions(proba)
        refer, bar, top = (
            are_above(risks, self.threshold),
            self.losses.bar,
            proba.shape[1] - 1,
        )
        rewards = f_beta_reward(np.arange(1, top + 2), 1)
        if bar is None:
            rewards[0] = -1  # a referred row has several ranks
            lower, upper = actions, actions.copy()
            likeliest = best_intervals(proba[refer], rewards)
            lower[refer], upper[refer] = likeliest.lower, likeliest.upper
        else:
            lower, upper = np.where(actions, bar, 0), np.where(actions, top, bar - 1)
            likeliest = best_intervals(proba[refer], rewards)
            lower[refer] = likeliest.lower.clip(max=bar - 1)
            upper[refer] = likeliest.upper.clip(min=bar)
        return Intervals.of(lower, upper, proba, refer)

    def merit(self, folds: Sequence[KnownRows]) -> float:
        """Go by the log loss, since at a bar a referral can have a higher F1 than a decision."""
        return -mean_loss(folds, "log_loss")

    def own_scores(self, posteriors: Posteriors, bounds: Ranks) -> RowScores:
        actions, risks = self.losses.decisions(posteriors)
        refer = are_above(risks, self.threshold)

        def scores_at(ranks: Ints) -> RowScores:
            is_wrong = self.losses.are_wrong(actions, ranks) & ~refer
            return {"referred": 1.0 * refer, "wrong": 1.0 * is_wrong}

        return expected(scores_at, posteriors, bounds)
