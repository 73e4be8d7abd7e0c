"""Checks of proportional odds: a score test that needs no refit, and Brant's (1990) test.

The score test is Brant's with each binary fit replaced by one Newton step from the model's
own estimates. Sparse ranks are merged with their neighbours, and the chi-square distribution
is scaled to the statistic's exact variance, which rare levels inflate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from ordstat.errors import UnsupportedError
from ordstat.formula.groups import lies_within, outermost
from ordstat.formula.matrix import Matrix
from ordstat.inference.inference import Inference
from ordstat.inference.variance.choice import is_robust, wants_small_sample
from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.rubin import complete_df, pooled
from ordstat.inference.variance.small_sample import small_sample
from ordstat.inference.variance.survey import DesignBased, lone_effects
from ordstat.inference.variance.variance import Variance
from ordstat.models.base import Model, Predictor
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.covariance import RootCovariance, root_of
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parametric import HasScores, Parametric
from ordstat.models.registry import lacks
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MAX_RANKS, check_size

_OUTSIDE_SPAN_ABOVE = 1e-7

_FEWEST_CASES, _MOST_RANKS_APART, _BANDS = 10, 11, 6
_FEWEST_EXPECTED = 8
_DEPENDENT_BELOW = 1e-10


class BinaryColumns(NamedTuple):
    """The columns of a binary regression at one threshold."""

    by_part: dict[str, list[int]]
    """The columns that the model kept, less the shaped ones that repeat others."""
    shared: list[int]
    """The columns of the main formula to whose slopes no shaped effect adds, less any bends."""


def binary_columns(inference: Inference) -> BinaryColumns:
    design, predictor = inference.rows.design, inference.predictor
    by_part = {part: predictor.columns_of(part) for part in design.parts}
    slopes, nominal = by_part["location"], design.part("nominal")
    is_shared = ~design.is_bend[slopes]
    if nominal.has_no_shape.all():
        return BinaryColumns(by_part, list(compress(slopes, is_shared)))
    factor = Matrix.beside([design.columns, nominal.columns]).centred_factor()
    factor = factor / np.linalg.norm(factor, axis=0).clip(min=1e-300)
    of_slopes, of_nominal = np.split(factor, [len(design.names)], axis=1)
    distinct = [c for c in by_part["nominal"] if nominal.has_no_shape[c]]
    for column in [c for c in by_part["nominal"] if c not in distinct]:
        known = np.hstack([of_slopes[:, slopes], of_nominal[:, distinct]])
        weights = np.linalg.lstsq(known, of_nominal[:, column], rcond=None)[0]
        residual = known @ weights - of_nominal[:, column]
        if np.linalg.norm(residual) > _OUTSIDE_SPAN_ABOVE:
            distinct.append(column)
        else:
            is_shared &= abs(weights[: len(slopes)]) < _OUTSIDE_SPAN_ABOVE
    shared = list(compress(slopes, is_shared))
    return BinaryColumns(by_part | {"nominal": distinct}, shared)


def _tested_thresholds(rows: Rows) -> Ints:
    """Choose at least two thresholds, with enough cases between them."""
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
    """The score test, for a cumulative link with three ranks or more and no scale effects."""

    inference: Inference
    thresholds: Ints

    @classmethod
    def of(cls, inference: Inference) -> "ParallelScores":
        return cls(inference, _tested_thresholds(inference.rows))

    @property
    def is_sparse(self) -> bool:
        """Whether some level is expected in some rank too seldom for Wald's tests."""
        rows = self.inference.rows
        kept = self.inference.predictor.columns_of("location")
        frequency, rarest = rows.weighting.frequency, 0.5
        for column in map(rows.design.column, kept):
            is_top = column == column.max()
            if (is_top | (column == column.min())).all():
                share = frequency @ is_top / frequency.sum()
                rarest = min(rarest, share, 1 - share)
        smallest = np.bincount(rows.ranks, frequency).min()
        return bool(rarest * smallest < _FEWEST_EXPECTED)

    def test(self, columns: Sequence[int] | None = None) -> JointTest:
        """Test for one slope at every threshold, in these columns or all without a shape."""
        if self.inference.members:
            return _pooled([each.test(columns) for each in self._members])
        binary = self._binary
        steps, expected = self._moments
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
        (excess,) = self.inference.rows.sum(
            partial(binary.excess_variance, whitening=whitening), binary.width
        )
        scale = 1 + max(excess, 0) / (2 * df)
        p_value = float(special.chdtrc(df / scale, statistic / scale))
        test = JointTest(statistic, df, "Score", small_sample_p=p_value)
        if self._is_robust or self.inference.rows.design.random:
            return self._robust(test, whitening)
        return test

    @property
    def _is_robust(self) -> bool:
        return is_robust(self.inference.robust, self.inference.rows)

    def _why_untested(self, columns: Sequence[int]) -> str:
        """Give a reason if one cluster decides a slope, since the others then give it no error."""
        variance = self.inference.variance if self._is_robust else None
        if variance is None or variance.is_withheld or variance.sampling.design_df == 0:
            return ""
        errors, df = variance.tested(None, is_curved=False)
        is_lone = np.isnan(errors if df is None else errors + df)
        lone = compress(self.inference.predictor.parameters, is_lone)
        if not any(each.part == "location" and each.column in columns for each in lone):
            return ""
        return f"an effect rests on a single {variance.sampling.unit}"

    def _robust(self, modelled: JointTest, whitening: Floats) -> JointTest:
        """Run Hotelling's test on the units' scores, and keep the larger p-value.

        The scores of a rare level can be too alike.
        """
        sandwich, n_units = self._sandwich
        q = len(whitening)
        is_survey = self.inference.rows.weighting.survey is not None
        df = (
            self.inference.large_sample.sampling.design_df if is_survey else n_units - 1
        )
        random = self.inference.rows.design.random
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
        return [replace(self, inference=each) for each in self.inference.members]

    @cached_property
    def _clustered(self) -> Inference:
        """A mixed model is checked on its predictions for new groups, which are its clusters."""
        rows = self.inference.rows
        if not rows.design.random:
            return self.inference
        codes = outermost(rows.design.random).codes
        return replace(self.inference, rows=rows.in_clusters(codes))

    @cached_property
    def _columns(self) -> BinaryColumns:
        return binary_columns(self.inference)

    @cached_property
    def _binary(self) -> "_BinaryRows":
        predictor = self.inference.predictor
        gone = set()
        if predictor.undefined is not None:
            lost = compress(predictor.parameters, predictor.undefined)
            gone = {(each.part, each.column) for each in lost}
        kept = {
            part: [c for c in columns if (part, c) not in gone]
            for part, columns in self._columns.by_part.items()
        }
        binary = _BinaryRows(predictor, self.thresholds, kept)
        _, first = next(self.inference.rows.sample.chunks(binary.width))
        binary = replace(binary, centre=binary.columns(first).mean(axis=0))
        (total,) = self.inference.rows.sum(binary.information, binary.width)
        units = np.sqrt(total.sum(axis=0).diagonal()).clip(min=1e-150)
        inverses = np.linalg.pinv(total / np.outer(units, units), hermitian=True)
        return replace(binary, inverses=inverses / units)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The steps, and their covariance in independent rows if the model is right."""
        steps, total = self.inference.rows.sum(self._binary.moments, self._binary.width)
        return steps, total

    @cached_property
    def _sandwich(self) -> tuple[Floats, float]:
        size = len(self._moments[0])
        rows = self._clustered.rows
        variance = rows.variance_of_sum(self._binary.steps_by_run, size)
        return variance, rows.weighting.n_units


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
        """Return the columns with an intercept, and the chances of being above each threshold."""
        predictor = self.predictor
        design = rows.design.for_new_groups()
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
        return [np.array([(columns.T * density) @ columns for density in densities])]

    def _influences(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return each row's steps for a unit residual, and its chances of being above."""
        columns, above = self._terms(rows)
        return columns @ self.inverses.swapaxes(1, 2), above

    def _steps(self, rows: Rows, influences: Floats, above: Floats) -> Floats:
        residuals = (rows.ranks[:, None] > self.thresholds) - above
        return _side_by_side(influences, residuals.T)

    def steps_by_run(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        for run, chunk in rows.chunks(self.width):
            yield run, self._steps(chunk, *self._influences(chunk))

    def moments(self, rows: Rows) -> list[Floats]:
        """Return the sum of the rows' steps, and its covariance."""
        influences, above = self._influences(rows)
        weights = rows.weights * rows.weighting.of_one_case
        steps = rows.weights @ self._steps(rows, influences, above)
        return [steps, _expected_covariance(influences, above.T, weights)]

    def excess_variance(self, rows: Rows, whitening: Floats) -> list[float]:
        """Return what the variance of the statistic has beyond twice its degrees of freedom."""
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
    """Pool the tables' p-values by Li, Meng, Raghunathan and Rubin's (1991) D2."""
    m = len(tests)
    q = tests[0].df
    p_values = np.array([test.p_value for test in tests])
    if np.isnan(p_values).any():
        return tests[int(np.isnan(p_values).argmax())]
    statistics = special.chdtri(q, p_values.clip(min=1e-300))
    increase = max((1 + 1 / m) * np.sqrt(statistics).var(ddof=1), 1e-6)
    numerator = max(statistics.mean() / q - (m + 1) / (m - 1) * increase, 0)
    f_value = numerator / (1 + increase)
    denominator = q ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    p_value = float(special.fdtrc(q, min(denominator, 1e12), f_value))
    return JointTest(q * f_value, q, "Score", small_sample_p=p_value)


@dataclass(frozen=True)
class BinaryFits:
    """A binary fit at each threshold, for Brant's test.

    Their slopes are the model's kept slopes, then any other nominal columns.
    """

    whole: Inference
    fits: list[Inference]

    @classmethod
    def of(
        cls, whole: Inference, binary: Model, *, at_deciles: bool = False
    ) -> "BinaryFits":
        """Fits `at_deciles` serve only for `slopes`, since `variance` needs every threshold."""
        design, cuts = whole.rows.design, np.arange(whole.rows.n_ranks - 1)
        if at_deciles:
            deciles = whole.rows.shares.cumsum().searchsorted(
                np.arange(1, 10) / 10 - 1e-9
            )
            cuts = np.unique(deciles.clip(max=cuts[-1]))
        kept = (
            design.parts[part].matrix[:, columns]
            for part, columns in binary_columns(whole).by_part.items()
        )
        matrix = np.hstack(list(kept))
        check_size((matrix.shape[1] + 1) * len(cuts), "A binary fit at each threshold")
        rows = whole.rows.with_predictors(matrix, ("",) * matrix.shape[1])
        start = replace(whole, model=binary)
        return cls(whole, [start.refit(rows.split_at(cut)) for cut in cuts.tolist()])

    @property
    def values(self) -> Floats:
        return np.concatenate([fit.predictor.values for fit in self.fits])

    @property
    def separated(self) -> list[str]:
        """The cut points whose fit has no finite maximum."""
        fits = (fit for fit in self.fits if fit.predictor.undefined is not None)
        return [fit.rows.cut_names[0] for fit in fits]

    def test(self, slopes: Ints) -> JointTest:
        """Test that these of the kept slopes are the same at every cut point."""
        n_cuts, size = len(self.fits), len(self.fits[0].predictor.values)
        rows = np.kron(np.diff(np.eye(n_cuts), axis=0), np.eye(size)[slopes])
        return self.variance.joint(rows @ self.values, rows)

    def slopes(self, alpha: float) -> pd.DataFrame:
        """Tabulate each shared slope at each cut point, with NaN where the fit is separated."""
        frames = []
        kept = self.whole.predictor.columns_of("location")
        places = np.flatnonzero(np.isin(kept, binary_columns(self.whole).shared))
        for fit in self.fits:
            test = fit.variance.wald(fit.predictor.values, alpha=alpha)
            frame = pd.DataFrame(test.columns()).iloc[places].copy()
            frame["estimate"] = frame["estimate"].where(frame["std_error"].notna())
            frames.append(frame.assign(slope=places, cut=fit.rows.cut_names[0]))
        return pd.concat(frames)

    @cached_property
    def _roots(self) -> Floats:
        """For each fit, a root of its inverse information."""
        roots = []
        for fit in self.fits:
            assert isinstance(fit.predictor, HasScores)
            identity = np.eye(len(fit.predictor.values))
            roots.append(fit.predictor.bread(fit.rows).along(identity))
        return np.array(roots)

    @cached_property
    def variance(self) -> Variance:
        """The variance of all the fits' parameters together."""
        if self.whole.members:
            return self._pooled_variance()
        rows, robust = self.whole.rows, self.whole.robust
        root = linalg.block_diag(*self._roots)
        if not is_robust(robust, rows):
            return Variance(RootCovariance(root @ root_of(self._expected_spread())))
        scores = ((run, likelihood.scores) for run, likelihood in self._stacked())
        spread = rows.weighting.variance_of_sum(scores)
        variance = Variance(RootCovariance(root @ root_of(spread)))

        def chunks() -> Iterator[tuple[slice, Floats, Floats, Floats]]:
            for run, likelihood in self._stacked():
                yield (
                    run,
                    likelihood.gradients,
                    likelihood.slopes,
                    likelihood.information,
                )

        if rows.weighting.survey:
            df = self.whole.large_sample.sampling.design_df
            assert df is not None
            lone = lone_effects(chunks, rows.weighting, root)
            return replace(variance, reference=DesignBased(df, lone=lone))
        if not wants_small_sample(robust, rows):
            return variance
        reference = small_sample(chunks, rows.weighting, root)
        # If a rare group has no case in a middle rank, its scores at the cut points on
        # either side agree, and their difference would seem to be free of error.
        floor = root @ root_of(self._expected_spread(self.whole.predictor))
        return replace(variance, reference=replace(reference, floor=floor))

    def _pooled_variance(self) -> Variance:
        by_table = zip(
            self.whole.members, *(fit.members for fit in self.fits), strict=True
        )
        members = [BinaryFits(whole, fits) for whole, *fits in by_table]
        values = np.array([each.values for each in members])
        df = complete_df(self.whole.predictor, members[0].whole.rows)
        return pooled(values, [each.variance for each in members], df)

    def _expected_spread(self, parallel: Predictor | None = None) -> Floats:
        """Return the covariance of independent rows' scores, by these fits or by `parallel`."""
        rows = self.whole.rows
        total = np.zeros((self._roots[..., 0].size,) * 2)
        weights = rows.weights * rows.weighting.of_one_case
        for run, columns, above in self._chunks():
            if parallel is not None:
                design = rows.design.take(np.arange(run.start, run.stop))
                above = 1 - parallel.predict_proba(design).cumsum(axis=1).T[:-1]
            total += _expected_covariance(columns, above, weights[run])
        return total

    def _stacked(self) -> Iterator[tuple[slice, RowLikelihood]]:
        """Yield the binary logits as one whitened model, with a linear predictor for each."""
        identity = np.eye(len(self.fits))
        for run, columns, above in self._chunks(len(self.fits)):
            is_above = self.whole.rows.ranks[run] > np.arange(len(identity))[:, None]
            blocks = identity[:, :, None] * columns.swapaxes(0, 1)[:, :, None]
            yield (
                run,
                RowLikelihood(
                    np.empty(0),
                    blocks.reshape(*above.T.shape, -1),
                    (above - is_above).T,
                    (above * (1 - above)).T[:, :, None] * identity,
                ),
            )

    def _chunks(self, copies: int = 1) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield runs of rows, with each fit's whitened columns and chance of being above."""
        width = 2 * copies * self._roots[..., 0].size
        for run, design in self.fits[0].rows.design.chunks(width):
            gradient = np.column_stack([-design.matrix, np.ones(len(design))])
            above = [fit.predictor.predict_proba(design)[:, 1] for fit in self.fits]
            yield run, gradient @ self._roots, np.array(above)


def _side_by_side(columns: Floats, factors: Floats) -> Floats:
    """Return each fit's columns times its factor for each row, in one matrix."""
    return np.hstack(list(columns * factors[..., None]))


def _expected_covariance(columns: Floats, above: Floats, weights: Floats) -> Floats:
    """Return the covariance of the binary fits' scores in independent rows.

    `columns` and the chances of being `above` are by threshold and row. Being above a later
    threshold implies being above an earlier one.
    """
    earlier = _side_by_side(columns, weights * (1 - above))
    products = earlier.T @ _side_by_side(columns, above)
    return np.triu(products) + np.triu(products, 1).T


_MOST_SLOPES_CHECKED = 100
HAS_RANGES = "some ranks are ranges"
_NOTHING_TO_CHECK = (
    "There is nothing to check without three ranks and a slope that they share."
)


def binary_model(fitted: FittedModel, what: str, *, needs_logit: bool = False) -> Model:
    """Return the model to fit at each threshold, or raise if the fit cannot be checked so."""
    model, predictor = fitted.model, fitted.predictor
    instead = "nominal_test()" if "nominal" in model.accepts else "goodness_of_fit()"
    if model.has_biased_slopes and "nominal" in model.accepts:
        instead += " on the fit without the penalty"
    if needs_logit and (model.binary is None or predictor.latent_link != "logit"):
        raise UnsupportedError(
            f'{model.title} has no Brant test. Only "logit" does. Use {instead}.'
        )
    if model.binary is None and "nominal" in model.accepts:
        raise UnsupportedError(f"{model.title} has no {what}. Use {instead}.")
    if model.binary is None:
        raise lacks(model, what, lambda each: each.binary)
    parts = {each.part for each in fitted.parameters}
    if "scale" in parts or model.nesting_key != model.binary.nesting_key:
        raise UnsupportedError(
            f"A fit with scale effects, a penalty or firth=True has no {what}. Check the "
            "fit without them or, unless it has a penalty, use nominal_test()."
        )
    if len(fitted.positions) < 3 or "location" not in parts:
        raise UnsupportedError(_NOTHING_TO_CHECK)
    return model.binary


def shared_slopes(inference: Inference) -> list[int]:
    """Return the columns whose slopes can be checked, or raise if there are none."""
    if not (shared := binary_columns(inference).shared):
        raise UnsupportedError(
            f"{_NOTHING_TO_CHECK} To test a shape, use nominal_test()."
        )
    return shared


def parallel_test(fitted: FittedModel, inference: Inference) -> JointTest | None:
    """Return a summary's score test, or None if the model has no parallel slopes."""
    model, predictor = fitted.model, inference.predictor
    parts = {each.part for each in fitted.parameters}
    if model.binary is None or "scale" in parts or "location" not in parts:
        return None
    if len(fitted.positions) < 3:
        return None
    reason = ""
    if model.has_biased_slopes or predictor.structure != "flexible":
        reason = "the fit has a penalty or tied thresholds"
    elif not inference.rows.bounds.are_exact:
        reason = HAS_RANGES
    elif inference.rows.design.steps:
        reason = "some visits were missed; use nominal_test()"
    elif len(predictor.columns_of("location")) > _MOST_SLOPES_CHECKED:
        reason = f"there are over {_MOST_SLOPES_CHECKED} slopes"
    elif predictor.undefined is not None and predictor.undefined.all():
        reason = "no estimate is finite"
    if reason:
        return JointTest(np.nan, np.nan, "Score", reason)
    if not binary_columns(inference).shared:
        return None
    return ParallelScores.of(inference).test()
