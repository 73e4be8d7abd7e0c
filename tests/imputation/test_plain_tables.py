"""What plain `impute` does with tied or many columns, and which models refuse its tables."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning
from ordstat.imputation.columns import read_columns
from ordstat.imputation.regressors import Regressors
from tests.support import grouped, said, two_arms, with_gaps


def measured(n=2500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(5, size=(n, 4)), columns=list("abcd"))
    table = table.assign(
        total=table.sum(axis=1), height=rng.normal(1.7, 0.1, n).round(2)
    )
    table["weight"] = (table.height**2 * rng.normal(26, 4, n)).round()
    table["bmi"] = table.weight / table.height**2
    return table.assign(
        pounds=table.weight * 2.2046,
        stones=table.weight / 6.35,
        heavy=table.weight > 100,
    )


@pytest.mark.parametrize("compatible", [False, True])
@pytest.mark.parametrize(
    ("predictor", "parts", "derived"),
    [
        ("weight", ["weight"], ["pounds", "stones"]),
        ("weight", ["weight"], ["heavy"]),
        ("bmi", ["weight", "height"], ["bmi"]),
        ("total", list("abcd"), ["total"]),
    ],
    ids=["units", "bands", "ratio", "total"],
)
def test_a_column_that_follows_from_others_does_not_lock_the_chain(
    predictor, parts, derived, compatible
):
    full = measured()[[*parts, *derived]]
    standard = (full[predictor] - full[predictor].mean()) / full[predictor].std()
    noise = np.random.default_rng(1).logistic(size=len(full))
    full = full.assign(y=np.searchsorted([-2, 0, 2], 2 * standard + noise))
    holed = with_gaps(full, *parts, share=0.5 / len(parts), seed=2)
    holed[derived] = (
        holed[derived].astype(float).mask(holed[parts].isna().any(axis=1), axis=0)
    )
    options = {"formula": f"y ~ {predictor}", "predictors": "."} if compatible else {}
    fit = ordstat.fit(f"y ~ {predictor}", ordstat.impute(holed, 2, **options))
    wanted = ordstat.fit(f"y ~ {predictor}", full).params[predictor]
    assert fit.params[predictor] == pytest.approx(wanted, rel=0.07)


@pytest.mark.parametrize("ordered", [True, False])
def test_a_long_questionnaire_keeps_its_correlations(ordered):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(1000, 55)) + rng.normal(size=(1000, 1))
    full = pd.DataFrame(np.searchsorted([-1, 0, 1], latent)).add_prefix("q")
    holed = with_gaps(full, *full.columns[:10], share=0.3)
    holed = (
        holed.astype(pd.CategoricalDtype(range(4), ordered=True)) if ordered else holed
    )
    table = ordstat.impute(holed, 1)[0].astype(float)
    assert table.corr()[:10].mean(axis=None) == pytest.approx(
        full.corr()[:10].mean(axis=None), abs=0.015
    )


def test_in_a_wide_table_an_item_keeps_its_levels_only_where_they_matter():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(5, size=(1000, 30))).add_prefix("q")
    table = items.astype(pd.CategoricalDtype(range(5), ordered=True))
    table["v"] = (items.q3 == 2) + rng.normal(size=1000)
    regressors = Regressors.of(read_columns(table, None, None)[0])
    widths = np.bincount(
        regressors.owners[regressors.chosen_for(30, table.index < 50, range(30))]
    )
    assert widths[3] == 4
    assert (widths == 1).sum() >= 27


@pytest.fixture(scope="module")
def tables():
    data = grouped(40, 6, sd=2).assign(
        code=lambda d: d.index % 3 + 1.0, level=lambda d: np.exp(d.z)
    )
    data = data[["id", "arm", "t", "x", "code", "level", "y"]]
    return {
        name: said(
            lambda n=name: ordstat.impute(with_gaps(data, *n.split()), 2, iterations=1)
        )[0]
        for name in ("y", "x code level")
    } | {"data": with_gaps(data, "x", "y")}


@pytest.mark.parametrize(
    ("filled", "formula", "options", "lost"),
    [
        ("x code level", "y ~ x * arm", {}, "the interaction arm:x"),
        ("x code level", "y ~ x + I(x^2)", {}, r"the term I\(x\^2\)"),
        ("x code level", "y ~ abs(x)", {}, r"the term abs\(x\)"),
        ("x code level", "y ~ ns(x, 3)", {}, r"the term ns\(x, 3\)"),
        ("x code level", "y ~ I(x * t)  + t", {}, r"the term I\(x \* t\)"),
        ("x code level", "y ~ factor(code)", {}, r"the term factor\(code\)"),
        ("x code level", "y ~ x", {"scale": "~ x"}, "the scale effect of x"),
        ("x code level", "y ~ x + (1 | id)", {}, "the groups of id"),
        ("y", "y ~ t * arm", {}, "the interaction arm:t"),
        ("y", "y ~ x", {"nominal": "~ arm"}, "the nominal effect of arm"),
        ("y", "y ~ x", {"scale": "~ arm"}, "the scale effect of arm"),
        ("y", "y ~ arm", {"model": "multinomial"}, "the nominal effect of arm"),
        ("y", "y ~ x", {"cluster": "id"}, "the groups of id"),
        (
            "y",
            "y ~ x",
            {"survey": ordstat.Survey(None, clusters="id")},
            "the groups of id",
        ),
    ],
)
def test_a_model_that_the_tables_misrepresent_is_refused_with_a_line_that_works(
    tables, filled, formula, options, lost
):
    for given in (tables[filled], tables[filled][0]):
        with pytest.raises(DataError, match=f"did not allow for {lost}") as caught:
            ordstat.fit(formula, given, **options)
    line = (
        str(caught.value)
        .splitlines()[-1]
        .strip()
        .replace("impute=20", "impute=ordstat.Impute(2, iterations=1)")
    )
    fit = said(lambda: eval(line, {"ordstat": ordstat, "data": tables["data"]}))[0]
    plain = said(lambda: ordstat.fit(formula, tables["data"], **options))[0]
    assert fit.params.index.equals(plain.params.index)
    assert fit.model == plain.model


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + code + arm",
        "y ~ log(level) + scale(x)",
        "y ~ x + arm * t",
        "y ~ I(x > 0) + I(code + level)",
    ],
)
def test_a_model_that_they_represent_is_fitted(tables, formula):
    assert ordstat.fit(formula, tables["x code level"]).tidy().conf_low.notna().all()


def test_a_product_that_was_computed_afterwards_is_refused(tables):
    extended = [t.assign(square=t.x**2) for t in tables["x code level"]]
    with pytest.raises(DataError, match="the way in which square follows from x"):
        ordstat.fit("y ~ x + square", extended)


def test_a_curve_or_factor_is_known_however_it_came_about(tables):
    plain = tables["x code level"]
    data = with_gaps(two_arms(), "x").assign(product=lambda d: d.x * d.n)
    for formula, given, lost in (
        (
            "y ~ code",
            [t.astype({"code": "category"}) for t in plain],
            "code as a factor",
        ),
        (
            "y ~ X * arm",
            [t.rename(columns={"x": "X"}) for t in plain],
            "the interaction",
        ),
        ("y ~ x + n + product", ordstat.impute(data, 2), "product follows from x"),
    ):
        with pytest.raises(DataError, match=lost):
            ordstat.fit(formula, given)


def test_a_column_that_marks_the_gaps_is_not_guessed_at():
    holed = with_gaps(two_arms(), "y").astype(
        {"y": pd.CategoricalDtype(range(1, 5), ordered=True)}
    )
    marked = holed.assign(status=np.where(holed.y.isna(), "withdrew", "completed"))
    with_it, without = (ordstat.impute(each, 1)[0].y for each in (marked, holed))
    assert with_it.equals(without)
    fit = ordstat.fit(
        "y ~ x + arm", marked, impute=ordstat.Impute(10, predictors="status")
    )
    assert fit.tidy().fmi.max() < 0.5


def test_clusters_count_if_they_were_predictors_or_the_rows_of_a_wide_table():
    long = with_gaps(grouped(12, 20, sd=2)[["id", "t", "x", "y"]], "y")
    as_factor = long.rename(columns={"id": "ward"}).astype({"ward": "category"})
    assert ordstat.fit("y ~ x + (1 | ward)", ordstat.impute(as_factor, 2)).nobs == 240
    with pytest.raises(DataError, match="the groups of ward"):
        ordstat.fit("y ~ x + (1 | ward)", ordstat.impute(as_factor.astype(float), 2))
    visits = with_gaps(grouped(60, 3), "y").pivot(index="id", columns="t", values="y")
    wide = with_gaps(
        visits.add_prefix("y").reset_index().assign(age=lambda d: d.id % 7), "age"
    )
    melted = [t.melt(["id", "age"], value_name="y") for t in ordstat.impute(wide, 2)]
    assert ordstat.fit("y ~ age", melted, cluster="id").nobs == 180


def test_weights_count_if_the_slopes_change_with_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "w": rng.choice([1.0, 9.0], 2000)})
    noise = rng.logistic(size=2000)
    alike, apart = (
        ordstat.impute(
            with_gaps(data.assign(y=np.searchsorted([-1, 1], s * data.x + noise)), "y"),
            2,
        )
        for s in (1, data.w > 1)
    )
    assert ordstat.fit("y ~ x", alike, sampling_weights="w").nobs == 2000
    with pytest.raises(DataError, match="the sampling weights"):
        ordstat.fit("y ~ x", apart, sampling_weights="w")


def test_a_subset_counts_if_its_slopes_are_its_own():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "arm": rng.integers(2, size=2000)})
    noise = rng.logistic(size=2000)
    alike, apart = (
        ordstat.impute(
            with_gaps(
                data.assign(y=np.searchsorted([-1, 1], s * data.x + noise)), "y", seed=1
            ),
            2,
        )
        for s in (1, data.arm)
    )
    assert ordstat.fit("y ~ x", alike, subset="arm == 1").nobs == data.arm.sum()
    with pytest.raises(DataError, match="the subset's own slopes"):
        ordstat.fit("y ~ x", apart, subset="arm == 1")


def test_tables_for_one_model_serve_smaller_ones_only():
    tables = ordstat.impute(
        with_gaps(two_arms(), "x"), 2, formula="y ~ x * arm + I(x^2)"
    )
    assert ordstat.fit("y ~ arm * x", tables).nobs == 240
    for formula, lost in (
        ("y ~ x + I(x^3)", r"I\(x\^3\)"),
        ("y ~ x + w", "the column w"),
    ):
        with pytest.raises(DataError, match=lost):
            ordstat.fit(formula, tables)
    with pytest.raises(DataError, match="the nominal effect of x"):
        ordstat.fit("y ~ arm", tables, nominal="~ x")


def test_tables_that_were_completed_elsewhere_are_taken_as_they_are(tables):
    unmarked = [pd.DataFrame(t.to_dict("list")) for t in tables["y"]]
    assert ordstat.fit("y ~ x * arm + (1 | id)", unmarked).nobs == 240


@pytest.fixture(scope="module")
def with_later_columns():
    """Tables whose outcome was imputed, and columns that were added to them since."""
    rng = np.random.default_rng(0)
    data = two_arms().assign(age=rng.uniform(20, 80, len(two_arms())))
    noise = rng.normal(size=len(data))
    return [
        table.assign(
            is_male=table.sex == "m",
            log_age=np.log(table.age),
            is_oldest=table.age > 78,
            score=table.age / 10 + table.x,
            ratio=(table.x + 8) / table.age,
            square=(table.age - 50) ** 2,
            merged=noise,
            wave=np.arange(len(data)) // 100,
        )
        for table in ordstat.impute(with_gaps(data, "y"), 2, iterations=1)
    ]


@pytest.mark.parametrize("name", ["is_male", "log_age", "is_oldest", "score"])
def test_a_column_that_was_computed_from_the_sources_is_served(
    with_later_columns, name
):
    assert said(lambda: ordstat.fit(f"y ~ arm + {name}", with_later_columns))[1] == []


@pytest.mark.parametrize(
    ("terms", "lost"),
    [
        ("arm + merged", "the column merged"),
        ("arm * is_male", "the interaction arm:is_male"),
        ("age + square", "the curve that square adds to age"),
    ],
)
def test_what_a_later_column_adds_is_refused(with_later_columns, terms, lost):
    with pytest.raises(DataError, match=f"did not allow for {lost},.*\n.*impute=20"):
        ordstat.fit(f"y ~ {terms}", with_later_columns)


@pytest.mark.parametrize("name", ["ratio", "wave"])
def test_a_later_column_of_unknown_origin_is_doubted(with_later_columns, name):
    with pytest.warns(DataWarning, match=f"got {name} after y had been imputed"):
        ordstat.fit(f"y ~ arm + {name}", with_later_columns)
