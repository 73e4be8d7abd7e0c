"""Intervals of probabilities, which stay between 0 and 1."""

import numpy as np

from ordstat.effects.differentiated import (
    Differentiated,
    Distributions,
    beyond_each,
    wald_of,
)
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.links import LINKS, Link
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS

COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


def interval_link(fitted: FittedModel) -> Link:
    """Return the scale of a cumulative probability's interval.

    It is the logit, as in R's ``clm``, but for a continuous outcome the link, as in ``orm``.
    """
    is_continuous = len(fitted.positions) > MANY_RANKS
    return LINKS[(is_continuous and fitted.predictor.latent_link) or "logit"]


def with_intervals(
    proba: Differentiated,
    variance: Variance | None,
    alpha: float,
    outcome: str,
    link: Link = LINKS["logit"],
) -> dict[str, Floats]:
    """Return tidy columns for every "rank", "at_most" or "at_least"."""
    up_to, beyond = proba.value.cumsum(axis=1)[:, :-1], beyond_each(proba.value)
    if outcome == "rank":
        rest = np.pad(up_to, ((0, 0), (1, 0))) + np.pad(beyond, ((0, 0), (0, 1)))
        up_to, beyond, link = proba.value, rest, LINKS["logit"]
    about_zero = wald_of(0 * up_to, proba.rows(), variance, alpha)
    return _in_range(up_to, beyond, about_zero, link, outcome == "at_least")


def at_thresholds(
    source: Distributions,
    cuts: Ints,
    variance: Variance | None,
    alpha: float,
    link: Link,
    *,
    is_beyond: bool = False,
) -> dict[str, Floats]:
    """Return tidy columns for the chances up to the `cuts` of each row, or else beyond them."""
    up_to, beyond = source.sides(cuts)
    own_alone = np.multiply.outer([0, 1, 0, 0], np.ones(cuts.shape))
    about_zero = wald_of(
        0 * up_to, source.gradient_near(cuts, own_alone), variance, alpha
    )
    return _in_range(up_to, beyond, about_zero, link, is_beyond)


@np.errstate(all="ignore")
def _in_range(
    p: Floats, rest: Floats, about_zero: Wald, link: Link, is_of_rest: bool
) -> dict[str, Floats]:
    """Set the interval of `p`, or else of the `rest`, on the scale of the link."""
    p, rest = p.ravel().clip(max=1), rest.ravel().clip(max=1)
    reach = about_zero.conf_high
    centre = np.where(p < rest, link.quantile(p), link.inverse_sf(rest))
    step = reach / np.exp(link.log_pdf(centre))
    estimate, ends = p, link.cdf(np.array([centre - step, centre + step]))
    if is_of_rest:
        estimate, ends = rest, link.sf(np.array([centre + step, centre - step]))
    low, high = np.where(~np.isfinite(centre) & ~np.isnan(reach), estimate, ends)
    return dict(zip(COLUMNS, (estimate, about_zero.std_error, low, high), strict=True))
