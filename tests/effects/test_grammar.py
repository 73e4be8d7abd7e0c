"""outcome= means the same in every method, for every kind of fit."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from ordstat.errors import OptionError, UnsupportedError
from tests.support import (
    KINDS_OF_FIT,
    as_options,
    assert_close,
    assert_same_table,
    expanded,
    flat,
    offered,
    ranged,
    said,
    two_arms,
    with_gaps,
)

DATA = two_arms()
FORMULA = "y ~ arm * g + arm * x"
KINDS = {
    "plain": {},
    **KINDS_OF_FIT,
    "mixed": {"formula": f"{FORMULA} + (1 | site)"},
    "shaped": {"nominal": '~ by_cut(arm, "linear")'},
    "survey": {"survey": ordstat.Survey("w", clusters="site")},
    "imputed": {"data": with_gaps(DATA, "x", share=0.1), "impute": 3},
}
for name in ("clustered", "mixed", "survey"):
    KINDS[f"imputed and {name}"] = KINDS["imputed"] | KINDS[name]
OUTCOMES = {
    "rank": {"outcome": "rank"},
    "at_least": {"outcome": "at_least"},
    "one rank": {"at_least": 3},
    "mean": {"outcome": "mean"},
    "quantile": {"q": [0.4, 0.6]},
    "latent": {"outcome": "latent"},
}
ARMS = ["control", "drug"]


@pytest.fixture(scope="module", params=KINDS)
def any_fit(request):
    return ordstat.fit(**{"formula": FORMULA, "data": DATA} | KINDS[request.param])


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit(FORMULA, DATA)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_method_gives_the_same_outcome(any_fit, outcome):
    asked, where = OUTCOMES[outcome], {"g": "b", "x": 0.4}
    new = {"arm": ARMS, "g": ["b"] * 2, "x": [0.4] * 2}
    random = "marginal" if "|" in any_fit.formula else None
    rows = any_fit.probabilities(new, random=random, **asked)
    averages = any_fit.average_probabilities(
        at={"arm": ARMS} | where, **asked
    ).to_frame()
    numbers = ["estimate", "std_error", "conf_low", "conf_high"]
    assert_close(averages[numbers], rows[numbers], 1e-6)
    change = np.diff(rows.estimate.to_numpy().reshape(2, -1), axis=0)[0]
    margins = any_fit.margins("arm", at=where, **asked).to_frame()
    contrasts = any_fit.contrasts("arm", at=where, **asked).to_frame()
    assert_close(margins.estimate, change, atol=1e-10)
    assert_close(contrasts[numbers], margins[numbers])


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_difference_of_differences_is_that_of_the_margins(any_fit, outcome):
    asked, levels = OUTCOMES[outcome], {"g": ["a", "b", "c"]}
    gaps = any_fit.margins("arm", at=levels, **asked).to_frame().estimate.to_numpy()
    gaps = gaps.reshape(3, -1)
    frame = any_fit.contrasts(["arm", "g"], **asked).to_frame()
    # A latent effect that differs by threshold may do so alike in each level of g.
    expected = (gaps[1:] - gaps[0]).T[: len(frame) // 2].ravel()
    assert_close(frame.estimate, expected, atol=1e-10)
    assert frame.p_interaction.between(0, 1).all()
    assert (frame.std_error > 0).all()


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_the_plot_draws_the_averages(fit, outcome):
    asked = OUTCOMES[outcome]
    ax = fit.plot_effect("g", **asked)
    frame = fit.average_probabilities(at={"g": ["a", "b", "c"]}, **asked).to_frame()
    drawn = np.array([line.get_ydata() for line in ax.lines])
    assert_close(drawn.T.ravel(), frame.estimate)
    pyplot.close("all")


def test_a_latent_slope_is_the_coefficient(any_fit):
    frame = any_fit.margins("x", at={"arm": "control"}, outcome="latent").to_frame()
    tidy = any_fit.tidy()
    own = tidy[tidy.term.str.fullmatch(r"(\d:)?x")]
    for column in ("estimate", "std_error", "p_value"):
        assert_close(frame[column], own[column], 1e-6)


def test_a_difference_of_slopes_is_the_interaction(fit):
    frame = fit.contrasts(["x", "arm"]).to_frame()
    own = fit.tidy().set_index("term").loc["arm[T.drug]:x"]
    assert frame.contrast.tolist() == ["dY/dX × (drug - control)"]
    assert_close(
        frame[["estimate", "std_error"]].iloc[0],
        own[["estimate", "std_error"]].astype(float),
    )


def test_the_latent_value_gives_the_probabilities(fit):
    latent = fit.probabilities(outcome="latent").estimate.to_numpy()
    cuts = fit.thresholds - fit.thresholds.mean()
    below = 1 / (1 + np.exp(latent[:, None] - cuts.to_numpy()))
    assert_close(below.ravel(), fit.probabilities(cumulative=True).estimate)


def test_the_latent_value_does_not_depend_on_the_coding(fit):
    other = fit.update(
        "y ~ C(arm, contr.sum) * relevel(g, 'c') + C(arm, contr.sum) * I(x + 9)"
    )
    first, second = (each.probabilities(outcome="latent") for each in (fit, other))
    assert_same_table(first, second, rtol=1e-6)


def test_a_known_group_has_its_own_latent_value():
    fit = ordstat.fit("y ~ x + (1 | site)", DATA)
    own, new = (
        fit.probabilities(DATA[:24], outcome="latent", random=random)
        for random in ("conditional", "marginal")
    )
    assert_close(own.estimate - new.estimate, fit.random_effects().estimate, atol=0.02)
    assert (own.std_error > new.std_error).all()


def test_on_the_latent_scale_only_a_freed_effect_is_given_by_threshold():
    fit = ordstat.fit("y ~ x + arm", DATA, nominal="~ arm", scale="~ g")
    frame = fit.margins(outcome="latent").to_frame()
    assert frame.term.tolist() == ["x", "arm", "arm", "arm"]
    assert list(frame)[:3] == ["term", "contrast", "group"]
    assert frame.group.isna().tolist() == [True, False, False, False]
    assert_close(frame.estimate[1:], -fit.params.filter(like=":arm"))
    with pytest.raises(OptionError, match="g changes only a spread"):
        fit.margins("g", outcome="latent")


def test_a_surveys_average_latent_slope_allows_for_the_sampling_of_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = np.digitize(3 * x**2 + rng.logistic(size=3000), [0, 2, 5])
    fit = ordstat.fit("y ~ x + I(x^2)", {"y": y, "x": x, "w": 0 * x + 9})
    fixed, sampled = (
        each.margins("x", outcome="latent").to_frame().std_error[0]
        for each in (fit, fit.update(survey=ordstat.Survey("w")))
    )
    assert sampled == pytest.approx(np.hypot(fixed, 6 / 3000**0.5), rel=0.1)


def test_any_number_between_the_ranks_can_be_reached(fit):
    every = fit.probabilities(DATA[:1], outcome="at_least")
    some = fit.probabilities(DATA[:1], at_least=[4, 1.5])
    assert some.group.tolist() == [4, 1.5]
    assert_close(some.iloc[:, 1:], every.iloc[[2, 0], 1:])


def test_where_lower_is_better_at_least_means_a_rank_or_a_lower_one(fit):
    found = fit.contrasts("arm", at_least=2, better="lower")
    assert_close(
        found.to_frame().estimate, -fit.contrasts("arm", at_least=3).to_frame().estimate
    )
    assert "probability of rank 2 or lower" in flat(found)


def test_an_interpolated_quantile_follows_its_definition_and_so_does_its_error(fit):
    def median(params):
        below = 1 / (1 + np.exp(params["x"] - params[fit.thresholds.index].to_numpy()))
        knots = np.arange(1, 4) + (below - below[0]) / (below[-1] - below[0])
        return np.interp(0.5, [0, *below, 1], [1, *knots, 4])

    steps = 1e-6 * np.eye(len(fit.params))
    gradient = (
        np.array([median(fit.params + s) - median(fit.params - s) for s in steps])
        / 2e-6
    )
    larger = fit.update(weights=ordstat.Counts([1e6] * 240))  # so that no bend is near
    found = larger.probabilities({"arm": ["control"], "g": ["a"], "x": [1.0]}, q=0.5)
    assert_close(found.estimate, median(fit.params), 1e-6)
    assert_close(
        found.std_error, np.sqrt(gradient @ larger.cov_params() @ gradient), 1e-4
    )


def test_a_quantile_of_labels_is_a_rank():
    labels = ["none", "mild", "bad", "worst"]
    data = DATA.assign(y=pd.Categorical.from_codes(DATA.y - 1, labels, ordered=True))
    fit = ordstat.fit("y ~ x + arm", data)
    frame = fit.probabilities(outcome="quantile")
    below = fit.predict_proba().cumsum(axis=1)
    assert frame.estimate.tolist() == (below >= 0.5).idxmax(axis=1).tolist()
    assert (
        (frame.conf_low <= frame.estimate) & (frame.estimate <= frame.conf_high)
    ).all()
    assert (frame.conf_low < frame.conf_high).any()
    assert "Median none" in flat(fit.average_probabilities(at={"x": -3}, q=0.5))
    with pytest.raises(
        UnsupportedError, match='cannot be subtracted.*at_least="worst"'
    ):
        fit.margins(q=0.5)


def test_a_quantiles_margin_compares_the_quartiles(fit):
    low, high = DATA.x.quantile([0.25, 0.75])
    found, expected = fit.margins("x", q=0.5), fit.margins({"x": (low, high)}, q=0.5)
    assert_same_table(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_frequencies_partitions_and_a_saved_model_give_the_same(outcome, tmp_path):
    weighted = ordstat.fit(FORMULA, DATA, weights="n")
    weighted.save(tmp_path / "model", rows=True)
    others = (
        ordstat.fit(FORMULA, expanded(DATA, "n")),
        ordstat.fit(FORMULA, dd.from_pandas(DATA, 2), weights="n"),
        ordstat.load(tmp_path / "model"),
    )
    asked, numbers = OUTCOMES[outcome], ["estimate", "std_error"]
    expected = weighted.contrasts(["arm", "g"], **asked).to_frame()[numbers]
    for other in others:
        assert_close(
            other.contrasts(["arm", "g"], **asked).to_frame()[numbers], expected, 1e-6
        )


def test_ranges_of_ranks_and_learners_take_the_grammar_too():
    fit = ordstat.fit("interval(low, high) ~ x * arm", ranged())
    assert_close(
        fit.contrasts(["x", "arm"]).to_frame().estimate, fit.params["x:arm"], 1e-6
    )
    learner = ordstat.fit("y ~ arm + g + x", DATA[:120], "gp")
    frame = learner.contrasts(["arm", "g"], q=0.5).to_frame()
    assert frame.estimate.notna().all()
    assert frame.std_error.isna().all()
    with pytest.raises(UnsupportedError, match="has no latent scale"):
        learner.probabilities(outcome="latent")


def test_a_row_with_a_gap_has_its_averaged_outcome():
    fit = ordstat.fit("y ~ x + arm", with_gaps(DATA, "x"), impute=3)
    new = {"x": [None], "arm": ["drug"]}
    mean = fit.probabilities(new, outcome="mean")
    assert_close(mean.estimate, fit.predict_proba(new) @ [1, 2, 3, 4])
    assert mean.std_error.isna().all()
    assert fit.probabilities(new, outcome="latent").estimate.isna().all()


def test_trends_can_be_crossed_with_pairs_and_have_no_ratio():
    data = DATA.assign(dose=DATA.site % 3)
    fit = ordstat.fit("y ~ factor(dose) * arm", data)
    table = fit.contrasts(["dose", "arm"], pairs=["trend", "reference"])
    middle, top = fit.params.filter(regex="dose.*arm")
    assert_close(table.to_frame().estimate, [top, top - 2 * middle])
    assert "odds_ratio" not in table.to_frame()
    assert "linear -1, 0, 1; quadratic 1, -2, 1" in flat(table)


def test_a_trend_that_the_model_rules_out_is_not_tested(fit):
    frame = fit.contrasts("x", at={"x": [0.1, 0.2, 0.3]}, pairs="trend").to_frame()
    assert frame.estimate[1] == 0
    assert np.isnan(frame.p_value[1])


def test_a_straight_line_has_no_bend_at_uneven_values(fit):
    frame = fit.contrasts("x", at={"x": [-1, 0.1, 1 / 3, 2]}, pairs="trend").to_frame()
    assert frame.p_value[0] < 0.001
    assert_close(frame.estimate[1:], [0, 0], 0, 1e-9)
    assert frame.p_value[1:].isna().all()


@pytest.mark.parametrize("pairs", ["trend", "consecutive"])
def test_a_non_answer_has_no_place_in_an_order(pairs):
    steps = ["low", "medium", "high"]
    dose = DATA.g.map(dict(zip("abc", steps, strict=True))).mask(
        DATA.x > 1, "Don't know"
    )
    data = DATA.assign(dose=pd.Categorical(dose, [*steps, "Don't know"], ordered=True))
    fit = ordstat.fit("y ~ dose", data)
    named = fit.contrasts("dose", pairs=pairs, at={"dose": steps})
    assert str(fit.contrasts("dose", pairs=pairs)) == str(named)
    assert "Don't know" in str(fit.contrasts("dose"))


def test_a_trend_refuses_the_alphabets_order_and_offers_another():
    data = DATA.assign(dose=DATA.g.map({"a": "low", "b": "medium", "c": "high"}))
    fit = ordstat.fit("y ~ dose", data)
    with pytest.raises(OptionError, match="follow the alphabet") as caught:
        fit.contrasts("dose", pairs="trend")
    (line,) = offered(caught.value)
    frame = fit.contrasts("dose", pairs="trend", **as_options(line)).to_frame()
    assert_close(frame.estimate[0], -fit.params["dose[T.low]"])
    weeks = ordstat.fit(
        "y ~ week", DATA.assign(week="week " + (DATA.site % 3).astype(str))
    )
    assert said(lambda: weeks.contrasts("week", pairs="trend"))[1] == []


def test_without_an_interaction_the_latent_gap_is_refused_and_another_is_explained():
    fit = ordstat.fit("y ~ arm + g", DATA)
    with pytest.raises(OptionError, match=r'". ~ . \+ arm \* g"'):
        fit.contrasts(["arm", "g"])
    assert "no evidence of interaction" in flat(
        fit.contrasts(["arm", "g"], outcome="mean")
    )


def test_an_empty_cell_spoils_only_its_own_difference():
    data = DATA[(DATA.arm == "control") | (DATA.g != "c")]
    fit = said(lambda: ordstat.fit("y ~ arm * g", data))[0]
    frame = fit.contrasts(["arm", "g"]).to_frame()
    assert_close(
        frame.estimate, [fit.params["arm[T.drug]:g[T.b]"], np.nan], missing=[0, 1]
    )
    assert_close(frame.p_interaction[0], frame.p_value[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"outcome": "mean", "at_least": 2},
            'outcome="mean" and at_least= ask for different',
        ),
        ({"q": 0.5, "at_least": 2}, "at_least= and q= ask for different"),
        ({"q": 50}, "q must"),
        ({"q": []}, "one value, or a flat list"),
        ({"at_least": 1}, "some rows reach and others do not: 2, 3 or 4, not 1"),
        ({"at_least": "top"}, 'not "top"'),
        ({"outcome": "mode"}, "outcome"),
    ],
)
@pytest.mark.parametrize(
    "method",
    ["probabilities", "average_probabilities", "margins", "contrasts", "plot_effect"],
)
def test_every_method_refuses_alike(fit, method, options, message):
    arguments = ["arm"] if method in ("contrasts", "plot_effect") else []
    with pytest.raises(OptionError, match=message):
        getattr(fit, method)(*arguments, **options)


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        (["arm", "arm"], {}, "twice"),
        ([], {}, "not a predictor"),
        (["arm", "g"], {"pairs": ["all"]}, "one for each of arm and g"),
        (["arm", "g"], {"adjust": "tukey"}, "one predictor's levels"),
        (["arm", "g"], {"by": "g"}, "g is what is compared"),
        (["x", "arm"], {"q": 0.5}, "x has no slope on this scale"),
    ],
)
def test_bad_crossings_are_refused(fit, variables, options, message):
    with pytest.raises(OptionError, match=message):
        fit.contrasts(variables, **options)


def test_a_surveys_joint_test_is_withheld_if_a_cell_lies_in_one_unit():
    data = DATA.assign(g=DATA.g.replace("c", "a").mask(DATA.site == 0, "c"))
    design = ordstat.Survey("w", clusters="site")
    fit = said(lambda: ordstat.fit("y ~ arm * g", data, survey=design))[0]
    frame = fit.contrasts(["arm", "g"], outcome="mean").to_frame()
    assert frame.p_value.isna().tolist() == [False, True]
    assert frame.p_interaction.isna().all()
