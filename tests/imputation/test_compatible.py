"""`fit(impute=)` recovers what the full data say, where the gaps depend on the outcome."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import ordstat
from ordstat import Impute
from ordstat.errors import DataError, OptionError, UnsupportedError
from ordstat.formula.matrix import Matrix
from ordstat.imputation.tilting import TiltedLikelihood
from ordstat.models.likelihood.predictors import LinearPredictors
from tests.support import (
    HERE,
    KINDS_OF_FIT,
    assert_close,
    assert_identical,
    assert_same_table,
    flat,
    grouped,
    said,
    two_arms,
    with_gaps,
)

FORMULA = "y ~ arm + x + g"
CUTS = [-1, 0, 1]
DESIGNS = HERE.parent / "examples" / "imputation_designs.py"


def ranks(latent, rng):
    return np.searchsorted(CUTS, latent + rng.logistic(size=len(latent)))


def lost_by_outcome(full, *names, seed=1):
    """Each column lacks 10 to 70% of its values, by rank."""
    rng = np.random.default_rng(seed)
    return full.assign(
        **{n: full[n].mask(rng.random(len(full)) < 0.1 + 0.2 * full.y) for n in names}
    )


def assert_recovers(fit, full, within=2.5):
    """The imputed estimates differ from the full data's by no more than the gaps explain."""
    tidy = fit.tidy()
    spread = tidy.std_error * np.sqrt(tidy.fmi.clip(lower=0.25))
    assert (abs(tidy.estimate - full.params.to_numpy()) < within * spread).all()


@pytest.fixture(scope="module")
def holed():
    return with_gaps(two_arms(), "x", "g", "y", share=0.15)


@pytest.fixture(scope="module")
def fit(holed):
    return ordstat.fit(FORMULA, holed, impute=3)


@pytest.fixture(scope="module")
def studies():
    designs = runpy.run_path(DESIGNS)
    designs["covariates"].__globals__.update(ROWS=4000, SUBJECTS=1200)
    return designs["STUDIES"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "intercept",
        "quadratic",
        "interaction",
        "codes",
        "dropout",
        "clustered",
        "units",
        "scale",
        "skewed",
        "survey",
        "nominal",
        "stopping",
        "subject",
        "auxiliary",
        "total",
    ],
)
def test_each_study_recovers_the_full_datas_estimate(studies, name):
    study = studies[name]
    full, holed = study.tables(50_000)
    options = {"formula": study.formula, **study.options}
    fit = ordstat.fit(
        data=holed, impute=Impute(4, predictors=study.predictors), **options
    )
    whole = ordstat.fit(data=full, **options)
    if study.term == "sd":
        found, wanted = (
            f.variance_components().to_frame().iloc[0] for f in (fit, whole)
        )
    else:
        found, wanted = (
            f.tidy().set_index("term").loc[study.term] for f in (fit, whole)
        )
    assert fit.nobs == len(full)
    assert abs(found.estimate - wanted.estimate) < 2 * found.std_error


def test_a_gap_is_drawn_from_its_exact_posterior():
    """With a U-shaped effect, a high rank puts x in both tails. Quadrature says how far."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    full = pd.DataFrame({"x": x, "y": ranks(x**2 - 1, rng)})
    holed = lost_by_outcome(full, "x")
    tables = ordstat.impute(holed, 2, formula="y ~ I(x^2)")
    drawn = pd.concat(list(tables))[np.tile(holed.x.isna(), 2)]
    for rank, (low, high) in enumerate(
        zip([-np.inf, *CUTS], [*CUTS, np.inf], strict=True)
    ):

        def moment(power, low=low, high=high):
            def weighted(v):
                mass = special.expit(high - v**2 + 1) - special.expit(low - v**2 + 1)
                return v**power * mass * stats.norm.pdf(v)

            return integrate.quad(weighted, -8, 8)[0]

        found = (drawn.x[drawn.y == rank] ** 2).mean()
        assert found == pytest.approx(moment(2) / moment(0), rel=0.1)


@pytest.mark.parametrize("n_levels", [4, 9])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_factors_gap_is_drawn_by_bayes_rule(n_levels, ordered):
    """A few levels are all weighed, and of many only a sample is."""
    rng = np.random.default_rng(0)
    shares = np.arange(1, n_levels + 1) / np.arange(1, n_levels + 1).sum()
    effects = np.resize([1.5, -1.5, 0], n_levels)
    codes = rng.choice(n_levels, 20_000, p=shares)
    g = pd.Categorical(codes, ordered=ordered)
    holed = lost_by_outcome(
        pd.DataFrame({"g": g, "y": ranks(effects[codes], rng)}), "g"
    )
    tables = ordstat.impute(holed, 2, formula="y ~ g")
    drawn = pd.concat(list(tables), ignore_index=True)[np.tile(holed.g.isna(), 2)]
    below = special.expit(np.array([-np.inf, *CUTS, np.inf])[:, None] - effects)
    joint = np.diff(below, axis=0) * shares
    found = pd.crosstab(drawn.y, drawn.g, normalize="index")
    assert abs(found - joint / joint.sum(axis=1, keepdims=True)).max(axis=None) < 0.035


@pytest.mark.slow
@pytest.mark.parametrize("model", ["probit", "cloglog", "adjacent", "multinomial"])
def test_every_family_keeps_its_interaction(model):
    rng = np.random.default_rng(0)
    full = pd.DataFrame({"x": rng.normal(size=4000), "arm": rng.integers(2, size=4000)})
    # The ranks come from a fit of this family, so that it is the true model.
    first = ordstat.fit(
        "y ~ x * arm", full.assign(y=ranks(1.2 * full.x * full.arm, rng)), model
    )
    below = first.predict_proba().to_numpy().cumsum(axis=1)[:, :-1]
    full["y"] = (below < rng.random((4000, 1))).sum(axis=1)
    fit = ordstat.fit("y ~ x * arm", lost_by_outcome(full, "x"), model, impute=8)
    assert_recovers(fit, ordstat.fit("y ~ x * arm", full, model), within=3)


SHAPES = {
    "spread": lambda z, rng: rng.normal(size=len(z)) * np.where(z > 0, 2, 0.7),
    "two modes": lambda z, rng: (
        3 * (rng.random(len(z)) < 0.4) + z / 2 + rng.normal(0, 0.4, len(z))
    ),
    "zeros": lambda z, rng: (
        (rng.logistic(size=len(z)) > z) * rng.lognormal(z / 2, 0.5) * 2
    ),
    "curve": lambda z, rng: z**2 + rng.normal(0, 0.5, len(z)),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_predictor_need_not_be_a_normal_regression_on_the_others(shape):
    rng = np.random.default_rng(0)
    z = rng.normal(size=12_000)
    x = SHAPES[shape](z, rng)
    full = pd.DataFrame(
        {"x": x, "z": z, "y": ranks(0.8 * (x - x.mean()) + 0.5 * z, rng)}
    )
    fit = ordstat.fit("y ~ x + z", lost_by_outcome(full, "x"), impute=6)
    assert_close(fit.params[:2], ordstat.fit("y ~ x + z", full).params[:2], atol=0.035)


def test_the_tilted_likelihood_has_the_derivatives_of_its_value():
    rng = np.random.default_rng(0)
    parallel, varying, none = (Matrix(rng.normal(size=(k, 50))) for k in (3, 2, 0))
    predictors = LinearPredictors(4, parallel, varying, none, rng.normal(size=50))
    surface = TiltedLikelihood(rng.normal(size=(5, 3)), predictors, np.arange(50) % 5)
    point = surface.at(rng.normal(0, 0.3, surface.size))
    pairs = [
        [surface.at(point.parameters + sign * step) for sign in (1, -1)]
        for step in 1e-5 * np.eye(surface.size)
    ]
    assert_close(
        point.gradient, [(a.value - b.value) / 2e-5 for a, b in pairs], atol=1e-6
    )
    curvature = [(b.gradient - a.gradient) / 2e-5 for a, b in pairs]
    assert_close(point.information.dense(), curvature, atol=1e-6)


@pytest.mark.slow
def test_gaps_that_depend_on_a_further_column_cause_no_bias():
    """One column follows from both x and y, and the other is a code for sites."""
    rng = np.random.default_rng(0)
    full = pd.DataFrame(
        {"x": rng.normal(size=12_000), "site": rng.integers(5, size=12_000)}
    )
    full["y"] = ranks(0.8 * full.x + 2 * (full.site == 2), rng)
    full["sum"] = full.x + full.y + rng.normal(size=12_000)
    chances = rng.random(12_000)
    for name, column, gaps in (
        ("x", "sum", chances < special.expit(full["sum"] - 2)),
        ("y", "site", (full.site == 2) & (chances < 0.8)),
    ):
        holed = full.assign(**{name: full[name].mask(gaps)})
        fit = ordstat.fit("y ~ x", holed, impute=Impute(5, predictors=column))
        assert_close(fit.params, ordstat.fit("y ~ x", full).params, atol=0.045)


@pytest.mark.slow
def test_arms_that_share_their_subjects_still_inform_each_other():
    rng, subject = np.random.default_rng(0), np.arange(2000) // 2
    full = pd.DataFrame({"id": subject, "arm": np.arange(2000) % 2})
    full["y"] = ranks(rng.normal(0, 2.5, 1000)[subject], rng)
    leaves = (full.arm == 1) & (full.y.shift() >= 2) & (rng.random(2000) < 0.6)
    formula, holed = "y ~ arm + (1 | id)", full.assign(y=full.y.mask(leaves))
    fit = ordstat.fit(formula, holed, impute=Impute(4, by="arm"))
    assert fit.params["arm"] == pytest.approx(
        ordstat.fit(formula, full).params["arm"], abs=0.2
    )


def test_a_value_that_no_group_has_twice_draws_a_warning():
    data = grouped(30, 2).assign(x=lambda d: d.x.where(d.t == 0))
    tables, warnings = said(
        lambda: ordstat.impute(data, 1, formula="y ~ x", cluster="id", iterations=1)
    )
    assert "No group has two values of x" in warnings[0]
    assert tables[0].x[1::2].tolist() == data.x[::2].tolist()


def test_rows_that_the_formula_leaves_out_stay_out(holed):
    fit = ordstat.fit(
        "y ~ x + ifelse(w < 1.5, w, NA)", holed, impute=Impute(2, iterations=1)
    )
    assert fit.nobs == (holed.w < 1.5).sum()
    assert fit.imputations[0].w.equals(holed.w)


def test_a_proxy_of_the_outcome_does_not_flatten_a_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    full = pd.DataFrame({"x": x, "y": ranks(0.7 * (x**2 - 1), rng)})
    full["later"] = full.y + 0.3 * rng.normal(size=4000)
    holed = lost_by_outcome(full, "x")
    fit = ordstat.fit("y ~ x + I(x^2)", holed, impute=Impute(4, predictors="later"))
    assert fit.params["I(x^2)"] == pytest.approx(0.7, abs=0.08)


def test_an_auxiliary_column_informs_predictors_and_outcomes():
    full = two_arms(1000)
    noise = np.random.default_rng(1).normal(size=(2, 1000))
    full = full.assign(early=full.y + 0.3 * noise[0], proxy=full.x + 0.2 * noise[1])
    holed = with_gaps(full, "x", "y", share=0.4)
    table = ordstat.impute(holed, 1, formula="y ~ x", predictors=["early", "proxy"])[0]
    for name in "xy":
        assert table[name][holed[name].isna()].corr(full[name]) > 0.9


def test_a_skewed_or_bounded_predictor_keeps_its_shape():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=3000) * (rng.random(3000) < 0.6)
    full = pd.DataFrame({"x": x, "y": ranks(np.log1p(x) - 0.5, rng)})
    holed = lost_by_outcome(full, "x")
    drawn = ordstat.impute(holed, 1, formula="y ~ log1p(x)")[0].x[holed.x.isna()]
    assert drawn.isin(holed.x).all()
    assert stats.ks_2samp(drawn, full.x[holed.x.isna()]).statistic < 0.07


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ z + (1 | id)"}, {"formula": "y ~ z", "cluster": "id"}]
)
def test_a_groups_value_is_imputed_once_for_the_group(options):
    full = grouped(60, 4).assign(z=lambda d: d.z.groupby(d.id).transform("first"))
    holed = full.assign(
        z=full.z.mask((full.id % 3 == 0) | (full.t == 2)),
        site=full.site.mask(full.id % 5 == 0),
    )
    first, second = ordstat.impute(holed, 2, predictors="site", iterations=2, **options)
    assert (first.groupby("id")[["z", "site"]].nunique() == 1).all(axis=None)
    is_known = full.id % 3 > 0
    assert_identical(first.z[is_known], full.z[is_known])
    assert (first.z != second.z)[~is_known].mean() > 0.5


@pytest.mark.slow
def test_a_predictor_that_hardly_varies_within_groups_is_not_held_by_them():
    rng, subject = np.random.default_rng(0), np.arange(4500) // 3
    x = rng.normal(size=1500)[subject] + 0.15 * rng.normal(size=4500)
    latent = x + rng.normal(size=1500)[subject]
    full = pd.DataFrame({"id": subject, "x": x, "y": ranks(latent, rng)})
    fit = ordstat.fit(
        "y ~ x + (1 | id)", full.assign(x=full.x.mask(subject % 2 == 0)), impute=3
    )
    assert fit.params["x"] == pytest.approx(1, abs=0.12)


def test_the_formula_decides_what_is_a_factor():
    rng = np.random.default_rng(0)
    g = rng.integers(1, 4, 1500)
    full = pd.DataFrame(
        {"g": g, "z": (g == 2) * 4 + rng.normal(size=1500), "y": ranks(0.0 * g, rng)}
    )
    holed = with_gaps(full, "g")
    table = ordstat.impute(holed, 1, formula="y ~ factor(g) + z")[0]
    assert ((table.g == 2) == (g == 2))[holed.g.isna()].mean() > 0.9


def test_impute_with_a_formula_gives_the_fits_own_tables(holed, fit):
    tables = ordstat.impute(holed, 3, formula=FORMULA, n_jobs=2)
    for ours, theirs in zip(fit.imputations, tables, strict=True):
        assert_identical(ours, theirs)
        assert ours.dtypes.equals(holed.dtypes)
        assert ours.mask(holed.isna()).equals(holed)
    assert_same_table(ordstat.fit(FORMULA, tables).tidy(), fit.tidy())
    assert not fit.update(seed=1).params.equals(fit.params)
    assert "Its own regression and the model" in flat(tables.summary())


@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted(KINDS_OF_FIT.keys() - {"mord"}))
def test_every_kind_of_fit_keeps_and_scores_all_its_rows(holed, kind):
    options = {"formula": FORMULA, **KINDS_OF_FIT[kind]}
    fit = ordstat.fit(data=holed, impute=Impute(2, iterations=3), **options)
    rows = holed.query(options["subset"]) if "subset" in options else holed
    assert fit.nobs == len(rows)
    assert fit.tidy().conf_low.notna().all()
    scores = ordstat.evaluate(fit, scheme=ordstat.CrossValidation(2)).scores
    assert scores.n_test.sum() == rows.y.notna().sum()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ ns(x, 2) * arm",
        "y ~ I(x > median(x)) + interaction(g, arm)",
        "y ~ log(x + w + 5) + offset(0.1 * x)",
        "y ~ ifelse(sex == 'm', x, 0) + addNA(g)",
        "I(y > 2) ~ x",
        "y ~ 1",
    ],
)
def test_any_term_can_be_imputed_and_predicted(holed, formula):
    fit = ordstat.fit(formula, holed, impute=Impute(2, iterations=1))
    assert fit.nobs == len(holed)
    assert_close(fit.predict_proba().sum(axis=1), 1)


def test_a_code_that_the_formula_makes_missing_is_imputed(holed):
    coded = holed.assign(x=holed.x.fillna(999))
    fit, plain = (
        ordstat.fit(*each, impute=2)
        for each in (("y ~ na_if(x, 999)", coded), ("y ~ x", holed))
    )
    assert_close(fit.params, plain.params)
    assert_close(fit.predict_proba(coded), plain.predict_proba(holed))


def test_without_gaps_it_is_the_plain_fit_but_predicts_rows_with_gaps(holed):
    fit = ordstat.fit(FORMULA, two_arms(), impute=20)
    assert_same_table(fit.tidy(), ordstat.fit(FORMULA, two_arms()).tidy())
    assert fit.predict(holed).notna().all(axis=None)


def test_nested_fits_are_tested_on_the_larger_ones_tables(holed, fit):
    small = fit.update(". ~ . - g")
    found = small.anova(fit).to_frame().p_value.iloc[-1]
    assert found == pytest.approx(fit.drop1().to_frame().set_index("term").p_value["g"])
    with pytest.raises(DataError, match="not nested, since the largest lacks w"):
        fit.anova(small.update(". ~ . + w"))


@pytest.mark.slow
def test_questions_beyond_the_model_are_not_answered_by_its_own_draws():
    """The drug widens the ranks, and helps men alone. Half of the outcomes are missing."""
    rng = np.random.default_rng(0)
    full = pd.DataFrame(rng.integers(2, size=(4000, 2)), columns=["arm", "male"])
    latent = full.arm * full.male + rng.logistic(size=4000) * (1 + full.arm)
    full["y"] = np.searchsorted(CUTS, latent)
    holed = with_gaps(full, "y", share=0.5, seed=1)
    fit, whole = (
        ordstat.fit("y ~ arm + male", holed, impute=10),
        ordstat.fit("y ~ arm + male", full),
    )
    for result in (
        lambda f: f.subgroups("arm", "male").to_frame()[1:],
        lambda f: (
            f.treatment_effects("arm", at_least=[1, 3])
            .to_frame()
            .query("measure == 'risk_difference'")
        ),
    ):
        found, wanted = result(fit), result(whole)
        assert (abs(found.estimate - wanted.estimate) < 1.8 * found.std_error).all()
    found, wanted = (
        each.update("y ~ arm")
        .treatment_effects("arm", by="male")
        .to_frame()
        .query("measure == 'mean_difference'")
        for each in (fit, whole)
    )
    assert (abs(found.estimate - wanted.estimate) < 1.8 * found.std_error).all()
    complete = ordstat.fit("y ~ arm + male", holed).nominal_test().to_frame().iloc[0]
    imputed = fit.nominal_test().to_frame().iloc[0]
    assert imputed.f_value * imputed.df > 0.6 * complete.statistic


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"model": "svm"}, UnsupportedError, "Support vector .* no likelihood"),
        ({"model": "all_threshold"}, UnsupportedError, "no likelihood to impute from"),
        ({"weights": "n"}, OptionError, "Repeat each row"),
        ({"impute": 1}, OptionError, "at least 2"),
        ({"impute": True}, OptionError, "at least 2"),
        (
            {"formula": "y ~ x + is.na(x)"},
            UnsupportedError,
            r"is.na\(x\) would mean nothing",
        ),
        ({"formula": "I(y + n) ~ x"}, UnsupportedError, "made of several columns"),
        ({"formula": "y ~ empty"}, DataError, "empty has no observed value"),
        (
            {"formula": "y ~ name"},
            DataError,
            "name cannot be imputed, since it has .* levels",
        ),
        (
            {"formula": "y ~ x + twice"},
            DataError,
            "twice and x are missing in the same rows",
        ),
        (
            {"formula": "y ~ x + high"},
            DataError,
            "x and high are missing in the same rows",
        ),
        (
            {"formula": "y ~ x + square"},
            DataError,
            "x and square are missing in the same",
        ),
        ({"formula": "y ~ x + n + product"}, DataError, "one follows from the rest"),
        ({"formula": "y ~ ifelse(x < 1, x, NA)"}, UnsupportedError, "leaves rows out"),
        (
            {"formula": "n ~ x", "impute": Impute(2, delta=1)},
            OptionError,
            "no n is missing",
        ),
        (
            {"cluster": "site", "subset": "visit == 1"},
            DataError,
            "keeps one row for each site",
        ),
        (
            {"formula": "y ~ lost"},
            DataError,
            r"say nothing of the effect of lost\[T.True\]",
        ),
        ({"impute": Impute(2, predictors="zz")}, DataError, 'no column "zz"'),
        ({"impute": Impute(2, by="g")}, DataError, "but g is missing in"),
        ({"impute": Impute(2, by="w")}, DataError, "too many to impute apart"),
        (
            {"impute": Impute(2, by="lost")},
            DataError,
            "no observed value in the arm True",
        ),
        (
            {"impute": Impute(2, by="arm", delta={"a": 1})},
            OptionError,
            "no level of arm",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_imputed_is_refused_by_name(holed, changes, kind, message):
    data = holed.assign(
        empty=np.nan,
        name=("n" + (holed.index // 3).astype(str)).where(holed.x.notna()),
        twice=2 * holed.x + holed.x**2 / 50,
        high=(holed.x > 1).where(holed.x.notna()),
        lost=holed.y.isna(),
        square=holed.x**2,
        product=holed.x * holed.n,
        visit=holed.index // 24,
    )
    with pytest.raises(kind, match=message):
        ordstat.fit(**{"formula": FORMULA, "data": data, "impute": 2} | changes)


def test_no_option_is_ignored(holed, fit):
    for action, message in (
        (lambda: fit.robust("site"), r'update\(cluster="site"\)'),
        (lambda: fit.update(data=fit.imputations), "imputed already"),
        (lambda: ordstat.pool([fit, fit]), "pooled already"),
        (lambda: ordstat.impute(holed, by="arm"), "by= needs the model"),
        (
            lambda: ordstat.impute(holed, formula=FORMULA, columns="x"),
            "Leave out columns=",
        ),
        (lambda: Impute(delta={"a": 1}), 'by="arm"'),
        (lambda: ordstat.fit(FORMULA, holed).imputations, "impute=20"),
    ):
        with pytest.raises(ordstat.OrdstatError, match=message):
            action()
    dated = holed.assign(day=pd.Timestamp("2020"))
    every, warnings = said(
        lambda: fit.update(data=dated, impute=Impute(2, predictors="."))
    )
    assert "leaves out day" in warnings[0]
    assert every.imputations.summary().to_frame().variable.tolist()[4:] == [
        "site",
        "sex",
        "n",
        "w",
    ]
