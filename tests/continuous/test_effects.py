"""Means, quantiles and chances of exceeding a value, for an outcome with many values."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import ordstat
from ordstat.errors import OptionError, UnsupportedError
from tests.continuous.samples import FORMULA, laboratory, with_limits, written_out
from tests.support import (
    assert_close,
    expanded,
    flat,
    pasted,
    shared_reference,
    with_gaps,
)

DATA = laboratory()
FIT = ordstat.fit(FORMULA, DATA)
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_means_quantiles_and_exceedances_are_those_of_orm(link):
    case = shared_reference("next/continuous.json")
    data = shared_reference("next/continuous.csv")
    fit, expected = ordstat.fit(case["formula"], data, link), case["fits"][link]
    assert_close(fit.bse[4:], expected["theta_se"], 1e-6)

    def check(theirs, atol=0, **options):
        # Among all the rows they are interpolated from a grid, and alone they are not.
        alone = fit.probabilities(data.iloc[case["rows"]], **options)
        for ours in (alone, fit.probabilities(**options).iloc[case["rows"]]):
            assert_close(ours.estimate, theirs["estimate"], 1e-6, atol)
            assert_close(ours.conf_low, theirs["lower"], 1e-6, atol)
            assert_close(ours.conf_high, theirs["upper"], 1e-6, atol)
        return alone

    means = check(expected["mean"], outcome="mean")
    assert_close(means.std_error, expected["mean"]["se"], 1e-6)
    for q, quantile in expected["quantile"].items():
        check(quantile["interpolated"], q=float(q))
    for exceedance in expected["at_least"]:
        check(exceedance, 1e-12, at_least=exceedance["y"])


@pytest.mark.parametrize("q", [0.5, 0.9])
def test_the_quantile_of_many_labels_is_orms_discrete_one(q):
    case = shared_reference("next/continuous.json")
    data = shared_reference("next/continuous.csv")
    names = {value: f"v{value}" for value in sorted(data.y.unique())}
    labelled = data.assign(y=pd.Categorical(data.y.map(names), names.values(), True))
    ours = ordstat.fit(case["formula"], labelled).probabilities(
        data.iloc[case["rows"]], q=q
    )
    theirs = case["fits"]["logit"]["quantile"][str(q)]["discrete"]
    for column, key in (
        ("estimate", "estimate"),
        ("conf_low", "lower"),
        ("conf_high", "upper"),
    ):
        assert list(ours[column]) == [names[value] for value in theirs[key]]


def large_sample(fit):
    return fit.robust("g", tests="large-sample")


KINDS = {
    "plain": lambda: ordstat.fit(FORMULA, DATA),
    "cloglog": lambda: ordstat.fit(FORMULA, DATA, "cloglog"),
    "counts and an offset": lambda: ordstat.fit(
        f"{FORMULA} + offset(w)", DATA, weights="n"
    ),
    "clusters": lambda: large_sample(FIT),
    "sampling weights": lambda: ordstat.fit(
        FORMULA, DATA, weights="n", sampling_weights="w"
    ).robust(tests="large-sample"),
    "survey": lambda: ordstat.fit(
        FORMULA, DATA, survey=ordstat.Survey("w", clusters="g")
    ),
    "imputed": lambda: ordstat.fit(FORMULA, completed()),
    "imputed survey": lambda: ordstat.fit(
        FORMULA, completed(), survey=ordstat.Survey("w", clusters="g")
    ),
    "scale": lambda: ordstat.fit(FORMULA, DATA[:90], scale="~ arm"),
    "smooth in clusters": lambda: large_sample(
        ordstat.fit("y ~ arm + s(x) + site", DATA)
    ),
    "limits": lambda: large_sample(
        ordstat.fit("interval(lower, upper) ~ arm + x + site", with_limits(DATA))
    ),
    "far from zero": lambda: large_sample(
        ordstat.fit(FORMULA, DATA.assign(x=DATA.x + 1e5))
    ),
    "all but decided": lambda: large_sample(
        ordstat.fit(FORMULA, laboratory(spread=20).eval("y = log(y)"))
    ),
}


def completed():
    noise = np.random.default_rng(0).normal(size=(2, len(DATA))) * (DATA.index < 40)
    return [DATA.assign(x=DATA.x + each) for each in noise]


def everything(fit):
    cut, new = fit.levels[40], fit._fit.observed.frame.data[:4]
    tables = [
        fit.tidy(),
        fit.probabilities(new[:2]),
        fit.probabilities(new[:1], cumulative=True),
        fit.probabilities(outcome="mean"),
        fit.probabilities(new, q=[0.25, 0.9]),
        fit.probabilities(new, at_least=cut),
        fit.average_probabilities(by="arm").to_frame(),
        fit.average_probabilities(by="site", q=0.5).to_frame(),
        fit.margins("arm", outcome="at_least").to_frame(),
        fit.contrasts("site", outcome="mean").to_frame(),
        fit.treatment_effects("arm", at_least=cut, method="model").to_frame(),
    ]
    return pd.concat([table[NUMBERS] for table in tables]).to_numpy(float)


@pytest.mark.filterwarnings("ignore:A test and an interval are withheld")
@pytest.mark.filterwarnings("ignore:The robust standard error of")
@pytest.mark.parametrize("kind", KINDS)
def test_the_shortcuts_give_what_the_written_out_gradients_give(kind):
    quick = everything(KINDS[kind]())
    with written_out():
        slow = everything(KINDS[kind]())
    # Written out, two neighbouring values of one sampling unit rest on that unit alone.
    is_given = ~np.isnan(slow)
    assert is_given.mean() > 0.9
    assert not np.isnan(quick).any() or kind == "limits"
    assert_close(quick[is_given], slow[is_given], 2e-5, 1e-8)


@pytest.mark.filterwarnings("ignore::ordstat.errors.SeparationWarning")
@pytest.mark.parametrize(("site", "cluster"), [("c", None), ("a", None), ("a", "g")])
def test_a_group_wholly_below_the_limit_loses_only_its_own_intervals(site, cluster):
    data = DATA.assign(y=DATA.y.clip(lower=0.3).mask(DATA.site == site, 0.3))
    fit = ordstat.fit(FORMULA, data, cluster=cluster)
    means = fit.average_probabilities(by="site", outcome="mean").to_frame()
    assert list(means.std_error.isna()) == list(means.site == site)
    others = ordstat.fit(FORMULA, data[data.site != site], cluster=cluster)
    expected = others.average_probabilities(by="site", outcome="mean").to_frame()
    assert_close(means[NUMBERS].dropna(), expected[NUMBERS], 0.01 if cluster else 1e-5)
    by_row = fit.probabilities(q=0.5)
    assert list(by_row.conf_low.isna()) == list(data.site == site)


@pytest.mark.parametrize("model", ["logit", "probit"])
@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"weights": "n"}], ids=str)
def test_augmented_effects_on_a_grid_are_those_of_the_rows_themselves(model, options):
    data = with_gaps(laboratory(400), "y", share=0.1)

    def effects():
        fit = ordstat.fit(FORMULA, data, model, **options)
        frame = fit.treatment_effects("arm", at_least=2.5, q=[0.5, 0.8]).to_frame()
        return frame[NUMBERS][1:]

    quick = effects()
    with written_out():
        assert_close(quick, effects(), 1e-6)


def test_without_covariates_a_trials_means_and_medians_are_the_observed_ones():
    data = laboratory(200).assign(arm=np.arange(200) % 2)
    frame = (
        ordstat.fit("y ~ arm", data)
        .treatment_effects("arm")
        .to_frame()
        .set_index("measure")
    )
    by_arm, arms = data.groupby("arm").y, ["control", "treated"]
    assert_close(frame.loc["mean_difference", arms].astype(float), by_arm.mean())
    assert_close(frame.loc["quantile_difference", arms].astype(float), by_arm.median())
    welch = stats.ttest_ind(
        *(data.y[data.arm == arm] for arm in (1, 0)), equal_var=False
    )
    assert_close(frame.statistic["mean_difference"], welch.statistic)


def test_a_trials_modelled_quantiles_are_the_contrasts():
    effects = FIT.treatment_effects("arm", q=0.9, outcome="quantile", method="model")
    contrast = FIT.contrasts("arm", q=0.9).to_frame()
    assert_close(effects.to_frame()[NUMBERS], contrast[NUMBERS])
    assert "Difference of 90% quantiles" in str(effects)


def test_counts_give_a_trial_the_effects_of_the_expanded_rows():
    counted = ordstat.fit(FORMULA, DATA, weights="n").treatment_effects("arm")
    repeated = ordstat.fit(FORMULA, expanded(DATA, "n")).treatment_effects("arm")
    assert_close(counted.to_frame()[NUMBERS], repeated.to_frame()[NUMBERS], 1e-6)


@pytest.mark.parametrize(
    ("outcome", "measures"),
    [
        ("latent", ["odds_ratio"]),
        ("mean", ["mean_difference"]),
        ("quantile", ["quantile_difference"]),
        ("median", ["quantile_difference"]),
        ("rank", ["mann_whitney", "win_odds"]),
    ],
)
def test_outcome_picks_a_trials_measures(outcome, measures):
    whole = FIT.treatment_effects("arm").to_frame().set_index("measure")
    picked = FIT.treatment_effects("arm", outcome=outcome).to_frame()
    assert list(picked.measure) == measures
    assert_close(picked[NUMBERS], whole.loc[measures, NUMBERS])


def test_a_trial_refuses_an_outcome_that_it_would_have_to_ignore():
    with pytest.raises(OptionError, match="ask for different outcomes"):
        FIT.treatment_effects("arm", outcome="mean", q=0.5)
    with pytest.raises(OptionError, match="Name the rank"):
        FIT.treatment_effects("arm", outcome="at_least")
    grades = pd.cut(DATA.y, [0, 1, 2, np.inf], labels=["low", "middle", "high"])
    with pytest.raises(UnsupportedError, match="cannot be subtracted"):
        ordstat.fit(FORMULA, DATA.assign(y=grades)).treatment_effects("arm", q=0.5)


def test_with_several_limits_a_trial_is_told_to_lean_on_the_model():
    fit = ordstat.fit("interval(lower, upper) ~ arm + x", with_limits(DATA))
    with pytest.raises(UnsupportedError, match="too many to give the arm") as caught:
        fit.treatment_effects("arm")
    table = fit.treatment_effects("arm", **pasted(str(caught.value), "method"))
    assert "A mean counts any value below 0.3 or above 6 as" in flat(table)


def test_a_value_that_all_or_no_rows_reach_is_refused_with_the_range():
    with pytest.raises(OptionError, match=r"past 0\.\d+ and up to \d+\.\d+, not 1000"):
        FIT.probabilities(at_least=1000)


def test_tables_and_plots_speak_of_values_and_draw_the_mean():
    assert "Changes in the mean, " in flat(FIT.margins("x", outcome="mean"))
    assert "value 2.5 or higher" in flat(FIT.contrasts("arm", at_least=2.5))
    ax = FIT.plot_effect("x")
    assert ax.get_ylabel() == "Mean of y"
    axes = FIT.plot_proportional_odds()
    ticks = [float(label.get_text()) for label in axes[-1].get_xticklabels()]
    assert_close(ticks, np.sort(DATA.y)[15:-1:16], 1e-3)
    pyplot.close("all")


def test_large_samples_recover_the_true_mean_median_and_exceedance():
    fit = ordstat.fit("y ~ arm + x", laboratory(20_000), cluster="g")
    row = {"arm": [1], "x": [0.5]}
    truth = stats.fisk(2, scale=np.exp(1.3 / 2))
    for options, value in (
        ({"outcome": "mean"}, truth.mean()),
        ({"q": 0.5}, truth.median()),
        ({"at_least": 3}, truth.sf(3)),
    ):
        (result,) = fit.probabilities(row, **options).itertuples()
        assert abs(result.estimate - value) < 3 * result.std_error < 0.1 * value


def test_a_quantile_beyond_a_limit_is_not_known():
    fit = ordstat.fit("interval(lower, upper) ~ arm + x", with_limits(DATA))
    rows = {"arm": [0, 0, 1], "x": [-2.5, 0, 3.5]}
    low, middle, high = fit.probabilities(rows, q=0.5).itertuples()
    assert np.isnan([low.estimate, high.estimate]).all()
    assert (low.conf_low, high.conf_high) == (-np.inf, np.inf)
    assert (
        low.conf_high
        < middle.conf_low
        < middle.estimate
        < middle.conf_high
        < high.conf_low
    )
    for table in (
        fit.contrasts("arm", q=0.99),
        fit.treatment_effects("arm", q=0.99, outcome="quantile", method="model"),
    ):
        assert table.to_frame().estimate.isna().all()
        assert "beyond a limit is n/a" in flat(table)
    assert "[-inf" in str(fit.average_probabilities(q=0.02))


def test_beside_a_spike_a_difference_of_medians_reaches_as_far_as_the_arms_own_interval():
    data = laboratory(400)
    edge = data.y[data.arm == 1].quantile(0.47)
    fit = ordstat.fit("y ~ arm", data.assign(y=(100 + data.y) * (data.y > edge)))
    control, treated = (
        fit.average_probabilities(by="arm", q=0.5).to_frame().itertuples()
    )
    assert control.conf_high == treated.conf_low == 0 < treated.estimate
    for table in (
        fit.contrasts("arm", q=0.5),
        fit.treatment_effects("arm", outcome="quantile"),
    ):
        assert table.to_frame().conf_low[0] < 1


def test_far_along_a_predictor_the_median_rises_to_the_highest_value():
    far = {"arm": 1, "site": "a", "x": [4, 5, 6, 7, 1e4]}
    medians = FIT.probabilities(pd.DataFrame(far), q=0.5, extrapolate=True)
    assert medians.estimate.is_monotonic_increasing
    assert medians.estimate.iloc[-1] == DATA.y.max()
