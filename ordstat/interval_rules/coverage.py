"""Conformal intervals, which hold the true rank at a stated rate."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.ranks.levels import positions_in
from ordstat.errors import DataError, OptionError, counted, listed, shown
from ordstat.formula.factors import levels_of
from ordstat.formula.groups import clean_labels, lies_within
from ordstat.interval_rules.calibration import Calibratable, Calibrated, CalibrationRows
from ordstat.interval_rules.intervals import (
    TIE_TOLERANCE,
    Intervals,
    modes_of,
    row_chunks,
)
from ordstat.interval_rules.rules import Rule
from ordstat.notes import Note, joined
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import check_number, checked_init


@checked_init
@dataclass(frozen=True)
class Coverage(Calibratable):
    """Predict intervals that hold the true rank at a stated rate.

    The intervals grow outwards from the most probable rank, as far as a threshold
    that is set on rows the model was not fitted to. `Fit.calibrate` sets it on your
    held-out rows, which guarantees the rate. Otherwise cross-validation sets it,
    which is approximate.

    Parameters
    ----------
    level : float
        The share of rows whose interval should hold the true rank.
    by_rank : bool
        Whether to cover each true rank at that rate, so that a rare one is covered too.
    by : str, optional
        A column of groups, such as sites. The rate then holds within each group that was
        calibrated, and rows of any other are refused.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> fit = ordstat.fit("PID ~ selfLR + educ", anes[::2])
    >>> calibrated = fit.calibrate(anes[1::4], ordstat.Coverage(0.9))
    >>> print(f"{calibrated.score(anes[3::4])['recall']:.2f}")
    0.94
    """

    level: float = 0.9
    _: KW_ONLY
    by_rank: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        check_number("level", self.level, above=0, below=1)
        if not isinstance(self.by, str | None):
            raise OptionError(f"by must be the name of a column, not {shown(self.by)}.")

    @property
    def has_guarantee(self) -> bool:
        return True

    @property
    def group_column(self) -> str | None:
        return self.by

    @property
    def needs_tuning(self) -> bool:
        return True

    @property
    def label(self) -> str:
        each = " of each rank" if self.by_rank else ""
        where = f" in each {self.by}" if self.by else ""
        return f"Interval ({100 * self.level:g}% coverage{each}{where})"

    def intervals(self, proba: Floats) -> Intervals:
        raise OptionError(
            "Coverage() has to be calibrated on rows whose ranks are known. Pass it to "
            "fit(), evaluate(), Fit.predict() or Fit.calibrate()."
        )

    def calibrated(
        self, rows: CalibrationRows, labels: Sequence[Hashable], *, is_held_out: bool
    ) -> "CalibratedCoverage":
        groups: tuple[Hashable, ...] = ()
        codes: Ints = np.zeros(len(rows.proba), dtype=np.intp)
        if self.by is not None:
            if rows.groups is not None:
                groups = levels_of(clean_labels(rows.groups))
            if rows.groups is None or not groups:
                raise DataError(
                    f"The rule goes by {self.by}, but these rows have no such labels. Add that "
                    "column, or leave out by=."
                )
            codes = _places(groups, rows.groups)
            rows, codes = rows.take(np.flatnonzero(codes >= 0)), codes[codes >= 0]
        if self.by_rank:
            remedy = "Leave out by_rank, or calibrate on rows whose ranks are settled."
            rows.bounds.exact("Coverage of each rank", remedy)
        by_rank, places = _claims(rows.proba), np.arange(len(rows.proba))
        n_ranks, n_rows = len(labels), float(rows.weights.sum())
        # A guarantee must not lean on the model, so a range is covered only if all of it is.
        # The claims fall away from the mode, so the least is at one of its ends.
        low, high = rows.reach or rows.bounds
        claims = by_rank[places, np.clip([low, high], 0, n_ranks - 1)].min(axis=0)
        claims[(low < 0) | (high >= n_ranks)] = -math.inf
        # A rank that neither the model nor these rows have seen is never predicted.
        is_seen = rows.proba.any(axis=0) | np.isin(np.arange(n_ranks), rows.bounds.low)
        unseen = tuple(
            shown(label)
            for rank, label in enumerate(labels)
            if self.by_rank and rank not in rows.bounds.low
        )
        thresholds = []
        if groups and rows.clusters is not None and lies_within(codes, rows.clusters):
            # New rows will come from those same clusters.
            rows = replace(rows, clusters=None)
        for members in _members(codes):
            own = rows.take(members)
            thresholds += self._thresholds(own, claims[members], is_seen, labels)
        if np.isneginf(np.reshape(thresholds, (-1, n_ranks))[:, is_seen]).all():
            largest = np.bincount(codes, rows.weights).max(keepdims=True)
            raise self._too_few(largest, f" in its largest {self.by}")
        return CalibratedCoverage(
            self,
            tuple(thresholds),
            n_rows,
            unseen,
            groups,
            is_held_out=is_held_out,
            n_clusters=rows.n_clusters,
        )

    def _thresholds(
        self,
        rows: CalibrationRows,
        claims: Floats,
        is_seen: Bools,
        labels: Sequence[Hashable],
    ) -> list[float]:
        if not self.by_rank:
            return [self._threshold(rows, claims, "")] * len(labels)
        thresholds = [math.inf] * len(labels)
        for rank in np.flatnonzero(is_seen).tolist():
            members = np.flatnonzero(rows.bounds.low == rank)
            own, whose = rows.take(members), f" of rank {shown(labels[rank])}"
            thresholds[rank] = self._threshold(own, claims[members], whose)
        return thresholds

    def _threshold(self, rows: CalibrationRows, claims: Floats, whose: str) -> float:
        """Return the least claim to admit. A group with too few rows admits every rank.

        A new row's claim falls below the m-th lowest of n with chance m / (n + 1). That is as
        if one more row had been missed, and among clusters as if a design effect's worth had.
        """
        order, n_rows = np.argsort(claims), rows.weights.sum()
        totals = np.cumsum(rows.weights[order])[:-1]

        def least_claim(missed: float) -> float:
            allowed = (1 - self.level) * (n_rows + missed) - missed + 1
            place = math.floor(allowed + 1e-9)
            return claims[order[totals.searchsorted(place)]] if place > 0 else -math.inf

        effect, threshold = 1.0, least_claim(1)
        if threshold > -math.inf:
            is_doubtful = (claims <= threshold) & np.isfinite(claims)
            effect = rows.design_effect(1.0 * is_doubtful)
            threshold = least_claim(effect)
        if threshold == -math.inf and (is_beyond := np.isneginf(claims)).any():
            raise DataError(
                f"{np.average(is_beyond, weights=rows.weights):.1%} of the calibration rows lie "
                "beyond the lowest or the highest value that the model was fitted to, where no "
                f"interval reaches. So {100 * self.level:g}% coverage cannot be guaranteed. Fit "
                "to more rows, or ask for a lower level."
            )
        if threshold == -math.inf and self.by is None:
            raise self._too_few(rows.weights, whose, effect)
        return float(threshold)

    def _too_few(self, weights: Floats, whose: str, effect: float = 1.0) -> DataError:
        needed = math.ceil(self.level / (1 - self.level) - 1e-9)
        have, more = f"there are {weights.sum():,.6g}", "rows"
        if effect > 1:
            have += f", which in their clusters count as {weights.sum() / effect:.1f}"
            more = "clusters"
        return DataError(
            f"{100 * self.level:g}% coverage needs at least {counted(needed, 'calibration row')}"
            f"{whose}, but {have}. Give more {more}, or ask for a lower level."
        )


def _places(groups: Sequence[Hashable], labels: "pd.Series[Any]") -> Ints:
    return positions_in(groups, clean_labels(labels), any_case=True)


def _members(codes: Ints) -> list[Ints]:
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


@dataclass(frozen=True)
class CalibratedCoverage(Calibrated):
    """A `Coverage` rule with its thresholds set. `_claims` says what they are compared with."""

    asked: Coverage
    thresholds: tuple[float, ...]
    """The least claim with which each rank gets in, for one group after another."""
    n_rows: float
    unseen: tuple[str, ...] = ()
    """Ranks that were to be covered, but have never had a row."""
    groups: tuple[Any, ...] = ()

    @property
    def uncalibrated(self) -> Rule:
        return self.asked

    @property
    def group_column(self) -> str | None:
        return self.asked.by

    @property
    def _by_group(self) -> Floats:
        return np.reshape(self.thresholds, (max(len(self.groups), 1), -1))

    @property
    def small_groups(self) -> Note | None:
        """Name the groups that had too few rows for a threshold."""
        is_small = map(np.any, np.isneginf(self._by_group))
        if not (names := listed(map(shown, compress(self.groups, is_small)), most=12)):
            return None
        which = "some ranks" if self.asked.by_rank else "all the ranks"
        return Note(
            "groups_too_small",
            f"In {self.asked.by}, {names} had too few calibration rows, so every interval there "
            f"takes in {which}.",
            "For narrower ones, give more rows or merge groups.",
        )

    def places_of(self, groups: "pd.Series[Any]") -> Ints:
        """Return each row's place among the `groups`: -1 without a label, and -2 if unseen."""
        return _places(self.groups, groups)

    @property
    def label(self) -> str:
        return self.asked.label

    @property
    def note(self) -> Note:
        names = listed(self.unseen, last="or")
        unseen = f"No row has the rank {names}, which is not covered." if names else ""
        if small := self.small_groups:
            unseen = joined((unseen, small.fact))
        if self.is_held_out:
            where = f", in each {self.asked.by}" if self.groups else ""
            fact = (
                f"The rule is calibrated on {counted(self.n_rows, 'row')} held out, so "
                f"its coverage is guaranteed on average for {self.rows_like_them}{where}."
            )
            return Note("guaranteed_coverage", joined((fact, self.of_clusters, unseen)))
        fact = "The coverage is approximate: the rule is calibrated on cross-validated posteriors."
        remedy = "For a guarantee, call calibrate() with held-out rows."
        return Note(
            "approximate_coverage",
            fact,
            joined((remedy, unseen)),
            for_readers=joined((fact, unseen)),
        )

    def intervals(self, proba: Floats) -> Intervals:
        return self.intervals_in(proba, None)

    def intervals_in(self, proba: Floats, groups: "pd.Series[Any] | None") -> Intervals:
        """A group that was not calibrated admits every rank, as one with too few rows does."""
        thresholds = self._by_group
        if proba.shape[1] != thresholds.shape[1]:
            raise OptionError(
                f"The rule was calibrated for {thresholds.shape[1]} ranks, not "
                f"{proba.shape[1]}. Calibrate it again."
            )
        if self.groups:
            if groups is None:
                raise OptionError(
                    f"This rule needs each row's {self.asked.by}, so probabilities are not "
                    "enough. Use Fit.predict() on a table with that column."
                )
            places = self.places_of(groups)
            thresholds = np.where(
                places[:, None] < 0, -np.inf, thresholds[places.clip(min=0)]
            )
        admitted = _claims(proba) >= thresholds - TIE_TOLERANCE
        lower = admitted.argmax(axis=1)
        upper = proba.shape[1] - 1 - admitted[:, ::-1].argmax(axis=1)
        return Intervals.of(lower, upper, proba)

    def for_shares(self, shares: Floats) -> Rule:
        rows, labels = CalibrationRows.of_shares(shares), range(len(shares))
        return replace(self.asked, by=None).calibrated(rows, labels, is_held_out=False)


def _claims(proba: Floats) -> Floats:
    """Return, for each rank, the highest price per rank at which it is worth including.

    At a price ``t``, the ranks with a claim of at least ``t`` are the interval around
    the mode that maximises ``mass - t * size``. So the intervals are nested, and the
    shortest for their mass. The mode's claim is infinite, so none is empty.
    """
    claims = np.empty(proba.shape)
    for rows in row_chunks(proba):
        chunk = proba[rows]
        modes = modes_of(chunk)
        upwards = _falling_fit(chunk, modes)
        downwards = _falling_fit(chunk[:, ::-1], chunk.shape[1] - 1 - modes)[:, ::-1]
        claims[rows] = np.minimum(upwards, downwards)
    return claims


def _falling_fit(proba: Floats, modes: Ints) -> Floats:
    """Return the decreasing isotonic fit to the ranks above the mode; infinite elsewhere."""
    fit = np.full(proba.shape, np.inf)
    if proba.shape[1] > MANY_RANKS:  # the loop below is quadratic in the ranks
        from sklearn.isotonic import isotonic_regression  # it is slow to import

        for row in np.flatnonzero(modes < proba.shape[1] - 1):
            above = slice(modes[row] + 1, None)
            fit[row, above] = isotonic_regression(proba[row, above], increasing=False)
        return fit
    for first in range(int(modes.min()) + 1, proba.shape[1]):
        rows = modes < first
        sizes = np.arange(1, proba.shape[1] - first + 1)
        means = proba[rows, first:].cumsum(axis=1) / sizes
        best_from_here = np.maximum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
        fit[rows, first:] = np.minimum(fit[rows, first:], best_from_here)
    return fit
