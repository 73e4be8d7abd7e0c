"""Robust errors, limits and saved files, for an outcome with many values."""

import tracemalloc

import numpy as np
import pytest

import ordstat
from ordstat.errors import DataError, LimitError, SeparationWarning, UnsupportedError
from tests.continuous.samples import FORMULA, laboratory, with_limits, written_out
from tests.support import assert_close, assert_same_table, expanded, with_gaps

DATA = laboratory(240)
LIMITED = "interval(lower, upper) ~ arm + x + site"


@pytest.mark.parametrize(
    "options",
    [{"cluster": "g"}, {"sampling_weights": "w"}],
    ids=["clusters", "weights"],
)
def test_the_jackknife_on_some_thresholds_is_close_to_that_on_all(options):
    def results():
        fit = ordstat.fit(FORMULA, DATA, **options)
        mean = fit.contrasts("arm", at_least=2).to_frame()
        tidy = fit.tidy()[:-10].drop(index=range(4, 14))
        widths = [*(tidy.conf_high - tidy.conf_low), *(mean.conf_high - mean.conf_low)]
        return fit.cov_params(), widths, fit.drop1().to_frame().statistic

    covariance, widths, statistics = results()
    with written_out():
        expected = results()
    assert_close(covariance, expected[0], 1e-6, 1e-10)
    assert_close(widths[:4], expected[1][:4], 0.02)
    assert_close(widths, expected[1], 0.04)
    assert_close(statistics, expected[2], 0.04)


def test_a_joint_test_of_close_thresholds_uses_their_whole_error():
    def statistic():
        fit = ordstat.fit(FORMULA, DATA, cluster="g")
        low, high = fit.params.index[[120, 123]]
        return fit.wald_test(f"{high} = {low}").to_frame().statistic[0]

    quick = statistic()
    with written_out():
        assert_close(quick, statistic(), 0.1)


def test_counts_give_the_robust_tests_of_the_expanded_rows():
    counted = ordstat.fit(FORMULA, DATA, weights="n").robust().tidy()
    repeated = ordstat.fit(FORMULA, expanded(DATA, "n")).robust().tidy()
    assert_close(counted.conf_low, repeated.conf_low, 1e-4, 1e-5)


def test_the_bootstrap_and_replicates_give_every_threshold_an_error():
    fit = ordstat.fit(FORMULA, DATA)
    replicates = {f"r{g}": DATA.w * (DATA.g != g) * 32 / 31 for g in range(32)}
    design = ordstat.Survey("w", replicates="r*", method="jk1")
    pairs = [
        (fit.robust(method="bootstrap", resamples=100), fit),
        (
            ordstat.fit(FORMULA, DATA.assign(**replicates), survey=design),
            ordstat.fit(FORMULA, DATA, survey=ordstat.Survey("w", clusters="g")),
        ),
    ]
    for resampled, linearised in pairs:
        assert np.isfinite(resampled.bse).all()
        assert_close(resampled.bse[20:-20], linearised.bse[20:-20], 0.25)
        errors = [
            each.contrasts("arm", at_least=2).to_frame().std_error
            for each in (resampled, linearised)
        ]
        assert_close(*errors, 0.2)


def test_thousands_of_values_take_linear_memory():
    data = with_limits(laboratory(5_000)).assign(pair=np.arange(5_000) // 2)
    tracemalloc.start()
    for formula in (FORMULA, LIMITED):
        fit = ordstat.fit(formula, data, cluster="pair")
        (slope,) = fit.tidy().query("term == 'x'").itertuples()
        assert abs(slope.estimate - 1) < 3 * slope.std_error < 0.1
        assert np.isfinite(fit.probabilities(outcome="mean").conf_low).all()
        assert fit.predict().probability.min() >= 0.8
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 5_000**2 / 2  # half of one table of rows and ranks


def test_imputation_pools_thousands_of_thresholds():
    fit = ordstat.fit("y ~ arm + x", with_gaps(laboratory(2_100), "x"), impute=3)
    tidy = fit.tidy()
    assert abs(tidy.estimate[1] - 1) < 3 * tidy.std_error[1]
    assert tidy.fmi.between(0, 1).all()
    assert tidy.conf_high[1] - tidy.conf_low[1] < 6 * tidy.std_error[1]


def test_several_limits_give_the_dense_fit():
    data = with_limits(DATA)
    fit = ordstat.fit(LIMITED, data, "probit", weights="n")
    with written_out():
        expected = ordstat.fit(LIMITED, data, "probit", weights="n")
    assert_close(fit.params, expected.params, 1e-6, 1e-8)
    assert_close(fit.cov_params(), expected.cov_params(), 1e-6, 1e-10)
    assert_close(fit.llf, expected.llf)


def test_a_level_beyond_a_limit_among_thousands_of_values_gets_a_warning():
    data = with_limits(laboratory(4_500))
    data.loc[data.site == "a", ["lower", "upper"]] = np.nan, 0.3
    with pytest.warns(SeparationWarning, match="beyond a limit"):
        assert ordstat.fit(LIMITED, data).bse.isna().all()


def test_a_survey_of_thousands_of_units_and_values_is_refused_at_once():
    with pytest.raises(LimitError, match="only one of the two"):
        ordstat.fit(FORMULA, laboratory(2_100), survey=ordstat.Survey("w")).tidy()


@pytest.mark.parametrize("formula", [FORMULA, LIMITED])
def test_influence_on_the_slopes_needs_no_table_of_thresholds(formula, monkeypatch):
    fit = ordstat.fit(formula, with_limits(DATA), weights="n")
    whole = fit.influence()
    monkeypatch.setattr("ordstat.inference.diagnostics.MAX_PARAMETERS", 100)
    expected = whole.iloc[:, :6]
    assert_close(fit.influence(), expected, 1e-6, 1e-10, missing=expected.isna())


@pytest.mark.parametrize(
    "options", [{"cluster": "g"}, {"cluster": "g", "impute": 2}], ids=str
)
def test_a_saved_model_gives_the_same_intervals(options, tmp_path):
    data = with_gaps(DATA[:120], "x") if "impute" in options else DATA[:120]
    fit, path = ordstat.fit(FORMULA, data, **options), tmp_path / "model.ordstat"
    fit.save(path, rows="needed")
    loaded = ordstat.load(path)
    assert loaded.rule == ordstat.Central()
    assert str(loaded.summary()) == str(fit.summary())
    for outcome in ("mean", "quantile"):
        expected = fit.probabilities(DATA[:5], outcome=outcome)
        assert_same_table(loaded.probabilities(DATA[:5], outcome=outcome), expected)


@pytest.mark.parametrize("tests", ["small-sample", "large-sample"])
def test_a_long_scale_is_saved_without_its_rows_scores(tests, tmp_path):
    scale = laboratory(600).assign(y=lambda d: d.y.rank().astype(int) // 8)
    fit, path = (
        ordstat.fit(FORMULA, scale).robust(tests=tests),
        tmp_path / "model.ordstat",
    )
    fit.save(path)
    loaded = ordstat.load(path)
    covariance = loaded._fit.variance.covariance
    assert covariance.root.shape == (79, 79)
    assert not covariance.further
    assert_close(loaded.tidy().conf_low, fit.tidy().conf_low)
    assert_close(loaded.cov_params(), fit.cov_params(), 1e-6, 1e-12)
    if tests == "small-sample":
        with pytest.raises(DataError, match="leverages"):
            loaded.probabilities(scale[:1], outcome="mean")


def test_free_effects_are_not_tested_at_thresholds_with_a_row_each():
    with pytest.raises(UnsupportedError, match="would often reject a true model"):
        ordstat.fit(FORMULA, DATA).nominal_test()
    with pytest.raises(UnsupportedError, match="would often reject a true model"):
        ordstat.fit(FORMULA, DATA, nominal="auto")
