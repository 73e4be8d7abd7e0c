import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import RandomForestRegressor

import ordstat
from ordstat.models import Ensemble
from ordstat.models.cells import DistinctRows
from ordstat.models.ensemble.forest import forest_shares, grow_forest
from ordstat.models.ensemble.model import share_corrections
from ordstat.models.ensemble.views import NormalScores
from tests.support import proportional_odds


def test_the_trees_as_arrays_predict_what_scikit_learn_does(data):
    cells = DistinctRows.of(
        data[["x", "z", "u"]].to_numpy(), data.y.to_numpy() - 1, np.ones(300)
    )
    theirs = RandomForestRegressor(
        100, min_samples_leaf=3, max_features=1 / 3, random_state=4
    )
    theirs.fit(cells.x, cells.ranks[:, None] <= np.arange(4))
    new = np.random.default_rng(0).normal(size=(200, 3))
    assert_allclose(
        forest_shares(grow_forest(cells, 4), new).cumsum(axis=1),
        theirs.predict(new),
        atol=1e-12,
    )


def test_normal_scores_are_those_of_the_mid_ranks():
    x = np.random.default_rng(0).poisson(3, (200, 1)).astype(float)
    scores = NormalScores.of(DistinctRows.of(x, np.zeros(200, int), np.ones(200)))
    expected = stats.zscore(stats.norm.ppf((stats.rankdata(x) - 0.5) / 200))
    assert_allclose(scores(x)[:, 0], expected)


def test_shares_are_shrunk_only_where_the_counts_allow():
    even = np.array([26.0, 33, 28, 35, 28])
    assert_allclose(even * share_corrections(even), 30, atol=0.6)
    assert_allclose(share_corrections(np.array([20.0, 60, 150, 70])), 1, atol=0.1)


@pytest.mark.slow
def test_beats_proportional_odds_on_a_curve_and_keeps_up_on_its_own_ground():
    def f1(model, formula, frame):
        return ordstat.fit(formula, frame[:200], model).score(frame[200:])["f1"]

    data = proportional_odds(5200)
    assert (
        f1("ensemble", "y ~ x + z + u", data)
        > f1("logit", "y ~ x + z + u", data) - 0.015
    )
    data["y"] = np.digitize(data.x * data.z + data.u / 4, [-0.4, 0, 0.4])
    assert (
        f1(Ensemble(shrink_shares=False), "y ~ x + z", data)
        > f1("logit", "y ~ x + z", data) + 0.15
    )


def test_noise_warns():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"y": rng.integers(3, size=90), "x": rng.normal(size=90)})
    with pytest.warns(ordstat.OrdstatWarning, match="ensemble is no better"):
        ordstat.fit("y ~ x", noise, "ensemble")
