"""The highest risk up to which decisions can be shown to keep an error rate.

Each threshold is a hypothesis with an exact binomial test, and they are tested in rising order,
as in Learn then Test (Angelopoulos et al., 2025). A sequence ends at its first failure. So that
an early error does not end all, several sequences share the level, and one that reaches the
next hands its share on (Wiens, 2003).
"""

import math
from itertools import pairwise

import numpy as np
from scipy import special

from ordstat.interval_rules.calibration import CalibrationRows
from ordstat.system.arrays import Floats, Ints

_SHARE_OF_BEST_START = 0.75  # of the level


def fewest_rows(error: float, confidence: float) -> int:
    """Count the rows that show the error rate if none of them is wrong."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-error) - 1e-9)


def tie_groups(risks: Floats) -> tuple[Floats, Ints]:
    """Return the distinct risks in rising order, and each row's place among them."""
    unit = 2.0 ** math.ceil(math.log2(max(risks.max(), 1e-300)))
    distinct, places = np.unique((risks / unit).round(12), return_inverse=True)
    return distinct * unit, places


def safe_threshold(
    rows: CalibrationRows,
    risks: Floats,
    is_wrong: Floats,
    chances: Floats,
    error: float,
    confidence: float,
) -> float:
    """`chances` are the model's own of each error. With no safe threshold, it is -inf."""
    distinct, places = tie_groups(risks)
    counts, errors, expected = (
        np.bincount(places, rows.weights * each).cumsum()
        for each in (1, is_wrong, chances)
    )
    n_safe = _n_safe(counts, errors, expected, error, confidence)
    if n_safe and rows.clusters is not None:
        # The rows that passed may have done so by luck, so all the rows have a say too.
        kept = np.flatnonzero(places < n_safe)
        effect = max(
            rows.design_effect(is_wrong), rows.take(kept).design_effect(is_wrong[kept])
        )
        effect *= _for_few_clusters(rows.n_clusters, confidence)
        effective = counts / effect, errors / effect, expected / effect
        n_safe = min(n_safe, _n_safe(*effective, error, confidence))
    return float(distinct[n_safe - 1]) if n_safe else -math.inf


def _for_few_clusters(n_clusters: int, confidence: float) -> float:
    """Korn and Graubard's (1998) allowance for the error in the design effect itself."""
    level = max(confidence, 0.6)
    return (
        float(special.stdtrit(max(n_clusters - 1, 1), level) / special.ndtri(level))
        ** 2
    )


def _n_safe(
    counts: Floats, errors: Floats, expected: Floats, error: float, confidence: float
) -> int:
    """Count the thresholds up to the highest that passes. The arguments are running totals."""
    p_values = special.betainc((counts - errors).clip(min=1e-12), errors + 1, 1 - error)
    shares = _starts(counts, expected, error, confidence)
    n_safe, level = 0, 0.0
    for start, end in pairwise([*np.flatnonzero(shares), len(counts)]):
        level += shares[start] * (1 - confidence)
        n_passed = int(np.append(p_values[start:end] > level, True).argmax())
        if n_passed:
            n_safe = start + n_passed
        if start + n_passed < end:
            level = 0.0
    return int(n_safe)


def _starts(
    counts: Floats, expected: Floats, error: float, confidence: float
) -> Floats:
    """Share out the level among the thresholds at which sequences start. No rank is read.

    Most goes where the model expects the clearest pass. In case it is wrong, the rest goes to
    all the rows, to half of them, to a quarter and so on.
    """
    fewest, shares = fewest_rows(error, confidence), np.zeros(len(counts))
    n_halvings = max(math.ceil(math.log2(counts[-1] / (1.5 * fewest))), 1)
    halves = counts.searchsorted(counts[-1] / 2.0 ** np.arange(n_halvings))
    np.add.at(shares, halves, 1 / n_halvings)
    margins = (counts >= fewest) * (error * counts - expected) / np.sqrt(counts)
    if margins.max() > 0:
        shares *= 1 - _SHARE_OF_BEST_START
        shares[margins.argmax()] += _SHARE_OF_BEST_START
    return shares
