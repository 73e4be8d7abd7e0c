"""Shaped and free nominal effects, against R and against likelihoods written by hand."""

import numpy as np
import pytest
from scipy import optimize, special

import ordstat
from ordstat.models import Cumulative
from tests.support import (
    assert_close,
    proportional_odds,
    second_differences,
    shared_reference,
)

FAMILIES = ["logit", "adjacent", "stopping"]
THRESHOLDS = ["1|2", "2|3", "3|4", "4|5"]


def election(case, model, nominal):
    """Return R's values and our fit of the same model."""
    reference = shared_reference("next/constrained.json")
    data = shared_reference("next/survey.csv")
    fit = ordstat.fit(reference["formula"], data, model, nominal=nominal)
    return reference["fits"][case], fit, data.iloc[reference["rows"]]


def assert_same_fit(expected, fit, rows, names, signs):
    """`names` gives ours for some of R's names, and `signs` multiplies those."""
    for name, value in expected["beta"].items():
        ours = name.replace("gendermale", "gender[T.male]")
        ours = f"vote[T.{name[4:]}]" if name.startswith("vote") else ours
        ours, sign = (names[name], signs) if name in names else (ours, 1)
        assert_close(sign * fit.params[ours], value, rtol=0, atol=1e-6)
        assert_close(fit.bse[ours], expected["beta_se"][name], rtol=1e-5)
    assert_close(fit.thresholds, expected["theta"], rtol=0, atol=1e-6)
    assert_close(fit.bse[THRESHOLDS], expected["theta_se"], rtol=1e-5)
    assert_close(fit.llf, expected["loglik"], rtol=0, atol=1e-6)
    assert_close(fit.predict_proba(rows), expected["probabilities"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("case", "shape"),
    [("linear_in_cut", '"linear"'), ("last_cut_only", "c(0, 0, 0, 1)")],
)
def test_a_shaped_effect_matches_vgam(case, shape):
    term = shared_reference("next/constrained.json")["fits"][case]["term"]
    extra = f"by_cut({term}, {shape})"
    expected, fit, rows = election(case, "logit", f"~ {extra}")
    assert_same_fit(expected, fit, rows, {f"extra:{term}": extra}, 1)
    by_cut = fit.contrasts(term, at={term: [2, 3]}).to_frame()
    assert_close(by_cut["estimate"], expected["slope_by_cut"], rtol=0, atol=1e-6)
    assert_close(by_cut["std_error"], expected["slope_by_cut_se"], rtol=1e-5)
    test = fit.drop1().to_frame().set_index("term").loc[f"{extra} (nominal)"]
    assert_close(test["statistic"], expected["lr_against_parallel"], rtol=0, atol=1e-6)
    assert_close(test["p_value"], expected["p"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("model", ["adjacent", "stopping"])
def test_free_effects_of_the_other_families_match_vgam(model):
    case = f"{model}_nonparallel"
    term = shared_reference("next/constrained.json")["fits"][case]["term"]
    expected, fit, rows = election(case, model, f"~ {term}")
    names = {f"{term}:{j}": f"{cut}:{term}" for j, cut in enumerate(THRESHOLDS, 1)}
    assert_same_fit(expected, fit, rows, names, -1)


def probabilities_by_hand(family, eta):
    """`eta` holds each threshold less the row's linear predictor there."""
    ones = np.ones((len(eta), 1))
    if family == "logit":
        return np.diff(special.expit(eta), axis=1, prepend=0, append=1)
    if family == "adjacent":
        return special.softmax(np.hstack([0 * ones, -eta.cumsum(axis=1)]), axis=1)
    reached = np.hstack([ones, special.expit(-eta).cumprod(axis=1)])
    return reached * np.hstack([special.expit(eta), ones])


def maximum_by_hand(family, data, shape, basis):
    """Return the slopes of x and z, the extra slope, the thresholds, their errors and the top."""
    x, z, ranks = data["x"].to_numpy(), data["z"].to_numpy(), data["y"].to_numpy() - 1

    def loss(values):
        slope_by_cut = values[0] + values[2] * shape
        eta = basis @ values[3:] - np.outer(x, slope_by_cut) - values[1] * z[:, None]
        proba = probabilities_by_hand(family, eta)[np.arange(len(x)), ranks]
        return -np.log(proba.clip(min=1e-300)).sum()

    cuts = np.linalg.lstsq(basis, np.linspace(-1.5, 1.5, len(shape)), rcond=None)[0]
    start = np.append(np.zeros(3), cuts)
    top = optimize.minimize(loss, start, jac="3-point", options={"gtol": 1e-7}).x
    errors = np.sqrt(np.linalg.inv(second_differences(loss, top, 1e-4)).diagonal())
    return top[:3], basis @ top[3:], errors[:3], -loss(top)


def assert_matches_by_hand(model, family, shape, basis):
    data = proportional_odds(600, ranks=5, seed=3)
    data["x"] = data["x"].clip(-2, 2) + 3  # far from zero, so that centring would show
    fit = ordstat.fit("y ~ x + z", data, model, nominal="~ by_cut(x, shape)")
    heights = np.arange(4.0) if shape == "linear" else np.array(shape)
    slopes, cuts, errors, top = maximum_by_hand(family, data, heights, basis)
    names = ["x", "z", "by_cut(x, shape)"]
    assert_close(fit.params[names], slopes, rtol=0, atol=1e-6)
    assert_close(fit.thresholds, cuts, rtol=0, atol=1e-6)
    assert_close(fit.bse[names], errors, rtol=1e-5)
    assert_close(fit.llf, top, rtol=0, atol=1e-8)


@pytest.mark.parametrize("shape", ["linear", [0, 0, 0, 1], [1, -0.5, 0, 2]])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_shaped_effect_maximises_the_likelihood_written_by_hand(family, shape):
    assert_matches_by_hand(family, family, shape, np.eye(4))


@pytest.mark.parametrize("shape", ["linear", [0, 0, 0, 1]])
@pytest.mark.parametrize(
    ("thresholds", "basis"),
    [
        ("equidistant", [[1, 0], [1, 1], [1, 2], [1, 3]]),
        ("symmetric", [[1, -1, 0], [1, 0, -1], [1, 0, 1], [1, 1, 0]]),
    ],
)
def test_tied_thresholds_leave_a_shape_as_it_is(thresholds, basis, shape):
    model = Cumulative(thresholds=thresholds)
    assert_matches_by_hand(model, "logit", shape, np.array(basis, dtype=float))


@pytest.mark.parametrize("family", FAMILIES)
def test_shapes_that_span_every_threshold_give_the_free_effects(family):
    data = proportional_odds(400)
    nominal = "~ by_cut(g, c(0, 1, 0)) + by_cut(g, c(0, 0, 1))"
    shaped = ordstat.fit("y ~ x + g", data, family, nominal=nominal)
    free = shaped.update(nominal="~ g")
    assert shaped.llf == pytest.approx(free.llf)
    numbers = ["estimate", "std_error"]
    for effects in (lambda f: f.contrasts("g"), lambda f: f.margins()):
        one, other = (effects(fit).to_frame()[numbers] for fit in (shaped, free))
        assert_close(one, other, atol=1e-7)


def test_a_shape_counts_the_thresholds_of_ranks_without_rows():
    data = proportional_odds(400)
    data["y"] = data["y"].replace({2: 3, 3: 4, 4: 5})
    gapped = ordstat.fit(
        "y ~ x", data, levels=[1, 2, 3, 4, 5], nominal='~ by_cut(x, "linear")'
    )
    plain = ordstat.fit(
        "y ~ x", data, levels=[1, 3, 4, 5], nominal="~ by_cut(x, c(0, 2, 3))"
    )
    assert_close(gapped.params, plain.params)
