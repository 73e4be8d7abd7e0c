"""A variance that can be shared: nothing in it belongs to one row, cluster or unit."""

from dataclasses import replace

import numpy as np

from ordstat.models.numerics.covariance import RootCovariance
from ordstat.variance.variance import FinishedTests, Variance


def finished(variance: Variance) -> Variance:
    """Test every parameter now, and drop the leverages, from which rows can be rebuilt."""
    members = variance.rubin.members if variance.rubin else ()
    if not any(each.small_sample or each.lone for each in (variance, *members)):
        return variance
    errors, df = variance.tested(None, is_curved=False)
    tests = FinishedTests(errors, df, variance.diagnostics().get("fmi"))
    rubin = variance.rubin and replace(
        variance.rubin, members=tuple(map(_without_leverages, members))
    )
    return replace(_without_leverages(variance), rubin=rubin, finished=tests)


def _without_leverages(variance: Variance) -> Variance:
    """The notes still need the kind of test, and whether any effect rests on one unit."""
    small, lone, empty = variance.small_sample, variance.lone, np.empty(0)
    if small:
        arrays = {
            name: np.empty(0, value.dtype)
            for name, value in vars(small).items()
            if isinstance(value, np.ndarray)
        }
        arrays["alone"] = np.empty((len(small.alone), 0))
        small = replace(small, **arrays)  # type: ignore[arg-type]
    lone = lone and replace(lone, root=empty, directions=empty)
    return replace(variance, small_sample=small, lone=lone)


def without_replicates(variance: Variance) -> Variance:
    """Keep a survey's covariance, but not the pull of each replicate's units on it."""
    if variance.rubin:
        members = tuple(map(without_replicates, variance.rubin.members))
        return replace(variance, rubin=replace(variance.rubin, members=members))
    covariance = variance.covariance
    if variance.df is None or not isinstance(covariance, RootCovariance):
        return variance
    triangle = np.linalg.qr(covariance.root.T)[1]
    # Its signs would still tell of the first replicates.
    triangle *= np.where(triangle.diagonal() < 0, -1, 1)[:, None]
    return replace(variance, covariance=replace(covariance, root=triangle.T))
