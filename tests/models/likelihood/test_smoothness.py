"""Smooths against R's values, an exhaustive search and the truth, with every other feature."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import ordstat
from ordstat.errors import SeparationWarning
from ordstat.models import Cumulative
from tests.support import (
    assert_close,
    expanded,
    flat,
    said,
    second_differences,
    shared_reference,
)

CUTS = np.array([-1.5, 0, 1.5])
LEVELS = ["never", "seldom", "at times", "often", "always"]
STEPS = np.array([0, 1.2, 1.7, 1.8, 1.8])


def wave(x):
    return 1.5 * np.sin(2 * np.pi * x)


def sample(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.random(n), "z": rng.normal(size=n), "u": rng.random(n)}
    )
    data = data.assign(t=rng.choice(["a", "b"], n), id=np.arange(n) // 10)
    data = data.assign(n=rng.integers(1, 4, n), error=rng.logistic(size=n))
    data["asks"] = pd.Categorical.from_codes(
        rng.integers(5, size=n), LEVELS, ordered=True
    )
    return data.assign(y=np.digitize(wave(data.x) + data.z + data.error, CUTS))


DATA = sample()
FIT = ordstat.fit("y ~ z + t + s(x)", DATA)
FORMULAS = {
    "one": "y_one ~ z + g + s(x1)",
    "two": "y_two ~ z + g + s(x1) + s(x2)",
    "null_second": "y_one ~ z + g + s(x1) + s(x2)",
    "by": "y_by ~ z + g + s(x1, by=g)",
    "real": "y ~ gender + Blair + Europe + vote + s(age, bs='cr', k=10)",
}


@pytest.mark.parametrize("name", FORMULAS)
def test_it_matches_the_joint_marginal_likelihood_in_r(name):
    reference = shared_reference("next/smooth.json")
    data = shared_reference(f"next/{'survey' if name == 'real' else 'smooth'}.csv")
    expected, fit = (
        reference["fits"][name]["joint_reml"],
        ordstat.fit(FORMULAS[name], data),
    )
    n_slopes = len(expected["beta"])
    assert_close(fit.params[:n_slopes], list(expected["beta"].values()), atol=1e-3)
    assert_close(fit.bse[:n_slopes], list(expected["beta_se"].values()), rtol=5e-3)
    assert_close(fit.thresholds, expected["theta"], atol=3e-3)
    assert_close(fit.predict_proba(data[:10]), expected["probabilities"], atol=1e-3)
    assert_close(
        fit.smooth_terms().to_frame().edf, list(expected["edf"].values()), atol=0.05
    )
    if name == "one":
        curve = expected["curves"]["s(x1)"]
        rows = pd.DataFrame({"x1": curve["at"], "z": 0, "g": "a"})
        basis = fit._fit.fitted.recipe.apply(rows)[1].matrix
        covariance = fit.cov_params().to_numpy()[:-4, :-4]
        assert_close(basis @ fit.params[:-4], curve["value"], atol=3e-3)
        assert_close(
            np.sqrt((basis @ covariance * basis).sum(axis=1)), curve["se"], rtol=5e-3
        )


def test_a_random_term_beside_a_smooth_is_near_the_penalised_one_in_r():
    """That one takes the raters' effects at their modes, and their variance by REML."""
    expected = shared_reference("next/smooth.json")["fits"]["re"]["joint_reml"]
    fit = ordstat.fit(
        "y_re ~ z + g + s(x1) + (1 | rater)", shared_reference("next/smooth.csv")
    )
    assert_close(fit.params[:3], list(expected["beta"].values()), atol=6e-3)
    assert_close(
        fit.smooth_terms().to_frame().edf, [expected["edf"]["s(x1)"]], atol=0.05
    )


def test_no_other_strength_has_a_higher_marginal_likelihood():
    fit = ordstat.fit("y ~ s(x, k=6)", DATA)
    x, y = fit._fit.training.rows.design.matrix, DATA.y.to_numpy()
    spread = x.std(axis=0)

    def profile(log_strength):
        weights = np.r_[0, np.exp(log_strength) / spread[1:] ** 2, 0, 0, 0]

        def loss(values):
            bounds = np.r_[-50, values[5:], 50][[y, y + 1]] - x / spread @ values[:5]
            masses = np.diff(special.expit(bounds), axis=0).clip(min=1e-300)
            return weights @ values**2 / 2 - np.log(masses).sum()

        top = optimize.minimize(loss, np.r_[np.zeros(5), CUTS], tol=1e-9).x
        information = second_differences(loss, top, 1e-3)
        edf = 5 - np.linalg.inv(information).diagonal() @ weights
        return loss(top) + np.linalg.slogdet(information)[1] / 2 - 2 * log_strength, edf

    best = optimize.minimize_scalar(
        lambda s: profile(s)[0], bounds=(-12, 0), method="bounded"
    )
    assert_close(fit.smooth_terms().to_frame().edf, [profile(best.x)[1]], atol=0.03)


def test_a_straight_truth_can_give_the_straight_fit():
    smooth, line = (ordstat.fit(f"y ~ {z} + s(x)", DATA) for z in ("s(z)", "z"))
    assert smooth.smooth_terms().to_frame().edf[0] < 1.001
    assert_close(smooth.predict_proba(), line.predict_proba(), atol=1e-4)
    assert_close(smooth.aic, line.aic, atol=1e-2)


@pytest.mark.parametrize("options", [{}, {"model": "adjacent"}, {"scale": "~ z"}])
def test_frequencies_give_the_fit_to_the_expanded_rows(options):
    weighted = ordstat.fit("y ~ z + s(x)", DATA, weights=ordstat.Counts("n"), **options)
    repeated = ordstat.fit("y ~ z + s(x)", expanded(DATA, "n"), **options)
    assert_close(weighted.predict_proba(DATA), repeated.predict_proba(DATA), atol=1e-5)
    assert_close(weighted.bse["z"], repeated.bse["z"], rtol=1e-4)


@pytest.mark.parametrize(
    "groups", ["", pytest.param("+ (1 | id)", marks=pytest.mark.slow)]
)
def test_units_and_the_origin_of_a_scale_term_do_not_matter(groups):
    moved = DATA.assign(x=5e4 + 1e3 * DATA.x, u=DATA.u + 3)
    fits = [
        ordstat.fit(f"y ~ z + s(x) {groups}", DATA.assign(u=DATA.u - 0.5), scale="~ u")
    ]
    fits.append(
        said(lambda: ordstat.fit(f"y ~ z + s(x) {groups}", moved, scale="~ u"))[0]
    )
    assert_close(*(fit.smooth_terms().to_frame().edf for fit in fits), atol=1e-2)
    assert_close(fits[0].predict_proba(), fits[1].predict_proba(), atol=1e-4)


def drawn(kind):
    """A large sample in which z has the slope 1 and x the wave, and the options that fit it."""
    data, rng = sample(6000, 1), np.random.default_rng(2)
    latent, is_b = (wave(data.x) + data.z).to_numpy(), (data.t == "b").to_numpy()
    error, cuts, options = data.error.to_numpy(), CUTS, {}
    if kind in ("probit", "cloglog", "loglog", "cauchit"):
        errors = rng.normal(size=6000), -rng.gumbel(size=6000), rng.gumbel(size=6000)
        by_link = dict(zip(("probit", "cloglog", "loglog"), errors, strict=True))
        error, options = by_link.get(kind, rng.standard_cauchy(6000)), {"model": kind}
    elif kind == "nominal":
        cuts, options = CUTS + np.outer(is_b, [-0.5, 0, 0.5]), {"nominal": "~ t"}
    elif kind == "scale":
        error, options = error * np.exp(0.5 * is_b), {"scale": "~ t"}
    elif kind == "random":
        error = error + rng.normal(size=600)[data.id]
        options = {"formula": "y ~ z + s(x) + (1 | id)"}
    data["y"] = ((latent + error)[:, None] > cuts).sum(axis=1)
    if kind == "adjacent":
        logits = np.pad(np.cumsum(latent[:, None] - CUTS, axis=1), ((0, 0), (1, 0)))
        data["y"] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    elif kind == "stopping":
        data["y"] = (
            (latent[:, None] + rng.logistic(size=(6000, 3)) > CUTS).cumprod(1).sum(1)
        )
    elif kind == "impute":
        data["x"] = data.x.mask(rng.random(6000) < 0.5 * (data.y > 1))
    elif kind == "sampling":
        data["w"] = np.where((data.y > 1) & (data.x < 0.5), 3.0, 1.0)
        data = data[rng.random(6000) < 1 / data.w]
    data["high"] = data.y.mask((data.y == 2) & is_b[data.index], 3)
    data["low"] = data.y.mask((data.y == 3) & is_b[data.index], 2)
    return data, options | {
        "adjacent": {"model": "adjacent"},
        "stopping": {"model": "stopping"},
        "tied": {"model": Cumulative(thresholds="equidistant")},
        "impute": {"impute": 3},
        "sampling": {"sampling_weights": "w", "cluster": "id"},
        "ranges": {"formula": "interval(low, high) ~ z + s(x)"},
    }.get(kind, {})


KINDS = (
    "probit cloglog loglog cauchit adjacent stopping nominal scale tied sampling ranges"
)


@pytest.mark.parametrize(
    "kind",
    [
        *KINDS.split(),
        *(pytest.param(k, marks=pytest.mark.slow) for k in ("random", "impute")),
    ],
)
def test_it_recovers_the_truth(kind):
    data, options = drawn(kind)
    fit = ordstat.fit(data=data, **{"formula": "y ~ z + s(x)"} | options)
    grid = pd.DataFrame({"x": np.linspace(0.05, 0.95, 10), "z": 0, "t": "a", "id": -1})
    basis = fit._fit.fitted.recipe.apply(grid)[1].matrix[:, 1:]
    curve = basis @ fit.params.filter(like="s(x)")
    assert abs(fit.params["z"] - 1) < 3 * fit.bse["z"]
    assert_close(curve - curve.mean(), wave(grid.x), atol=0.25)
    assert 5 < fit.smooth_terms().to_frame().edf[0] < 9


def test_an_ordered_factor_is_smoothed_over_its_levels():
    data = sample(5000)
    data["y"] = np.digitize(STEPS[data.asks.cat.codes] - 1 + data.error, CUTS)
    fit = ordstat.fit("y ~ s(asks)", data)
    assert_close(fit.contrasts("asks").to_frame().estimate[:4], STEPS[1:], atol=0.2)
    assert 2 < fit.smooth_terms().to_frame().edf[0] < 4
    assert "asks (smooth), always against never" in flat(ordstat.table(fit))
    assert list(fit.nominal_test().to_frame().term) == ["as.numeric(asks)"]
    as_text = pd.DataFrame({"asks": ["often"]})
    assert_close(
        fit.predict_proba(as_text), fit.predict_proba(data[data.asks == "often"][:1])
    )


def test_a_number_in_by_multiplies_the_curve():
    data = sample(4000)
    data["y"] = np.digitize(data.z * (1 + wave(data.x)) + data.error, CUTS)
    fit = ordstat.fit("y ~ z + s(x, by=z)", data)
    slopes = fit.margins("z", at={"x": [0.25, 0.75]}, outcome="latent").to_frame()
    assert_close(slopes.estimate, [2.5, -0.5], atol=0.25)


def test_every_table_has_the_same_test_of_a_curve():
    (curve,) = FIT.smooth_terms().to_frame().itertuples()
    dropped = FIT.drop1().to_frame().set_index("term")
    nested = FIT.update(". ~ . - s(x)").anova(FIT).to_frame()
    assert curve.edf < curve.df < 9
    assert_close(
        [dropped.statistic["s(x)"], nested.statistic[1]], [curve.statistic] * 2
    )
    assert dropped.df["s(x)"] == nested.df[1] == curve.df
    assert_close(dropped.p_value["t"], FIT.pvalues["t[T.b]"])


def test_the_summary_has_the_curve_and_not_its_coefficients():
    text = flat(FIT.summary(scores=False))
    assert f"s(x) {FIT.smooth_terms().to_frame().edf[0]:.2f}" in text
    assert "s(x)[" not in text
    assert "Proportional-odds additive model" in text


def test_robust_errors_keep_the_allowance_for_smoothing():
    """The sandwich alone would be far smaller than the model's error for the sharp bends."""
    robust = FIT.update(data=sample(3000))
    assert_close(robust.robust().bse, robust.bse, rtol=0.1)


def test_a_variance_beside_a_smooth_has_the_likelihood_ratio_of_a_straight_fit():
    shifts = np.random.default_rng(0).normal(size=40)[DATA.id]
    data = DATA.assign(y=np.digitize(DATA.z + 0.7 * shifts + DATA.error, CUTS))
    smooth, line = (
        ordstat.fit(f"y ~ {z} + (1 | id)", data).anova().to_frame().iloc[-1]
        for z in ("s(z)", "z")
    )
    assert smooth.test == "LR"
    assert_close(smooth.statistic, line.statistic, atol=0.3)


def test_separation_in_another_term_is_still_found():
    data = DATA.assign(rare=(DATA.y == 3) & (DATA.index < 20))
    with pytest.warns(SeparationWarning, match=r"rare\[T.True\]"):
        fit = ordstat.fit("y ~ rare + z + s(x)", data)
    assert np.isnan(fit.bse["rare[T.True]"])
    assert 0 < fit.bse["z"] < 0.2
    assert fit.smooth_terms().to_frame().p_value[0] < 1e-6


def test_subgroups_of_a_smoothed_factor_take_it_as_a_factor():
    smooth, plain = (
        ordstat.fit(f"y ~ t + z + {term}", DATA).subgroups("t", "asks").to_frame()
        for term in ("s(asks)", "asks")
    )
    assert_close(smooth.estimate[1:], plain.estimate[1:], atol=1e-6)


@pytest.mark.parametrize("rows", [False, True])
def test_it_is_saved_whole(rows, tmp_path):
    fit = ordstat.fit("y ~ t + s(asks) + s(x, by=t)", DATA, cluster="id")
    fit.save(tmp_path / "model", rows=rows)
    loaded = ordstat.load(tmp_path / "model")
    assert str(loaded.smooth_terms()) == str(fit.smooth_terms())
    assert str(ordstat.table(loaded)) == str(ordstat.table(fit))
    assert_close(loaded.predict_proba(DATA), fit.predict_proba(DATA))
    if rows:
        assert str(loaded.drop1()) == str(fit.drop1())


def test_a_curve_whose_line_is_freed_is_still_tested_whole():
    fit = ordstat.fit("y ~ s(z, k=4) + s(x)", DATA, nominal="~ z")
    curves = fit.smooth_terms().to_frame()
    assert curves.edf[0] >= 1
    assert curves.p_value[0] < 1e-10
    assert fit.anova().to_frame().p_value[0] < 1e-10
    assert "part 2" not in flat(ordstat.table(fit))


def test_a_curve_that_separates_the_ranks_has_no_test():
    data = DATA.assign(y=np.digitize((DATA.x - 0.5) ** 2, [0.02, 0.1]))
    with pytest.warns(SeparationWarning, match=r"With s\(x\), the predictors"):
        fit = ordstat.fit("y ~ s(x)", data)
    assert fit.smooth_terms().to_frame().p_value.isna().all()
    assert (fit.predict(data, ordstat.Point()).lower == data.y).mean() > 0.97


def test_resamples_that_lose_ranks_keep_the_smoothness():
    data = sample(seed=1)  # seed 0 would draw x and the first resample alike
    data["y"] = wave(data.x) + data.z + data.error
    fit = ordstat.fit("y ~ s(z) + s(x)", data)
    resampled = fit.robust(method="bootstrap", resamples=50)
    assert_close(resampled.bse[:18], fit.bse[:18], rtol=0.3)


@pytest.mark.parametrize("options", [{}, {"method": "bootstrap", "resamples": 50}])
def test_robust_tests_of_curves_are_near_the_models_own(options):
    fit = ordstat.fit("y ~ s(z) + s(x)", sample(1000))
    usual, robust = (each.tidy()[:18] for each in (fit, fit.robust(**options)))
    widths = (frame.conf_high - frame.conf_low for frame in (robust, usual))
    assert_close(*widths, rtol=0.3)
    assert_close(
        *(each.smooth_terms().to_frame().df for each in (fit, fit.robust(**options))),
        atol=1,
    )


def test_a_curve_between_clusters_does_not_follow_their_chance_differences(tmp_path):
    rng = np.random.default_rng(0)
    data = sample(2000).assign(id=lambda d: d.index // 40)
    data["site"] = rng.random(50)[data.id]
    data["y"] = np.digitize(
        wave(data.x) + rng.normal(size=50)[data.id] + data.error, CUTS
    )
    naive = ordstat.fit("y ~ s(x) + s(site)", data)
    clustered = naive.update(cluster="id")
    assert naive.smooth_terms().to_frame().edf[1] > 6
    assert clustered.smooth_terms().to_frame().edf[1] < 3
    with pytest.raises(ordstat.OrdstatError, match=r'update\(cluster="id"\)'):
        naive.robust("id")
    within = naive.update("y ~ s(x)")
    assert_close(within.update(cluster="id").bse, within.robust("id").bse)
    clustered.save(tmp_path / "model", rows=True)
    assert_close(
        ordstat.load(tmp_path / "model").robust("id").bse, clustered.bse, rtol=1e-4
    )
