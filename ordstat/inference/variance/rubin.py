"""The variance and tests of estimates that are pooled over imputations by Rubin's rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    MethodNotes,
    Normal,
    Reference,
    Sampling,
    Withheld,
    whitening_of,
)
from ordstat.inference.variance.survey import DesignBased, caveat_of
from ordstat.inference.variance.variance import Variance
from ordstat.models.numerics.banded_rows import (
    BandedRows,
    Gradients,
    identity,
    leading_columns,
    without_rows,
)
from ordstat.models.numerics.covariance import Covariance, RootCovariance, errors_of
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.models.pooled import in_some_tables
from ordstat.notes import joined
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_size


@dataclass(frozen=True)
class Rubin(Reference):
    """Tests by Rubin's rules.

    The last `m` entries of a spread lie between the imputations, and the rest within.
    """

    m: int
    complete_df: float
    size: int
    """The number of parameters, with any unlisted ones."""
    members: tuple[Variance, ...] = ()
    """Each table's own, if its tests need more than a covariance."""

    @property
    def _of_one_table(self) -> Reference:
        return self.members[0].reference if self.members else Normal()

    @property
    def _has_small_samples(self) -> bool:
        """Whether each table's own tests allow for its few clusters or groups."""
        return bool(self.members) and not self.sampling.is_survey

    @property
    def sampling(self) -> Sampling:
        return replace(self._of_one_table.sampling, n_tables=self.m)

    @property
    def notes(self) -> MethodNotes:
        within = self._of_one_table.notes
        single = (
            f"Tests and intervals use t with Barnard and Rubin's df{within.if_pooled}."
        )
        joint = (
            "Several coefficients are tested together by Li, Raghunathan and Rubin's D1"
        )
        if self.sampling.design_df:
            joint += ", with Korn and Graubard's adjustment"
        elif self.members:
            joint += ", built on each table's small-sample test"
        return MethodNotes(
            single="" if self.sampling.design_df == 0 else single,
            joint=f"{joint}.",
            why_withheld=within.why_withheld,
            remedy=within.remedy,
        )

    @property
    def has_leverages(self) -> bool:
        return any(member.reference.has_leverages for member in self.members)

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        if isinstance(design := self._of_one_table, DesignBased):
            contrasts = design.without_lone(contrasts)
        rows = contrasts.rows()
        squares = self._squares(rows, contrasts.covariance)
        tested, df, _ = self._single(rows, squares, contrasts.is_curved)
        return np.where(np.isnan(df), np.nan, tested), df

    def _joint_of_finite(self, null: Hypothesis) -> JointTest:
        design = self._of_one_table
        reason = (
            design.why_untestable(null.rows) if isinstance(design, DesignBased) else ""
        )
        if reason:
            return JointTest.withheld(null.df, reason)
        f_value, denominator, reason = self._d1(*null)
        test = JointTest.by_f(null.df * f_value, null.df, f_value, denominator)
        if self._has_small_samples:
            # That F stands for a large sample, and its df would mislead.
            test = replace(test, f_value=np.nan, df_denominator=np.nan)
        return replace(test, caveat=reason or caveat_of(test, self.sampling))

    def missing_information(self, covariance: Covariance) -> Floats:
        is_lost = np.isnan(covariance.variances())
        units = without_rows(identity(len(is_lost)), is_lost)
        return self._single(units, self._squares(units, covariance))[2]

    def with_further_errors(self, count: int) -> Reference:
        return replace(self, size=self.size + count)

    def _squares(self, rows: Gradients, covariance: Covariance) -> list[Floats]:
        """Return the variances within the imputations, and between them."""
        if not isinstance(rows, BandedRows):
            return [
                (part**2).sum(axis=1) for part in self._parts(covariance.along(rows))
            ]
        assert isinstance(covariance, RootCovariance)
        beyond = rows.shape[1] - len(covariance.root)
        root = np.pad(covariance.root[:, -self.m :], ((0, beyond), (0, 0)))
        if beyond:  # as in `RootCovariance.along`
            root[-self.m :] = np.eye(self.m)
        between = ((rows @ root) ** 2).sum(axis=1)
        return [(errors_of(rows, covariance) ** 2 - between).clip(min=0), between]

    def _single(
        self, gradient: Gradients, squares: Sequence[Floats], is_curved: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """Return the errors of t tests, Barnard and Rubin's df, and the missing information."""
        within, between = squares
        complete = np.full(len(within), self.complete_df or np.nan)
        if self._has_small_samples:
            own = leading_columns(gradient, self.size)
            tests = [member.tested(own, is_curved) for member in self.members]
            within = np.mean([errors**2 for errors, _ in tests], axis=0)
            known = [complete if df is None else df for _, df in tests]
            complete = np.mean(known, axis=0).clip(max=1e12)
        total = within + between
        share = np.divide(between, total, out=0 * total, where=total > 0)
        share = share.clip(max=1 - 1e-12)
        df = barnard_rubin_df(share, self.m, complete)
        return np.sqrt(total), df, share + (1 - share) * 2 / (df + 3)

    def _d1(
        self, estimates: Floats, rows: Floats, spreads: Floats
    ) -> tuple[float, float, str]:
        """Return Li, Raghunathan and Rubin's D1, its denominator df, and why it is missing."""
        q = len(estimates)
        within, between = self._parts(spreads)
        if q == 1:
            squares = [(part**2).sum(axis=1) for part in (within, between)]
            errors, df, _ = self._single(rows, squares)
            return float(estimates[0] / errors[0]) ** 2, float(df[0]), ""
        if (whitening := whitening_of(within)) is None:
            return np.nan, np.nan, "its covariance is singular"
        increase = float(((whitening @ between) ** 2).sum()) / q
        deflated = estimates / np.sqrt(1 + increase)
        if not self._has_small_samples:
            wald = float(((whitening @ deflated) ** 2).sum())
            # A survey's test loses df to its restrictions, as Korn and Graubard's does.
            complete = self.complete_df - (q - 1 if self.members else 0)
            f_value = wald / q * complete / self.complete_df
            return f_value, _reiter_df(q, self.m, increase, complete), ""
        # Each table's own test allows for its few units. Its p-value gives the chi-square
        # that a large sample would have had.
        tests = [
            member.joint(deflated, rows[:, : self.size]) for member in self.members
        ]
        p_values = np.array([test.p_value for test in tests]).clip(min=1e-300)
        caveat = next((test.caveat for test in tests if test.caveat), "")
        wald = float(special.chdtri(q, p_values).mean())
        return wald / q, _large_sample_df(q, self.m, increase), caveat

    def _parts(self, spreads: Floats) -> tuple[Floats, Floats]:
        return spreads[:, : -self.m], spreads[:, -self.m :]


def with_members_changed(
    reference: Reference, change: Callable[[Variance], Variance]
) -> Reference:
    """Change the variance of each completed table, if the reference holds any."""
    if isinstance(reference, Withheld):
        otherwise = with_members_changed(reference.otherwise, change)
        return replace(reference, otherwise=otherwise)
    if isinstance(reference, Rubin):
        return replace(reference, members=tuple(map(change, reference.members)))
    return reference


def barnard_rubin_df(share: Any, m: int, complete: Any) -> Any:
    """Return Barnard and Rubin's df, given the `share` of the variance between imputations."""
    observed = (1 - share) * complete * (complete + 1) / (complete + 3)
    return 1 / (share**2 / (m - 1) + 1 / observed)


def _large_sample_df(q: int, m: int, increase: float) -> float:
    """Return Li, Raghunathan and Rubin's (1991) denominator df."""
    t, inverse = q * (m - 1), 1 / max(increase, 1e-6)
    if t > 4:
        return 4 + (t - 4) * (1 + (1 - 2 / t) * inverse) ** 2
    return t * (1 + 1 / q) * (1 + inverse) ** 2 / 2


def _reiter_df(q: int, m: int, increase: float, complete: float) -> float:
    """Return Reiter's (2007) df where it is defined, and elsewhere Barnard and Rubin's bound."""
    t, observed = q * (m - 1), complete * (complete + 1) / (complete + 3)
    a = increase * t / max(t - 2, 1)
    near, far = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if t <= 4 or far <= 0:
        return 1 / (1 / _large_sample_df(q, m, increase) + (1 + increase) / observed)
    terms = (
        near / ((1 + a) ** 2 * far)
        + 8 * near / ((1 + a) * far**2)
        + 4 / ((1 + a) * far)
        + 4 / (far * near)
        + 16 * near / far**3
        + 8 / far**2
    )
    return 4 + 1 / (1 / far + a**2 * terms / (t - 4))


def between(values: Floats) -> Floats:
    """Turn one row a table into rows whose cross product is Rubin's (1 + 1/m) B."""
    m = len(values)
    return np.asarray((values - values.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1)))


def complete_df(predictor: Parametric, rows: Rows) -> float:
    """Return one table's df: its rows less its parameters, or its clusters less one."""
    weighting = rows.weighting
    if weighting.cluster is None:
        return predictor.residual_df(weighting.n_units)
    return max(weighting.n_units - 1, 1)


def pooled_fits(
    predictors: Sequence[Parametric], variances: Sequence[Variance], rows: Rows
) -> Variance:
    """Pool the variances of the tables' fits. `rows` are those of one table."""
    values, aligned = [], []
    for predictor, variance in zip(predictors, variances, strict=True):
        estimates, covariance = predictor.values, variance.covariance
        if isinstance(predictor, HasRandomEffects):
            assert isinstance(covariance, RootCovariance)
            assert covariance.nuisance is not None
            parameters, jacobian = predictor.variances_like(predictors[0])
            estimates = np.concatenate([estimates, parameters])
            covariance = replace(covariance, nuisance=jacobian @ covariance.nuisance)
        values.append(estimates)
        aligned.append(replace(variance, covariance=covariance))
    df, is_long = complete_df(predictors[0], rows), bool(predictors[0].many_thresholds)
    return pooled(np.array(values), aligned, df, is_long=is_long)


def pooled(
    values: Floats, variances: Sequence[Variance], df: float, *, is_long: bool = False
) -> Variance:
    """Pool by Rubin's rules. `values` has a row a table, with any unlisted parameters last.

    If it `is_long`, the tables' covariances are kept as they are, and not written out.
    """
    m, size = values.shape
    first = max(variances, key=lambda each: each.is_withheld)
    within = np.empty((size, 0))
    if not is_long:
        check_size(size, "Pooled errors")
        roots = [each.covariance.along(np.eye(size)) for each in variances]
        within = np.linalg.qr(np.nan_to_num(np.hstack(roots)).T)[1].T / np.sqrt(m)
    unknown = np.any(
        [np.isnan(each.covariance.variances()) for each in variances], axis=0
    )
    root, nuisance = np.split(np.hstack([within, between(values).T]), [len(unknown)])
    covariance = RootCovariance(
        root,
        unknown if unknown.any() else None,
        None,
        nuisance if len(nuisance) else None,
    )
    if is_long:
        parts = tuple(each.covariance for each in variances)
        covariance = replace(covariance, further=parts, share=1 / m)
    if first.sampling.is_survey:
        df = min(each.sampling.design_df or 0 for each in variances)
    is_plain = all(each.reference.is_chi_square for each in variances)
    rubin = Rubin(m, df, size, () if is_plain else tuple(variances))
    effects = [v.design_effects for v in variances if v.design_effects is not None]
    of_smoothing = [v.smoothing_root for v in variances if v.smoothing_root is not None]
    return Variance(
        covariance,
        joined((first.note, f"Pooled over {m} imputations by Rubin's rules.")),
        "the fits are pooled over imputations",
        replace(first.reference, otherwise=rubin)
        if isinstance(first.reference, Withheld)
        else rubin,
        design_effects=np.mean(effects, axis=0) if effects else None,
        problems=in_some_tables([each.problems for each in variances]),
        smoothing_root=np.hstack(of_smoothing) / np.sqrt(m) if of_smoothing else None,
    )


def pooled_components(frames: Sequence[pd.DataFrame], alpha: float) -> pd.DataFrame:
    """Pool variance components. Each arm of an interval widens as Rubin's errors do."""
    names = "estimate", "std_error", "conf_low", "conf_high"
    estimates, errors, lows, highs = (
        np.array([f[name] for f in frames]) for name in names
    )
    centre, spread = estimates.mean(axis=0), (between(estimates) ** 2).sum(axis=0)
    normal, table = special.ndtri(alpha / 2), frames[0].copy()
    for name, ends, sign in (("conf_low", lows, -1), ("conf_high", highs, 1)):
        total = (((ends - estimates) / normal) ** 2).mean(axis=0) + spread
        share = spread / total.clip(min=1e-300)
        df = (len(frames) - 1) / np.nan_to_num(share**2).clip(min=1e-9)
        table[name] = centre - sign * special.stdtrit(df, alpha / 2) * np.sqrt(total)
    least = np.where(table["kind"] == "correlation", -1, 0)
    most = np.where(table["kind"] == "sd", np.inf, 1)
    return table.assign(
        estimate=centre,
        std_error=np.sqrt((errors**2).mean(axis=0) + spread),
        conf_low=table["conf_low"].clip(least),
        conf_high=table["conf_high"].clip(upper=most),
    )
