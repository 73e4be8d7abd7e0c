import numpy as np
import pytest
from sklearn.metrics import log_loss

from ordstat.data.ranks.bounds import Ranks
from ordstat.interval_rules.intervals import Intervals
from ordstat.interval_rules.scores import (
    count_floored,
    interval_scores,
    posterior_scores,
)


def scores_of(lower, upper, rank, beta=None):
    intervals = Intervals(np.array([lower - 1]), np.array([upper - 1]), np.ones(1))
    return {
        k: v[0]
        for k, v in interval_scores(intervals, np.array([rank - 1]), beta).items()
    }


@pytest.mark.parametrize(
    ("interval", "published"),
    [
        ((1, 3), [0.33, 1, 0.50, 0.71]),
        ((1, 2), [0.50, 1, 0.67, 0.83]),
        ((1, 1), [1, 1, 1, 1]),
        ((2, 4), [0, 0, 0, 0]),
    ],
)
def test_table_1_of_alonso_et_al(interval, published):
    scores = scores_of(*interval, rank=1, beta=2)
    assert [
        round(scores[m], 2) for m in ("precision", "recall", "f1", "f_beta")
    ] == published


def test_linear_loss_is_measured_from_the_centre():
    scores = scores_of(3, 4, rank=1)
    assert (scores["linear_loss"], scores["mean_size"]) == (2.5, 2)


def test_posterior_scores():
    rng = np.random.default_rng(0)
    proba, ranks = rng.dirichlet(np.ones(5), 40), np.arange(40) % 5
    scores = posterior_scores(proba, ranks)
    assert scores["log_loss"].mean() == pytest.approx(log_loss(ranks, proba))
    # The RPS is also E|X - y| - E|X - X'| / 2, for X and X' drawn from the forecast.
    distance = abs(np.subtract.outer(np.arange(5), np.arange(5)))
    energy = (proba * distance[ranks]).sum(1) - np.einsum(
        "ni,ij,nj->n", proba, distance, proba
    ) / 2
    assert scores["rps"] == pytest.approx(energy)


def test_log_loss_has_a_floor_and_counts_it():
    proba, ranks = np.array([[1.0, 0.0], [0.5, 0.5]]), np.array([1, 1])
    assert posterior_scores(proba, ranks)["log_loss"][0] == pytest.approx(
        -np.log(1e-15)
    )
    assert count_floored(proba, Ranks.exactly(ranks), np.array([3.0, 5.0])) == 3
