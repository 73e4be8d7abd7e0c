import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import ordstat
from ordstat.errors import DataWarning, LimitError
from ordstat.inference.variance.simultaneous import adjusted, holm
from ordstat.inference.variance.studentised_range import upper_tail
from ordstat.inference.variance.variance import Wald
from tests.support import (
    KINDS_OF_FIT,
    assert_close,
    example,
    expanded,
    fit_of_kind,
    flat,
    reference,
    said,
    two_arms,
)

EMMEANS = reference("emmeans")
NUMBERS = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]


@pytest.fixture(scope="module", params=EMMEANS)
def case(request):
    """R's values, and the fit that they are of. R read the factors as text."""
    own, name = EMMEANS[request.param], request.param.removesuffix("_scale")
    data = example(name)[:: 4 if name == "wvs" else 1]
    data = data.assign(y=data[data.attrs["response"]].cat.codes + 1).rename(
        columns={"Freq": "w"}
    )
    data = data.astype(dict.fromkeys(data.select_dtypes("category"), str))
    return own, ordstat.fit(
        own["formula"], data, own["link"], weights=own["weights"], scale=own["scale"]
    )


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ g * sex + x", two_arms())


@pytest.mark.parametrize(
    "name",
    [
        "pairs_tukey",
        "pairs_none",
        "pairs_holm",
        "pairs_bonferroni",
        "pairs_by_tukey",
        "mean_class_pairs_tukey",
    ],
)
def test_contrasts_agree_with_emmeans(case, name):
    own, fit = case
    options = {
        "by": own["by"] if "_by_" in name else None,
        "outcome": "mean" if "mean" in name else "latent",
    }
    ours = fit.contrasts(
        own["factor"],
        pairs="all",
        adjust=name.split("_")[-1],
        average="balanced",
        **options,
    ).to_frame()
    theirs = pd.DataFrame(own[name])
    assert [" - ".join(c.split(" - ")[::-1]) for c in theirs.contrast] == list(
        ours.contrast
    )
    assert_close(
        ours[["estimate", "std_error", "p_value"]],
        theirs[["estimate", "SE", "p.value"]] * [-1, 1, 1],
        atol=1e-7,
        rtol=0,
    )
    if "conf_low" in theirs:
        assert_close(
            ours[["conf_low", "conf_high"]],
            -theirs[["conf_high", "conf_low"]],
            atol=1e-7,
            rtol=0,
        )


@pytest.mark.parametrize(
    "name", ["prob", "prob_by", "cum_prob", "mean_class", "mean_class_by"]
)
def test_averages_over_the_grid_agree_with_emmeans(case, name):
    own, fit = case
    by = [own["by"]] * name.endswith("_by") + [own["factor"]]
    options = {
        "cumulative": name == "cum_prob",
        "outcome": "mean" if "mean" in name else "rank",
    }
    ours = fit.average_probabilities(by=by, average="balanced", **options).to_frame()
    theirs = pd.DataFrame(own[name]).select_dtypes("number")
    assert_close(
        ours[["estimate", "std_error", "conf_low", "conf_high"][: theirs.shape[1]]],
        theirs,
        atol=1e-7,
        rtol=0,
    )


def test_without_interactions_they_are_the_coefficients():
    fit = ordstat.fit('y ~ relevel(g, "b") + x', two_arms(), cluster="site")
    frame = fit.contrasts("g", adjust="none").to_frame()
    assert list(frame.contrast) == ["a - b", "c - b"]
    assert_close(frame[[*NUMBERS, "df"]], fit.tidy()[[*NUMBERS, "df"]][:2])
    assert_close(
        frame.filter(like="odds_ratio"),
        np.exp(frame[["estimate", "conf_low", "conf_high"]]),
    )


def test_an_interaction_is_averaged_over_the_rows_or_held(fit):
    b, men = fit.params, (two_arms().sex == "m").mean()
    main, further = (
        b["g[T.c]"] - b["g[T.b]"],
        b["g[T.c]:sex[T.m]"] - b["g[T.b]:sex[T.m]"],
    )

    def last(**options):
        return fit.contrasts("g", pairs="all", **options).to_frame().estimate.iloc[-1]

    assert last() == pytest.approx(main + men * further)
    assert last(average="balanced") == pytest.approx(main + further / 2)
    assert_close([last(by="sex"), last(at={"sex": "m"})], main + further)


def test_values_in_at_are_the_levels_to_compare(fit):
    frame = fit.contrasts("x", at={"x": [0, 1, 3]}, pairs="consecutive").to_frame()
    assert list(frame.contrast) == ["1 - 0", "3 - 1"]
    assert_close(frame.estimate, fit.params["x"] * np.array([1, 2]))
    with pytest.warns(DataWarning, match="follow the alphabet"):
        fit.contrasts("g", pairs="consecutive")
    ordered = fit.contrasts("g", at={"g": ["c", "a", "b"]}, pairs="consecutive")
    assert list(ordered.to_frame().contrast) == ["a - c", "b - a"]


def test_an_offset_counts():
    fit = ordstat.fit("y ~ x + offset(2 * x)", two_arms())
    found = fit.contrasts("x", at={"x": [0, 1]}).to_frame().estimate[0]
    assert found == pytest.approx(fit.params["x"] + 2)


@pytest.mark.parametrize("kind", KINDS_OF_FIT)
def test_every_kind_of_fit_gives_its_own_coefficients(kind):
    fit = fit_of_kind(kind)
    table, tidy = fit.contrasts("arm"), fit.tidy()
    own = tidy[tidy.term.str.endswith("arm[T.drug]") & ~tidy.term.str.contains("scale")]
    frame, sign = table.to_frame(), -1 if kind == "nominal" else 1
    assert_close(frame[NUMBERS[:3]], own[NUMBERS[:3]] * [sign, 1, 1], rtol=1e-6)
    assert ("odds_ratio" in frame) == (kind not in ("probit", "scale"))
    assert ("group" in frame) == (kind in ("nominal", "multinomial"))
    means = fit.contrasts("g", adjust="none", outcome="mean").to_frame()
    assert_close(means[NUMBERS], fit.margins("g", outcome="mean").to_frame()[NUMBERS])


@pytest.mark.parametrize("average", ["rows", "balanced"])
def test_frequencies_equal_expanded_rows(average):
    data, formula = two_arms(), "y ~ g * x + g * sex"
    fits = (
        ordstat.fit(formula, data, weights="n"),
        ordstat.fit(formula, expanded(data, "n")),
    )
    a, b = (
        fit.contrasts("g", pairs="all", average=average).to_frame()[NUMBERS]
        for fit in fits
    )
    assert_close(a, b, rtol=1e-6)


def test_a_contrast_that_needs_an_empty_cell_says_so():
    data = two_arms().query("~(g == 'c' and sex == 'm')")
    fit, _ = said(lambda: ordstat.fit("y ~ g * sex", data))
    table = fit.contrasts("g", pairs="all")
    assert table.to_frame().estimate.isna().tolist() == [False, True, True]
    assert "cannot be estimated" in flat(table)
    assert "c - a and c - b" in flat(table)
    alone = fit.contrasts("g", pairs="all", adjust="none").to_frame()
    assert table.to_frame().p_value[0] == alone.p_value[0]
    assert fit.contrasts("g", by="sex").to_frame().estimate.isna().tolist() == [
        False
    ] * 3 + [True]


def test_a_separated_level_has_no_contrast_but_the_others_do():
    data = two_arms()
    data.loc[data.g == "a", "y"] = 1
    fit, _ = said(lambda: ordstat.fit("y ~ g + x", data))
    frame = fit.contrasts("g", pairs="all").to_frame()
    assert frame[NUMBERS].notna().all(axis=1).tolist() == [False, False, True]
    assert frame.estimate[:2].isna().all()


def test_holm_is_statsmodels_and_keeps_gaps():
    p = np.random.default_rng(0).random(12) ** 3
    assert_close(holm(p), multipletests(p, method="holm")[1])
    assert_close(
        holm(np.array([0.01, np.nan, 0.02])),
        [0.03, np.nan, 0.04],
        missing=[False, True, False],
    )


def test_tukeys_intervals_follow_each_contrasts_df():
    df, estimate = np.geomspace(4, 300, 10), np.linspace(1, 40, 10)
    reach = stats.t.ppf(0.975, df)
    test = Wald(
        estimate,
        estimate**0,
        estimate,
        2 * stats.t.sf(estimate, df),
        estimate - reach,
        estimate + reach,
        df,
    )
    found = adjusted(test, "tukey", 5, 0.05)
    wanted = stats.studentized_range.ppf(0.95, 5, df[::3]) / np.sqrt(2)
    assert_close((found.conf_high - estimate)[::3], wanted, rtol=1e-5)
    assert found.p_value[0] == pytest.approx(
        stats.studentized_range.sf(np.sqrt(2), 5, 4)
    )
    assert test.p_value[-1] <= found.p_value[-1] <= 10 * test.p_value[-1]


def test_a_penalty_withholds_the_tests():
    fit = ordstat.fit("y ~ g + x", two_arms(), ordstat.models.Cumulative(penalty=5))
    table = fit.contrasts("g", pairs="all")
    assert table.to_frame().conf_low.isna().all()
    assert "withheld" in flat(table)
    assert "Tukey" not in flat(table)


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("x", {}, r"x is numeric.*factor\(x\).*at="),
        ("gg", {}, 'mean "g"'),
        ("g", {"by": "g"}, "Leave it out of by="),
        ("g", {"at": {"g": "a"}}, "needs two"),
        ("g", {"adjust": "sidak"}, '"bonferroni"'),
        ("g", {"pairs": "every"}, '"consecutive"'),
        ("g", {"outcome": "at_most"}, '"at_least"'),
        ("g", {"by": "arm", "average": "balanced"}, "arm is not in the model"),
    ],
)
def test_refusals(fit, variable, options, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        fit.contrasts(variable, **options)


def test_models_and_variables_without_a_latent_difference_are_sent_to_the_mean():
    data = two_arms(80)
    for fit in (
        ordstat.fit("y ~ x + arm", data, "gp"),
        ordstat.fit("y ~ x", data, scale="~ arm"),
    ):
        with pytest.raises(ordstat.OrdstatError, match='outcome="mean"'):
            fit.contrasts("arm")
        assert fit.contrasts("arm", outcome="mean").to_frame().estimate.notna().all()


def test_too_many_contrasts_are_refused(fit):
    with pytest.raises(LimitError, match="5,000"):
        fit.contrasts("x", at={"x": range(200)}, pairs="all")


@pytest.mark.parametrize("n_means", [2, 3, 12, 100])
def test_the_studentised_range_has_scipys_tail(n_means):
    ranges, df = (
        each.ravel() for each in np.meshgrid([0.5, 3, 5.5, 8], [1, 4.5, 60, np.inf])
    )
    expected = stats.studentized_range.sf(ranges, n_means, df)
    assert_close(upper_tail(ranges, n_means, df), expected, 1e-6, 1e-11)


def test_the_studentised_range_of_two_means_is_t_far_into_the_tail():
    ranges, df = (
        each.ravel() for each in np.meshgrid([0, 1, 12, 40], [1, 3, 50, 5e3, 1e7, 1e9])
    )
    assert_close(
        upper_tail(ranges, 2, df), 2 * stats.t.sf(ranges / np.sqrt(2), df), 1e-3
    )
