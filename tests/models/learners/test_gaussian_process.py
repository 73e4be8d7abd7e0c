import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from sklearn.gaussian_process.kernels import RBF, Matern

import ordstat
from ordstat.models import GaussianProcess
from ordstat.models.learners.distinct_rows import DistinctRows
from ordstat.models.learners.gaussian_process import (
    KERNELS,
    Evidence,
    Hyperparameters,
    Laplace,
    Process,
)
from tests.support import assert_close, flat, proportional_odds

SMALL = proportional_odds(40, 4)
X, RANKS = SMALL[["x", "z", "u"]].to_numpy(), SMALL["y"].to_numpy() - 1


def wavy(n, seed=0):
    """The ranks follow a curve in x; z is noise."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-3, 3, (2, n))
    y = np.searchsorted([-2, 0, 2], 3 * np.sin(2 * x) + rng.normal(size=n))
    return pd.DataFrame({"y": y, "x": x, "z": z})


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_lengths", [1, 3])
@pytest.mark.parametrize("n_anchors", [40, 9])
def test_gradient_matches_finite_differences(kernel, n_lengths, n_anchors):
    rng = np.random.default_rng(0)
    rows = DistinctRows(X, RANKS, rng.uniform(0.5, 3, 40))
    evidence = Evidence(kernel, rows, X[:n_anchors], n_lengths)
    at = evidence.start() + rng.normal(0, 0.3, n_lengths + 4)
    at[0] += n_lengths - 1  # so that the prior on the amplitude is in play too
    steps = 1e-3 * np.eye(len(at))
    numeric = [
        (evidence.loss(at + h)[0] - evidence.loss(at - h)[0]) / 2e-3 for h in steps
    ]
    assert_close(evidence.loss(at)[1], numeric, atol=5e-6)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("rbf", RBF([1, 2, 0.7])),
        ("matern32", Matern([1, 2, 0.7], nu=1.5)),
        ("matern52", Matern([1, 2, 0.7], nu=2.5)),
    ],
)
def test_equals_the_textbook_formulas(name, kernel):
    """The mode by a general optimiser; the evidence and predictions from dense matrices."""
    cuts, new = (
        np.array([-np.inf, -1, 0.2, 1.5, np.inf]),
        np.random.default_rng(1).normal(size=(5, 3)),
    )
    k, across = 4 * kernel(X), 4 * kernel(new, X)
    root = np.linalg.cholesky(k)

    def log_p(f):
        return np.log(special.ndtr(cuts[RANKS + 1] - f) - special.ndtr(cuts[RANKS] - f))

    best = optimize.minimize(
        lambda u: u @ u / 2 - log_p(root @ u).sum(),
        np.zeros(40),
        jac="3-point",
        tol=1e-8,
    )
    f = root @ best.x
    w = (2 * log_p(f) - log_p(f + 1e-3) - log_p(f - 1e-3)) / 1e-6
    hyper = Hyperparameters(2.0, np.array([1, 2, 0.7]), cuts[1:-1])
    found = Laplace(name, hyper, DistinctRows(X, RANKS, np.ones(40)), X)
    assert found.log_evidence == pytest.approx(
        -best.fun - np.linalg.slogdet(np.eye(40) + k * w)[1] / 2, abs=1e-4
    )
    variance = 4 - np.diag(across @ np.linalg.solve(k + np.diag(1 / w), across.T))
    assert_close(
        found.posterior.latent(new),
        [across @ np.linalg.solve(k, f), variance],
        atol=1e-4,
    )


def test_it_follows_a_curve_and_is_unsure_far_from_the_data():
    fit, test = ordstat.fit("y ~ x", wavy(200), "gp"), wavy(2000, seed=1)
    cuts = np.array([-np.inf, -2, 0, 2, np.inf])
    latent = 3 * np.sin(2 * test.x)
    ideal = -np.log(
        stats.norm.cdf(cuts[test.y + 1] - latent)
        - stats.norm.cdf(cuts[test.y] - latent)
    ).mean()
    assert fit.score(test)["log_loss"] < ideal + 0.06
    assert (fit.predict_proba({"x": 50}, extrapolate=True) > 0.1).all(axis=None)


def test_separate_lengths_find_the_relevant_predictor():
    fit = ordstat.fit(
        "y ~ z + x", wavy(120), GaussianProcess("matern52", separate_lengths=True)
    )
    relevance = (
        fit.summary(wavy(20, seed=1))
        .tables[0]
        .to_frame()
        .set_index("Kernel")["Relevance"]
    )
    assert relevance["x"] > 0.8


def test_inducing_points_are_announced_and_cost_little():
    training, test = wavy(400), wavy(1000, seed=1)
    exact = ordstat.fit("y ~ x", training, "gp")
    sparse = exact.update(model=GaussianProcess(max_exact=100, inducing=40))
    assert_close(sparse.predict_proba(test), exact.predict_proba(test), atol=0.01)
    assert "40 inducing points stand in for 400" in flat(sparse.summary(test))
    assert "inducing" not in flat(exact.summary(test))


def test_a_search_on_a_sample_is_announced_and_one_on_all_the_rows_is_not():
    distinct = DistinctRows.of(X, RANKS, np.ones(len(X)))
    whole, sampled = (
        Process.fitted(GaussianProcess(), distinct, 0, n) for n in (40, 20)
    )
    assert not list(whole.approximations())
    assert "were chosen on 2" in next(sampled.approximations())


def test_a_fit_no_better_than_no_predictors_warns():
    with pytest.warns(ordstat.OrdstatWarning, match="no better than the model without"):
        ordstat.fit("y ~ z", wavy(100), "gp")


def test_stopping_early_warns():
    with pytest.warns(ordstat.errors.ConvergenceWarning, match="max_iter"):
        ordstat.fit("y ~ x + z", proportional_odds(100), GaussianProcess(max_iter=1))
