"""The variance of estimates that are averaged over imputations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordstat.arrays import Floats
from ordstat.frame.rows import Rows
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.limits import check_size
from ordstat.models.parametric import Parametric
from ordstat.models.pooled import in_some_tables
from ordstat.models.random_effects import HasRandomEffects
from ordstat.variance.rubin import Rubin
from ordstat.variance.variance import Variance
from ordstat.variance.withheld import Withheld


def between(values: Floats) -> Floats:
    """From one row a table: rows whose cross product is Rubin's (1 + 1/m) B."""
    m = len(values)
    return np.asarray((values - values.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1)))


def complete_df(predictor: Parametric, rows: Rows) -> float:
    """Those of one completed table: its rows less its parameters, or its clusters less one."""
    weighting = rows.weighting
    return max(
        weighting.n_units - (predictor.n_free if weighting.cluster is None else 1), 1
    )


def pooled_fits(
    predictors: Sequence[Parametric], variances: Sequence[Variance], rows: Rows
) -> Variance:
    """`rows` are those of one table."""
    values, aligned = [], []
    for predictor, variance in zip(predictors, variances, strict=True):
        own, covariance = predictor.values, variance.covariance
        if isinstance(predictor, HasRandomEffects):
            assert isinstance(covariance, RootCovariance)
            assert covariance.nuisance is not None
            parameters, jacobian = predictor.variances_like(predictors[0])
            own = np.concatenate([own, parameters])
            covariance = replace(covariance, nuisance=jacobian @ covariance.nuisance)
        values.append(own)
        aligned.append(replace(variance, covariance=covariance))
    return pooled(np.array(values), aligned, complete_df(predictors[0], rows))


def pooled(values: Floats, variances: Sequence[Variance], df: float) -> Variance:
    """`values` has a row for each table, in which any unlisted parameters come last."""
    (m, size), first = values.shape, variances[0]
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
    if first.sampling.is_survey:
        df = min(each.sampling.design_df or 0 for each in variances)
    is_plain = all(each.reference.is_chi_square for each in variances)
    rubin = Rubin(m, df, size, () if is_plain else tuple(variances))
    effects = [v.design_effects for v in variances if v.design_effects is not None]
    return Variance(
        covariance,
        f"{first.note} Pooled over {m} imputations by Rubin's rules.".strip(),
        "the fits are pooled over imputations",
        Withheld(rubin) if first.is_withheld else rubin,
        design_effects=np.mean(effects, axis=0) if effects else None,
        problems=in_some_tables([each.problems for each in variances]),
    )
