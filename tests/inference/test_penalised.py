"""A penalty biases the slopes, so nothing that would need them unbiased is given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from ordstat.models import AllThreshold, Cumulative
from tests.support import flat

TESTED = ["statistic", "p_value", "conf_low", "conf_high"]
REASON = "would not hold their level"


def correlated(seed=0, n=300):
    """z has no effect, but follows x."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n))
    y = np.digitize(1.5 * x + rng.logistic(size=n), [-1, 0, 1])
    return pd.DataFrame(
        {"y": y, "x": x, "z": 0.9 * x + 0.44 * noise, "id": np.arange(n) % 50}
    )


@pytest.fixture(params=["ridge", "clustered", "mord"])
def fit(request):
    model = AllThreshold(100) if request.param == "mord" else Cumulative(penalty=100)
    found = ordstat.fit("y ~ x + z", correlated(), model)
    return found.robust("id") if request.param == "clustered" else found


def assert_untested(frame):
    assert frame.filter(TESTED).columns.size
    assert frame.filter(TESTED).isna().all(axis=None)


def test_tables_give_the_reason_in_place_of_tests(fit):
    tables = [
        fit.drop1(),
        fit.anova(),
        fit.anova(fit.update("y ~ x")),
        fit.wald_test(["z", "x = z"]),
        fit.margins(),
        fit.average_probabilities(),
        ordstat.table([fit], scores=False),
    ]
    for table in tables:
        assert_untested(table.to_frame())
        assert REASON in flat(table)
    assert "*" not in str(tables[-1])
    coefficients = fit.summary().tables[0]
    assert list(coefficients.to_frame()) == [
        "Coefficients",
        "Estimate",
        "Std. error",
        "Odds ratio",
    ]
    assert REASON in flat(coefficients)


def test_results_without_notes_warn(fit):
    for call in (
        lambda: fit.pvalues.to_frame("p_value"),
        fit.conf_int,
        lambda: fit.conf_int(method="profile"),
        fit.probabilities,
    ):
        with pytest.warns(ordstat.OrdstatWarning, match=REASON):
            assert_untested(call())
    with pytest.warns(ordstat.OrdstatWarning, match=REASON):
        assert "CI" not in fit.plot_forest().get_xlabel()
    with pytest.warns(ordstat.OrdstatWarning, match=REASON):
        fit.plot_effect("x")
    pyplot.close("all")


def test_estimates_and_errors_stay_also_in_a_saved_model(fit, tmp_path):
    fit.save(tmp_path / "model")
    for each in (fit, ordstat.load(tmp_path / "model")):
        assert_untested(each.tidy())
        assert each.tidy()[["estimate", "std_error"]].notna().all(axis=None)


def test_the_statsmodels_results_and_the_test_of_fit():
    fit = ordstat.fit("y ~ x + z", correlated(), Cumulative(penalty=100))
    assert_untested(fit.goodness_of_fit().to_frame())
    with pytest.warns(ordstat.OrdstatWarning, match=REASON):
        results = fit.statsmodels
    assert results.pvalues.isna().all()
    assert np.isnan(results.t_test("z = 0").pvalue)
    assert np.isnan(results.f_test("x = 0, z = 0").pvalue)
    assert results.wald_test_terms(scalar=True).table.pvalue.isna().all()
