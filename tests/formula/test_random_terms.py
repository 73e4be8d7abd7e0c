import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning, LimitError, OptionError
from ordstat.formula.terms import read_formula
from ordstat.models import Cumulative
from tests.support import assert_close, grouped, offered, said

pytestmark = pytest.mark.filterwarnings("ignore:.*has only . groups")
DATA = grouped(slope_sd=0.5).assign(
    f=lambda d: np.array(["a", "b", "c"])[d.t % 3], row=range(200), one=1
)
LAPLACE = Cumulative(quadrature=1)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("(t | id)", "(1 + t | id)"),
        ("(t - 1 | id)", "(0 + t | id)"),
        ("(t||id)", "(1 + t || id)"),
        ("(1 || id) + (1 | id)", "(1 | id)"),
        ("(1 | site/id/f)", "(1 | site) + (1 | site:id) + (1 | site:id:f)"),
        ("(1 | site/(id/f))", "(1 | site) + (1 | site:id) + (1 | site:id:f)"),
        ("(1 | factor(id)) + (1 | interaction(site, f))", "(1 | id) + (1 | site:f)"),
        ("(1 | site/id) - (1 | id:site)", "(1 | site)"),
        ("(x * log(t + 1) | `id`)", "(1 + x + log(t + 1) + x:log(t + 1) | id)"),
    ],
)
def test_spellings(typed, meant):
    assert read_formula(f"y ~ x + {typed}", DATA, {}).written_out == f"y ~ x + {meant}"


def test_a_dot_leaves_the_groups_out():
    formula = read_formula("y ~ . + (1 | site/id)", DATA[["y", "x", "id", "site"]], {})
    assert formula.predictor_columns == ["x"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("(t || id)", "(1 | id) + (0 + t | id)"),
        ("(1 | site/id)", "(1 | id) + (1 | site)"),
        ("(1 + f | site)", "(0 + f | site)"),
    ],
)
def test_equal_models_have_equal_fits(one, other):
    a, b = (ordstat.fit(f"y ~ x + {terms}", DATA, LAPLACE) for terms in (one, other))
    assert_close([a.llf, *a.params], [b.llf, *b.params], atol=1e-5)


@pytest.mark.slow
def test_the_effects_are_named():
    fit = ordstat.fit("y ~ (0 + f | site) + (scale(t) || site:id)", DATA)
    parts = fit.variance_components().to_frame()
    assert list(parts.term) == [
        *("f[a]", "f[b]", "f[c]", "f[a], f[b]", "f[a], f[c]", "f[b], f[c]"),
        *("Intercept", "scale(t)"),
    ]
    assert list(parts.group.unique()) == ["site", "site:id"]
    assert list(fit.params.index) == ["1|2", "2|3", "3|4"]
    assert list(fit.random_effects().level[[0, 30, 34]]) == [0, "0:0", "1:4"]


def test_update_adds_and_removes_random_terms():
    fit = ordstat.fit("y ~ x + (1|id)", DATA, LAPLACE)
    assert fit.update(". ~ . + t").formula == "y ~ x + t + (1 | id)"
    plain = fit.update(". ~ . - (1 | id)")
    assert (plain.formula, plain.model) == ("y ~ x", Cumulative())


def test_each_arm_may_have_its_own_variance():
    fit = ordstat.fit("y ~ arm + (0 + factor(arm) || id)", DATA, LAPLACE)
    assert fit.variance_components().to_frame().estimate.gt(0.3).all()


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("(1 | one)", {}, r"\(1 \| one\) has only one group, 1,"),
        ("(1 | id)", {"subset": "id == 1"}, r"\(1 \| id\) has only one group, 1,"),
        ("(1 | row)", {}, r"\(1 \| row\) has one row in every group"),
        ("(1 | id/t)", {}, r"\(1 \| id:t\) has one row in every group"),
        ("(arm | id)", {}, r"In \(1 \+ arm \| id\), arm never varies within a group"),
        ("(0 + site | id)", {}, "site never varies within a group"),
        ("(1 | id) + (t | id)", {}, r"\(1 \+ t \| id\) has an effect that the others"),
        ("(t + I(2 * t) | id)", {}, "has an effect that the others determine"),
        ("(1 | id) + (1 | id:arm)", {}, "divide the rows into the same groups"),
        ("factor(site) + (1 | site)", {}, r"\(1 \| site\) a level of its own"),
        ("(factor(id) | site)", {}, "gives each group 40 effects; the limit is 20"),
        ("(1 | y)", {}, "response y is also among"),
        ("(1 | idd)", {}, 'no column "idd". Did you mean "id"'),
        ("(1 | id + site)", {}, r"id \+ site cannot name the groups"),
        ("(1 | log(id))", {}, "cannot name the groups"),
        ("(0 | id)", {}, "needs an intercept or named slopes"),
        ("(. | id)", {}, "needs an intercept or named slopes"),
        ("(t or id)", {}, "is not a term"),
        ("t:(1 | id)", {}, r"\(1 \| id\) can only be added"),
        (
            "(t | id) - (1 | id)",
            {},
            r"\(1 \| id\) cannot be removed, as the formula has \(1 \+ t",
        ),
        ("t", {"scale": "~ (1 | id)"}, r"\(1 \| id\) belongs in the main formula"),
        (
            "(1 | id)",
            {"model": "gp"},
            r"no random terms such as \(1 \| id\). Only the cumul",
        ),
        ("(1 | id)", {"model": "multinomial"}, r"no random terms such as \(1 \| id\)"),
        (
            "(1 | id)",
            {"model": Cumulative(firth=True)},
            r"firth=True cannot be combined with random terms such as \(1",
        ),
        ("(1 | id)", {"grid": {"firth": [False, True]}}, "firth=True cannot"),
        (
            "(1 | id)",
            {"cluster": "site"},
            "random terms has no robust errors, cluster=",
        ),
        ("(1 | id)", {"sampling_weights": "one"}, "random terms has no robust errors"),
        ("t", {"model": LAPLACE}, "quadrature= is for a formula with a random term"),
        (
            "(t + x | id)",
            {"model": Cumulative(quadrature=50)},
            "Use quadrature=27 or fewer",
        ),
    ],
)
def test_bad_input_names_the_term(terms, options, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.fit(f"y ~ x + {terms}", DATA, **options)


@pytest.mark.parametrize("nodes", [0, 101, 2.5, True, "5"])
def test_quadrature_is_a_count(nodes):
    with pytest.raises(OptionError, match="quadrature must be"):
        Cumulative(quadrature=nodes)


def test_a_rank_that_is_constant_in_every_group_is_refused():
    with pytest.raises(DataError, match=r"never varies within a group of \(1 \| id\)"):
        ordstat.fit("y ~ x + (1 | id)", DATA.assign(y=DATA.id % 3))


@pytest.mark.parametrize("dtype", ["float", "string", "category", "Int64"])
def test_rows_without_a_label_are_dropped_with_a_warning(dtype):
    data = DATA.assign(id=DATA.id.astype(dtype).mask(DATA.row.isin([7, 90])))
    with pytest.warns(
        DataWarning, match=r"\(1 \| id\) needs .* 2 rows \(first at index 7\)"
    ):
        fit = ordstat.fit("y ~ x + (1 | id)", data)
    assert_close(fit.params, fit.update(data=DATA.drop([7, 90])).params, atol=1e-7)
    assert fit.glance().n_dropped[0] == 2


def test_dates_can_be_groups():
    data = DATA.assign(day=pd.Timestamp("2026-01-01") + pd.to_timedelta(DATA.id, "D"))
    by_day, by_id = (
        ordstat.fit(f"y ~ x + (1 | {name})", data) for name in ("day", "id")
    )
    assert_close(by_day.predict_proba(data[::7]), by_id.predict_proba(data[::7]))
    with pytest.raises(DataError, match='day now holds values such as "01/01/2026"'):
        by_day.predict(data.assign(day=data.day.dt.strftime("%d/%m/%Y")))


def test_very_few_groups_and_too_many_effects_give_warnings():
    (few,) = said(lambda: ordstat.fit("y ~ x + (1 | f)", DATA))[1]
    assert few.startswith("(1 | f) has only 3 groups")
    many = said(lambda: ordstat.fit("y ~ x + (t | id)", DATA[DATA.t < 2], LAPLACE))[1]
    assert many[0].startswith("(1 + t | id) has 80 effects for 80 rows")


def test_too_many_crossed_effects_are_refused_quickly():
    rows = np.arange(44_000)
    data = pd.DataFrame({"y": rows % 3, "a": rows // 4, "b": (rows + 2) // 4})
    with pytest.raises(LimitError, match=r"\(1 \| a\) has 11,000 effects that cross"):
        ordstat.fit("y ~ (1 | a) + (1 | b)", data)


@pytest.mark.parametrize(
    ("first", "dtype"), [(2**62, "int64"), (2**62, "Int64"), (10**30, object)]
)
def test_long_identifiers_stay_apart(first, dtype):
    data = DATA.assign(id=pd.Series([first + n for n in DATA.id.tolist()], dtype=dtype))
    fit, usual = (ordstat.fit("y ~ x + (1 | id)", each) for each in (data, DATA))
    assert_close(
        fit.predict_proba(data[::9]), usual.predict_proba(DATA[::9]), atol=1e-7
    )
    with pytest.raises(DataError, match="too long to tell apart"):
        ordstat.fit("y ~ factor(id)", data)


def test_a_blank_label_is_missing():
    data = DATA.assign(id=DATA.id.astype(str).mask(DATA.row < 3, " "))
    with pytest.warns(DataWarning, match="id is missing in 3 rows"):
        assert ordstat.fit("y ~ x + (1 | id)", data).nobs == 197


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    "fit",
    [
        lambda data: ordstat.fit("y ~ x + (1 | id)", data),
        lambda data: ordstat.fit("y ~ x", data, cluster="id"),
        lambda data: ordstat.fit("y ~ x", data).robust("id"),
    ],
)
def test_a_group_that_is_spelt_in_two_ways_is_refused_with_two_lines(fit, dtype):
    labels = ("J" + DATA.id.astype(str)).mask(DATA.row == 0, "j0").astype(dtype)
    with pytest.raises(DataError, match='id has labels .* "j0" and "J0"') as refusal:
        fit(DATA.assign(id=labels))
    as_one, as_two = offered(refusal.value)
    for line, numbers in ((as_one, DATA.id), (as_two, DATA.id.mask(DATA.row == 0, 99))):
        data = DATA.assign(id=labels)
        exec(line, {"data": data})
        assert_close(fit(data).bse, fit(DATA.assign(id=numbers)).bse, rtol=1e-5)
