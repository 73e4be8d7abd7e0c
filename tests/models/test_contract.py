"""What every model in the registry, and any classifier, must do."""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import ordstat
from ordstat.models.base import Model, RankShares
from ordstat.models.registry import MODELS
from tests.support import assert_close, assert_identical, expanded, proportional_odds

FORMULA = "y ~ x + z + u + g"
ALL = {
    **MODELS,
    "logistic": LogisticRegression(),
    "forest": RandomForestClassifier(15, min_samples_leaf=10),
}
DATA = proportional_odds(200, 5)
NEW = proportional_odds(1000, 5, seed=1)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            name,
            marks=pytest.mark.slow if name in ("boosting", "ensemble", "svm") else (),
        )
        for name in ALL
    ],
)
def model(request):
    return ALL[request.param]


@pytest.fixture(scope="module")
def fit(model):
    return ordstat.fit(FORMULA, DATA, model)


def test_posteriors_are_valid_and_beat_no_predictors(fit):
    proba = fit.predict_proba(NEW)
    assert list(proba.columns) == [1, 2, 3, 4, 5]
    assert (proba >= 0).all(axis=None)
    assert_close(proba.sum(axis=1), 1)
    assert_identical(fit.predict(NEW), ordstat.decide(proba))
    null = fit.update(". ~ 1")
    assert_close(
        null.predict_proba(NEW).iloc[0], DATA.y.value_counts(True).sort_index()
    )
    assert fit.score(NEW)["rps"] < 0.9 * null.score(NEW)["rps"]


def test_absent_ranks_keep_their_columns(model):
    fit = ordstat.fit(FORMULA, DATA[DATA.y != 3], model, levels=range(7))
    proba = fit.predict_proba(DATA)
    assert (proba[[0, 3, 6]] == 0).all(axis=None)
    assert_close(proba.sum(axis=1), 1)


def test_two_ranks(model):
    fit = ordstat.fit("I(x + u / 2 > 0) ~ x + z", DATA, model)
    assert fit.levels == [False, True]
    assert fit.predict_proba()[True].corr(DATA.x) > 0.4


@pytest.mark.filterwarnings("ignore:.*learns them by heart")
def test_weights_equal_repeated_rows(model):
    table = DATA.assign(n=np.arange(len(DATA)) % 4)
    weighted = ordstat.fit(FORMULA, table, model, weights="n")
    repeated = ordstat.fit(FORMULA, expanded(table, "n"), model)
    assert weighted.nobs == repeated.nobs == 300
    assert_close(weighted.predict_proba(DATA), repeated.predict_proba(DATA), atol=1e-3)


def test_refitting_gives_the_same_answer(fit):
    assert_identical(fit.update().predict_proba(), fit.predict_proba())


def summary_of(fit):
    """A learner is slow to cross-validate, and test_capabilities.py does that once."""
    return str(fit.summary(None if hasattr(fit, "params") else NEW[:100]))


def test_summary_tidy_glance_and_augment(fit):
    text = summary_of(fit)
    assert max(map(len, text.splitlines())) <= 88
    assert ("10-fold cross-validated" if hasattr(fit, "params") else "held-out") in text
    assert "n/a" not in text
    tidy = fit.tidy()
    assert list(tidy) == [
        "term",
        "estimate",
        "std_error",
        "statistic",
        "p_value",
        "conf_low",
        "conf_high",
    ]
    assert (tidy.conf_low < tidy.conf_high).all()
    sizes = {"Multinomial logit model": 24}
    assert len(tidy) == (sizes.get(fit.model.title, 9) if hasattr(fit, "params") else 0)
    assert fit.glance()["nobs"].item() == 200
    assert fit.augment().shape == (200, 5 + 4 + 5)


def test_pickles(fit):
    restored = pickle.loads(pickle.dumps(fit))
    assert_identical(restored.predict_proba(DATA), fit.predict_proba(DATA))
    assert summary_of(restored) == summary_of(fit)


def test_a_model_from_outside_has_its_posteriors_checked():
    class Unscaled(RankShares):
        def predict_proba(self, design):
            return 2 * super().predict_proba(design)

    class Outside(Model):
        title = "Outside"

        def fit(self, training):
            return Unscaled(training)

    with pytest.raises(ordstat.OrdstatError, match="do not sum to one"):
        ordstat.fit("y ~ x", DATA, Outside()).predict()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("Cumulative", "firth"),
        ("GaussianProcess", "separate_lengths"),
        ("Ensemble", "shrink_shares"),
    ],
)
def test_a_word_is_not_taken_for_true(kind, name):
    with pytest.raises(ordstat.errors.OptionError, match=f"{name} must be True or"):
        getattr(ordstat.models, kind)(**{name: "no"})
