"""Shrinking the ranks' shares towards equal, as far as their counts allow."""

import numpy as np
from scipy.special import gammaln, softmax

from ordstat.arrays import Floats

_PRIOR_COUNTS = 2.0 ** np.arange(-1, 13)


def share_corrections(counts: Floats) -> Floats:
    """Each rank's posterior mean share, over its observed one.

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
