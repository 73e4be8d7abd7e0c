"""Testing a model against a smaller one inside it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ordstat.errors import ConvergenceWarning, CrossingWarning, OrdstatWarning
from ordstat.inference.estimates import Estimates
from ordstat.models.numerics.spans import not_nested
from ordstat.variance.variance import JointTest

UNCONFIRMED = (
    "ordstat could not confirm that the models are nested, "
    "and the test holds only if they are"
)
_LOWER_BY = 1e-4  # of log-likelihood; a separated fit stops a little short


def nested_test(small: Estimates, large: Estimates) -> JointTest:
    """By the likelihood ratio where that is valid, else by Wald's test in `large`."""
    if small.model.family != large.model.family:
        raise not_nested(
            f"one is {small.model.title} and the other {large.model.title}"
        )
    small, large = small.centred, large.centred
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
    if gain < -_LOWER_BY - 1e-10 * abs(small.log_likelihood):
        reason = (
            "the larger model fits worse than the smaller, so it is at a local maximum "
            "or does not contain the smaller; try fewer scale terms, or another link"
        )
        return JointTest(np.nan, df, kind, reason)
    return JointTest(2 * max(gain, 0.0), df, kind, caveat)


def _has(fitted: Estimates, kind: type[OrdstatWarning]) -> bool:
    return any(isinstance(problem, kind) for problem in fitted.predictor.problems)
