"""Decision curves and smooth calibration curves."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from patsy import dmatrix
from scipy import special, stats

import ordstat
from ordstat.errors import DataError, OptionError, UnsupportedError
from tests.support import (
    KINDS_OF_FIT,
    assert_close,
    expanded,
    fit_of_kind,
    flat,
    ranged,
    two_arms,
    with_gaps,
)

TRAIN, TEST = two_arms(300), two_arms(400, seed=1).eval("site = site + 100")
FIT = ordstat.fit("y ~ arm + x", TRAIN)
RISKS, EVENTS = FIT.predict_proba(TEST)[[3, 4]].sum(axis=1), TEST.y >= 3


@pytest.fixture(autouse=True)
def closing():
    yield
    pyplot.close("all")


def band_of(ax):
    """The lower and upper edges of the band, at the curve's own risks."""
    corners = pd.DataFrame(ax.collections[0].get_paths()[0].vertices)
    return corners.groupby(0)[1].agg(["min", "max"])


def test_the_net_benefit_follows_its_definition():
    frame = FIT.decision_curve(3, TEST, thresholds=[0.5, 0.2]).to_frame()
    for row in frame.itertuples():
        odds, is_treated = row.threshold / (1 - row.threshold), row.threshold <= RISKS
        gains = is_treated * np.where(EVENTS, 1, -odds)
        assert row.estimate == pytest.approx(gains.mean())
        assert row.std_error == pytest.approx(gains.std(ddof=0) / 20)
        assert row.treat_all == pytest.approx(np.where(EVENTS, 1, -odds).mean())
        assert row.conf_high - row.conf_low == pytest.approx(
            3.92 * row.std_error, rel=0.02
        )
    assert frame.threshold.tolist() == [0.2, 0.5]


def test_where_all_are_treated_the_interval_is_wilsons_for_the_prevalence():
    row = FIT.decision_curve(3, TEST, thresholds=0.001).to_frame().iloc[0]
    ends = np.array(stats.binomtest(EVENTS.sum(), 400).proportion_ci(method="wilson"))
    assert_close([row.conf_low, row.conf_high], ends - (1 - ends) / 999)


def test_frequencies_count_as_repeated_rows():
    weighted = (
        FIT.decision_curve(3, TEST, weights="n").to_frame().drop(columns="p_value")
    )
    assert_close(
        weighted, FIT.decision_curve(3, expanded(TEST, "n")).to_frame()[list(weighted)]
    )
    first = FIT.plot_calibration(TEST, at_least=3, weights="n")
    assert_close(
        band_of(first),
        band_of(FIT.plot_calibration(expanded(TEST, "n"), at_least=3)),
        1e-6,
    )


def test_a_rare_event_gets_thresholds_to_suit():
    data = TRAIN.assign(y=1 * (TRAIN.index % 25 == 0), n=40)
    frame = (
        ordstat.fit("y ~ x", data, weights=ordstat.Counts("n"))
        .decision_curve(1)
        .to_frame()
    )
    assert len(frame) >= 5
    assert frame.threshold.max() <= 0.1


def test_clusters_widen_the_intervals():
    copies = TEST.loc[TEST.index.repeat(4)].assign(site=lambda d: 1000 + d.index)
    single = FIT.decision_curve(3, TEST, thresholds=0.4).to_frame()
    table = FIT.robust("site").decision_curve(3, copies, thresholds=0.4)
    assert_close(table.to_frame().std_error, single.std_error, 0.01)
    assert "allow for 400 clusters" in flat(table)
    widths = [
        np.diff(band_of(fit.plot_calibration(rows, at_least=3))).mean()
        for fit, rows in ((FIT, copies), (FIT.robust("site"), copies))
    ]
    assert widths[1] / widths[0] == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("kind", [*KINDS_OF_FIT, "survey", "imputed"])
def test_every_kind_of_fit_is_cross_validated(kind):
    if kind in KINDS_OF_FIT:
        fit = fit_of_kind(kind)
    elif kind == "survey":
        fit = FIT.update(survey=ordstat.Survey("w", clusters="site"))
    else:
        fit = FIT.update(data=with_gaps(TRAIN, "x", share=0.1), impute=2)
    row = fit.decision_curve(3, thresholds=0.5).to_frame().iloc[0]
    assert row.treat_all < row.estimate
    assert 0 < row.conf_low < row.estimate < row.conf_high < 0.5
    x, observed = fit.plot_calibration(at_least=3).lines[1].get_data()
    assert abs(observed - x).mean() < 0.1


def test_a_rival_joins_the_plot_unless_it_is_of_another_event():
    ax = FIT.decision_curve(3, TEST, labels={"y": "Pain"}).plot()
    FIT.update("y ~ x").decision_curve(3, TEST, name="Age alone").plot(ax=ax)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["Treat all", "Treat none", "Model", "Age alone"]
    with pytest.raises(OptionError, match="another event"):
        FIT.decision_curve(4, TEST).plot(ax=ax)


def test_the_smooth_curve_is_a_logistic_regression_on_a_spline():
    ax = FIT.plot_calibration(TEST, at_least=3, alpha=0.1)
    grid, observed = ax.lines[1].get_data()
    low, *inner, high = np.quantile(special.logit(RISKS), np.linspace(0.05, 0.95, 4))

    def basis(risks):
        names = {"z": special.logit(np.asarray(risks)), "k": inner, "a": low, "b": high}
        return np.asarray(
            dmatrix("cr(z, knots=k, lower_bound=a, upper_bound=b) - 1", names)
        )

    smooth = sm.GLM(1.0 * EVENTS, basis(RISKS), sm.families.Binomial()).fit()
    expected = smooth.get_prediction(basis(grid))
    assert_close(observed, expected.predicted_mean, 1e-6)
    assert_close(band_of(ax), expected.conf_int(alpha=0.1), 1e-5)


def test_the_histogram_counts_those_who_reached_the_rank_above_the_others():
    ax = FIT.plot_calibration(TEST, at_least=3)
    above, below = (
        np.array([bar.get_height() for bar in bars]) for bars in ax.containers
    )
    for heights, rows in ((above, EVENTS), (-below, ~EVENTS)):
        counts = np.histogram(RISKS[rows], np.linspace(0, 1, 51))[0]
        assert_close(heights / heights.max(), counts / counts.max())


def test_the_axes_of_a_rare_event_end_near_its_highest_risk():
    data = two_arms(3000).assign(y=lambda d: 1 * (d.index % 50 == 0))
    ax = ordstat.fit("y ~ x", data[:1500]).plot_calibration(data[1500:], at_least=1)
    assert ax.lines[1].get_xdata().max() < ax.get_xlim()[1] <= 0.1


def test_a_few_distinct_risks_are_drawn_as_points():
    ax = FIT.update("y ~ arm").plot_calibration(TEST, at_least=3)
    assert_close(ax.lines[1].get_ydata(), EVENTS.groupby(TEST.arm).mean())


def test_ranges_will_do_if_they_settle_the_event():
    data = ranged()
    fit = ordstat.fit("interval(low, high) ~ x", data[:150])
    with pytest.raises(UnsupportedError, match="does not tell whether 3 was reached"):
        fit.decision_curve(3, data[150:])
    settled = data[150:].query("low >= 3 or high < 3")
    row = fit.decision_curve(3, settled, thresholds=0.5).to_frame().iloc[0]
    assert row.treat_all == pytest.approx(2 * (settled.y >= 3).mean() - 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: FIT.decision_curve(1), OptionError, "2, 3 or 4, not 1"),
        (
            lambda: FIT.decision_curve(3, thresholds=[10, 20]),
            OptionError,
            "thresholds must",
        ),
        (lambda: FIT.decision_curve(3, TRAIN), DataError, "include training rows"),
        (lambda: FIT.plot_calibration(at_least=3, bins=4), OptionError, "has no bins"),
        (lambda: FIT.plot_calibration(alpha=0.1), OptionError, "Only a smooth curve"),
        (
            lambda: FIT.plot_calibration(TEST[:15], at_least=4),
            DataError,
            "needs 10 rows",
        ),
    ],
)
def test_bad_requests_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
