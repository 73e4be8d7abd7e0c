"""Columns that follow from others, and what an equation leaves out to keep them moving.

If a measure is missing in two units, each would be drawn from the other for ever. So in those
rows the earlier one is drawn without the later, which then follows it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ordstat.imputation.columns import ChainColumn
from ordstat.imputation.regressors import Regressors
from ordstat.system.arrays import Bools, Floats, Ints

_TIED_BELOW = 0.5  # the share of its variance in which a value can move
_MOST_ROWS, _EM_STEPS, _RIDGE = 1_000, 15, 1e-6
_MOST_PATTERNS, _MOST_CASES = 200, 25
_SHARED_ABOVE = 0.5
_MOST_BANDS, _FEWEST_IN_BAND = 12, 5


class Case(NamedTuple):
    """Some of a column's gaps, and the columns that their equation leaves out."""

    rows: Bools
    omitted: tuple[int, ...] = ()


@dataclass(frozen=True)
class Ties:
    is_missing: Bools
    """By column and row."""
    places: Sequence[Ints]
    """Each column's places in the covariance."""
    covariance: Floats
    precision: Floats
    are_held: Bools
    """For each pair of columns, whether the second holds the first beyond what that shows."""

    @classmethod
    def of(cls, columns: Sequence[ChainColumn], regressors: Regressors) -> "Ties":
        is_missing = np.array([column.is_missing for column in columns])
        owners = regressors.owners[~regressors.is_detail]
        places = [np.flatnonzero(owners == each) for each in range(len(columns))]
        covariance: Floats = np.eye(len(owners))
        are_held = np.zeros((len(columns),) * 2, dtype=bool)
        if (is_missing.sum(axis=0) > 1).any():
            rows = np.random.default_rng(0).permutation(is_missing.shape[1])[
                :_MOST_ROWS
            ]
            covariance = _covariance(regressors.values[~regressors.is_detail][:, rows])
            are_held = _bands(columns)
        return cls(is_missing, places, covariance, np.linalg.inv(covariance), are_held)

    def among(self, columns: Sequence[int]) -> "Ties":
        """Return the ties that would hold if there were no other columns."""
        is_kept = np.zeros(len(self.covariance), dtype=bool)
        is_kept[np.concatenate([self.places[each] for each in columns])] = True
        covariance = np.where(
            np.outer(is_kept, is_kept), self.covariance, np.eye(len(is_kept))
        )
        precision = np.linalg.inv(covariance)
        return Ties(self.is_missing, self.places, covariance, precision, self.are_held)

    def with_companions(self, later: Sequence[int]) -> "Ties":
        """Take it that a `later` column holds an earlier one whose gaps it mostly shares.

        It may be a square or a product of that, and where it is missing it has nothing to add.
        """
        gaps, is_later = self.is_missing * 1.0, np.isin(range(len(self.places)), later)
        shares = gaps @ gaps.T / gaps.sum(axis=1, keepdims=True).clip(min=1)
        are_companions = (shares > _SHARED_ABOVE) & np.outer(~is_later, is_later)
        return replace(self, are_held=self.are_held | are_companions)

    def _variance(self, column: int, without: Sequence[int]) -> Floats:
        """Return a column's variance, given all the others but these."""
        places = np.concatenate([self.places[each] for each in (column, *without)])
        size = len(self.places[column])
        return np.linalg.inv(self.precision[np.ix_(places, places)])[:size, :size]

    def freedom(
        self, column: int, missing: Sequence[int], omitted: Sequence[int] = ()
    ) -> float:
        """Return the share of a gap's variance that the other `missing` values leave it."""
        held = [each for each in missing if each not in omitted]
        if self.are_held[column, held].any():
            return 0.0
        if not (held and len(self.places[column])):
            return 1.0
        return _least_share(
            self._variance(column, omitted), self._variance(column, missing)
        )

    def followers(self, columns: Sequence[int]) -> list[int]:
        """Return those of the columns that have gaps, and that the others nearly decide."""
        return [
            column
            for column in columns
            if len(places := self.places[column])
            and self.is_missing[column].any()
            and (
                (self.are_held[column] | self.are_held[:, column]).any()
                or _least_share(
                    self._variance(column, ()), self.covariance[np.ix_(places, places)]
                )
                < _TIED_BELOW
            )
        ]

    def patterns(
        self, column: int, others: Sequence[int]
    ) -> Iterator[tuple[Ints, list[int]]]:
        """Yield a column's gaps by which others are missing too, with the commonest first."""
        gaps = np.flatnonzero(self.is_missing[column])
        flags = self.is_missing[list(others)][:, gaps]
        patterns, codes = np.unique(flags, axis=1, return_inverse=True)
        for code in np.argsort(-np.bincount(codes.ravel()), kind="stable"):
            missing = list(compress(others, patterns[:, code]))
            yield gaps[codes.ravel() == code], missing

    def cases(self, column: int, later: Sequence[int]) -> list[Case]:
        """Sort a column's gaps by what their equation omits of the `later` followers."""
        if not (later and self.followers([column])):
            return [Case(self.is_missing[column])]
        needs: list[tuple[Ints, tuple[int, ...] | None]] = [
            (rows, self.omitted(column, missing) if place < _MOST_PATTERNS else None)
            for place, (rows, missing) in enumerate(self.patterns(column, later))
        ]
        sizes: Counter[tuple[int, ...]] = Counter()
        for rows, omitted in needs:
            if omitted is not None:
                sizes[omitted] += len(rows)
        common = dict(sizes.most_common(_MOST_CASES))
        # Rare cases share an equation that leaves out whatever any case does.
        anything = tuple(sorted(set().union(*sizes)))
        flags: dict[tuple[int, ...], Bools] = {}
        for rows, omitted in needs:
            key = omitted if omitted is not None and omitted in common else anything
            flags.setdefault(key, np.zeros_like(self.is_missing[column]))[rows] = True
        return [Case(rows, omitted) for omitted, rows in flags.items()]

    def apart_from_bridges(
        self,
        cases: list[Case],
        column: int,
        peers: Sequence[int],
        bridges: Sequence[int],
    ) -> list[Case]:
        """Give a case without the `bridges` to the gaps that those tie to a missing peer.

        An observed weight ties a missing height to a missing body-mass index. If both are
        predictors of a model, neither can be left out of the other's equation.
        """
        others = [each for each in self.followers(peers) if each != column]
        is_tied = np.zeros_like(self.is_missing[column])
        if others and self.followers([column]):
            direct = self.among(peers)
            for rows, missing in islice(self.patterns(column, others), _MOST_PATTERNS):
                limit = _TIED_BELOW**2 * direct.freedom(column, missing)
                is_tied[rows] = self.freedom(column, missing) < limit
        if not is_tied.any():
            return cases
        rest = (Case(case.rows & ~is_tied, case.omitted) for case in cases)
        return [*rest, Case(is_tied, tuple(bridges))]

    def omitted(self, column: int, missing: list[int]) -> tuple[int, ...]:
        """Return the fewest and latest of the missing columns whose omission frees this one."""
        if self.freedom(column, missing) >= _TIED_BELOW:
            return ()
        omitted = missing
        for each in missing:
            fewer = [other for other in omitted if other != each]
            if fewer and self.freedom(column, missing, fewer) >= _TIED_BELOW / len(
                missing
            ):
                omitted = fewer
        return tuple(omitted)


def _least_share(part: Floats, whole: Floats) -> float:
    """Return the least ratio of two variances, over all combinations."""
    if len(part) == 1:
        return float(part[0, 0] / whole[0, 0])
    return float(linalg.eigvalsh(part, whole)[0])


def _covariance(values: Floats) -> Floats:
    """Estimate the covariance by the EM algorithm, which keeps an exact relation exact."""
    is_gap, filled = np.isnan(values), np.nan_to_num(values)
    patterns, codes = np.unique(is_gap, axis=1, return_inverse=True)
    blocks = [
        (np.flatnonzero(pattern), np.flatnonzero(codes.ravel() == code))
        for code, pattern in enumerate(patterns.T)
        if pattern.any()
    ]
    width, n_rows = values.shape
    # With about as many regressors as rows, everything would look tied.
    ridge = np.eye(width) * (_RIDGE if n_rows > 2 * width else 0.25)
    unknown = np.diag(is_gap.sum(axis=1) / 4)
    for _ in range(_EM_STEPS):
        filled -= filled.mean(axis=1, keepdims=True)
        covariance = (filled @ filled.T + unknown) / n_rows + ridge
        precision, unknown = np.linalg.inv(covariance), 0 * unknown
        pulls = precision @ filled
        for gaps, rows in blocks:
            within = np.linalg.inv(precision[gaps[:, None], gaps])
            filled[gaps[:, None], rows] -= within @ pulls[gaps[:, None], rows]
            unknown[gaps[:, None], gaps] += len(rows) * within
    return np.asarray(covariance)


def _bands(columns: Sequence[ChainColumn]) -> Bools:
    """Flag the pairs of columns of which one cuts the other into bands.

    A rare band explains little of its column's variance, but holds it fast all the same.
    """
    are_bands = np.zeros((len(columns),) * 2, dtype=bool)
    incomplete = [i for i, each in enumerate(columns) if each.is_missing.any()]
    values = np.array([columns[place].values for place in incomplete])
    for place, labels in zip(incomplete, values, strict=True):
        bands = np.unique(labels[~np.isnan(labels)])
        if not 1 < len(bands) <= _MOST_BANDS:
            continue
        inside = [values[:, labels == band] for band in bands]
        lows = np.array([np.fmin.reduce(each, axis=1) for each in inside])
        highs = np.array([np.fmax.reduce(each, axis=1) for each in inside])
        counts = np.array([(~np.isnan(each)).sum(axis=1) for each in inside])
        are_apart = (np.sort(lows, axis=0)[1:] > np.sort(highs, axis=0)[:-1]).all(
            axis=0
        )
        is_shown = np.sort(counts, axis=0)[-2] >= _FEWEST_IN_BAND
        are_bands[place, incomplete] = are_apart & is_shown
    np.fill_diagonal(are_bands, val=False)
    return np.asarray(are_bands | are_bands.T)
