"""A spline is reported by the contrast of its quartiles and two tests."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import ordstat
from tests.support import (
    HERE,
    KINDS_OF_FIT,
    assert_close,
    flat,
    reference,
    said,
    two_arms,
    with_gaps,
)

DATA = pd.read_csv(HERE / "reference" / "effects.csv")
TRIAL = two_arms()
QUARTILES = {"x": list(TRIAL.x.quantile([0.25, 0.75]))}


def lines(fit, **options):
    """The spline's contrasts, and its overall and nonlinear p-values."""
    frame = ordstat.table(fit, layout="inline", **options).to_frame()
    return (
        frame[frame.label.str.contains(r"\(.*\), \S+ against")],
        frame.p_value[frame.label.str.contains("overall test")],
        frame.p_value[frame.label.str.contains("nonlinearity")],
    )


@pytest.mark.parametrize(("name", "sign"), [("alone", "+"), ("crossed", "*")])
def test_the_contrast_and_tests_are_those_of_rms(name, sign):
    expected = reference("effects")["splines"][name]
    contrasts, *tests = lines(ordstat.fit(f"y ~ rcs(age, 4) {sign} sex", DATA))
    ratio, error = contrasts[["estimate", "std_error"]].iloc[0]
    assert_close(
        [np.log(ratio), error / ratio], list(expected["contrast"].values()), 1e-6
    )
    for found, kind in zip(tests, ("overall", "nonlinear"), strict=True):
        assert_close(found.iloc[0], stats.chi2.sf(*expected[kind]), 1e-4)


@pytest.mark.parametrize("kind", [*KINDS_OF_FIT, "survey", "imputed", "partitions"])
def test_every_kind_of_fit_reports_its_own_contrast_and_tests(kind):
    options = {
        "survey": {"survey": ordstat.Survey("w", clusters="site")},
        "imputed": {"data": with_gaps(TRIAL, "arm", share=0.1), "impute": 3},
        "partitions": {"data": dd.from_pandas(TRIAL, 2)},
        "mixed": {"formula": "y ~ arm + rcs(x, 4) + (1 | site)"},
    }.get(kind, KINDS_OF_FIT.get(kind))
    fit = ordstat.fit(**{"formula": "y ~ arm + rcs(x, 4)", "data": TRIAL} | options)
    contrasts, overall, nonlinear = lines(fit)
    values = TRIAL.x[TRIAL.x > -1] if kind == "subset" else TRIAL.x
    ends = {"x": list(values.quantile([0.25, 0.75]))}
    expected = fit.contrasts("x", at=ends).to_frame()
    shown = expected.get("odds_ratio", expected.estimate)
    tolerance = (
        2e-2 if kind == "imputed" else 1e-6
    )  # its quartiles are of the stacked tables
    assert_close(contrasts.estimate, shown, tolerance)
    names = list(fit.params.filter(regex=r"^(2:)?rcs").index)
    for found, tested in ((overall, names), (nonlinear, names[1:])):
        assert_close(
            found.iloc[0], fit.wald_test(tested).to_frame().p_value.iloc[-1], 1e-5
        )


@pytest.mark.parametrize(
    "terms",
    [
        ("rcs(x, c(-2, 0, 2))", "ns(x, knots=0, Boundary.knots=c(-2, 2))"),
        ("poly(x, 3)", "poly(x, 3, raw=TRUE)", "bs(x, 3)"),
        ("cr(x, df=4)", "cr(x, df=3, constraints='center')"),
    ],
)
def test_the_report_does_not_depend_on_the_basis(terms):
    first, *others = (
        lines(said(lambda t=t: ordstat.fit(f"y ~ {t}", TRIAL))[0]) for t in terms
    )
    for contrasts, overall, nonlinear in others:
        assert_close(contrasts.estimate, first[0].estimate, 1e-6)
        assert_close([*overall, *nonlinear], [*first[1], *first[2]], 1e-5)


def test_a_spline_of_a_logarithm_is_compared_in_the_columns_own_units():
    fit = ordstat.fit("y ~ ns(log(age), 3)", DATA)
    contrasts, _, nonlinear = lines(fit)
    ends = {"age": list(DATA.age.quantile([0.25, 0.75]))}
    assert_close(
        contrasts.estimate, fit.contrasts("age", at=ends).to_frame().odds_ratio
    )
    logged = ordstat.fit("y ~ ns(age, 3)", DATA.assign(age=np.log(DATA.age)))
    assert_close(nonlinear, lines(logged)[2], 1e-5)


def test_a_nominal_spline_and_better_ranks_have_the_sign_of_a_slope():
    fit = ordstat.fit("y ~ arm", TRIAL, nominal="~ rcs(x, 3)")
    expected = fit.contrasts("x", at=QUARTILES).to_frame()
    assert_close(lines(fit)[0].estimate, expected.odds_ratio)
    assert_close(lines(fit, better="lower")[0].conf_low, 1 / expected.odds_ratio_high)
    summary = fit.summary(scores=False).tables[1].to_frame()
    assert_close(summary.Estimate.dropna(), expected.estimate)


def test_the_coefficients_are_shown_if_they_are_asked_for_or_no_contrast_is_whole():
    fit = ordstat.fit("y ~ ns(x, 2)", TRIAL)
    assert "Part 2" in flat(ordstat.table(fit, layout="inline", estimate="coefficient"))
    overlapping = fit.update(". ~ . + I(x > 0)")
    assert "Part 2" in flat(ordstat.table(overlapping, layout="inline"))


def test_a_spline_whose_column_acts_elsewhere_is_not_called_its_whole_effect():
    fit = said(lambda: ordstat.fit("y ~ rcs(x, 4) + arm + x:arm", TRIAL))[0]
    assert "against" not in flat(ordstat.table(fit, layout="inline", scores=False))


@pytest.mark.parametrize("spline", ["rcs(age, 4)", "ns(age, 3)", "poly(age, 2)"])
@pytest.mark.parametrize("layout", ["stacked", "inline"])
def test_a_factor_that_meets_a_spline_is_given_at_the_median(spline, layout):
    fit = ordstat.fit(f"y ~ sex * {spline}", DATA)
    expected = fit.contrasts("sex", at={"age": DATA.age.median()}).to_frame().iloc[0]
    ends = [f"{expected[f'odds_ratio{end}']:.2f}" for end in ("", "_low", "_high")]
    text = flat(ordstat.table(fit, layout=layout, scores=False).to_text(digits=2))
    assert all(end in text for end in ends)
    assert f"{DATA.age.median():g}" in text.partition("median")[2]
    assert f"{expected.odds_ratio:.3f}" in flat(fit.summary(scores=False))


def test_the_summary_and_the_forest_print_no_ratio_of_one_column():
    fit = ordstat.fit("y ~ arm + ns(x, 2)", TRIAL)
    coefficients, splines, _ = (
        table.to_frame() for table in fit.summary(scores=False).tables
    )
    assert coefficients["Odds ratio"].isna().tolist() == [False, True, True]
    assert_close(splines["Odds ratio"][0], lines(fit)[0].estimate)
    ticks = [tick.get_text() for tick in fit.plot_forest().get_yticklabels()]
    assert ticks[2:] == ["x (spline), 0.68 against -0.66"]
    pyplot.close("all")


@pytest.mark.parametrize("layout", ["stacked", "inline", "rows"])
def test_a_model_saved_without_its_clusters_keeps_the_report(layout, tmp_path):
    fit = ordstat.fit("y ~ arm * rcs(x, 3)", TRIAL, cluster="site")
    fit.save(tmp_path / "model")
    tables = [
        str(ordstat.table(each, layout=layout, alpha=0.1))
        for each in (fit, ordstat.load(tmp_path / "model"))
    ]
    assert tables[0] == tables[1]
    assert "onlinearity" in tables[0]


def test_a_penalty_withholds_the_interval_and_the_tests():
    model = ordstat.models.Cumulative(penalty=1)
    contrasts, *tests = lines(ordstat.fit("y ~ rcs(x, 3)", TRIAL, model))
    assert contrasts.estimate.notna().all()
    assert pd.concat([contrasts.conf_low, *tests]).isna().all()
