"""Each patient's fitted chance of being in an arm, and of being observed there."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ordstat.arrays import Bools, Floats, Ints

_SLIGHT = 0.04
"""Of an arm's share. With two equal arms, that is a chance of 2%."""
_MOST_WITH_SLIGHT, _BEYOND_CHANCE = 0.05, 1e-3
_DEPENDENT_BELOW = 1e-9


class ArmChances(NamedTuple):
    chances: Floats
    """By row and arm."""
    out_of_reach: Floats
    """For each arm, the share of patients who had next to no chance of it, if too many had."""


def whitened(columns: Floats, weights: Floats) -> Floats:
    """Uncorrelated columns of mean 0 and variance 1 that span the same as these."""
    shares = weights / weights.sum()
    varied = columns[:, np.ptp(columns, axis=0) > 0]
    centred = varied - shares @ varied
    centred /= abs(centred).max(axis=0)
    centred /= np.sqrt(shares @ centred**2)
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    kept = variances > _DEPENDENT_BELOW
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept])))


def arm_chances(
    covariates: Floats, arms: Ints, n_arms: int, weights: Floats
) -> ArmChances:
    """From a logistic regression of each arm against the first that has rows.

    The `weights` add up to the number of independent assignments.
    """
    shares = np.bincount(arms, weights, n_arms) / weights.sum()
    first, *others = np.flatnonzero(shares)
    log_odds = np.full((len(arms), n_arms), -np.inf)
    log_odds[:, first], is_confounded = 0, False
    for arm in others:
        in_pair = (arms == first) | (arms == arm)
        log_odds[:, arm], p_value = _log_odds(
            covariates, arms == arm, weights * in_pair
        )
        is_confounded |= p_value < _BEYOND_CHANCE
    chances = special.softmax(log_odds, axis=1)
    slight = weights @ (chances < _SLIGHT * shares) / weights.sum()
    return ArmChances(chances, slight * (slight > _MOST_WITH_SLIGHT) * is_confounded)


def observed_chances(covariates: Floats, is_observed: Bools, weights: Floats) -> Floats:
    if is_observed.all():
        return np.ones(len(weights))
    return np.asarray(special.expit(_log_odds(covariates, is_observed, weights)[0]))


def _log_odds(
    covariates: Floats, is_event: Bools, weights: Floats
) -> tuple[Floats, float]:
    """Return each row's fitted log odds, and the p-value of the covariates.

    A slight ridge keeps the odds finite. They are then shrunk by the share of the fit that
    noise would give (van Houwelingen and le Cessie, 1990), so that a randomised trial's
    chance imbalances do not make its weights erratic.
    """
    share = weights @ is_event / weights.sum()
    constant = np.full(len(weights), special.logit(share))
    used, df = weights > 0, covariates.shape[1]
    if not df:
        return constant, 1.0
    from sklearn.linear_model import LogisticRegression  # it is slow to import

    regression = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    regression.fit(covariates[used], is_event[used], sample_weight=weights[used])
    fitted, signs = regression.decision_function(covariates), 2.0 * is_event - 1
    gains = special.log_expit(signs * fitted) - special.log_expit(signs * constant)
    statistic = max(2 * float(weights @ gains), 0.0)
    kept = 1 - df / max(statistic, df)
    return constant + kept * (fitted - constant), float(special.chdtrc(df, statistic))
