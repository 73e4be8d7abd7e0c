"""The basis of s(), where it may stand, and what is said of bad input."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import ordstat
from ordstat.errors import OrdstatError
from ordstat.formula.smooths import Smooth
from tests.support import assert_close, offered, said

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.random(300),
        "z": RNG.normal(size=300),
        "few": RNG.integers(5, size=300),
        "two": RNG.integers(2, size=300),
        "g": RNG.choice(list("abc"), 300),
        "id": np.arange(300) % 30,
    }
)
DATA["y"] = np.digitize(2 * np.sin(6 * DATA.x) + RNG.logistic(size=300), [-1, 0, 1])


@pytest.mark.parametrize("x", [DATA.x, np.exp(2 * DATA.z), 1e9 + DATA.x * 1e4])
def test_the_roughness_is_the_sum_of_the_bends_squared(x):
    smooth = Smooth(np.ones(300), x, 6)
    effects = np.random.default_rng(1).normal(size=5)
    roughness = 0
    for low, high in zip(smooth.knots, smooth.knots[1:], strict=False):
        grid = np.linspace(low, high, 201)
        step = (grid[1] - grid[0]) / np.ptp(smooth.knots)
        columns = smooth(pd.Series(grid))[:, 1:]
        curvature = np.diff(columns @ effects[1:], 2) / step**2
        ends = 2 * curvature[[0, -1]] - curvature[[1, -2]]
        roughness += integrate.simpson(np.r_[ends[0], curvature, ends[1]] ** 2, dx=step)
    assert_close(roughness, effects[1:] @ effects[1:], rtol=2e-3)


def test_the_columns_are_centred_and_uncorrelated_under_the_weights():
    weights = 1.0 + DATA.few.to_numpy()
    columns = Smooth(weights, DATA.x)(DATA.x)
    columns = np.column_stack([np.ones(300), columns / columns.std(axis=0)])
    products = (columns.T * weights) @ columns / weights.sum()
    assert_close(products - np.diag(products.diagonal()), np.zeros((10, 10)), atol=1e-7)


def test_it_goes_on_straight_past_the_rows():
    beyond = Smooth(np.ones(300), DATA.x)(pd.Series([1.0, 2.0, 3.0, -1.0, -2.0, -3.0]))
    assert_close(
        np.diff(beyond.reshape(2, 3, -1), 2, axis=1), np.zeros((2, 1, 9)), atol=1e-10
    )


def test_by_is_an_interaction_and_can_be_removed():
    fit = ordstat.fit("y ~ g + s(x, by=g, k=5)", DATA)
    assert list(fit.smooth_terms().to_frame().term) == [
        f"s(x, k=5):g[{g}]" for g in "abc"
    ]
    assert_close(ordstat.fit("y ~ g + g:s(x, k=5)", DATA).llf, fit.llf)
    assert len(fit.update(". ~ . - s(x, by=g, k=5)").params) == 5


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("s(few)", {}, r"s\(few\) needs 10 distinct values.*has 5.*\n +s\(few, k=5\)"),
        ("s(two, k=3)", {}, r"s\(two, k=3\) needs 3.*\n +two$"),
        ("s(x, k=2)", {}, r"s\(x, k=2\).*from 3 to 100"),
        ("s(x) + x", {}, r"s\(x\) repeats x.*Drop x"),
        ("ns(x, 3) + s(x)", {}, r"s\(x\) repeats ns\(x, 3\)"),
        ("s(x) + s(log(x))", {}, r"s\(x\) repeats s\(log\(x\)\)"),
        ("g * x + s(x, by=g)", {}, r"repeats g:x"),
        ("s(x, by=g)", {}, r"g needs a term of its own.*\n +\+ g"),
        ("s(g)", {}, r"s\(g\).*neither numbers nor an ordered factor"),
        ("s(x, z)", {}, r"s\(x\) \+ s\(z\)"),
        ("s(x + z)", {}, r"s\(I\(x \+ z\)\)"),
        ("s(x):s(z)", {}, "two smooths"),
        ("s(id, bs='re')", {}, r"\(1 \| id\)"),
        ("s(x, bs='tp')", {}, "Leave out bs="),
        ("s(x, fx=TRUE)", {}, "do not fit"),
        ("g + s(x, by='g')", {}, "without quotes"),
        ("I(2 * s(x))", {}, "can only be a term"),
        ("z + (s(x) | id)", {}, "can only be a term"),
        ("x", {"nominal": "~ s(x)"}, r"belongs in the main formula.*ns\(x, 3\)"),
        ("x", {"scale": "~ s(x)"}, "belongs in the main formula"),
        ("mo(few)", {}, r"write s\(x\), which smooths over its levels"),
        ("s(x)", {"model": "gp"}, r"cannot take s\(x\)"),
        ("s(x)", {"model": "multinomial"}, r"no smooths such as s\(x\)"),
        ("s(x)", {"model": ordstat.models.Cumulative(penalty=1)}, r"with s\(x\)"),
    ],
)
def test_bad_input_is_refused_by_the_name_of_the_term(terms, options, message):
    with pytest.raises(OrdstatError, match=message):
        ordstat.fit(f"y ~ {terms}", DATA, **options)


def test_the_offered_number_of_knots_works():
    with pytest.raises(OrdstatError) as refusal:
        ordstat.fit("y ~ s(few)", DATA)
    assert len(ordstat.fit(f"y ~ {offered(refusal.value)[0]}", DATA).params) == 4 + 3


def test_a_level_without_rows_is_passed_over_and_one_with_too_few_is_refused():
    data = DATA.assign(g=pd.Categorical(DATA.g, list("abcd")))
    fit, messages = said(lambda: ordstat.fit("y ~ g + s(x, by=g)", data))
    assert not messages
    assert_close(fit.params, ordstat.fit("y ~ g + s(x, by=g)", DATA).params)
    data.loc[:1, "g"] = "d"
    with pytest.raises(
        OrdstatError, match=r"s\(x\):g has no curve for g\[d\].*2 distinct"
    ):
        ordstat.fit("y ~ g + s(x, by=g)", data)


def test_a_training_part_may_lack_a_value():
    data = DATA.assign(few=DATA.few.mask(DATA.index == 0, 5))
    assert 0 < ordstat.evaluate("y ~ s(few, k=6)", data).score["f1"] < 1


def test_a_function_of_the_users_called_s_is_still_used():
    def s(x):
        return x**2

    assert list(ordstat.fit("y ~ s(x)", DATA).params.index[:2]) == ["s(x)", "0|1"]
