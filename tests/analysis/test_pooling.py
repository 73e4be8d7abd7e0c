import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning, UnsupportedError
from tests.support import (
    KINDS_OF_FIT,
    assert_same_table,
    flat,
    grouped,
    reference,
    said,
    shared_reference,
    two_arms,
    with_gaps,
)

FORMULA = "y ~ arm + x + g"
SURVEY = ordstat.Survey("w", clusters="site")
KINDS = {k: v for k, v in KINDS_OF_FIT.items() if k not in ("subset", "mord")}
KINDS |= {
    "plain": {},
    "survey": {"survey": SURVEY},
    "domain": {"survey": SURVEY, "subset": "n > 1"},
}


@pytest.fixture(scope="module")
def completed():
    return ordstat.impute(with_gaps(two_arms(), "x", "g"), 3, iterations=2)


def fits_of(tables, **options):
    return [ordstat.fit(**{"formula": FORMULA, "data": t} | options) for t in tables]


def rubin(frames):
    estimates, errors = (
        np.array([f[n] for f in frames]) for n in ("estimate", "std_error")
    )
    between = (1 + 1 / len(frames)) * estimates.var(axis=0, ddof=1)
    return estimates.mean(axis=0), np.sqrt((errors**2).mean(axis=0) + between)


def test_pooling_agrees_with_mice():
    case, rows = reference("mi"), shared_reference("mi_long.csv")
    tables = [table.set_index("id") for number, table in rows.groupby("imp") if number]
    fit = ordstat.pool(fits_of(tables, formula=case["formula"]))
    tidy = fit.tidy().set_index("term")
    names = {
        "estimate": "params",
        "std_error": "se",
        "df": "df_barnard_rubin",
        "p_value": "p",
    }
    for ours in (*names, "fmi", "conf_low", "conf_high"):
        assert tidy[ours].to_dict() == pytest.approx(
            case[names.get(ours, ours)], rel=1e-8
        )
    for test in case["D1"]:
        found = (
            fit.anova(fit.update(f". ~ . - {' - '.join(test['terms'])}"))
            .to_frame()
            .iloc[1]
        )
        assert found.f_value == pytest.approx(test["mice_D1"]["F.value"], rel=1e-8)
        wanted = (
            test["mice_D1"]["P(>F)"] if found.df > 1 else case["p"]["hepato[T.yes]"]
        )
        assert found.p_value == pytest.approx(wanted, rel=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit_follows_rubins_rules_and_is_saved(completed, kind, tmp_path):
    fits = fits_of(completed, **KINDS[kind])
    pooled = ordstat.pool(fits)
    for result, within in (
        (lambda fit: fit.tidy(), 1e-9),
        (lambda fit: fit.contrasts("g").to_frame(), 1e-9),
        (lambda fit: fit.margins("arm", outcome="mean").to_frame(), 0.02),
        (lambda fit: fit.average_probabilities().to_frame(), 0.02),
        (lambda fit: fit.probabilities(completed[0][:2]), 0.06),
    ):
        singles = [said(partial(result, fit))[0] for fit in fits]
        found, (estimates, errors) = result(pooled), rubin(singles)
        assert found.estimate.tolist() == pytest.approx(estimates, rel=within)
        assert found.std_error.tolist() == pytest.approx(errors, rel=within)
        assert found.conf_low.notna().all()
    assert pooled.nobs == fits[0].nobs
    assert pooled.tidy().fmi.between(0, 1).all()
    pooled.save(path := tmp_path / "model", rows="needed")
    for other in (ordstat.load(path), pickle.loads(pickle.dumps(pooled))):
        assert_same_table(other.tidy(), pooled.tidy())
        assert_same_table(other.predict(completed[0]), pooled.predict(completed[0]))
        assert "Rubin" in flat(ordstat.table(other, layout="inline"))


@pytest.mark.parametrize("kind", ["plain", "clustered", "survey", "mixed"])
def test_tables_that_agree_keep_the_single_fits_allowance_for_few_units(kind):
    single = fits_of([two_arms()], **KINDS[kind])[0]
    pooled = ordstat.pool([single, single])
    ours, theirs = pooled.tidy(), single.tidy()
    assert ours.statistic.tolist() == pytest.approx(theirs.statistic.tolist())
    df = theirs.get("df", np.full(len(theirs), 240 - 7))
    assert ours.df.tolist() == pytest.approx(list(df * (df + 1) / (df + 3)))
    if kind != "plain":
        a, b = (
            fit.wald_test(["g[T.b] = 0", "g[T.c] = 0"]).to_frame()
            for fit in (pooled, single)
        )
        # A survey's F keeps its value, and loses two df as its t does.
        same = "f_value" if kind == "survey" else "p_value"
        assert a[same].iloc[-1] == pytest.approx(b[same].iloc[-1], rel=1e-4)


def test_fit_takes_the_tables_at_once_and_its_rows_can_be_given_back(
    completed, tmp_path
):
    fit = ordstat.fit(FORMULA, completed)
    assert_same_table(fit.tidy(), ordstat.pool(fits_of(completed)).tidy())
    fit.save(path := tmp_path / "model", rows=True)
    for loaded in (ordstat.load(path), ordstat.load(path, data=completed)):
        assert str(loaded.anova()) == str(fit.anova())
        assert str(loaded.update(". ~ . + sex").summary()) == str(
            fit.update(". ~ . + sex").summary()
        )
    with pytest.raises(DataError, match="must be those tables"):
        ordstat.load(path, data=completed[0])
    clustered = ordstat.pool(fits_of(completed, cluster="site"))
    assert_same_table(fit.robust("site").tidy(), clustered.tidy())


def test_the_fits_own_rows_are_predicted_over_all_their_imputations(completed):
    fit = ordstat.fit(FORMULA, completed)
    mean = sum(fit.predict_proba(table) for table in completed) / 3
    assert_same_table(fit.predict_proba(), mean)
    assert_same_table(fit.predict(), ordstat.decide(mean))
    own, known = fit.probabilities(), fit.probabilities(completed[0])
    assert own.estimate.tolist() == pytest.approx(mean.to_numpy().ravel())
    was_seen = fit.augment()[["x", "g"]].notna().all(axis=1)[own.index].to_numpy()
    assert np.allclose(own.std_error[was_seen], known.std_error[was_seen])
    assert own.std_error[~was_seen].mean() > 1.5 * known.std_error[~was_seen].mean()


def test_a_basis_that_is_learned_from_imputed_values_is_shared():
    holed = with_gaps(two_arms(), "x")
    completed = ordstat.impute(holed, 3, formula="y ~ poly(x, 2) + x + I(x^2) + w")
    curved = ordstat.pool(fits_of(completed, formula="y ~ poly(x, 2) + scale(w)"))
    raw = ordstat.fit("y ~ x + I(x^2) + w", completed)
    assert np.allclose(curved.predict_proba(), raw.predict_proba(), atol=1e-8)
    joint = raw.wald_test(["x = 0", "I(x^2) = 0"]).to_frame().p_value.iloc[-1]
    assert curved.anova().to_frame().p_value[0] == pytest.approx(joint)


def test_checks_and_subgroups_are_pooled(completed):
    fit = ordstat.fit(FORMULA, completed)
    for table in (
        fit.brant(),
        fit.update(". ~ . - x").nominal_test(),
        fit.scale_test(),
        fit.goodness_of_fit(),
        fit.drop1(),
    ):
        assert "D1" in flat(table)
        assert table.to_frame().p_value.notna().all()
    found = fit.subgroups("arm", "sex").to_frame()
    by_hand = fit.update(". ~ . + arm * sex").contrasts("arm", by="sex").to_frame()
    assert found.std_error[1:].tolist() == pytest.approx(by_hand.std_error.tolist())
    assert found.n[1:].sum() == pytest.approx(240)
    assert fit.treatment_effects("arm").to_frame().conf_low.notna().all()
    for action in (
        lambda: fit.aic,
        fit.residuals,
        fit.influence,
        fit.score,
        lambda: fit.statsmodels,
    ):
        with pytest.raises(UnsupportedError, match="pooled over imputations has no"):
            action()


@pytest.mark.slow
def test_random_effects_are_pooled_even_for_an_imputed_slope():
    holed = with_gaps(grouped(30, 8, slope_sd=0.5).drop(columns="item"), "t", share=0.1)
    tables = ordstat.impute(holed, 3, formula="y ~ x + t + (1 + t | id)", iterations=2)
    model = ordstat.models.Cumulative(quadrature=1)
    fits = fits_of(tables, formula="y ~ x + t + (1 + t | id)", model=model)
    pooled = ordstat.pool(fits)
    for result in (
        lambda f: f.random_effects(),
        lambda f: f.variance_components().to_frame(),
    ):
        found, (estimates, errors) = result(pooled), rubin(list(map(result, fits)))
        assert found.estimate.tolist() == pytest.approx(estimates)
        assert found.std_error.tolist() == pytest.approx(errors)
    for random in ("conditional", "marginal"):
        own, *singles = (
            fit.predict_proba(tables[0], random=random).to_numpy()
            for fit in (pooled, *fits)
        )
        # Pooling averages parameters, which is not quite averaging probabilities.
        gaps = abs(np.array([own, *singles]) - np.mean(singles, axis=0)).mean(
            axis=(1, 2)
        )
        assert gaps[0] < gaps[1:].min() / 3
    assert "no test that can be pooled" in flat(pooled.anova())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"formula": "y ~ arm + x"},
            r"formula \(y ~ arm \+ x \+ g, against y ~ arm \+ x\)",
        ),
        ({"model": "probit"}, "model .*probit"),
        ({"nominal": "~ arm"}, "nominal effects"),
        ({"levels": [4, 3, 2, 1]}, "ranks"),
        ({"subset": "n > 1"}, r"the rows that they use \(240 and 1"),
        ({"weights": "n"}, "weights"),
        ({"cluster": "site"}, "errors"),
        ({"survey": SURVEY}, "survey design"),
        ({"rule": ordstat.FBeta(2)}, "rule"),
    ],
    ids=str,
)
def test_fits_that_do_not_match_are_refused_by_what_differs(
    completed, changes, message
):
    fits = fits_of(completed)
    with pytest.raises(
        DataError, match=f"Fits 1 and 3 .* differ in (their )?{message}"
    ):
        ordstat.pool([*fits[:2], said(lambda: fits[2].update(**changes))[0]])


def test_what_cannot_be_pooled_is_refused(completed):
    fit, (first, second, _) = ordstat.fit(FORMULA, completed), completed
    for action, message in (
        (lambda: ordstat.pool(completed), "results of fit"),
        (lambda: ordstat.pool(fits_of([first])), "two or more"),
        (lambda: ordstat.pool([fit, fit]), "pooled already"),
        (lambda: fit.update(rule=ordstat.FBeta("tune")), "Tuning on completed"),
        (lambda: fit.update(weights="n"), "Repeat each row"),
        (lambda: fit.update(subset="x > 0"), "columns that were not imputed"),
        (lambda: fit.update(model="ensemble"), "no coefficients to pool"),
        (
            lambda: fit.update(data=[first, second.replace({"g": {"c": "b"}})]),
            r"g\[T.c\] can be",
        ),
    ):
        with pytest.raises(ordstat.OrdstatError, match=message):
            action()


def test_an_imputation_that_ignored_the_outcome_is_refused():
    tables = ordstat.impute(with_gaps(two_arms(), "x"), 2, predictors=["arm", "g", "x"])
    with pytest.raises(
        DataError, match="imputation of x did not allow for the column y"
    ):
        ordstat.fit(FORMULA, tables)


def test_evaluation_never_sees_values_that_were_imputed_from_its_test_rows(completed):
    pooled, single = ordstat.fit(FORMULA, completed), ordstat.fit(FORMULA, completed[0])
    for fit in (pooled, single):
        for action in (
            lambda f: ordstat.evaluate(f),
            lambda f: ordstat.compare({"a": f, "b": f}),
            lambda f: f.validate(),
            lambda f: f.importance(),
            lambda f: f.triage(2),
            lambda f: f.predict(rule=ordstat.Coverage(0.9)),
        ):
            with pytest.raises(UnsupportedError, match="leak into training"):
                action(fit)
        assert "Cross-validation is left out" in flat(fit.summary())
        assert "F1" not in flat(ordstat.table(fit))
        assert "held-out" in flat(fit.summary(two_arms(seed=1)))
    with pytest.raises(UnsupportedError, match="leak into training"):
        ordstat.benchmark({"a": (FORMULA, completed[0][10:])}, ["logit"])
    with pytest.raises(DataError, match="imputed with the response y"):
        ordstat.fit(FORMULA, completed[0][:150]).score(completed[0][150:])
    assert "impute=20" in flat(single.summary())
    assert ordstat.evaluate("y ~ arm", completed[0]).score.f1 > 0


def test_one_completed_table_is_never_passed_off_as_observed(completed):
    single = ordstat.fit(FORMULA, completed[0])
    for table in (
        ordstat.table(single),
        ordstat.table(single.robust("site"), layout="inline"),
        single.summary(),
        single.margins("x"),
        single.contrasts("g"),
        single.treatment_effects("arm"),
    ):
        assert "one completed table count as observed" in flat(table)
    assert said(single.tidy)[0].p_value.isna().all()
    assert single.margins("x").to_frame().conf_low.isna().all()
    for action in (
        lambda: single.pvalues,
        single.conf_int,
        single.anova,
        single.drop1,
        single.brant,
        single.nominal_test,
        single.goodness_of_fit,
        lambda: single.wald_test("x = 0"),
    ):
        with pytest.raises(UnsupportedError, match="one completed table.*impute=20"):
            action()
    with pytest.warns(DataWarning, match="tables are all alike"):
        ordstat.pool([single, single])


def test_tables_from_one_long_file_are_pooled_in_order(completed):
    long = pd.concat(list(completed), keys=range(3), names=["imp"]).reset_index("imp")
    tables = [table for _, table in long.reset_index(drop=True).groupby("imp")]
    pooled = ordstat.pool(fits_of(tables))
    assert_same_table(pooled.tidy(), ordstat.fit(FORMULA, completed).tidy())
    with pytest.raises(DataError, match="the order of their rows"):
        ordstat.fit(FORMULA, [completed[0], completed[1][::-1]])
    with pytest.warns(DataWarning, match="do not seem to complete the same rows"):
        ordstat.fit(FORMULA, [two_arms(seed=seed) for seed in (1, 2)])


def test_a_column_made_after_imputing_counts_as_imputed(completed):
    tables = [t.assign(tenfold=10 * t.x, is_male=t.sex == "m") for t in completed]
    with pytest.raises(UnsupportedError, match="Values of tenfold had been imputed"):
        ordstat.evaluate("y ~ tenfold", tables[0])
    with pytest.raises(DataError, match="imputed with the response"):
        ordstat.fit("y ~ tenfold", two_arms(seed=1).eval("tenfold = 10 * x")).score(
            tables[0]
        )
    assert said(lambda: ordstat.fit("y ~ tenfold + g", tables))[1] == []


def test_imputing_within_each_arm_uses_the_arm():
    holed = with_gaps(two_arms(), "x")
    arms = (
        ordstat.impute(own, 2, predictors=["x", "y"]) for _, own in holed.groupby("arm")
    )
    tables = [pd.concat(parts) for parts in zip(*arms, strict=True)]
    assert said(lambda: ordstat.fit("y ~ arm * x", tables))[1] == []


def test_what_the_imputation_assumed_is_noted_where_it_is_studied():
    tables = ordstat.impute(with_gaps(two_arms(), "y"), 2, iterations=1)
    fit = ordstat.fit("y ~ arm + g", tables)
    for table in (fit.brant(), fit.scale_test(), fit.summary()):
        assert "a check of that shape has less power" in flat(table)
    with pytest.raises(
        DataError, match='interaction arm:.*\n.*"y ~ arm . g", data, impute'
    ):
        fit.subgroups("arm", "sex")


def test_an_imputed_non_answer_is_named():
    words = np.array(["low", "mid", "high", "Don't know"])
    holed = with_gaps(two_arms().assign(y=lambda d: words[d.y - 1]), "y")
    tables = ordstat.impute(holed, 2, iterations=1)
    with pytest.raises(
        DataError, match='y was imputed with "Don\'t know" as an answer'
    ):
        said(lambda: ordstat.fit(FORMULA, tables, levels=list(words[:3])))


def test_a_pooled_fit_is_calibrated_on_rows_that_were_held_out(completed):
    fit = ordstat.fit(FORMULA, completed).calibrate(
        two_arms(seed=1), ordstat.Coverage(0.9)
    )
    assert fit.score(two_arms(1000, seed=2))["recall"] == pytest.approx(0.9, abs=0.04)


def test_a_joint_test_claims_no_more_df_than_the_design_has(completed):
    surveyed = ordstat.fit(FORMULA, completed, survey=SURVEY).anova().to_frame()
    assert surveyed.df_denominator.max() < 23 - 4
    clustered = ordstat.fit(FORMULA, completed, cluster="site").anova()
    assert "Denominator" not in str(clustered)


def test_fits_are_compared_only_over_the_same_imputations(completed):
    fit = ordstat.fit(FORMULA, completed)
    others = ordstat.impute(with_gaps(two_arms(), "x", "g"), 3, iterations=2, seed=5)
    for tables in (others, two_arms()):
        with pytest.raises(DataError, match="not pooled over the same imputations"):
            fit.anova(ordstat.fit("y ~ x", tables))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (1 | id)", {}),
        ("y ~ x", {"survey": ordstat.Survey("w", clusters="id")}),
        ("y ~ x", {"cluster": "id", "subset": "t > 0"}),
    ],
)
def test_tables_cut_from_one_long_table_are_matched_by_order(formula, options):
    data = grouped(20, 6).assign(w=lambda d: 1 + d.index % 3 / 2)
    noise = np.random.default_rng(0).normal(size=(3, len(data)))
    tables = [data.assign(x=data.x.mask(data.index < 20, each)) for each in noise]
    long = pd.concat(tables, keys=[1, 2, 3], names=[".imp", ".id"]).reset_index()
    cut = [table for _, table in long.groupby(".imp")]
    expected = ordstat.fit(formula, tables, **options)
    for fit in (
        ordstat.fit(formula, cut, **options),
        ordstat.pool([ordstat.fit(formula, each, **options) for each in cut]),
    ):
        assert fit.tidy().values.tolist()[0] == expected.tidy().values.tolist()[0]
        assert str(fit.margins("x")) == str(expected.margins("x"))
    if "subset" not in options:
        cut[1] = cut[1].assign(id=cut[1]["id"].to_numpy()[::-1])
        with pytest.raises(DataError, match="cannot be pooled"):
            ordstat.fit(formula, cut, **options)


def long_format():
    """As mice gives it, with the incomplete table first."""
    data = grouped(20, 6)
    fills = [np.nan, *np.random.default_rng(0).normal(size=(3, len(data)))]
    tables = [data.assign(x=data.x.mask(data.index < 20, each)) for each in fills]
    return pd.concat(tables, keys=range(4), names=[".imp", ".id"]).reset_index()


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}])
def test_the_uncut_long_table_is_refused_with_a_line_that_pools_it(options):
    data = long_format()
    with pytest.raises(DataError, match="4 imputed copies") as caught:
        ordstat.fit("y ~ x", data, **options)
    tables = eval(str(caught.value).splitlines()[-1].strip(), {"data": data})
    assert "fmi" in ordstat.fit("y ~ x", tables, **options).tidy()
    assert ordstat.fit("y ~ x", data, subset="`.imp` == 1").nobs == 120


def test_slips_in_cutting_it_are_named():
    tables = [table for _, table in long_format().groupby(".imp")]
    with pytest.raises(DataError, match="table whose .imp is 0"):
        ordstat.fit("y ~ x", tables)
    with pytest.raises(DataError, match="Sort each table by .id"):
        ordstat.fit("y ~ x", [tables[1], tables[2][::-1]])
