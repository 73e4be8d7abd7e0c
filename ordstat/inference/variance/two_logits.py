"""The difference of two modelled shares, whose logits are nearer to normal than it is.

A rare share's error grows with the share, so a symmetric interval would miss on one side. This
one is the difference's range over the logits' Wald ellipse, and it holds 0 when their test does.
"""

import numpy as np
from scipy import special

from ordstat.inference.variance.variance import Wald
from ordstat.system.arrays import Floats

_ANGLES = np.linspace(0, 2 * np.pi, 721)[:, None]


@np.errstate(all="ignore")
def by_logits(
    plain: Wald, shares: Floats, errors: Floats, df: Floats | None, alpha: float
) -> Wald:
    """Redo the `plain` tests of the second row of `shares` less the first.

    `errors` has a row for each share's logit and one for their gap, whose `df` these are. A share
    of 0 or 1 keeps its plain test.
    """
    (first, second), (of_first, of_second, of_gap) = special.logit(shares), errors
    gap = Wald.of(second - first, of_gap, of_gap, df, alpha)
    radius = (gap.conf_high - gap.estimate) / of_gap
    along = (of_second**2 - of_first**2 - of_gap**2) / (2 * of_gap)
    across = np.sqrt((of_first**2 - along**2).clip(min=0))
    firsts = first + radius * (along * np.cos(_ANGLES) + across * np.sin(_ANGLES))
    gaps = gap.estimate + radius * of_gap * np.cos(_ANGLES)
    differences = special.expit(firsts + gaps) - special.expit(firsts)
    is_redone = np.isfinite(gap.statistic + differences.sum(axis=0))
    return Wald(
        plain.estimate,
        plain.std_error,
        np.where(is_redone, gap.statistic, plain.statistic),
        np.where(is_redone, gap.p_value, plain.p_value),
        np.where(is_redone, differences.min(axis=0), plain.conf_low),
        np.where(is_redone, differences.max(axis=0), plain.conf_high),
        plain.df
        if df is None or plain.df is None
        else np.where(is_redone, df, plain.df),
    )
