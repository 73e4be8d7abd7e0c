"""Reports of nominal and random terms in the other families, and under a penalty."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from ordstat.errors import UnsupportedError
from ordstat.models import Cumulative
from tests.support import assert_close, flat, proportional_odds, with_gaps

RATIOS = {
    "adjacent": "Adjacent-category odds ratio",
    "stopping": "Continuation odds ratio",
}


def repeated_visits():
    rng = np.random.default_rng(0)
    data = proportional_odds(240).assign(id=np.arange(240) // 6)
    latent = data["x"] + 1.5 * rng.normal(size=40)[data["id"]] + rng.logistic(size=240)
    return data.assign(
        arm=data["id"] % 2, y=1 + np.searchsorted([-1.2, 0, 1.2], latent)
    )


DATA = repeated_visits()


@pytest.fixture(scope="module", params=list(RATIOS))
def family(request):
    return request.param


@pytest.fixture(scope="module")
def mixed(family):
    return ordstat.fit("y ~ x + arm + (1 | id)", DATA, family)


@pytest.fixture(scope="module")
def penalised():
    model = Cumulative(penalty=2.0)
    return ordstat.fit(
        "y ~ x + arm + (1 | id)", DATA, model, nominal="~ by_cut(x, 'linear')"
    )


def test_nominal_test_frees_each_term_of_the_other_families(family):
    fit = ordstat.fit("y ~ x + g", DATA, family)
    gains = [fit.update(nominal=f"~ {term}").llf - fit.llf for term in ("x", "g")]
    tests = fit.nominal_test().to_frame()
    assert list(tests["df"]) == [2, 4]
    assert_close(tests["statistic"], 2 * np.array(gains))
    for check in (fit.brant, fit.plot_proportional_odds):
        with pytest.raises(UnsupportedError, match=r"Use nominal_test\(\)"):
            check()


def test_adjacent_nominal_effects_are_the_local_odds_ratios():
    fit = ordstat.fit("y ~ arm", DATA, "adjacent", nominal="~ arm")
    counts = pd.crosstab(DATA["arm"], DATA["y"]).to_numpy()
    odds = counts[:, 1:] / counts[:, :-1]
    lines = ordstat.table(fit).to_frame().query("part == 'nominal'")
    assert_close(lines["estimate"], odds[1] / odds[0])
    assert_close(fit.contrasts("arm").to_frame()["odds_ratio"], odds[1] / odds[0])
    assert "the ranks above it" not in flat(fit.summary())


def test_a_mixed_summary_names_the_ratio_of_its_family_and_has_no_icc(family, mixed):
    text = flat(mixed.summary())
    assert f"{RATIOS[family]}s are conditional on the group" in text
    assert "cross-validated by group" in text
    assert "intraclass" not in text
    assert list(mixed.variance_components(icc=True).to_frame()["kind"]) == ["sd"]


def test_margins_of_a_mixed_fit_are_changes_in_its_average_probabilities(mixed):
    averages = mixed.average_probabilities(at={"arm": [0, 1]}).to_frame()
    by_arm = averages["estimate"].to_numpy().reshape(2, -1)
    margins = mixed.margins("arm").to_frame()
    assert_close(margins["estimate"], by_arm[1] - by_arm[0], atol=1e-10)


def test_treatment_effects_of_a_mixed_fit_free_the_arm(mixed):
    effects = mixed.treatment_effects("arm", at_least=3).to_frame().set_index("measure")
    freed = mixed.update(nominal="~ arm").treatment_effects(
        "arm", at_least=3, method="model"
    )
    expected = freed.to_frame().set_index("measure")["estimate"]
    assert_close(effects.loc[expected.index, "estimate"], expected, atol=1e-6)
    assert effects.loc["odds_ratio", "estimate"] == pytest.approx(
        np.exp(mixed.params["arm"])
    )


def test_an_arm_that_never_has_the_top_rank_has_no_risk_of_it(mixed):
    data = DATA.assign(y=DATA["y"].mask((DATA["arm"] == 0) & (DATA["y"] == 4), 3))
    effects = mixed.update(data=data).treatment_effects("arm", at_least=4).to_frame()
    difference = effects.set_index("measure").loc["risk_difference"]
    observed = (data.loc[data["arm"] == 1, "y"] == 4).mean()
    assert difference["estimate"] == pytest.approx(observed, abs=0.05)
    assert 0 < difference["conf_low"] < observed < difference["conf_high"]


def test_mixed_fits_of_the_other_families_are_pooled(mixed):
    gapped = with_gaps(DATA, "x", share=0.1)
    tables = ordstat.impute(
        gapped, 2, formula=mixed.formula, model=mixed.model, iterations=1
    )
    pooled, members = mixed.update(data=tables), [mixed.update(data=t) for t in tables]
    assert_close(pooled.params, np.mean([each.params for each in members], axis=0))
    deviations = [each.variance_components().to_frame()["estimate"] for each in members]
    assert_close(
        pooled.variance_components().to_frame()["estimate"], np.mean(deviations)
    )


def test_a_penalty_withholds_the_intervals_of_variances_and_groups(penalised):
    at_zero = penalised.update(
        data=DATA.sort_values("y").assign(id=np.arange(240) % 40)
    )
    assert at_zero.variance_components().to_frame()["estimate"].item() == 0
    for fit in (penalised, at_zero):
        components = fit.variance_components(icc=True)
        assert components.to_frame()[["conf_low", "conf_high"]].isna().all(axis=None)
        assert "withheld" in flat(components)
        assert "profile" not in flat(components) + flat(ordstat.table(fit))
        assert "n/a" not in str(ordstat.table(fit))
    ax = penalised.plot_random_effects()
    assert ax.get_xlabel() == "Effect"
    assert all(start[0] == end[0] for start, end in ax.collections[0].get_segments())
    pyplot.close(ax.figure)


def test_a_penalty_withholds_the_tests_of_every_kind_of_term(penalised):
    tests = penalised.anova().to_frame()
    assert len(tests) == 4
    assert tests[["statistic", "p_value"]].isna().all(axis=None)
    with pytest.raises(UnsupportedError, match="would not hold their level"):
        penalised.nominal_test()


def test_a_penalised_mixed_fit_gives_treatment_effects_only_by_its_model(penalised):
    with pytest.raises(UnsupportedError, match="With random terms"):
        penalised.treatment_effects("arm")
    effects = penalised.treatment_effects("arm", method="model")
    assert effects.to_frame()["conf_low"].isna().all()
    assert "delta method" not in flat(effects)
