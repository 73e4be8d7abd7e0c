"""Patsy's spellings, names, scope, and what is refused."""

import pickle
from math import log  # noqa: F401  (must not shadow the formula's own log)

import numpy as np
import pandas as pd
import patsy
import pytest

import ordstat
from ordstat.errors import FormulaError, LimitError, OrdstatError, OrdstatWarning
from tests.support import assert_close, assert_identical


@pytest.fixture
def data(data):
    return data.assign(k=np.arange(len(data)) % 5 + 1, w=np.exp(data.u))


@pytest.mark.parametrize(
    "right",
    [
        "C(g)",
        "C(g, Treatment('b'))",
        "C(g, Treatment(reference='c')) * x",
        "C(k, Sum) + C(g, Helmert)",
        "C(k, Poly) + C(g, Diff)",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, [[1, 0], [0, 1], [-1, -1]])",
        "(x + z + g) ** 2",
        "I(x ** 2) + np.log(w)",
        "center(x) + standardize(z)",
        "bs(x, df=5, degree=2, lower_bound=-5, upper_bound=5)",
        "cr(x, df=3, constraints='center')",
        "te(cr(x, df=3), cr(z, df=3), constraints='center')",
        "Q('x') + g / z",
        "I((x > 0) & (z > 0)) + I(~(k > 2))",
        "x.clip(-1, 1) + np.where(z > 0, z, 0) + g.isin(['a'])",
        "g.map({'a': 1, 'b': 5, 'c': 2})",
        "I(k % 2) + I(k // 3)",
    ],
)
def test_patsy_spellings_give_patsys_columns(right, data):
    expected = patsy.dmatrix(right, data.astype({"g": object}), return_type="dataframe")
    model = ordstat.fit(f"y ~ {right}", data).statsmodels.model
    names = model.exog_names[: model.k_vars]
    plain = {name.replace(" ", ""): name for name in expected.columns[1:]}
    assert sorted(name.replace(" ", "") for name in names) == sorted(plain)
    in_order = [plain[name.replace(" ", "")] for name in names]
    assert_close(model.exog, expected[in_order], atol=1e-10)


def test_terms_are_named_as_typed_and_in_rs_order(data):
    data = data.rename(columns={"z": "my z"})
    fit = ordstat.fit("y ~ x:g + I(x^2) + factor(k > 2) + `my z` + x", data)
    assert list(fit.params.index) == [
        *("I(x^2)", "factor(k > 2)[T.True]", "`my z`", "x", "x:g[T.b]", "x:g[T.c]"),
        *("1|2", "2|3", "3|4"),
    ]


def test_one_column_however_it_is_quoted(data):
    assert list(
        ordstat.fit("y ~ x + `x` + Q('x') + z - `z`", data).params.index[:-3]
    ) == ["x"]


def test_columns_may_share_names_with_functions_and_keywords(data):
    named = data.rename(
        columns={"x": "C", "z": "I", "u": "class", "w": "log", "k": "Q"}
    )
    fit = ordstat.fit("y ~ C + I(I^2) + class + log(log + 1) + C(Q)", named)
    same = ordstat.fit("y ~ x + I(z^2) + u + log(w + 1) + C(k)", data)
    assert_close(fit.params, same.params)


def test_dot_leaves_out_the_weights_and_takes_any_name(data):
    table = data[["y", "x", "z", "u", "k"]].rename(
        columns={"x": "a b", "z": 7, "u": "é.1"}
    )
    fit = ordstat.fit("y ~ .", table, weights="k")
    assert list(fit.params.index[:-3]) == ["`a b`", "`7`", "é.1"]
    assert len(fit.predict(table.drop(columns="k"))) == len(table)


def test_offsets_add_up(data):
    two = ordstat.fit("y ~ g + offset(x) + offset(-z)", data)
    assert two.llf == pytest.approx(ordstat.fit("y ~ g + offset(x - z)", data).llf)


def test_small_integers_do_not_overflow(data):
    data["age"] = (18 + np.arange(len(data)) % 60).astype("int8")
    model = ordstat.fit("y ~ I(age**2)", data).statsmodels.model
    assert model.exog.max() == 77**2


def test_callers_functions_and_settings_are_captured(data):
    knots, df = [-0.5, 0.5], 2

    def scale(v):
        return v / 10

    fit = ordstat.fit(
        "y ~ ns(x, knots=knots) + ns(z, df + 1) + scale(u) + log(w + 1)", data
    )
    before = fit.predict_proba(data)
    knots[0] = -2
    same = ordstat.fit(
        "y ~ ns(x, knots=c(-.5, .5)) + ns(z, 3) + I(u / 10) + log1p(w)", data
    )
    assert_close(fit.params, same.params)
    assert df == 2
    assert_identical(pickle.loads(pickle.dumps(fit)).predict_proba(data), before)
    assert_close(fit.update(model="logit").params, fit.params)


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x - np.mean(x))",
        "I((x - mean(x)) / sd(x))",
        "I(x > median(x))",
    ],
)
def test_summaries_of_a_column_keep_their_training_value(term, data):
    fit = ordstat.fit(f"y ~ {term}", data)
    alone = pd.concat([fit.predict_proba(data.iloc[[row]]) for row in range(6)])
    assert_close(alone, fit.predict_proba(data)[:6])


@pytest.mark.parametrize(
    "term", ["zscore(x)", "x.rank()", "x.cumsum()", "pd.qcut(x, 3)"]
)
def test_a_function_of_other_rows_is_refused(term, data):
    def zscore(v):
        return (v - v.mean()) / v.std()

    with pytest.raises(FormulaError, match="depending on the other rows"):
        ordstat.fit(f"y ~ {term}", data)


def test_a_stray_variable_never_stands_in_for_a_column(data):
    age = np.arange(len(data))  # noqa: F841
    for right in ("age", "log(age + 1)", "I(x * age)"):
        with pytest.raises(FormulaError, match='no column "age"'):
            ordstat.fit(f"y ~ {right}", data)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x | g", "random effect"),
        ("y ~ C(g, contr.treatment(5))", "it is for 5 levels"),
        ("y ~ I(x if k else z)", "ifelse"),
        ("y ~ lo(x)", r"lo\(\) is not supported.*s\(x\)"),
        ("y ~ x + strata(g)", r"strata\(\) is not supported"),
        ("cbind(y, k) ~ x", r"cbind\(\)"),
        ("y | weights(k) ~ x", "not supported"),
        ("y ~ x.fillna(0)", "Write is.na"),
        ("y ~ I(x == NA)", "Write is.na"),
        ("y ~ x + y", "also among the predictors"),
        ("y ~ x.T", 'no column "x.T"'),
        ("y ~ xx", 'no column "xx". Did you mean "x"'),
        ("y ~ x - gg", 'Did you mean "g"'),
        ("y ~ lgo(w)", 'Did you mean "log"'),
        ("y ~ data$x", r"\$ is not supported"),
        ("y ~ x > 0", r"I\(x > 0\)"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
        ("y ~ -x", r"I\(-x\)"),
        ("y ~ x z", "operator is missing"),
        ("y ~ log(w", r"a \) is missing"),
        ("y ~ `x", "never closed"),
        ("y ~", "missing"),
        ("y + x", "no ~"),
        ("~ x", "no response"),
        ("y ~ 'x'", "backticks"),
        ("y ~ x * offset(z)", "can only be added"),
        ("y ~ x - offset(z)", "can only be added"),
        ("y ~ I(offset(z))", "term of its own"),
        ("y ~ I(0 < x < 1)", "chained"),
        ("y ~ log(g)", "g is not numeric"),
        ("y ~ I(g > 'a')", "no order"),
        ("y ~ I(k == '2')", "not text"),
        ("y ~ mean(x)", "gives a summary"),
        ("y ~ max(x, 0)", "arguments do not fit"),
        ("y ~ ns(x, dof=3)", "dof"),
        ("y ~ poly(k, 5)", "only 5 distinct"),
        ("y ~ poly(x, z)", "one column"),
        ("y ~ bs(x, knots=99)", "strictly between"),
        ("y ~ relevel(g, ref='d')", '"d" is not a level'),
        ("y ~ C(g, Treatment('d'))", "does not fit the levels"),
        ("y ~ cut(x, c(-1, 0, 1))", "outside the breaks"),
        ("y ~ log(x)", r"log\(x\) is infinite or undefined in \d+ rows.*where x = -"),
        ("y ~ log(k - 1)", "where k = 1"),
        ("y ~ x.__class__()", "private"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nests"),
    ],
)
def test_refused_by_name(formula, words, data):
    with pytest.raises(OrdstatError, match=words):
        ordstat.fit(formula, data)


def test_a_power_outside_i_is_refused_but_crossing_is_not(data):
    with pytest.raises(FormulaError, match=r"write I\(x\^2\)"):
        ordstat.fit("y ~ x^2", data)
    crossed = ordstat.fit("y ~ (x + z)^2", data)
    assert_identical(crossed.params, ordstat.fit("y ~ x * z", data).params)


@pytest.mark.parametrize(
    ("formula", "words"),
    [("y ~ x - 1", "intercept"), ("y ~ 0 + x", "intercept")],
)
def test_what_r_also_ignores_is_said_aloud(formula, words, data):
    with pytest.warns(OrdstatWarning, match=words):
        fit = ordstat.fit(formula, data)
    assert_identical(fit.params, ordstat.fit("y ~ x", data).params)


def test_an_explosion_of_terms_is_refused():
    wide = pd.DataFrame(np.eye(60)).add_prefix("v").assign(y=np.arange(60) % 3)
    for right in (".^6", " * ".join(wide.columns[:25])):
        with pytest.raises(LimitError, match="terms; the limit is 5,000"):
            ordstat.fit(f"y ~ {right}", wide)


def test_pythons_words_for_logic(data):
    fit = ordstat.fit("y ~ I(not x > 0 and g in ['a', 'b'])", data)
    assert_close(fit.params, ordstat.fit("y ~ I(x <= 0 & g != 'c')", data).params)


def test_a_variable_assigned_again_reaches_only_a_formula_typed_again(data):
    cutoff, df = 0, 2

    def high(v):
        return v > cutoff

    fit = ordstat.fit("y ~ high(x) + ns(z, df)", data)
    before = fit.predict_proba(data)
    cutoff, df = 1, 4
    assert_identical(fit.predict_proba(data), before)
    assert_identical(fit.update(seed=df).params, fit.params)
    assert (
        fit.update(". ~ high(x) + ns(z, df)").llf
        == ordstat.fit(fit.formula, data).llf
        != fit.llf
    )


def test_quartiles_can_be_cross_validated(data):
    result = ordstat.evaluate("y ~ cut(x, quantile(x), include.lowest=TRUE)", data)
    assert result.scores["error"].isna().all()
