"""A score test of proportional odds, which needs no refit and so survives sparse ranks.

It is Brant's test with each binary fit replaced by one Newton step from the model's own
estimates. Sparse ranks are merged with their neighbours, and the chi-square distribution is
scaled to the statistic's exact variance, which rare levels inflate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy import special

from ordstat.arrays import Floats, Ints
from ordstat.formula.groups import lies_within, outermost
from ordstat.frame.rows import Rows
from ordstat.inference.estimates import Estimates
from ordstat.inference.shared_slopes import BinaryColumns, binary_columns
from ordstat.models.numerics.limits import MAX_RANKS
from ordstat.models.numerics.links import LINKS
from ordstat.models.parametric import Parametric
from ordstat.variance.joint import JointTest
from ordstat.variance.methods import is_robust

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
        """That these columns, or all without a shaped effect, have one slope at every threshold."""
        if self.fitted.members:
            return _pooled([each.test(columns) for each in self._members])
        binary, (steps, expected) = self._binary, self._moments
        slopes = binary.kept["location"]
        columns = self._columns.shared if columns is None else columns
        tested = np.flatnonzero(np.isin(slopes, columns))
        changes = np.diff(np.eye(len(self.thresholds)), axis=0)
        restrictions = np.kron(changes, np.eye(len(binary.inverses[0]))[tested])
        sizes, axes = np.linalg.eigh(restrictions @ expected @ restrictions.T)
        kept = sizes > _DEPENDENT_BELOW * sizes.max(initial=0)
        whitening = (axes[:, kept] / np.sqrt(sizes[kept])).T @ restrictions
        if not (df := len(whitening)):
            return JointTest(np.nan, 0, "Score")
        if reason := self._why_untested([slopes[place] for place in tested]):
            return JointTest(np.nan, df, "Score", reason)
        statistic = float(((whitening @ steps) ** 2).sum())
        (excess,) = self.fitted.sum(
            partial(binary.excess_variance, whitening=whitening), binary.width
        )
        scale = 1 + max(excess, 0) / (2 * df)
        p_value = float(special.chdtrc(df / scale, statistic / scale))
        test = JointTest(statistic, df, "Score", small_sample_p=p_value)
        if self._is_robust or self.fitted.rows.design.random:
            return self._robust(test, whitening)
        return test

    @property
    def _is_robust(self) -> bool:
        return is_robust(self.fitted.robust, self.fitted.rows)

    def _why_untested(self, columns: Sequence[int]) -> str:
        """A slope that one cluster decides has no error that the others can give."""
        variance = self.fitted.variance if self._is_robust else None
        if variance is None or variance.is_withheld or variance.sampling.design_df == 0:
            return ""
        errors, df = variance.tested(None, is_curved=False)
        is_lone = np.isnan(errors if df is None else errors + df)
        lone = compress(self.fitted.predictor.parameters, is_lone)
        if not any(each.part == "location" and each.column in columns for each in lone):
            return ""
        return f"an effect rests on a single {variance.sampling.unit}"

    def _robust(self, modelled: JointTest, whitening: Floats) -> JointTest:
        """Hotelling's test on the units' scores. Those of a rare level can be too alike."""
        (sandwich, n_units), q = self._sandwich, len(whitening)
        is_survey = self.fitted.rows.weighting.survey is not None
        df = self.fitted.large_sample.sampling.design_df if is_survey else n_units - 1
        random = self.fitted.rows.design.random
        if df is None or df <= q:
            reason = "there are too few clusters or groups"
            return JointTest(np.nan, q, "Score", reason)
        if not all(lies_within(g.codes, outermost(random).codes) for g in random):
            return JointTest(np.nan, q, "Score", "the groups are crossed")
        distance, spread = whitening @ self._moments[0], whitening @ sandwich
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
    def _clustered(self) -> Estimates:
        """A mixed model is checked on its predictions for new groups, which are its clusters."""
        rows = self.fitted.rows
        if not rows.design.random:
            return self.fitted
        codes = outermost(rows.design.random).codes
        return replace(self.fitted, rows=rows.in_clusters(codes))

    @cached_property
    def _columns(self) -> BinaryColumns:
        return binary_columns(self.fitted)

    @cached_property
    def _binary(self) -> "_BinaryRows":
        predictor, gone = self.fitted.predictor, set()
        if predictor.undefined is not None:
            lost = compress(predictor.parameters, predictor.undefined)
            gone = {(each.part, each.column) for each in lost}
        kept = {
            part: [c for c in columns if (part, c) not in gone]
            for part, columns in self._columns.by_part.items()
        }
        found = _BinaryRows(predictor, self.thresholds, kept)
        _, first = next(self.fitted.rows.chunks(found.width))
        found = replace(found, centre=found.columns(first).mean(axis=0))
        (total,) = self.fitted.sum(found.information, found.width)
        units = np.sqrt(total.sum(axis=0).diagonal()).clip(min=1e-150)
        inverses = np.linalg.pinv(total / np.outer(units, units), hermitian=True)
        return replace(found, inverses=inverses / units)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The steps, and their covariance in independent rows if the model is right."""
        steps, total = self.fitted.sum(self._binary.moments, self._binary.width)
        return steps, np.triu(total) + np.triu(total, 1).T

    @cached_property
    def _sandwich(self) -> tuple[Floats, float]:
        size = len(self._moments[0])
        return self._clustered.variance_of_sum(self._binary.steps_by_run, size)


@dataclass(frozen=True)
class _BinaryRows:
    """What any run of rows adds to the binary fits' Newton steps."""

    predictor: Parametric
    thresholds: Ints
    kept: dict[str, list[int]]
    """By part, the columns with a finite estimate."""
    centre: Floats | float = 0.0
    inverses: Floats = field(default_factory=lambda: np.empty(0))
    """For each threshold, the map from its scores to its step, in standard units."""

    @property
    def width(self) -> int:
        size = (sum(map(len, self.kept.values())) + 1) * len(self.thresholds)
        return 2 * size + MAX_RANKS

    def columns(self, rows: Rows) -> Floats:
        parts = rows.design.parts
        return np.hstack([parts[k].matrix[:, kept] for k, kept in self.kept.items()])

    def _terms(self, rows: Rows) -> tuple[Floats, Floats]:
        """The columns with an intercept, and the chances of being above each threshold."""
        predictor, design = self.predictor, rows.design.for_new_groups()
        latent = None if design.random else predictor.linear_predictor(design)
        if latent is None or predictor.cuts is None:
            proba = predictor.predict_proba(design)
            above = 1 - proba.cumsum(axis=1)[:, self.thresholds]
        else:  # there may be thousands of ranks
            bounds = predictor.cuts[self.thresholds] - latent[:, None]
            above = LINKS[str(predictor.latent_link)].sf(bounds)
        columns = np.column_stack(
            [self.columns(rows) - self.centre, np.ones(len(above))]
        )
        return columns, above.clip(1e-12, 1 - 1e-12)

    def information(self, rows: Rows) -> list[Floats]:
        link = LINKS[str(self.predictor.latent_link)]
        columns, above = self._terms(rows)
        densities = np.exp(link.log_pdf(link.quantile(1 - above))).T * rows.weights
        return [np.array([(columns.T * own) @ columns for own in densities])]

    def _influences(self, rows: Rows) -> tuple[Floats, Floats]:
        """As `_terms`, with each row's columns turned into its step at each threshold."""
        columns, above = self._terms(rows)
        return columns @ self.inverses.swapaxes(1, 2), above

    def _steps(self, rows: Rows, influences: Floats, above: Floats) -> Floats:
        residuals = (rows.ranks[:, None] > self.thresholds) - above
        return np.hstack(list(influences * residuals.T[..., None]))

    def steps_by_run(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        for run, own in rows.chunks(self.width):
            yield run, self._steps(own, *self._influences(own))

    def moments(self, rows: Rows) -> list[Floats]:
        """Their sum, and the upper triangle of its covariance."""
        influences, above = self._influences(rows)
        weights = rows.weights * rows.weighting.of_one_case
        # Being above a later threshold implies being above an earlier one.
        earlier = np.hstack(list(influences * (weights * (1 - above.T))[..., None]))
        later = np.hstack(list(influences * above.T[..., None]))
        return [rows.weights @ self._steps(rows, influences, above), earlier.T @ later]

    def excess_variance(self, rows: Rows, whitening: Floats) -> list[float]:
        """What the variance of the statistic has beyond twice its degrees of freedom."""
        count, (influences, above) = len(self.thresholds), self._influences(rows)
        blocks = whitening.T.reshape(count, -1, len(whitening))
        moves = (influences @ blocks).swapaxes(0, 1)
        residuals = (np.arange(count + 1)[:, None] > np.arange(count)) - above[:, None]
        proba = -np.diff(above, prepend=1, append=0)
        # By row, the inner products of the scores that any two ranks would give.
        products = residuals @ (moves @ moves.swapaxes(1, 2)) @ residuals.swapaxes(1, 2)
        squares = np.einsum("ikk->ik", products)
        mean = (proba * squares).sum(axis=1)
        excess = (proba * squares**2).sum(axis=1) - mean**2
        excess -= 2 * np.einsum("ik,ikl,il->i", proba, products**2, proba)
        return [float(rows.weights * rows.weighting.of_one_case**3 @ excess)]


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
