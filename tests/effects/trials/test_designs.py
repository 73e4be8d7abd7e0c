"""A trial's effects under clusters, surveys, imputation and random terms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from statsmodels.api import OLS

import ordstat
from tests.effects.trials.tables import GAPS, PLAIN_GAPS
from tests.support import (
    assert_close,
    assert_same_table,
    flat,
    grouped,
    two_arms,
    with_gaps,
)

NUMBERS = ["estimate", "std_error", "control", "treated"]
ARMS = ["control", "treated"]
# Of the five measures after the odds ratio, the last two have no value in each arm.
NO_ARMS = np.outer(np.arange(5) >= 3, np.isin(NUMBERS, ARMS))


def effects(fit, at_least=3, **options):
    table = fit.treatment_effects("arm", at_least=at_least, **options)
    return table.to_frame().set_index("measure")


def visits(**options):
    return grouped(**options).assign(arm=lambda d: np.where(d.arm, "Drug", "Placebo"))


def test_equal_clusters_give_the_t_test_on_their_means():
    data = visits()
    found = effects(ordstat.fit("y ~ arm", data, cluster="id"))
    means = data.assign(risk=data.y >= 3, drug=data.arm == "Drug").groupby("id")
    means = means[["y", "risk", "drug"]].mean()
    columns = np.column_stack([np.ones(40), means.drug])
    for measure, name in (("risk_difference", "risk"), ("mean_difference", "y")):
        wanted = OLS(means[name].to_numpy(), columns).fit()
        assert_close(
            list(found.loc[measure, ["estimate", "std_error", "df"]]),
            [wanted.params[1], wanted.bse[1], 38],
        )
    assert found.p_value["mean_difference"] == pytest.approx(wanted.pvalues[1])


def test_copies_of_a_patient_add_no_precision():
    data = two_arms(120).assign(id=range(120))
    once = effects(ordstat.fit("y ~ arm + x", data)).drop("odds_ratio")
    copies = ordstat.fit("y ~ arm + x", pd.concat([data] * 4, ignore_index=True))
    found = effects(copies.robust("id")).drop("odds_ratio")
    assert_close(found[NUMBERS], once[NUMBERS], rtol=1e-5, missing=NO_ARMS)
    ends = ["conf_low", "conf_high"]
    assert_close(found[ends], once[ends], rtol=0.02, atol=0.004)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ arm + x", {"cluster": "id"}), ("y ~ arm + x + (1 | id)", {})],
)
def test_patients_are_counted_and_not_their_visits(formula, options):
    fit = ordstat.fit(formula, visits()[3:], **options)
    for table in (fit.treatment_effects("arm"), fit.subgroups("arm", "t")):
        assert "Drug against Placebo" in table.title
    text = flat(fit.treatment_effects("arm"))
    assert "N = 20 (Placebo) and 20 (Drug)" in text
    assert "197 observations" in text


def test_the_sites_of_a_trial_are_not_taken_for_its_patients():
    table = ordstat.fit("y ~ arm", two_arms(), cluster="site").treatment_effects("arm")
    assert "117 (control) and 123 (drug)" in flat(table)
    assert "N = 24" not in flat(table)


def test_a_survey_gives_the_weighted_shares_and_their_linearised_error():
    data = two_arms().eval("stratum = site % 3")
    design = ordstat.Survey("w", strata="stratum", clusters="site")
    found = effects(ordstat.fit("y ~ arm", data, survey=design)).loc["risk_difference"]
    weights = data.w / data.w.groupby(data.arm).transform("sum")
    shares = (weights * (data.y >= 3)).groupby(data.arm).sum()
    signs = np.where(data.arm == "drug", 1, -1)
    scores = signs * weights * ((data.y >= 3) - data.arm.map(shares))
    totals = scores.groupby([data.stratum, data.site]).sum()
    error = np.sqrt(8 * totals.groupby("stratum").var().sum())
    assert_close(list(found[ARMS]), shares)
    assert found.std_error == pytest.approx(error, rel=0.01)
    assert found.events_treated == ((data.y >= 3) & (data.arm == "drug")).sum()


def test_the_scale_of_sampling_weights_does_not_matter():
    data = two_arms()
    fits = (
        ordstat.fit("y ~ arm + x", data.assign(w=k * data.w), sampling_weights="w")
        for k in (1, 5000)
    )
    assert_same_table(*map(effects, fits), rtol=1e-6, missing=GAPS)


def test_imputations_are_pooled_by_rubins_rules():
    tables = ordstat.impute(with_gaps(two_arms()[["y", "arm", "x"]], "y", "x"), 5)
    found = effects(ordstat.fit("y ~ arm", tables))
    for measure, least in (("risk_difference", 3), ("mean_difference", None)):
        by_arm = [
            (each.y >= least if least else each.y).astype(float).groupby(each.arm)
            for each in tables
        ]
        gaps = [arms.mean().diff().iloc[1] for arms in by_arm]
        within = np.mean([(arms.sem() ** 2).sum() for arms in by_arm])
        assert_close(
            list(found.loc[measure, ["estimate", "std_error"]]),
            [np.mean(gaps), np.sqrt(within + 1.2 * np.var(gaps, ddof=1))],
        )


def test_imputed_outcomes_are_not_passed_off_as_observed():
    data = with_gaps(two_arms()[["y", "arm", "x"]], "y")
    table = ordstat.fit("y ~ arm + x", ordstat.impute(data, 3)).treatment_effects(
        "arm", at_least=3
    )
    assert "the mean n/N, over the completed tables" in flat(table)
    assert "observed n/N" not in flat(table)


def test_with_random_terms_the_arm_has_its_own_effect_at_each_threshold():
    rng, data = np.random.default_rng(0), grouped(300, 4)
    latent = data.x + rng.normal(size=300)[data.id] + rng.logistic(size=1200)
    ranks = [np.searchsorted(c, latent) for c in ([-2.4, -0.4, 1.1], [-1.4, -0.9, 0])]
    data["y"] = np.choose(data.arm, ranks)
    truth = np.mean(ranks[1] >= 1) - np.mean(ranks[0] >= 1)
    fit = ordstat.fit("y ~ arm + x + (1 | id)", data)
    found = effects(fit, 1)
    survival = found.loc["risk_difference"]
    assert survival.conf_low < truth < survival.conf_high < 0
    assert effects(fit, 1, method="model").estimate["risk_difference"] > 0
    freed = effects(fit.update(nominal="~ arm"), 1, method="model")
    assert_close(found[NUMBERS][1:], freed[NUMBERS], rtol=1e-4, missing=NO_ARMS)
    assert found.estimate["odds_ratio"] == pytest.approx(np.exp(fit.params["arm"]))
    text = flat(fit.treatment_effects("arm"))
    assert "its own effect at each threshold. It still assumes" in text
    assert "random effects are normal" in text


@pytest.mark.parametrize("terms", ["arm + x", "arm + x + (1 | site)"])
def test_an_arm_without_events_has_a_risk_of_zero_and_an_interval(terms):
    data = two_arms()
    data["y"] = data.y.where(data.arm == "drug", data.y.clip(upper=3))
    found = effects(ordstat.fit(f"y ~ {terms}", data), 4)
    difference, ratio = found.loc["risk_difference"], found.loc["risk_ratio"]
    assert (ratio.events_control, ratio.control, ratio.estimate) == (0, 0, np.inf)
    assert 1 < ratio.conf_low < 20
    assert 0.1 < difference.conf_low < 31 / 123 < difference.conf_high < 0.4


def test_at_one_visit_the_risks_are_that_visits_shares():
    data = visits()
    fit = ordstat.fit("y ~ arm + factor(t)", data, cluster="id")
    last = data[data.t == 4]
    shares = (last.y >= 3).groupby(last.arm).mean()[["Placebo", "Drug"]]
    for found in (effects(fit, at={"t": 4}), effects(fit, by="t").query("t == 4")):
        risk = found.loc["risk_difference"]
        assert_close(list(risk[ARMS]), shares)
        assert (risk.n_control, risk.n_treated) == (20, 20)


def test_at_a_value_that_nobody_has_the_arms_effect_is_freed():
    fit, at = ordstat.fit("y ~ arm + x", two_arms()), {"x": 1}
    rows = pd.DataFrame({"arm": ["control", "drug"], "x": 1})
    risks = (
        fit.update(nominal="~ arm").predict_proba(rows).to_numpy()[:, 2:].sum(axis=1)
    )
    assert_close(list(effects(fit, at=at).loc["risk_ratio", ARMS]), risks, rtol=1e-5)
    assert "n/N" not in flat(fit.treatment_effects("arm", at_least=3, at=at))
    with pytest.raises(ordstat.OrdstatError, match='pass method="model"'):
        effects(fit.update(model=ordstat.models.Cumulative(penalty=1)), at=at)


def test_a_freed_arm_keeps_the_scale_that_weakens_the_other_slopes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": np.arange(8000) % 2, "x": rng.normal(size=8000)})
    latent = 1.5 * data.x + 2.0**data.arm * rng.logistic(size=len(data))
    data["y"] = 1 + np.searchsorted([-1, 0.5, 2], latent)
    fit = ordstat.fit("y ~ arm + x", data, scale="~ arm")
    risk = effects(fit, at={"x": 2}).loc["risk_difference"]
    truth = special.expit(2.5 / 2) - special.expit(2.5)
    assert abs(risk.estimate - truth) < 3 * risk.std_error < 0.05


@pytest.mark.parametrize("terms", ["arm * x", "arm + x"])
def test_a_freed_arm_loses_a_scale_that_the_other_slopes_cannot_determine(terms):
    data = two_arms()
    # No scale can turn a slope's sign.
    data["x"] *= np.where(data.arm == "drug", 1, -1)
    fit, at = ordstat.fit(f"y ~ {terms}", data), {"x": 1}
    found = effects(fit.update(scale="~ arm"), at=at).loc["risk_difference", NUMBERS]
    expected = effects(fit, at=at).loc["risk_difference", NUMBERS]
    assert_close(list(found), list(expected), rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("arm + x", {}),
        ("arm + x", {"weights": "n"}),
        ("arm + x", {"cluster": "site", "subset": "g != 'a'"}),
        ("arm + x", {"survey": ordstat.Survey("w", clusters="site")}),
        ("arm + x + (1 | site)", {}),
    ],
    ids=["plain", "counts", "clusters", "survey", "mixed"],
)
def test_a_loaded_fit_gives_the_same_effects_with_dropouts(terms, options, tmp_path):
    fit = ordstat.fit(f"y ~ {terms}", with_gaps(two_arms(), "y"), **options)
    fit.save(tmp_path / "model", rows=True)
    loaded = ordstat.load(tmp_path / "model")
    is_plain = "|" not in terms and set(options) <= {"weights"}
    assert_same_table(
        effects(loaded),
        effects(fit),
        rtol=1e-6,
        missing=PLAIN_GAPS if is_plain else GAPS,
    )
    assert str(loaded.treatment_effects("arm")) == str(fit.treatment_effects("arm"))


def test_frequencies_equal_expanded_rows_with_dropouts():
    data = with_gaps(two_arms(), "y")
    whole = data.loc[data.index.repeat(data.n)].reset_index(drop=True)
    assert_same_table(
        effects(ordstat.fit("y ~ arm + x", data, weights="n")),
        effects(ordstat.fit("y ~ arm + x", whole)),
        rtol=1e-6,
        missing=PLAIN_GAPS,
    )


@pytest.mark.parametrize(
    ("visit", "has_rows"),
    [({"by": "t"}, True), ({"at": {"t": 2}}, True), ({"at": {"t": 2}}, False)],
    ids=["by", "at", "at, without rows for missed visits"],
)
def test_with_random_terms_the_risks_are_those_of_all_the_patients(visit, has_rows):
    """Those who are sicker at baseline drop out, so the visits that remain look too good."""
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    x, own = rng.normal(size=(2, 200))[:, patient]
    data = pd.DataFrame(
        {"id": patient, "x": x, "arm": patient % 2, "t": [0, 1, 2] * 200}
    )
    latent = 1.5 * x + data.arm + own + rng.logistic(size=600)
    is_missed = (data.t > 0) & (x < 0) & (rng.random(200)[patient] < 0.8)
    data["y"] = pd.Series(np.digitize(latent, [-1, 0, 1])).mask(is_missed)
    fit = ordstat.fit("y ~ arm + t + x + (1 | id)", data if has_rows else data.dropna())
    freed, last = fit.update(nominal="~ arm"), data[data.t == 2]

    def risks(rows):
        arms = (
            freed.predict_proba(rows.assign(arm=a), random="marginal") for a in (0, 1)
        )
        return np.array([each.iloc[:, 2:].sum(axis=1).mean() for each in arms])

    found = effects(fit, 2, **visit).query("t == 2").loc["risk_ratio"]
    assert_close(list(found[ARMS]), risks(last), rtol=1e-4)
    assert (risks(last.dropna()) > risks(last) + 0.05).all()
    assert found.n_control + found.n_treated == last.y.count()


def test_an_odds_ratio_that_the_visits_share_is_said_to_be_shared():
    fit = ordstat.fit("y ~ arm + t", visits(), cluster="id")
    words = "one odds ratio for all values of t"
    assert words in flat(fit.treatment_effects("arm", by="t"))
    assert words not in flat(fit.update("y ~ arm * t").treatment_effects("arm", by="t"))


def test_a_random_slope_of_the_arm_lets_the_arms_differ():
    fit = ordstat.fit("y ~ arm + x + (1 + arm | site)", two_arms())
    assert "the random effects are normal." in flat(fit.treatment_effects("arm"))
