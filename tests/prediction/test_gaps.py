"""Predicting and scoring rows that lack predictors, from a fit with ``impute=``."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ordstat
from ordstat import Impute
from ordstat.errors import UnsupportedError
from tests.internals import distribution_of
from tests.storage.test_privacy import numbers_in, text_of
from tests.support import (
    assert_close,
    assert_same_table,
    flat,
    said,
    two_arms,
    with_gaps,
)

FORMULA = "y ~ arm + x + g"
QUICK = Impute(2, iterations=2)
CUTS = np.array([-2, 0, 2])


@pytest.fixture(scope="module")
def holed():
    return with_gaps(two_arms(), "x", "g", "y", share=0.2)


@pytest.fixture(scope="module")
def fit(holed):
    return ordstat.fit(FORMULA, holed, impute=QUICK)


def population(n, rng, z=None):
    z = rng.normal(size=n) if z is None else np.full(n, z)
    x = np.exp(0.6 * z + 0.8 * rng.normal(size=n))
    g = np.where(rng.random(n) < special.expit(z), "b", "a")
    latent = 2 * np.log(x) + 1.5 * (g == "b") - 0.5 * z
    y = CUTS.searchsorted(latent + rng.logistic(size=n))
    return pd.DataFrame({"z": z, "x": x, "g": g, "y": y})


def test_a_row_with_gaps_gets_the_true_distribution_given_what_it_has():
    rng = np.random.default_rng(0)
    fit = ordstat.fit(
        "y ~ log(x) + g + z", with_gaps(population(8000, rng), "x", "g"), impute=2
    )
    rows = population(400_000, rng, z=0.8)
    near = rows[abs(np.log(rows.x)) < 0.1]
    new = pd.DataFrame(
        {
            "z": [0.8, 0.8, 0.8, None],
            "x": [None, None, 1.0, None],
            "g": [None, "a", None, None],
        }
    )
    like = rows, rows[rows.g == "a"], near, population(100_000, rng)
    wanted = [each.y.value_counts(normalize=True).sort_index() for each in like]
    assert_close(fit.predict_proba(new), wanted, atol=0.025)
    complete = population(2000, rng)
    sizes = [
        fit.predict(t).n_ranks.mean() for t in (complete, complete.assign(x=np.nan))
    ]
    assert sizes[1] > sizes[0] + 0.3


def test_a_rows_prediction_depends_on_nothing_but_its_predictors(holed, fit):
    together = fit.predict_proba(holed)
    assert_same_table(fit.predict_proba(), together)
    assert_same_table(fit.predict_proba(holed.drop(columns="y")[::-1])[::-1], together)
    for row in holed.index[holed.x.isna()][:3]:
        assert_close(fit.predict_proba(holed.loc[[row]]), together.loc[[row]])
    found = fit.probabilities(holed)
    assert_close(found.estimate, together.to_numpy().ravel())
    has_gaps = holed[["x", "g"]].isna().any(axis=1).repeat(4)
    assert found.std_error.isna().equals(has_gaps)


def test_a_saved_model_predicts_gaps_and_holds_no_donor(holed, tmp_path):
    data = holed.assign(
        town=[f"secret{row % 80}" if row % 2 else "city" for row in holed.index]
    )
    fit = ordstat.fit(
        f'{FORMULA} + I(town == "city")', data, impute=Impute(3, predictors="w")
    )
    fit.save(path := tmp_path / "model")
    assert not np.isin(data[["x", "w"]], numbers_in(path)).any()
    assert "secret" not in text_of(path)
    new = data.drop(columns=["w", "y"]).assign(town=["city", None, "elsewhere"] * 80)
    assert_same_table(ordstat.load(path).predict_proba(new), fit.predict_proba(new))
    assert str(ordstat.load(path, data=data).anova()) == str(fit.anova())


def test_a_rare_level_does_not_give_its_row_away():
    """The covariances are the same whatever that row's other values are."""
    found = []
    for x in (-1.0, 1.0):
        data = two_arms()
        data.loc[:1, ["g", "x"]] = [["rare", x], ["rare", -x]]
        data.loc[1, "g"] = "rarer"
        fit = said(lambda data=data: ordstat.fit("y ~ g + x", data, impute=2))[0]
        found.append(distribution_of(fit).covariance)
    assert_close(*found, atol=1e-12)


def test_a_missing_count_is_drawn_whole_and_an_impossible_value_not_at_all():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": rng.poisson(3, 1500), "b": rng.normal(size=1500)})
    data["a"] = data.b + rng.exponential(size=1500)
    data["y"] = 1 * (
        3 * (data.k == 3) + np.log(data.a - data.b) + rng.logistic(size=1500) > 1
    )
    fit = ordstat.fit(
        "y ~ I(k == 3) + log(a - b)", with_gaps(data, "k", "a", seed=1), impute=QUICK
    )
    without_k, without_a = (
        fit.predict_proba(data.assign(**{name: np.nan}))[1] for name in "ka"
    )
    assert without_k.mean() == pytest.approx(data.y.mean(), abs=0.025)
    assert without_a.between(0, 1).all()
    assert without_a[data.k == 3].min() > without_a[data.k != 3].max()


def test_a_dropped_row_may_have_a_level_that_the_fit_never_saw(holed):
    data = holed.copy()
    data.loc[0, ["g", "w"]] = "unseen", 0
    fit = ordstat.fit(FORMULA, data, sampling_weights="w", impute=QUICK)
    assert fit.predict().n_ranks.isna().tolist() == [True] + [False] * 239


def test_a_model_saved_with_its_rows_keeps_its_imputations(fit, tmp_path, monkeypatch):
    fit.save(path := tmp_path / "model", rows=True)
    monkeypatch.setattr("ordstat.analysis.imputing.warmed_up", None)
    loaded = ordstat.load(path)
    assert_same_table(loaded.margins("x").to_frame(), fit.margins("x").to_frame())
    assert loaded.imputations[1].equals(fit.imputations[1])


def test_nothing_of_the_test_rows_reaches_their_predictions(holed):
    """Changing their outcomes, their auxiliary values or each other changes nothing."""
    is_test = holed.index >= 160
    data = holed.dropna(subset="y").assign(
        later=lambda d: d.y, test=lambda d: d.index >= 160
    )
    changed = data.copy()
    changed.loc[changed.test, ["y", "later"]] = (
        5 - changed.loc[changed.test, ["y", "later"]]
    )
    changed.loc[changed.index >= 200, "x"] *= 3
    found = [
        ordstat.evaluate(
            FORMULA,
            each,
            impute=Impute(2, predictors="later"),
            scheme=ordstat.Holdout(test="test"),
        ).predictions.filter(like="p_")
        for each in (data, changed)
    ]
    assert len(found[0]) == holed.y[is_test].notna().sum()
    assert_same_table(found[0].loc[:199], found[1].loc[:199])


@pytest.mark.slow
def test_noise_looks_like_noise_however_much_is_imputed():
    rng = np.random.default_rng(0)
    noise = (
        pd.DataFrame(rng.normal(size=(300, 4)))
        .add_prefix("x")
        .assign(y=rng.integers(3, size=300))
    )
    fit = ordstat.fit(
        "y ~ .", with_gaps(noise, "x0", "x1", "x2", "x3", share=0.5), impute=5
    )
    assert ordstat.evaluate(fit).score["log_loss"] > np.log(3) - 0.005
    measures = fit.validate(resamples=30).to_frame().set_index("measure")
    assert measures.estimate["concordance"] == pytest.approx(0.5, abs=0.04)


@pytest.mark.slow
def test_every_way_of_scoring_uses_all_the_rows_with_an_outcome(holed, fit):
    count = holed.y.notna().sum()
    assert "10-fold cross-validated" in flat(fit.summary())
    assert f"Measured on {count} rows" in flat(fit.validate(resamples=20))
    assert fit.importance().to_frame().term[0] == "x"
    comparison = ordstat.compare({"all": fit, "without": fit.update(". ~ . - x")})
    assert comparison.tests.set_index("metric").difference["log_loss"] > 0.05
    new = with_gaps(two_arms(seed=1), "x", "g")
    assert "240 rows, held-out" in flat(fit.summary(new))
    assert "240 rows, held-out" in flat(fit.validate(new, resamples=20))
    assert fit.importance(new).to_frame().term[0] == "x"
    assert "apparent" in flat(fit.summary(holed))
    calibrated = fit.calibrate(new, ordstat.Coverage(0.9))
    later = with_gaps(two_arms(2000, seed=2), "x", "g")
    assert calibrated.score(later)["recall"] == pytest.approx(0.9, abs=0.04)
    assert_same_table(calibrated.tidy(), fit.tidy())
    assert (
        ordstat.evaluate(fit, scheme=ordstat.Holdout())
        .tested_fit.predict(new)
        .notna()
        .all(axis=None)
    )


def test_shifted_outcomes_cannot_be_scored(fit):
    shifted = fit.update(impute=Impute(2, delta=-1))
    assert "Cross-validation is left out" in flat(shifted.summary())
    with pytest.raises(UnsupportedError, match="without delta"):
        ordstat.evaluate(shifted)
