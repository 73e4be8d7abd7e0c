import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from statsmodels.tools.numdiff import approx_fprime

import ordstat
from ordstat.errors import AliasingWarning
from tests.models.likelihood.mixed.by_hand import chances
from tests.support import LINKS, assert_close, flat, proportional_odds


def shifted(fit, rows, name, low, high):
    return (
        fit.predict_proba(rows.assign(**{name: high}))
        - fit.predict_proba(rows.assign(**{name: low}))
    ).mean()


@pytest.mark.parametrize("model", ["cauchit", "lad", "gp", "svm"])
def test_a_slope_is_the_derivative_of_the_predictions(model):
    data = proportional_odds(120)
    fit = ordstat.fit("y ~ x + z + x:z", data, model)
    expected = shifted(fit, data, "x", data.x - 1e-5, data.x + 1e-5) / 2e-5
    assert_close(fit.margins("x").to_frame().estimate, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("y ~ x", RandomForestClassifier(10)),
        ("y ~ cut(x, 4)", "logit"),
        ("y ~ round(x)", "logit"),
        ("y ~ x + I(x > 0)", "logit"),
    ],
)
def test_without_a_slope_the_quartiles_are_compared(formula, model, data):
    fit = ordstat.fit(formula, data, model)
    table = fit.margins()
    assert "dY/dX" not in str(table)
    assert_close(
        table.to_frame().estimate,
        shifted(fit, data, "x", *data.x.quantile([0.25, 0.75])),
        atol=1e-9,
    )


def test_kinds_of_column(data):
    data = data.assign(
        k=np.arange(300) % 3, on=(data.u > 0) * 1, skewed=np.exp(4 * data.z)
    )
    fit = ordstat.fit('y ~ factor(k) + on + relevel(g, "c") + log(skewed)', data)
    found = fit.margins().to_frame()
    assert list(found.contrast[::4]) == [
        "1 - 0",
        "2 - 0",
        "1 - 0",
        "a - c",
        "b - c",
        "dY/dX",
    ]
    step = 1e-6
    proba = [
        fit.predict_proba(data.assign(skewed=data.skewed * (1 + s)))
        for s in (-step, step)
    ]
    expected = (proba[1] - proba[0]).div(2 * step * data.skewed, axis=0).mean()
    assert_close(found.estimate[-4:], expected, rtol=1e-4)
    pair = fit.margins({"skewed": (1, 5)}).to_frame()
    assert_close(pair.estimate, shifted(fit, data, "skewed", 1, 5))


@pytest.mark.parametrize("link", LINKS)
def test_errors_with_nominal_and_scale_effects_agree_with_finite_differences(
    link, data
):
    fit = ordstat.fit("y ~ x", data, link, nominal="~ g", scale="~ z")
    x, z = data.x[:5].to_numpy(), data.z[:5].to_numpy()
    dummies = data.g[:5].to_numpy()[:, None] == ["b", "c"]

    def by_hand(values):
        cuts = values[1:4] + dummies @ values[4:10].reshape(2, 3)
        return chances(link, cuts, values[0] * x, np.exp(values[10] * z)).ravel()

    gradient = approx_fprime(fit.params.to_numpy(), by_hand, 2e-6, centered=True)
    expected = np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))
    assert_close(fit.probabilities(data[:5]).std_error, expected, rtol=1e-5)


@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize("link", LINKS)
def test_intervals_stay_inside_the_unit_interval(link, cumulative, data):
    new = data[:6].assign(x=[-1e4, -30, 0, 30, 1e4, np.nan])
    found = ordstat.fit("y ~ x + z", data, link).probabilities(
        new, cumulative=cumulative, extrapolate=True
    )
    assert found.loc[5].estimate.isna().all()
    ends = found.drop(5).assign(zero=0, one=1)[
        ["zero", "conf_low", "estimate", "conf_high", "one"]
    ]
    assert (np.diff(ends) >= -1e-12).all()


def test_a_model_without_errors_gives_estimates_and_says_so(data):
    table = ordstat.fit("y ~ x + g", data[:100], "gp").margins(by="g")
    assert table.to_frame().std_error.isna().all()
    assert "no standard errors" in flat(table)
    assert "n/a" not in str(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "xx"}, 'mean "x"'),
        ({"at": {"u": 1}}, "not known"),
        ({"at": {"g": "d"}}, "knows only"),
        ({"at": {"x": np.nan}}, "missing"),
        ({"at": {"x": "high"}}, "held numbers"),
        ({"at": [1]}, "dict"),
        ({"by": "nope"}, "nope"),
        ({"variables": {"x": 3}}, "two values"),
        ({"at": {"x": range(2000)}}, "limit"),
    ],
)
def test_bad_scenarios(options, message, data):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.fit("y ~ x + g", data).margins(**options)


def test_an_empty_cell_has_no_effect_to_report(data):
    data["on"] = data.u > 0
    with pytest.warns(AliasingWarning):
        fit = ordstat.fit("y ~ g * on + x", data[(data.g != "c") | ~data.on])
    found = fit.margins(["on", "x"], by="g").to_frame()
    assert list(found.estimate.isna()) == list((found.g == "c") & (found.term == "on"))
    with pytest.warns(AliasingWarning, match="no prediction for 1 row"):
        assert fit.probabilities(data[:1].assign(g="c", on=True)).estimate.isna().all()


def test_a_step_beyond_the_quartiles_is_found(data):
    fit = ordstat.fit("y ~ I(x > 1.2)", data)
    assert_close(fit.margins().to_frame().estimate, shifted(fit, data, "x", 0, 2))
