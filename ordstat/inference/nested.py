"""Testing a model against a smaller one inside it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ordstat.errors import ConvergenceWarning, CrossingWarning, OrdstatWarning
from ordstat.inference.estimates import Estimates
from ordstat.models.numerics.spans import Restriction, not_nested
from ordstat.models.random_effects import HasRandomEffects
from ordstat.variance.joint import JointTest

UNCONFIRMED = (
    "ordstat could not confirm that the models are nested, "
    "and the test holds only if they are"
)
REMEDY = "; try fewer scale terms, or another link"
_NO_GAIN_BELOW = 1e-7
_QUADRATURE_ERROR = 0.02  # of log-likelihood, between two fits with enough nodes
_LOWER_BY = 1e-4  # of log-likelihood; a separated fit stops a little short


def nested_test(small: Estimates, large: Estimates) -> JointTest:
    """By the likelihood ratio where that is valid, else by Wald's test in `large`."""
    if small.model.nesting_key != large.model.nesting_key:
        raise not_nested(
            f"one is {small.model.title} and the other {large.model.title}"
        )
    if small.rows.design.random and not large.rows.design.random:
        raise not_nested("the smaller has a random term that the larger lacks")
    small, large = approximated_alike(small.centred, large.centred), large.centred
    inner, outer = small.predictor, large.predictor
    inside = outer.restriction(large.rows, inner, small.rows)
    df = max(outer.n_identified(large.rows) - inner.n_identified(small.rows), 0)
    kind = "Wald" if large.variance.why_wald else "LR"
    if not df or large.variance.is_withheld:
        return JointTest(np.nan, df, kind)
    meet = [_has(each, CrossingWarning) for each in (small, large)]
    caveats = {
        "two thresholds meet for some rows, so the test is approximate": any(meet),
        UNCONFIRMED: not inside.is_certain,
        "the degrees of freedom leave out parameters that no data could tell apart": (
            df != outer.n_free - inner.n_free
        ),
    }
    caveat = "; ".join(compress(caveats, caveats.values()))
    if kind == "Wald":
        if inside.is_on_boundary:
            return JointTest(
                np.nan, df, kind, "a variance has no test that can be pooled"
            )
        if meet == [False, True]:
            return JointTest(
                np.nan, df, kind, "the larger model's thresholds would cross"
            )
        gaps = inside.rows @ outer.values - inside.constants
        test = large.variance.joint(gaps, inside.rows)
        return replace(test, df=df, caveat=test.caveat or caveat)
    if _has(small, ConvergenceWarning) or _has(large, ConvergenceWarning):
        return JointTest(np.nan, df, kind, "a fit did not converge")
    gain = large.log_likelihood - small.log_likelihood
    slack = _QUADRATURE_ERROR if large.rows.design.random else _LOWER_BY
    if gain < -slack - 1e-10 * abs(small.log_likelihood):
        reason = (
            "the larger model fits worse than the smaller, so it is at a local maximum "
            f"or does not contain the smaller{REMEDY}"
        )
        return JointTest(np.nan, df, kind, reason)
    test = JointTest(2 * max(gain, 0.0), df, kind, caveat)
    return _for_mixed(test, inside, large) if large.rows.design.random else test


def approximated_alike(small: Estimates, large: Estimates) -> Estimates:
    """The smaller fit, with the larger's nodes unless both have enough.

    Otherwise the difference between two approximations would count as evidence.
    """
    inner, outer = small.predictor, large.predictor
    if not (
        isinstance(inner, HasRandomEffects) and isinstance(outer, HasRandomEffects)
    ):
        return small
    if (
        large.members
        or inner.nodes == outer.nodes
        or (inner.is_settled and outer.is_settled)
    ):
        return small
    # This refuses a fit that is not nested, whose terms might not take the nodes.
    outer.restriction(large.rows, inner, small.rows)
    model = small.model.with_options({"quadrature": outer.nodes})
    return replace(small, model=model).refit(small.rows)


def _for_mixed(test: JointTest, inside: Restriction, large: Estimates) -> JointTest:
    """Allow for few groups in the fixed terms, and for a variance's boundary at zero."""
    variance, statistic = large.variance, test.statistic

    def tail(df: float) -> float:
        if not df:
            return float(statistic < _NO_GAIN_BELOW)
        return variance.reference.ratio_p_value(
            variance.covariance, inside.rows, statistic, df
        )

    if not inside.is_on_boundary:
        return replace(test, small_sample_p=tail(test.df))
    # Stram and Lee's (1994) mixture is exact for one variance, and safe for several.
    mixture = (
        "the p-value has the boundary correction, since a variance cannot be negative: it "
        f"averages those on {test.df - 1:g} and {test.df:g} df"
    )
    caveat = "; ".join(filter(None, [test.caveat, mixture]))
    p_value = (tail(test.df - 1) + tail(test.df)) / 2
    return replace(test, small_sample_p=p_value, caveat=caveat)


def _has(fitted: Estimates, kind: type[OrdstatWarning]) -> bool:
    return any(isinstance(problem, kind) for problem in fitted.predictor.problems)
