"""A weighted geometric mean of posteriors, and learning its weights from held-out rows."""

import numpy as np
from scipy.special import gammaln, log_softmax, softmax

from ordstat.arrays import Floats, Ints

_FLOOR = 0.01  # of a rank's share, so that no member can veto a rank
_PRIOR_SD = 0.1  # of a weight about its default
_PRIOR_COUNTS = 2.0 ** np.arange(-1, 13)


def log_ratios(posteriors: Floats, shares: Floats) -> Floats:
    """Return what the predictors add to the ranks' shares, on the log scale."""
    return np.log(posteriors / shares + _FLOOR)


def pooled(weights: Floats, ratios: Floats, shares: Floats) -> Floats:
    """`ratios` has the `log_ratios` of each member, row and rank."""
    return np.asarray(
        softmax(np.tensordot(weights, ratios, 1) + np.log(shares), axis=1)
    )


def learned_weights(
    defaults: Floats, ratios: Floats, shares: Floats, ranks: Ints, counts: Floats
) -> Floats:
    """Maximise the likelihood of held-out rows, under a normal prior about the defaults.

    The problem is concave. No weight is negative, and their sum is free, so they also
    set how sure the pooled posterior is. `shares` has a row for each held-out row.
    """
    from scipy.optimize import minimize

    own, total = (np.arange(len(ranks)), ranks), counts.sum()
    observed, log_shares = ratios[:, *own] @ counts, np.log(shares)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(np.tensordot(weights, ratios, 1) + log_shares, axis=1)
        expected = np.tensordot(ratios, np.exp(log_p) * counts[:, None], 2)
        departures = (weights - defaults) / _PRIOR_SD
        value = departures @ departures / 2 - counts @ log_p[own]
        return value / total, (departures / _PRIOR_SD + expected - observed) / total

    method = {"method": "L-BFGS-B", "options": {"ftol": 1e-13, "gtol": 1e-8}}
    bounds = [(0, None)] * len(defaults)
    return np.asarray(minimize(loss, defaults, jac=True, bounds=bounds, **method).x)


def share_corrections(counts: Floats) -> Floats:
    """Return the factor that moves each rank's observed share to its posterior mean.

    The prior is a mixture of symmetric Dirichlet distributions. Half its mass is on
    all but equal shares, as binning by frequency gives. Counts that are clearly
    unequal overrule it, and the corrections are then near 1.
    """
    total, prior = counts.sum(), _PRIOR_COUNTS[:, None]
    prior_total = len(counts) * _PRIOR_COUNTS
    log_evidence = (gammaln(counts + prior) - gammaln(prior)).sum(axis=1)
    log_evidence += gammaln(prior_total) - gammaln(total + prior_total)
    log_evidence[-1] += np.log(len(prior) - 1)
    shares = softmax(log_evidence) @ ((counts + prior) / (total + prior_total[:, None]))
    return np.asarray(shares / (counts / total), dtype=float)
