"""A score test of proportional odds, which needs no refit and so survives sparse ranks.

It is Brant's test with each binary fit replaced by one Newton step from the model's own
estimates. Sparse ranks are merged with their neighbours, and the chi-square distribution is
scaled to the statistic's exact variance, which rare levels inflate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy import special

from ordstat.arrays import Floats, Ints
from ordstat.formula.groups import lies_within, outermost
from ordstat.frame.rows import Rows
from ordstat.inference.estimates import Estimates
from ordstat.models.numerics.links import LINKS
from ordstat.variance.methods import is_robust
from ordstat.variance.variance import JointTest

_FEWEST_CASES, _MOST_RANKS_APART, _BANDS = 10, 11, 6
_FEWEST_EXPECTED = 8
_DEPENDENT_BELOW = 1e-10


def tested_thresholds(rows: Rows) -> Ints:
    """Those with enough cases between them, and at least two."""
    up_to = np.bincount(rows.ranks, rows.weighting.frequency).cumsum()
    total, kept, last = up_to[-1], [], 0.0
    least = _FEWEST_CASES if rows.n_ranks <= _MOST_RANKS_APART else total / _BANDS * 0.9
    for threshold, count in enumerate(up_to[:-1]):
        if min(count - last, total - count) >= least:
            kept.append(threshold)
            last = count
    if len(kept) < 2:
        return np.sort(np.argsort(abs(up_to[:-1] - total / 2), kind="stable")[:2])
    return np.array(kept)


@dataclass(frozen=True)
class ParallelScores:
    """Of a cumulative link with three ranks or more, and without scale effects."""

    fitted: Estimates
    thresholds: Ints

    @classmethod
    def of(cls, fitted: Estimates) -> "ParallelScores":
        return cls(fitted, tested_thresholds(fitted.rows))

    @property
    def is_sparse(self) -> bool:
        """Whether some level is expected in some rank too seldom for Wald's tests."""
        rows, kept = self.fitted.rows, self.fitted.predictor.columns_of("location")
        frequency, rarest = rows.weighting.frequency, 0.5
        for column in map(rows.design.column, kept):
            is_top = column == column.max()
            if (is_top | (column == column.min())).all():
                share = frequency @ is_top / frequency.sum()
                rarest = min(rarest, share, 1 - share)
        smallest = np.bincount(rows.ranks, frequency).min()
        return bool(rarest * smallest < _FEWEST_EXPECTED)

    def test(self, columns: Sequence[int] | None = None) -> JointTest:
        """That these columns of the design, or all, have one slope at every threshold."""
        if self.fitted.members:
            return _pooled([each.test(columns) for each in self._members])
        slopes = self._columns["location"]
        tested = np.flatnonzero(np.isin(slopes, slopes if columns is None else columns))
        steps = np.diff(np.eye(len(self.thresholds)), axis=0)
        restrictions = np.kron(steps, np.eye(len(self._inverses[0]))[tested])
        spread = restrictions @ self._expected @ restrictions.T
        sizes, axes = np.linalg.eigh(spread)
        kept = sizes > _DEPENDENT_BELOW * sizes.max(initial=0)
        whitening = (axes[:, kept] / np.sqrt(sizes[kept])).T @ restrictions
        if not (df := len(whitening)):
            return JointTest(np.nan, 0, "Score")
        distance = whitening @ self._steps
        statistic = float(distance @ distance)
        scale = 1 + max(self._excess_variance(whitening), 0) / (2 * df)
        p_value = float(special.chdtrc(df / scale, statistic / scale))
        test = JointTest(statistic, df, "Score", small_sample_p=p_value)
        if is_robust(self.fitted.robust, self.fitted.rows) or self._rows.design.random:
            return self._robust(test, whitening)
        return test

    def _robust(self, modelled: JointTest, whitening: Floats) -> JointTest:
        """Hotelling's test on the units' scores. Those of a rare level can be too alike."""
        weighting, q = self._rows.weighting, len(whitening)
        df = self.fitted.large_sample.df if weighting.survey else weighting.n_units - 1
        random = self._rows.design.random
        if df is None or df <= q:
            reason = "there are too few clusters or groups"
            return JointTest(np.nan, q, "Score", reason)
        if not all(lies_within(g.codes, outermost(random).codes) for g in random):
            return JointTest(np.nan, q, "Score", "the groups are crossed")
        distance, spread = whitening @ self._steps, whitening @ self._sandwich
        inverse = np.linalg.pinv(spread @ whitening.T, hermitian=True)
        statistic = float(distance @ inverse @ distance)
        p_value = special.fdtrc(q, df - q + 1, statistic / q * (df - q + 1) / df)
        if p_value < modelled.p_value:
            return modelled
        return JointTest(statistic, q, "Score", small_sample_p=float(p_value))

    @cached_property
    def _members(self) -> list["ParallelScores"]:
        return [replace(self, fitted=each) for each in self.fitted.members]

    @cached_property
    def _rows(self) -> Rows:
        """A mixed model is checked on its predictions for new groups, which are its clusters."""
        rows = self.fitted.rows
        if not rows.design.random:
            return rows
        codes = outermost(rows.design.random).codes
        return replace(rows, weighting=replace(rows.weighting, cluster=codes))

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        """By part, those with a finite estimate."""
        predictor, gone = self.fitted.predictor, set()
        if predictor.undefined is not None:
            lost = compress(predictor.parameters, predictor.undefined)
            gone = {(each.part, each.column) for each in lost}
        return {
            part: [c for c in predictor.columns_of(part) if (part, c) not in gone]
            for part in self._rows.design.parts
        }

    def _chunks(self) -> Iterator[tuple[slice, Rows, Floats, Floats]]:
        """Some rows, their columns, and their chances of being above each threshold."""
        width = (sum(map(len, self._columns.values())) + 1) * len(self.thresholds)
        centre = None
        for run, rows in self._rows.chunks(2 * width + self._rows.n_ranks):
            design = rows.design.for_new_groups()
            own = (design.parts[k].matrix[:, kept] for k, kept in self._columns.items())
            columns = np.hstack(list(own))
            centre = columns.mean(axis=0) if centre is None else centre
            up_to = self.fitted.predictor.predict_proba(design).cumsum(axis=1)
            above = (1 - up_to[:, self.thresholds]).clip(1e-12, 1 - 1e-12)
            yield (
                run,
                rows,
                np.column_stack([columns - centre, np.ones(len(up_to))]),
                above,
            )

    @cached_property
    def _inverses(self) -> Floats:
        """For each threshold, the map from its scores to its Newton step, in standard units."""
        link, total = LINKS[str(self.fitted.predictor.latent_link)], np.zeros(())
        for _, rows, columns, above in self._chunks():
            densities = np.exp(link.log_pdf(link.quantile(1 - above))).T * rows.weights
            total = total + np.array([(columns.T * own) @ columns for own in densities])
        units = np.sqrt(total.sum(axis=0).diagonal()).clip(min=1e-150)
        inverses = np.linalg.pinv(total / np.outer(units, units), hermitian=True)
        return np.asarray(inverses / units)

    def _influences(self) -> Iterator[tuple[slice, Rows, Floats, Floats]]:
        """As `_chunks`, with each row's columns turned into its step at each threshold."""
        for run, rows, columns, above in self._chunks():
            yield run, rows, columns @ self._inverses.swapaxes(1, 2), above

    def _row_steps(self) -> Iterator[tuple[slice, Floats]]:
        for run, rows, influences, above in self._influences():
            residuals = (rows.ranks[:, None] > self.thresholds) - above
            yield run, np.hstack(list(influences * residuals.T[..., None]))

    @cached_property
    def _steps(self) -> Floats:
        weights = self._rows.weights
        sums = np.array([weights[run] @ own for run, own in self._row_steps()])
        return np.asarray(sums.sum(axis=0))

    @cached_property
    def _sandwich(self) -> Floats:
        return self._rows.weighting.variance_of_sum(self._row_steps())

    @cached_property
    def _expected(self) -> Floats:
        """The covariance of the steps in independent rows, if the model is right."""
        total = np.zeros(())
        for _, rows, influences, above in self._influences():
            weights = rows.weights * rows.weighting.of_one_case
            # Being above a later threshold implies being above an earlier one.
            earlier = np.hstack(list(influences * (weights * (1 - above.T))[..., None]))
            total = total + earlier.T @ np.hstack(list(influences * above.T[..., None]))
        return np.triu(total) + np.triu(total, 1).T

    def _excess_variance(self, whitening: Floats) -> float:
        """What the variance of the statistic has beyond twice its degrees of freedom."""
        count, total = len(self.thresholds), 0.0
        blocks = whitening.T.reshape(count, -1, len(whitening))
        is_above = np.arange(count + 1)[:, None] > np.arange(count)
        for _, rows, influences, above in self._influences():
            moves = (influences @ blocks).swapaxes(0, 1)
            residuals = is_above - above[:, None]
            proba = -np.diff(above, prepend=1, append=0)
            # By row, the inner products of the scores that any two ranks would give.
            products = (
                residuals @ (moves @ moves.swapaxes(1, 2)) @ residuals.swapaxes(1, 2)
            )
            squares = np.einsum("ikk->ik", products)
            excess = (proba * squares**2).sum(axis=1) - (proba * squares).sum(
                axis=1
            ) ** 2
            excess -= 2 * np.einsum("ik,ikl,il->i", proba, products**2, proba)
            total += rows.weights * rows.weighting.of_one_case**3 @ excess
        return float(total)


def _pooled(tests: Sequence[JointTest]) -> JointTest:
    """Li, Meng, Raghunathan and Rubin's (1991) D2, from each completed table's p-value."""
    m, q = len(tests), tests[0].df
    p_values = np.array([test.p_value for test in tests])
    if np.isnan(p_values).any():
        return tests[int(np.isnan(p_values).argmax())]
    statistics = special.chdtri(q, p_values.clip(min=1e-300))
    increase = max((1 + 1 / m) * np.sqrt(statistics).var(ddof=1), 1e-6)
    f_value = max(statistics.mean() / q - (m + 1) / (m - 1) * increase, 0) / (
        1 + increase
    )
    denominator = q ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    p_value = float(special.fdtrc(q, min(denominator, 1e12), f_value))
    return JointTest(q * f_value, q, "Score", small_sample_p=p_value)
