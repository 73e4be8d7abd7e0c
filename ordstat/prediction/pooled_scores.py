"""Scores that are no mean over rows, such as kappa, taken over all the test rows at once."""

from collections.abc import Sequence

import numpy as np

from ordstat.analysis.held_out import Predictions
from ordstat.data.ranks.bounds import Ranks
from ordstat.inference import agreement
from ordstat.interval_rules.rules import Point, Rule
from ordstat.interval_rules.scores import METRICS, REFERRAL_METRICS
from ordstat.system.arrays import Floats

POOLED_METRICS = ("error_rate", *agreement.MEASURES)
EVERY_METRIC = METRICS | REFERRAL_METRICS | agreement.MEASURES
SETTLED = (
    "Test on rows whose ranks have all been settled. Leaving out the others would keep only "
    "the easy ones."
)
"""The remedy wherever a measure has no meaning for a range of ranks."""


def single_rank_rule(rule: Rule) -> Point:
    """Return the rule by which a model grades when it must give one rank."""
    return rule if isinstance(rule, Point) else Point("mode")


def scores_by_row(metric: str, outcomes: Sequence[Predictions]) -> list[Floats]:
    """Return a value for each row of each outcome. Their mean is the score, and varies as it does.

    A score of each small fold by itself would be biased, or have no value.
    """
    weights = np.concatenate([each.weights for each in outcomes])
    if metric == "error_rate":
        scores = [each.rule.own_scores(each.proba, each.bounds) for each in outcomes]
        wrong = np.concatenate([each["wrong"] for each in scores])
        decided = 1 - np.concatenate([each["referred"] for each in scores])
        share = np.average(decided, weights=weights) or np.nan
        rate = np.average(wrong, weights=weights) / share
        values = rate + (wrong - rate * decided) / share
    else:
        graded = [
            single_rank_rule(each.rule).intervals(each.proba).lower for each in outcomes
        ]
        ranks, n_ranks = (
            Ranks.joined([each.bounds for each in outcomes]).exact(
                f'The metric "{metric}"', SETTLED + " Or choose another metric."
            ),
            outcomes[0].proba.shape[1],
        )
        values = agreement.measure_by_row(
            metric, ranks, np.concatenate(graded), weights, n_ranks
        )
    return np.split(
        values, np.cumsum([len(each.proba) for each in outcomes[:-1]], dtype=np.intp)
    )
